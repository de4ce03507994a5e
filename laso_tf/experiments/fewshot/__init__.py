"""Learning new labels from a few examples."""
