"""The space that labels are learned in: features centred, cut to their principal axes, and of length 1."""

import dataclasses

import numpy as np

from laso_tf.directions import unit
from laso_tf.learning.features import ImageFeatures

VECTOR_LENGTH, PATCH_LENGTH = 256, 288
WHITENING = (0.0, 0.1)  # Of the vectors, and of the patches.
_PATCH_SAMPLE, _CHUNK = 50_000, 128


@dataclasses.dataclass(frozen=True)
class Projection:
    """`unit((x − centre) @ matrix)`, on the last axis."""

    centre: np.ndarray
    matrix: np.ndarray

    @classmethod
    def principal(cls, samples: np.ndarray, length: int, whitening: float) -> "Projection":
        """Scales each principal axis by `(1 + whitening × variance / mean variance)^−½`.

        Only `length` axes are kept, if there are enough samples to tell which matter.
        """
        centre = samples.mean(axis=0, dtype=np.float32)
        if not samples.shape[1]:
            return cls.identity(0)
        centred = samples - centre
        variances, axes = np.linalg.eigh(centred.T @ centred / len(samples))
        matrix = (axes * (1 + whitening * variances / (variances.mean() + 1e-12)) ** -0.5)[:, ::-1]
        return cls(centre, np.ascontiguousarray(matrix[:, : length if len(samples) >= 4 * length else None]))

    @classmethod
    def identity(cls, length: int) -> "Projection":
        return cls(np.zeros(length, np.float32), np.eye(length, dtype=np.float32))

    def __call__(self, x: np.ndarray) -> np.ndarray:
        """Takes (images, cells, d). Each image has a product of its own, so no bit depends on the others."""
        result = np.empty((*x.shape[:2], self.matrix.shape[1]), np.float32)
        for start in range(0, len(x), _CHUNK):
            rows = slice(start, start + _CHUNK)
            result[rows] = unit((x[rows] - self.centre) @ self.matrix)
        return result


@dataclasses.dataclass(frozen=True)
class Space:
    vector: Projection
    patch: Projection

    @classmethod
    def of(cls, images: ImageFeatures, whitening: tuple[float, float] = WHITENING) -> "Space":
        """From the statistics of unlabelled images."""
        count, cells, channels = images.patches.shape
        step = count * cells // _PATCH_SAMPLE | 1  # Odd, so that it visits every place in the grid.
        patches = images.patches.reshape(count * cells, channels)[::step]
        return cls(
            Projection.principal(images.vectors, VECTOR_LENGTH, whitening[0]),
            Projection.principal(patches, PATCH_LENGTH, whitening[1]),
        )

    @classmethod
    def plain(cls, length: int) -> "Space":
        """For when there are no images to learn one from: no patches, and products are correlations."""
        matrix = np.eye(length, dtype=np.float32) - np.float32(1 / length)
        return cls(Projection(np.zeros(length, np.float32), matrix), Projection.identity(0))

    def embed(self, images: ImageFeatures) -> ImageFeatures:
        vectors = self.vector(images.vectors[:, None])[:, 0]
        if not len(self.patch.centre):
            return ImageFeatures.of_vectors(vectors)
        return ImageFeatures(vectors, self.patch(images.patches))
