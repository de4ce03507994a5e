"""Commands that chain the others."""
