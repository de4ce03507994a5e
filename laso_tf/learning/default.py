"""The learner that `teach` runs when it has unlabelled images. docs/teach.md has its ablation."""

import dataclasses

import numpy as np
import scipy.special

from laso_tf.data.labels import PRESENT
from laso_tf.directions import unit
from laso_tf.experiments.fewshot import prototypes
from laso_tf.learning import correction, prior
from laso_tf.learning.background import Background
from laso_tf.learning.detectors import Detectors
from laso_tf.learning.features import ImageFeatures
from laso_tf.learning.prior import Names

OWN_WEIGHT, GROWTH = 0.5, 0.4  # Against a prior of length 1, n examples weigh OWN_WEIGHT × n^GROWTH.
ATTENTION, FOCUS = 40.0, 0.5


@dataclasses.dataclass(frozen=True)
class Ingredients:
    """The steps that an ablation can leave out. The rest are left out through the learner's inputs."""

    attention: bool = True
    self_training: bool = True
    correction: bool = True


ALL = Ingredients()


def fit(
    background: Background,
    examples: ImageFeatures,
    labels: np.ndarray,
    names: Names | None,
    ingredients: Ingredients = ALL,
) -> Detectors:
    """Detectors that rank well; `teaching.teach` adds probabilities and thresholds.

    Args:
        examples: in the background's space.
        labels: (examples, labels), which may be unknown. Each label is learned from its own column alone.
    """
    detectors = first_guess(background, examples, labels, names, ingredients.attention)
    if ingredients.self_training:
        detectors = background.self_trained(detectors)
    return correction.correct(detectors, examples, labels) if ingredients.correction else detectors


def first_guess(
    background: Background,
    examples: ImageFeatures,
    labels: np.ndarray,
    names: Names | None,
    attention: bool = True,
) -> Detectors:
    """The prior plus the examples' prototype, as standard scores. A name with no example is enough."""
    positive, contrast = labels == PRESENT, prototypes.contrast(labels)
    own_vector = unit((examples.vectors - background.mean_vector).T @ contrast, axis=0)
    own_patch = unit((examples.patches.mean(axis=1) - background.mean_patch).T @ contrast, axis=0)
    vector, patch = np.zeros_like(own_vector), np.zeros_like(own_patch)
    if background.concepts:
        vector, patch = prior.directions(background, examples, positive, names)
    if attention:
        own_patch = unit(own_patch + FOCUS * _attended(examples, positive, patch + own_patch), axis=0)
    weight = OWN_WEIGHT * positive.sum(axis=0) ** GROWTH
    return background.standardised(vector + weight * own_vector, patch + weight * own_patch)


def _attended(examples: ImageFeatures, positive: np.ndarray, pointer: np.ndarray) -> np.ndarray:
    """The direction of the positives' patches that agree most with the (channels, labels) `pointer`."""
    agreement = examples.patches @ unit(pointer, axis=0).astype(np.float32)
    weights = scipy.special.softmax(ATTENTION * agreement, axis=1) * positive[:, None]
    return unit(np.tensordot(examples.patches, weights, axes=([0, 1], [0, 1])), axis=0)
