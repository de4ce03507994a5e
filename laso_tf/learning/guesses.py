"""First guesses at a label, made with no statement: from its name, or by copying another backbone's detector."""

import math

import numpy as np
import scipy.optimize
import scipy.special

from laso_tf.learning import constants
from laso_tf.learning.constants import Naming
from laso_tf.learning.detectors import Detectors
from laso_tf.learning.sample import Sample

_TOP_SHARE, _LOW_QUANTILE, _HIGHEST_LOW, _RATE_STEPS = 0.005, 0.1, 0.35, 12


def from_name(direction: np.ndarray, sample: Sample | None, teacher: Sample | None = None) -> Detectors:
    """With a `teacher`, that is the sample as SigLIP sees it, and the sample's own backbone knows no words."""
    if teacher and sample:
        return copied(named(direction, teacher), teacher, sample)
    return named(direction, sample)


def named(direction: np.ndarray, sample: Sample | None) -> Detectors:
    """In log-odds, from a name's unit direction in SigLIP's space."""
    naming = constants.NAMING
    detector, slope, middle = scorer(direction), naming.blind_slope, naming.blind_middle
    if sample:
        detector, scores = with_context(detector, sample)
        slope, middle = line(scores, naming)
    return detector.scaled(slope, -slope * middle)


def scorer(direction: np.ndarray) -> Detectors:
    return Detectors.of(direction, constants.REGION_WEIGHT * direction, 0)


def with_context(detector: Detectors, sample: Sample) -> tuple[Detectors, np.ndarray]:
    """Adds what the whole of the images that it likes best have in common, and gives the sample's new scores.

    The scores keep their mean and their spread.
    """
    scores = sample.logits(detector)[:, 0]
    count = max(round(constants.CONTEXT_SHARE * len(sample)), 2)
    targets = np.zeros(len(sample))
    targets[np.argsort(-scores)[:count]] = np.arange(count, 0, -1)
    context = sample.regression(targets, constants.CONTEXT_RIDGE)
    weight = constants.CONTEXT_WEIGHT * min(len(sample) / constants.CONTEXT_IMAGES, 1)
    context *= weight * scores.std() / ((sample.images.vectors @ context).std() + 1e-9)
    joined = scores + sample.images.vectors @ context
    factor = scores.std() / (joined.std() + 1e-9)
    shift = scores.mean() - factor * joined.mean()
    summed = Detectors.of(detector.vector[:, 0] + context, detector.patch[:, 0], detector.bias[0])
    return summed.scaled(factor, shift), factor * joined + shift


def line(scores: np.ndarray, naming: Naming) -> tuple[float, float]:
    """The slope and the middle that turn a name's scores on a sample into log-odds.

    A score says how much likelier the label is. How common it is in the first place is estimated from the
    sample, by expectation–maximisation (Saerens et al., 2002).
    """
    ranked = np.sort(scores).astype(np.float64)
    top = ranked[-max(round(_TOP_SHARE * len(ranked)), 3) :].mean()
    low = min(ranked[int(_LOW_QUANTILE * len(ranked))], _HIGHEST_LOW)
    slope, middle = (
        np.exp(naming.log_slope + naming.slope_by_top * top),
        naming.middle + naming.middle_by_low * low,
    )
    usual, weight = scipy.special.expit(naming.usual), np.exp(naming.log_weight)
    against, rate = np.exp(slope * (middle - ranked)), usual
    for _ in range(_RATE_STEPS):
        rate = (np.mean(rate / (rate + (1 - rate) * against)) + weight * usual) / (1 + weight)
    return float(slope), float(middle - naming.gain * scipy.special.logit(rate) / slope)


def copied(detector: Detectors, teacher: Sample, student: Sample) -> Detectors:
    """A detector on the student's features that scores the same images as `detector` does on the teacher's."""
    logits = teacher.logits(detector)[:, 0]
    chances, images = scipy.special.expit(logits), student.images
    vector = student.regression(chances, constants.COPY_RIDGE)
    vector *= constants.COPY_VECTOR_WEIGHT / ((images.vectors @ vector).std() + 1e-9)
    patch = np.zeros(images.patches.shape[2])
    if len(patch) and len(detector.patch):
        cells = _resampled(detector.cells(teacher.images)[..., 0], images.patches.shape[1])
        patch = student.patch_direction(cells - cells.min())
        # In the images that the teacher tags, the patches that both point to are the thing itself.
        attention = scipy.special.softmax(_standard(cells) + _standard(images.patches @ patch), axis=1)
        patch += constants.COPY_FOCUS * student.patch_direction(attention * chances[:, None] ** 2)
        patch /= (images.patches @ patch).max(axis=1).std() + 1e-9
    copy = Detectors.of(vector, patch, 0)
    scores = student.logits(copy)[:, 0].astype(np.float64)

    def loss(line: np.ndarray) -> float:
        fitted = line[0] * _standard(scores) + line[1]
        return float(np.sum(np.logaddexp(0, fitted) - chances * fitted))

    slope, shift = scipy.optimize.minimize(loss, [1, -3], bounds=[(0, 10), (-30, 30)]).x
    slope /= scores.std() + 1e-9
    return copy.scaled(slope, shift - slope * scores.mean())


def _standard(x: np.ndarray) -> np.ndarray:
    return (x - x.mean()) / (x.std() + 1e-9)


def _resampled(cells: np.ndarray, count: int) -> np.ndarray:
    """(images, cells) values of a square grid, interpolated at the middles of a grid of `count` cells."""
    old, new = math.isqrt(cells.shape[1]), math.isqrt(count)
    middles = ((np.arange(new) + 0.5) * old / new - 0.5).clip(0, old - 1)
    weights = np.maximum(1 - np.abs(middles[:, None] - np.arange(old)), 0)
    return cells @ np.kron(weights, weights).T
