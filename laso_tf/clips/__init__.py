"""Videos as the tagger and search see them: the features of their frames, and one score from many."""
