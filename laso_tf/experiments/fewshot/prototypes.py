"""Prototypes (Snell et al., 2017) for several labels to an image: the positives' mean less the negatives'."""

import numpy as np

from laso_tf.data.labels import ABSENT, PRESENT
from laso_tf.experiments.fewshot.materials import Materials, Prediction
from laso_tf.features import unit


def contrast(labels: np.ndarray) -> np.ndarray:
    """(examples, labels) weights that give that difference. The origin counts as one more negative."""
    positive, negative = labels == PRESENT, labels == ABSENT
    weights = positive / np.maximum(positive.sum(axis=0), 1) - negative / (negative.sum(axis=0) + 1)
    return (weights * positive.any(axis=0)).astype(np.float32)


def learn(materials: Materials, rows: np.ndarray) -> Prediction:
    """Cosines with the prototypes. They have no thresholds."""
    examples, labels = materials.episode(rows)
    return Prediction(unit(materials.task.test_vectors) @ (unit(examples.vectors).T @ contrast(labels)))
