"""`laso label`: the page where a person answers yes or no, and what it keeps."""
