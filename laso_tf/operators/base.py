"""What every family of operators offers."""

from typing import Any

import keras
import numpy as np


class Operators(keras.layers.Layer):
    """The three set operations on features, in one layer so that they can share weights.

    Call arguments:
        a, b: (batch, d) features.
        operation: `intersection`, `union` or `subtraction`.

    Returns:
        (batch, d) features, whose labels should be the operation's result on those of `a` and `b`.
    """

    def adapt(self, features: np.ndarray, detectors: np.ndarray) -> None:
        """Lets a family start from frozen (n, d) features and the (d, labels) kernel of their classifier."""

    def compute_output_shape(self, a_shape: Any, b_shape: Any) -> Any:
        return a_shape
