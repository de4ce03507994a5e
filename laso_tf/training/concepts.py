"""Concepts."""

import numpy as np

from laso_tf.runs.linear import Linear


def find(features: np.ndarray, count: int, seed: int) -> Linear:
    raise NotImplementedError
