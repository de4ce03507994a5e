"""Exact search over a collection's features, by cosine."""

import dataclasses
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from laso_tf.data.refs import ImageRef
from laso_tf.features import unit
from laso_tf.operators import expressions
from laso_tf.operators.expressions import Expression
from laso_tf.runs.run import Run
from laso_tf.searching import algebra

LIKED, DISLIKED = 1.0, 0.5  # Rocchio's weights, against a query of length 1.
_CHUNK = 4096


@dataclasses.dataclass(frozen=True)
class Match:
    """`row` is the image's place in the index, and `score` a cosine."""

    source: ImageRef = dataclasses.field(repr=False)
    row: int
    score: float

    @property
    def image(self) -> str:
        """Its path, or its file name in a dataset."""
        return self.source.name


class Index:
    """Images with their backbone's (images, d) vectors, which are not copied. Queries take such vectors too.

    Args:
        run: the run whose backbone made the vectors, and whose operators then combine them.
    """

    def __init__(self, images: Sequence[ImageRef], vectors: np.ndarray, run: Run | None = None) -> None:
        self.images, self.vectors = images, vectors
        # A few images' mean is much like each of them, so it is shrunk.
        self._centre = (vectors.sum(axis=0, dtype=np.float64) / (len(vectors) + 1)).astype(np.float32)
        self._algebra = algebra.learned(run) if run else algebra.analytic(self._centre)
        self._origin = self._algebra.embed(self._centre[None])[0]
        chunks = np.array_split(vectors, -(-len(vectors) // _CHUNK))
        self._lengths = np.concatenate([np.linalg.norm(c - self._centre, axis=1) for c in chunks]) + 1e-9

    def direction(self, expression: Expression, vectors: Mapping[str, np.ndarray]) -> np.ndarray:
        """The (d,) query for an expression, given the vector of each image that it names."""
        result = expressions.evaluate(
            expression, lambda n: self._algebra.embed(vectors[n][None]), self._algebra.apply
        )
        return unit(result[0] - self._origin)

    def refined(
        self, query: np.ndarray | None, more: Sequence[int] = (), less: Sequence[int] = ()
    ) -> np.ndarray:
        """A query, or none yet, moved towards the images in the rows `more` and away from those in `less`."""
        result = np.zeros_like(self._centre) if query is None else query
        for rows, weight in (more, LIKED), (less, -DISLIKED):
            if len(rows):
                result = result + weight * np.sqrt(len(rows)) * unit(
                    self.vectors[list(rows)] - self._centre
                ).mean(axis=0)
        return unit(result)

    def nearest(self, query: np.ndarray, top: int, without: Collection[int] = ()) -> list[Match]:
        """The best images first, less the rows in `without`."""
        query = query.astype(np.float32)
        scores = (self.vectors @ query - self._centre @ query) / self._lengths
        scores[list(without)] = -np.inf
        rows = np.argpartition(-scores, top)[:top] if top < len(scores) else np.arange(len(scores))
        rows = rows[np.lexsort((rows, -scores[rows]))]
        return [
            Match(self.images[row], int(row), float(scores[row])) for row in rows if scores[row] > -np.inf
        ]
