"""Datasets, images, annotation readers, pairs and episodes."""
