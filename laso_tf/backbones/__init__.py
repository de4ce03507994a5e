"""Networks that turn images into features, and the store that keeps those features."""
