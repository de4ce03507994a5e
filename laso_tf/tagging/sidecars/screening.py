"""Whether a keyword can be learned from pictures, judged on its photos and on others that merely lack it.

The photos of one shoot look alike whatever their keyword means. So a shoot counts as one observation, and no photo
is scored by a classifier that has seen its shoot.
"""

from collections.abc import Sequence

import numpy as np
import scipy.special

from laso_tf.features import unit
from laso_tf.learning.sample import UnlabelledSample

_SHOOT_SECONDS = 14 * 24 * 3600  # Long enough for a holiday.
_SAME_SCENE = 0.8  # The centred cosine from which two photos are of one shoot, whatever their times.
_MIN_FOUND = 0.5
_MIN_MEAN_RANK = 0.65
_SIGNIFICANCE = 0.005
_MIN_SHOOTS = 4
_MIN_HELD_OUT_RANK = 0.9


def shoots(times: Sequence[float | None], runs: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """A number from 0 for each photo's shoot, by its time taken, or else by its run of neighbouring files.

    `vectors` are centred on the library's mean, so that they are not all alike in a library of one subject.
    """
    numbers = np.array(runs)
    start, number = -np.inf, 0
    for time, row in sorted((time, row) for row, time in enumerate(times) if time is not None):
        if time - start > _SHOOT_SECONDS:
            start, number = time, number - 1
        numbers[row] = number
    directions = unit(vectors)
    for first, second in np.argwhere(np.triu(directions @ directions.T > _SAME_SCENE, 1)):
        numbers[numbers == numbers[second]] = numbers[first]
    return np.unique(numbers, return_inverse=True)[1]


def name_fits(logits: np.ndarray, shoots: np.ndarray, other_logits: np.ndarray, may_be_title: bool) -> bool:
    """Whether the keyword's zero-shot classifier finds its photos, or at least ranks them high.

    The first suits a keyword that most photos deserve, and the second one for small things. Fisher's method
    combines the shoots' ranks. The title of a tournament fits every photo of tennis, so it needs several shoots.
    """
    if may_be_title and shoots.max() + 1 < _MIN_SHOOTS:
        return False
    if _by_shoot(logits > 0, shoots).mean() >= _MIN_FOUND:
        return True
    ranks = _by_shoot(_ranks(logits, other_logits), shoots)
    p_value = scipy.special.chdtrc(2 * len(ranks), -2 * np.log1p(-ranks).sum())
    return bool(ranks.mean() >= _MIN_MEAN_RANK and p_value <= _SIGNIFICANCE)


def examples_agree(
    vectors: np.ndarray, shoots: np.ndarray, sample: UnlabelledSample, is_other: np.ndarray
) -> bool:
    """Whether a prototype of the other shoots finds each shoot's photos among the sample's `is_other` ones."""
    count = shoots.max() + 1
    if count < _MIN_SHOOTS:
        return False
    whitening, vectors = sample.image_whitening, unit(vectors)
    means = np.array([vectors[shoots == shoot].mean(axis=0) for shoot in range(count)])
    held_out = (means.sum(axis=0) - means) / (count - 1)
    weights = whitening.matrix @ whitening(held_out).T
    scores, other_scores = vectors @ weights, sample.features.vectors[is_other] @ weights
    ranks = [_ranks(scores[shoots == shoot, shoot], other_scores[:, shoot]).mean() for shoot in range(count)]
    return bool(np.mean(ranks) >= _MIN_HELD_OUT_RANK)


def _ranks(scores: np.ndarray, others: np.ndarray) -> np.ndarray:
    """The share of the others that each score exceeds, which stays below 1."""
    return np.searchsorted(np.sort(others), scores) / (len(others) + 1)


def _by_shoot(values: np.ndarray, shoots: np.ndarray) -> np.ndarray:
    return np.bincount(shoots, values) / np.bincount(shoots)
