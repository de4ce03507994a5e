"""Pairs of different images, as (pairs, 2) arrays of row numbers."""

import numpy as np

from laso_tf.data.labels import PRESENT


def uniform(images: int, count: int, rng: np.random.Generator) -> np.ndarray:
    first = rng.integers(images, size=count)
    return np.stack([first, (first + rng.integers(1, images, size=count)) % images], axis=1)


class SharingPairs:
    """Draws a label evenly from those on two images or more, and then two images that hold it."""

    def __init__(self, labels: np.ndarray) -> None:
        holders = [rows for column in labels.T if len(rows := np.flatnonzero(column == PRESENT)) > 1]
        self._counts = np.array([len(rows) for rows in holders], int)
        self._starts = np.cumsum(self._counts) - self._counts
        self._rows = np.concatenate([np.empty(0, int), *holders])

    def __bool__(self) -> bool:
        """Whether any two images share a label."""
        return bool(len(self._counts))

    def draw(self, count: int, rng: np.random.Generator) -> np.ndarray:
        label = rng.integers(len(self._counts), size=count)
        sizes = self._counts[label]
        first = rng.integers(sizes)
        second = (first + rng.integers(1, sizes)) % sizes
        return self._rows[self._starts[label, None] + np.stack([first, second], axis=1)]
