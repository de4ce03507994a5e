"""Learn new image labels from very few multi-label examples."""

import os

# The training step and the exports are TensorFlow's, whatever backend ~/.keras/keras.json names.
os.environ["KERAS_BACKEND"] = "tensorflow"
