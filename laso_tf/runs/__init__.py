"""A training run as it is configured, saved and loaded."""
