"""Images as every learner sees them: one vector each, and a square grid of patches."""

import dataclasses
from collections.abc import Callable, Mapping, Sequence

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
    A panorama or a long screenshot is in those arrays as a whole, and also has its `pieces`, by its row.
    """

    vectors: np.ndarray
    patches: np.ndarray
    pieces: Mapping[int, "Features"] = dataclasses.field(default_factory=dict)

    def __len__(self) -> int:
        return len(self.vectors)

    @classmethod
    def of_vectors(cls, vectors: np.ndarray) -> "Features":
        return cls(vectors, np.zeros((len(vectors), 1, 0), np.float32))

    @classmethod
    def of_outputs(cls, outputs: Sequence[Mapping[str, np.ndarray]]) -> "Features":
        """From what `Extractor.stream` gives for each image: the rows of the whole, and then those of any pieces."""
        if not outputs:
            return cls.of_vectors(np.zeros((0, 0), np.float32))
        views = np.array([len(each["vector"]) for each in outputs])
        vectors = np.concatenate([each["vector"] for each in outputs], dtype=np.float32)
        every = cls.of_vectors(vectors)
        if "patches" in outputs[0]:
            patches = np.concatenate([each["patches"] for each in outputs], dtype=np.float32)
            every = cls(vectors, patches.reshape(len(vectors), -1, patches.shape[1]))
        if len(every) == len(outputs):
            return every
        starts = views.cumsum() - views
        pieces = {
            row: every.take(starts[row] + np.arange(1, views[row]))
            for row in np.flatnonzero(views > 1).tolist()
        }
        return dataclasses.replace(every.take(starts), pieces=pieces)

    def take(self, rows: np.ndarray | slice) -> "Features":
        old_rows = np.arange(len(self))[rows].tolist() if self.pieces else []
        pieces = {new: self.pieces[old] for new, old in enumerate(old_rows) if old in self.pieces}
        return Features(self.vectors[rows], self.patches[rows], pieces)

    def with_best_pieces(self, scores: np.ndarray, score: Callable[["Features"], np.ndarray]) -> np.ndarray:
        """Raises the (images, labels) `scores` of each long image, in place, to the best `score` of its pieces."""
        for row, pieces in self.pieces.items():
            scores[row] = np.maximum(scores[row], score(pieces).max(axis=0))
        return scores
