"""The Keras architectures, and how pretrained weights map onto them."""

PRETRAINED = "pretrained"
OWN = "keras"  # The name of any model that a user has saved.
EPSILON = 1e-6  # Of the transformers' layer norms.
