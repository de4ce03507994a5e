"""The learner that `teach` runs on examples alone: correlation with their prototype, in `Space.plain`."""

import numpy as np

from laso_tf.data.labels import ABSENT, PRESENT, UNKNOWN
from laso_tf.directions import unit
from laso_tf.experiments.fewshot import prototypes
from laso_tf.learning import correction
from laso_tf.learning.detectors import Detectors
from laso_tf.learning.features import ImageFeatures

# Nothing shows what an ordinary image scores, so the first threshold is a correlation that unrelated photos
# seldom reach. Where the examples are much alike it rises, to a margin below their own.
SIGNED_BAR, NON_NEGATIVE_BAR, MARGIN = 0.33, 0.45, 0.2
SPREAD = 0.08  # A step in correlation that counts as one standard score.
_ENOUGH = 2


def fit(examples: ImageFeatures, labels: np.ndarray, signed: bool) -> Detectors:
    """`signed` says whether the backbone's features can be negative; those that cannot all correlate."""
    positive = labels == PRESENT
    counts = np.maximum(positive.sum(axis=0), 1)
    mean = examples.vectors.T @ positive / counts
    prototype = examples.vectors.T @ prototypes.contrast(labels)
    direction = unit(prototype, axis=0)
    # What the negatives share with the positives is gone from the direction, and the bar falls with it.
    usual = (SIGNED_BAR if signed else NON_NEGATIVE_BAR) * (direction * unit(mean, axis=0)).sum(axis=0)
    # The positives' mean score, less what each one gives to itself.
    own = (counts * (mean * prototype).sum(axis=0) - 1) / np.maximum(counts - 1, 1) * (counts > 1)
    bar = np.maximum(usual, own / (np.linalg.norm(prototype, axis=0) + 1e-6) - MARGIN)
    guess = Detectors.of(direction / SPREAD, bias=correction.MIDDLE - bar / SPREAD)
    return correction.correct(guess, examples, np.where(has_both_sides(labels), labels, UNKNOWN))


def has_both_sides(labels: np.ndarray) -> np.ndarray:
    """Which labels' examples can place a boundary. Those of one side only would push it away without end."""
    return np.minimum((labels == PRESENT).sum(axis=0), (labels == ABSENT).sum(axis=0)) >= _ENOUGH
