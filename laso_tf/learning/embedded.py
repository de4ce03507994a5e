"""A pool of images in a background's space, with the patches in bytes so that a large one fits."""

import dataclasses
import tempfile
from collections.abc import Iterable

import numpy as np

from laso_tf.learning.background import Background
from laso_tf.learning.features import ImageFeatures
from laso_tf.learning.space import Space

_CHUNK = 64  # Images whose patches fit the processor's cache as floats.


@dataclasses.dataclass(frozen=True)
class Embedded:
    """(images, d) float32 `vectors`, and (images, cells, channels) `patch_codes` as a `Background` has them."""

    space: Space
    vectors: np.ndarray
    patch_codes: np.ndarray

    def __len__(self) -> int:
        return len(self.vectors)

    @classmethod
    def of(
        cls, space: Space, chunks: Iterable[ImageFeatures], count: int, folder: str | None = None
    ) -> "Embedded":
        """From the backbone's features of `count` images. With a folder, the patches lie in a temporary file."""
        vectors, codes, start = np.empty((count, space.vector.matrix.shape[1]), np.float32), None, 0
        for chunk in chunks:
            part = Background.of(chunk, space=space)
            if codes is None:
                codes = _bytes((count, *part.patch_codes.shape[1:]), folder)
            rows = slice(start, start := start + len(chunk))
            vectors[rows], codes[rows] = part.vectors, part.patch_codes
        assert codes is not None and start == count
        return cls(space, vectors, codes)

    def take(self, rows: np.ndarray | list[int]) -> ImageFeatures:
        return Background(self.space, self.vectors[rows], self.patch_codes[rows]).images

    def best_patches(self, rows: np.ndarray, direction: np.ndarray, count: int = 1) -> np.ndarray:
        """(rows, count, channels): each image's patches that lie furthest along a (channels,) direction."""
        _, cells, channels = self.patch_codes.shape
        count = min(count, cells)
        places = np.zeros((len(rows), count), int)
        for start in range(0, len(rows) if channels else 0, _CHUNK):
            codes = self.patch_codes[rows[start : start + _CHUNK]]
            scores = (codes.reshape(-1, channels).astype(np.float32) @ direction).reshape(-1, cells)
            best = scores.argmax(axis=1)[:, None] if count == 1 else np.argsort(-scores, axis=1)[:, :count]
            places[start : start + _CHUNK] = best
        chosen = self.patch_codes[rows[:, None], places]
        return Background(self.space, self.vectors[:0], chosen).images.patches


def _bytes(shape: tuple[int, ...], folder: str | None) -> np.ndarray:
    if folder is None or not all(shape):
        return np.empty(shape, np.int8)
    with tempfile.TemporaryFile(dir=folder) as file:
        return np.asarray(np.memmap(file, np.int8, "w+", shape=shape))
