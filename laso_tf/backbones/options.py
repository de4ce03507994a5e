"""The feature store's settings, apart from it so that launchers can declare them without loading NumPy."""

DEFAULT_MAX_GB = 20.0
ENGINES = ("auto", "openvino", "tensorflow")
