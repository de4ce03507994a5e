"""Search by words and by example."""
