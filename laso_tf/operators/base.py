"""What every family of operators offers."""

from typing import Any

import keras


class Operators(keras.layers.Layer):
    """The three set operations on features, in one layer so that they can share weights.

    Call arguments:
        a, b: (batch, d) features.
        operation: `intersection`, `union` or `subtraction`.

    Returns:
        (batch, d) features, whose labels should be the operation's result on those of `a` and `b`.
    """

    symmetric = False
    """Whether intersection and union commute by construction, which makes the symmetry loss needless."""

    def compute_output_shape(self, a_shape: Any, b_shape: Any) -> Any:
        return a_shape
