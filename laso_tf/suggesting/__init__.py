"""Says what a collection holds, as keywords from a taxonomy that the tagger can then learn from their names."""
