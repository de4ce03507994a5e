"""Ways to choose the next question, one to a file."""
