"""Vectors as directions."""

import numpy as np


def unit(x: np.ndarray, axis: int = -1) -> np.ndarray:
    """`x` scaled to length 1 along an axis; zero stays zero."""
    moved = np.moveaxis(x, axis, -1)
    squares = np.vecdot(moved, moved)
    return x / np.sqrt(np.maximum(np.expand_dims(squares, axis), 1e-12))
