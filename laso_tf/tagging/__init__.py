"""The tagger: teaching it, keeping it, and writing out what it finds."""
