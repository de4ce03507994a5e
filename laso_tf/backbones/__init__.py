"""Networks that turn images into features, and the store that keeps those features."""

# The store's settings are here so that launchers can declare them without loading NumPy.
DEFAULT_MAX_GB = 20.0
ENGINES = ("auto", "int8", "openvino", "tensorflow")
