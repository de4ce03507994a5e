"""Unlabelled images, ready to learn against: what is ordinary, and what the known classifiers see in it."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import TypeVar

import numpy as np

from laso_tf.directions import unit
from laso_tf.learning.detectors import Detectors
from laso_tf.learning.features import ImageFeatures
from laso_tf.learning.known import Known
from laso_tf.learning.space import Space

MIN_IMAGES, MAX_IMAGES = 20, 4000
PATCH_WEIGHT = 2.0
_TOP_SHARE, _PULL = 0.02, 0.5
_CONFIDENT = 0.2
_ENOUGH_FOR_MOMENTS = 500
_PATCH_STEPS = 256  # Patches are kept in bytes. Nearly no component of a unit vector is beyond ±½.

Item = TypeVar("Item")


def sample(items: Sequence[Item]) -> list[Item]:
    """As many of the images as a background holds, in a random but fixed order."""
    return [items[row] for row in np.random.default_rng(0).permutation(len(items))[:MAX_IMAGES]]


@dataclasses.dataclass(frozen=True)
class Concepts:
    """Known classifiers, copied into the background's space. Their logits are standard scores there.

    `presence`, from 0 to 1, says how sure each classifier was of its best images. A concept that the images
    do not hold was copied from noise.
    """

    names: list[str]
    name_vectors: np.ndarray
    detectors: Detectors
    presence: np.ndarray


@dataclasses.dataclass(frozen=True)
class Background:
    """The images' features in `space`, in a random order. The patches are int8 `patch_codes`."""

    space: Space
    vectors: np.ndarray
    patch_codes: np.ndarray
    concepts: Concepts | None = None

    @classmethod
    def of(
        cls, images: ImageFeatures, known: Known | None = None, space: Space | None = None
    ) -> "Background":
        space = space or Space.of(images)
        embedded = space.embed(images)
        codes = np.empty(embedded.patches.shape, np.int8)
        for patches, image_codes in zip(embedded.patches, codes, strict=True):
            image_codes[:] = np.rint(patches * _PATCH_STEPS).clip(-127, 127)
            patches[:] = image_codes * np.float32(1 / _PATCH_STEPS)
        background = cls(space, embedded.vectors, codes)
        background.__dict__["images"] = embedded  # As `images` would make them, in memory that is at hand.
        return background.knowing(known)

    def knowing(self, known: Known | None) -> "Background":
        """The same images with other concepts."""
        other = dataclasses.replace(self, concepts=self._copy(known) if known else None)
        other.__dict__["images"] = self.images
        return other

    def _copy(self, known: Known) -> Concepts:
        """Each concept is the direction of the images that its classifier likes best."""
        best = np.sort(known.log_probabilities, axis=0)[-self._top_count :]
        excess = np.maximum(known.log_probabilities - best[0], 0)
        shares = (excess / np.maximum(excess.sum(axis=0), 1e-12)).astype(np.float32)
        vector = self.vector_direction(self.vectors.T @ shares)
        detectors = self.standardised(vector, self.patch_direction(self._image_patches.T @ shares))
        presence = np.sqrt(np.minimum(np.exp(best[len(best) // 2 :]).mean(axis=0) / _CONFIDENT, 1))
        return Concepts(known.names, known.name_vectors, self.self_trained(detectors), presence)

    @functools.cached_property
    def images(self) -> ImageFeatures:
        return ImageFeatures(self.vectors, self.patch_codes * np.float32(1 / _PATCH_STEPS))

    @functools.cached_property
    def mean_vector(self) -> np.ndarray:
        return self.vectors.mean(axis=0)

    @functools.cached_property
    def mean_patch(self) -> np.ndarray:
        return self._image_patches.mean(axis=0)

    def vector_direction(self, means: np.ndarray) -> np.ndarray:
        """The linear discriminants between (d, labels) mean vectors and ordinary images."""
        return unit(self._vector_precision @ (means - self.mean_vector[:, None]), axis=0)

    def patch_direction(self, means: np.ndarray) -> np.ndarray:
        """The same for (channels, labels) mean patches."""
        return unit(self._patch_precision @ (means - self.mean_patch[:, None]), axis=0)

    def self_trained(self, detectors: Detectors) -> Detectors:
        """Turns each detector towards the vectors and the best patches of the images that it likes best."""
        scores, cells = detectors.best_cells(self.images)
        best = np.argsort(-scores.T - detectors.vector.T @ self.vectors.T, axis=1)[:, : self._top_count]
        weights = np.linspace(1, 0, self._top_count + 1, dtype=np.float32)[:-1]
        weights /= weights.sum()
        patches = self.images.patches[best, np.take_along_axis(cells.T, best, axis=1)]
        vector = self.vector_direction((weights @ self.vectors[best]).T)
        patch = unit(weights @ patches - self.mean_patch).T
        return self.standardised(
            unit(detectors.vector, axis=0) + _PULL * vector, unit(detectors.patch, axis=0) + _PULL * patch
        )

    def standardised(self, vector: np.ndarray, patch: np.ndarray) -> Detectors:
        """Detectors in these directions, with the patches' spread twice the vector's, and 0 ± 1 in all."""
        images = self.images.take(slice(_ENOUGH_FOR_MOMENTS))
        parts = images.vectors @ vector, Detectors.of(vector, patch).best_cells(images)[0]
        scales = [
            weight / (part.std(axis=0) + 1e-6) for weight, part in zip((1, PATCH_WEIGHT), parts, strict=True)
        ]
        total = parts[0] * scales[0] + parts[1] * scales[1]
        spread = total.std(axis=0) + 1e-6
        return Detectors.of(vector * scales[0], patch * scales[1]).scaled(
            1 / spread, -total.mean(axis=0) / spread
        )

    @property
    def _top_count(self) -> int:
        return max(round(_TOP_SHARE * len(self.vectors)), 4)

    @functools.cached_property
    def _image_patches(self) -> np.ndarray:
        return self.images.patches.mean(axis=1)

    @functools.cached_property
    def _vector_precision(self) -> np.ndarray:
        return _precision(self.vectors)

    @functools.cached_property
    def _patch_precision(self) -> np.ndarray:
        return _precision(self._image_patches)


def _precision(samples: np.ndarray) -> np.ndarray:
    """The inverse of the covariance plus its mean variance, up to a scale."""
    centred = samples - samples.mean(axis=0)
    scatter, identity = centred.T @ centred, np.eye(samples.shape[1], dtype=np.float32)
    return np.linalg.inv(scatter * (len(scatter) / (np.trace(scatter) + 1e-12)) + identity).astype(np.float32)
