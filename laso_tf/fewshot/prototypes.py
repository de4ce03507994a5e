"""Prototypes (Snell et al., 2017) for several labels to an image: the positives' mean less the negatives'."""

import numpy as np

from laso_tf.data.labels import ABSENT, PRESENT
from laso_tf.fewshot.features import unit


def contrast(labels: np.ndarray) -> np.ndarray:
    """(examples, labels) weights that give that difference. The origin counts as one more negative."""
    positive, negative = labels == PRESENT, labels == ABSENT
    weights = positive / np.maximum(positive.sum(axis=0), 1) - negative / (negative.sum(axis=0) + 1)
    return (weights * positive.any(axis=0)).astype(np.float32)


def scores(examples: np.ndarray, labels: np.ndarray, tests: np.ndarray) -> np.ndarray:
    """(tests, labels) from vectors, which are first centred on the examples' mean and scaled to length 1."""
    centre = examples.mean(axis=0) * len(examples) / (len(examples) + 1)
    return unit(tests - centre) @ (unit(examples - centre).T @ contrast(labels))
