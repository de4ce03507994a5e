"""Images as every learner sees them: one vector each, and a square grid of patches."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np


def unit(x: np.ndarray, axis: int = -1) -> np.ndarray:
    """`x` scaled to length 1 along an axis; zero stays zero."""
    moved = np.moveaxis(x, axis, -1)
    squares = np.vecdot(moved, moved)
    return x / np.sqrt(np.maximum(np.expand_dims(squares, axis), 1e-12))


@dataclasses.dataclass(frozen=True)
class Features:
    """(images, d) `vectors` and (images, cells, channels) `patches`, as a backbone gives them.

    A backbone without patches gives one cell of no channels, so that the same code serves both kinds.
    """

    vectors: np.ndarray
    patches: np.ndarray

    def __len__(self) -> int:
        return len(self.vectors)

    @classmethod
    def of_vectors(cls, vectors: np.ndarray) -> "Features":
        return cls(vectors, np.zeros((len(vectors), 1, 0), np.float32))

    @classmethod
    def of_outputs(cls, outputs: Sequence[Mapping[str, np.ndarray]]) -> "Features":
        """From what `Extractor.stream` gives for each image."""
        if not outputs:
            return cls.of_vectors(np.zeros((0, 0), np.float32))
        vectors = np.concatenate([each["vector"] for each in outputs], dtype=np.float32)
        if "patches" not in outputs[0]:
            return cls.of_vectors(vectors)
        return cls(vectors, np.stack([each["patches"] for each in outputs], dtype=np.float32))

    def take(self, rows: np.ndarray | slice) -> "Features":
        return Features(self.vectors[rows], self.patches[rows])
