"""Label sets as int8 matrices of shape (images, labels), and the set operations on them."""

from typing import Any

import numpy as np

PRESENT = 1
ABSENT = 0
UNKNOWN = -1

OPERATIONS = ("intersection", "union", "subtraction")


def combine(operation: str, a: Any, b: Any, xp: Any = np) -> Any:
    """Applies a set operation in three-valued logic: the result is unknown only where it could be either.

    Args:
        operation: one of `OPERATIONS`.
        a, b: label arrays of one shape and dtype.
        xp: `numpy` for arrays, `keras.ops` for tensors.
    """
    if operation == "intersection":
        present, absent = (a == PRESENT) & (b == PRESENT), (a == ABSENT) | (b == ABSENT)
    elif operation == "union":
        present, absent = (a == PRESENT) | (b == PRESENT), (a == ABSENT) & (b == ABSENT)
    elif operation == "subtraction":
        present, absent = (a == PRESENT) & (b == ABSENT), (a == ABSENT) | (b == PRESENT)
    else:
        raise ValueError(f"Unknown operation {operation!r}.")
    one = xp.ones_like(a)
    return xp.where(present, one, xp.where(absent, xp.zeros_like(a), -one))


def learnable(labels: np.ndarray) -> np.ndarray:
    """Which labels have both a positive and a negative image: (labels,) bool."""
    return (labels == PRESENT).any(axis=0) & (labels == ABSENT).any(axis=0)
