"""Annotation readers, one format to a module. `base.Reader` is their interface."""
