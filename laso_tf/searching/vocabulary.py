"""Words for what images show, in SigLIP's space: what an intersection keeps, and what an explanation says."""

import dataclasses
import functools

import numpy as np
import scipy.special

from laso_tf.backbones import text
from laso_tf.features import Features, unit

REGION_WEIGHT = 3.0
_BAR, _SLOPE, _USUAL = 0.6, 11.0, 3.0
_MIXED = 20


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """`directions` are (words, 768) unit vectors."""

    words: list[str]
    directions: np.ndarray

    def shown(self, image: Features, centre: np.ndarray) -> np.ndarray:
        """(words,) from 0 to 1: how plainly one image shows each, beside a collection whose mean is `centre`."""
        regions = (unit(image.patches[0]) @ self.directions.T).max(axis=0)
        scores = self.directions @ (unit(image.vectors[0]) - _USUAL * centre) + REGION_WEIGHT * regions
        return scipy.special.expit(_SLOPE * (scores - _BAR))

    def meant(self, direction: np.ndarray) -> np.ndarray:
        """(words,) from 0 to 1: how nearly each means the same as a text's direction."""
        return scipy.special.expit(15 * (self.directions @ direction - 0.55))

    def direction(self, things: np.ndarray) -> np.ndarray:
        """One unit direction for the strongest of (words,) weights."""
        best = np.argsort(-things)[:_MIXED]
        return unit(things[best] @ self.directions[best] / (things[best].sum() + 1e-30))

    def told(self, things: np.ndarray, count: int) -> list[str]:
        """The strongest words of (words,) weights."""
        return [self.words[word] for word in np.argsort(-things)[:count]]


@functools.cache
def load() -> Vocabulary:
    import importlib.resources

    listed = importlib.resources.files(text.__package__).joinpath("everyday.txt").read_text()
    vectors = text.everyday()
    return Vocabulary([word.strip() for word in listed.split(",")], unit(vectors - vectors.mean(axis=0)))
