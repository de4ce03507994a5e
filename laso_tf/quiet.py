"""Loads TensorFlow without the banners that its native libraries print whatever the log level."""

import os
import sys


def load_tensorflow() -> None:
    """Call it before the first import of TensorFlow or Keras. `TF_CPP_MIN_LOG_LEVEL=0` shows the banners."""
    if "tensorflow" in sys.modules or os.environ.get("TF_CPP_MIN_LOG_LEVEL") != "3":
        return
    sys.stderr.flush()
    standard_error = os.dup(2)
    try:
        with open(os.devnull, "w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            import tensorflow  # noqa: F401
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)
