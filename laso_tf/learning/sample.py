"""Unlabelled images, ready to learn against: what is ordinary, and in which directions images differ anyway."""

import dataclasses
import functools

import numpy as np
import scipy.linalg

from laso_tf.features import Features, unit
from laso_tf.learning import constants
from laso_tf.learning.detectors import Detectors

_PATCHES_FOR_SPREAD = 8000


@dataclasses.dataclass(frozen=True)
class Metric:
    """Coordinates in which the images have a mean of 0 and a mean square length of 1."""

    mean: np.ndarray
    matrix: np.ndarray

    @classmethod
    def of(cls, points: np.ndarray, noise: np.ndarray, shrinkage: float) -> "Metric":
        """It damps the directions in which `noise` varies much more than `shrinkage` times its average."""
        mean, identity = points.mean(axis=0), np.eye(points.shape[1], dtype=np.float32)
        if not len(mean):
            return cls(mean, identity)
        scatter = noise.T @ noise
        damped = scatter * np.float32(len(mean) / (np.trace(scatter) + 1e-12)) + shrinkage * identity
        matrix = scipy.linalg.solve_triangular(scipy.linalg.cholesky(damped), identity)
        spread = np.square((points[:500] - mean) @ matrix).sum(axis=1).mean()
        return cls(mean, matrix / np.sqrt(spread + np.float32(1e-12)))

    @classmethod
    def blind(cls, examples: np.ndarray) -> "Metric":
        """From unit examples alone. The mean stands for an unrelated image, less like them than they are alike.

        Only the likeness to their mean sets them apart from such an image, so that direction is stretched.
        """
        count, mean = len(examples), examples.mean(axis=0)
        likeness = (count * (mean @ mean) - 1) / (count - 1) if count > 1 else constants.LONE_LIKENESS
        likeness, axis = float(np.clip(likeness, 0.05, 0.9999)), unit(mean)
        own = likeness / float(np.linalg.norm(mean))  # Where a new example would lie along the axis.
        apart = 1 - min(likeness, constants.MOST_LIKENESS)
        gap = min(constants.UNRELATED * apart / np.sqrt(likeness), own)
        along, across = np.outer(axis, axis), np.eye(len(axis)) - np.outer(axis, axis)
        matrix = along * (constants.STRETCH / gap) + across / np.sqrt(apart)
        return cls(axis * np.float32(own - gap), matrix.astype(np.float32))

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return (points - self.mean) @ self.matrix


@dataclasses.dataclass(frozen=True)
class Sample:
    """`images` have unit vectors and patches, and are in a random order."""

    images: Features
    _regressions: dict[float, tuple[np.ndarray, bool]] = dataclasses.field(default_factory=dict, repr=False)

    @classmethod
    def owning(cls, images: Features) -> "Sample":
        """It scales the patches in place, since they may take hundreds of megabytes."""
        for patches in images.patches:
            patches[:] = unit(patches)
        return cls(Features(unit(images.vectors), images.patches))

    def __len__(self) -> int:
        return len(self.images)

    def logits(self, detectors: Detectors) -> np.ndarray:
        """`detectors.logits` of the images, in one product."""
        if detectors.vector_projection or not (len(detectors.vector) and self.images.patches.size):
            return detectors.logits(self.images)
        count, cells, channels = self.images.patches.shape
        patches = (detectors.patch.T @ self.images.patches.reshape(-1, channels).T).reshape(-1, count, cells)
        return self.images.vectors @ detectors.vector + patches.max(axis=2).T + detectors.bias

    @functools.cached_property
    def vector_metric(self) -> Metric:
        """Nearest neighbours mostly share their labels, so what sets them apart is noise to any label."""
        vectors = self.images.vectors
        directions = unit(vectors - vectors.mean(axis=0))
        distances = -directions @ directions.T
        np.fill_diagonal(distances, np.inf)
        nearest = np.argpartition(distances, constants.NEIGHBOURS)[:, : constants.NEIGHBOURS]
        noise = (vectors[:, None] - vectors[nearest]).reshape(-1, vectors.shape[1])
        return Metric.of(vectors, noise, constants.VECTOR_SHRINKAGE)

    @functools.cached_property
    def patch_metric(self) -> Metric:
        return self._patch_metric(constants.PATCH_SHRINKAGE)

    def patch_direction(self, weights: np.ndarray) -> np.ndarray:
        """The unit discriminant between ordinary patches and the mean under these (images, cells) weights."""
        metric, shares = self._whitening, (weights / (weights.sum() + 1e-12)).astype(np.float32)
        return unit(metric.matrix @ metric(np.tensordot(shares, self.images.patches)))

    def regression(self, targets: np.ndarray, ridge: float) -> np.ndarray:
        """The (d,) weights of a ridge regression of (images,) targets on the vectors."""
        metric = self.vector_metric
        if ridge not in self._regressions:
            x = metric(self.images.vectors)
            gram = x.T @ x + np.eye(x.shape[1], dtype=np.float32) * np.float32(ridge * len(x))
            self._regressions[ridge] = scipy.linalg.cho_factor(gram)
        centred = (targets - targets.mean()).astype(np.float32)
        return metric.matrix @ scipy.linalg.cho_solve(
            self._regressions[ridge], centred @ self.images.vectors @ metric.matrix
        )

    @functools.cached_property
    def _whitening(self) -> Metric:
        return self._patch_metric(constants.COPY_SHRINKAGE)

    def _patch_metric(self, shrinkage: float) -> Metric:
        count, cells, channels = self.images.patches.shape
        rows = np.random.default_rng(0).permutation(count * cells)[:_PATCHES_FOR_SPREAD]
        patches = self.images.patches.reshape(count * cells, channels)
        mean = np.full(len(patches), 1 / len(patches), np.float32) @ patches
        return dataclasses.replace(Metric.of(patches[rows], patches[rows] - mean, shrinkage), mean=mean)
