"""A first guess at a label: a mixture of the known classifiers that its name and its examples point to."""

import dataclasses

import numpy as np
import scipy.special

from laso_tf.directions import unit
from laso_tf.learning.background import Background, Concepts
from laso_tf.learning.features import ImageFeatures

NAME_SHARPNESS = 20.0
LIKENESS_ALONE, LIKENESS_WITH_NAME = 2.0, 0.5
UNNAMED_STRENGTH = 0.35
TRUST_SCORE, TRUST_RATE = 1.85, 2.6
MEANINGFUL = (
    0.38,
    0.52,
)  # A name's likeness to its nearest concept: that of `defect_7`, and of most real words.


@dataclasses.dataclass(frozen=True)
class Names:
    """The labels' (labels, 384) name vectors, and whether each must prove itself on the label's examples."""

    vectors: np.ndarray
    checked: bool = True

    def take(self, labels: np.ndarray) -> "Names":
        return Names(self.vectors[labels], self.checked)


def directions(
    background: Background, examples: ImageFeatures, positive: np.ndarray, names: Names | None
) -> tuple[np.ndarray, np.ndarray]:
    """The (d, labels) and (channels, labels) directions, from an (examples, labels) mask of the positives."""
    concepts = background.concepts
    assert concepts
    counts, used = positive.sum(axis=0), np.flatnonzero(positive.any(axis=1))
    likeness = concepts.detectors.logits(examples.take(used)).T @ positive[used]
    likeness /= np.sqrt(np.maximum(counts, 1))
    alike = scipy.special.softmax(LIKENESS_ALONE * likeness, axis=0)
    strength = UNNAMED_STRENGTH * np.sqrt(np.minimum(counts, 5)) * (concepts.presence @ alike)
    vector, patch = (strength * part for part in _mix(concepts, LIKENESS_ALONE * likeness))
    if names is None:
        return vector, patch
    named_vector, named_patch = _mix(concepts, _naming(concepts, names) + LIKENESS_WITH_NAME * likeness)
    share = trust(background, examples, positive, names)
    return vector + share * (named_vector - vector), patch + share * (named_patch - patch)


def trust(background: Background, examples: ImageFeatures, positive: np.ndarray, names: Names) -> np.ndarray:
    """From 0 to 1, whether each name alone finds its examples. Under a wrong name they score like any image.

    The bar is a mean standard score, which falls slowly as more examples make a chance match less likely.
    """
    assert background.concepts
    counts = positive.sum(axis=0)
    if not names.checked:
        return np.ones(len(counts))
    detectors = background.standardised(*_mix(background.concepts, _naming(background.concepts, names)))
    some = np.maximum(counts, 1)
    excess = (detectors.logits(examples) * positive).sum(axis=0) / some - TRUST_SCORE * some**-0.16
    meaning = np.interp((background.concepts.name_vectors @ names.vectors.T).max(axis=0), MEANINGFUL, (0, 1))
    return np.where(counts, meaning * scipy.special.expit(TRUST_RATE * excess * np.sqrt(some)), 1)


def _naming(concepts: Concepts, names: Names) -> np.ndarray:
    return NAME_SHARPNESS * concepts.name_vectors @ names.vectors.T


def _mix(concepts: Concepts, preferences: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    shares = scipy.special.softmax(preferences, axis=0).astype(np.float32)
    return unit(concepts.detectors.vector @ shares, axis=0), unit(concepts.detectors.patch @ shares, axis=0)
