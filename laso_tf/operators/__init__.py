"""Set operations on feature vectors."""
