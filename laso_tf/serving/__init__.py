"""SavedModels, and the HTTP server for them."""
