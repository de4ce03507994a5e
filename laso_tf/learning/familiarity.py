"""Whether an image is like any that a tagger has seen. If it is not, the tagger's quality says nothing of it."""

import dataclasses

import numpy as np

from laso_tf.features import unit
from laso_tf.learning import constants


@dataclasses.dataclass(frozen=True)
class Familiarity:
    """(images, d) unit `vectors`, and the cosine with the nearest of them below which an image is unlike all."""

    vectors: np.ndarray
    bar: float

    @classmethod
    def of(cls, vectors: np.ndarray) -> "Familiarity":
        """The bar lies a margin further out than nearly all of these images lie from their own nearest."""
        vectors = unit(vectors[: constants.FAMILIAR_IMAGES])
        likeness = vectors @ vectors.T
        np.fill_diagonal(likeness, -1)
        distance = np.quantile(1 - likeness.max(axis=1), constants.FAMILIAR_QUANTILE)
        return cls(vectors, float(1 - constants.FAMILIAR_MARGIN * distance))

    def unlike(self, vectors: np.ndarray) -> np.ndarray:
        return (unit(vectors) @ self.vectors.T).max(axis=1) < self.bar
