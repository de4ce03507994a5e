"""Launchers: each defines one command's flags and calls the library."""
