"""Launchers that make and inspect datasets."""
