"""Unlabelled images, ready to learn against: what is ordinary, and in which directions images differ anyway."""

import dataclasses
import functools

import numpy as np
import scipy.linalg

from laso_tf.features import Features, unit
from laso_tf.learning import constants

_PATCHES_FOR_SPREAD = 8000


@dataclasses.dataclass(frozen=True)
class Metric:
    """`(x − mean) @ matrix` has a mean square length of 1, with the commonest directions damped."""

    mean: np.ndarray
    matrix: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray) -> "Metric":
        mean, identity = points.mean(axis=0), np.eye(points.shape[1], dtype=np.float32)
        if not len(mean):
            return cls(mean, identity)
        centred = points - mean
        covariance = centred.T @ centred / len(points) + 1e-9 * identity
        damped = covariance * (len(mean) / np.trace(covariance)) + constants.SHRINKAGE * identity
        matrix = scipy.linalg.solve_triangular(scipy.linalg.cholesky(damped), identity)
        return cls(mean, matrix / np.sqrt(np.sum(covariance @ matrix * matrix)))


@dataclasses.dataclass(frozen=True)
class Sample:
    """`images` have unit vectors and patches."""

    images: Features

    @classmethod
    def owning(cls, images: Features) -> "Sample":
        """It scales the patches in place, since they may take hundreds of megabytes."""
        for patches in images.patches:
            patches[:] = unit(patches)
        return cls(Features(unit(images.vectors), images.patches))

    def __len__(self) -> int:
        return len(self.images)

    @functools.cached_property
    def vector_metric(self) -> Metric:
        return Metric.of(self.images.vectors)

    @functools.cached_property
    def patch_metric(self) -> Metric:
        count, cells, channels = self.images.patches.shape
        rows = np.random.default_rng(0).permutation(count * cells)[:_PATCHES_FOR_SPREAD]
        return Metric.of(self.images.patches.reshape(count * cells, channels)[rows])
