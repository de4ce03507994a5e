"""The search view: images combined by ∪, ∩ and −, then refined by "more like this" and "less like this"."""

import itertools
from collections.abc import Sequence

import numpy as np

from laso_tf.errors import UserError
from laso_tf.labelling.collection import Collection
from laso_tf.operators import expressions
from laso_tf.runs.run import Run
from laso_tf.searching.index import Index

SHOWN = 60


class Dialog:
    def __init__(self, collection: Collection, run: Run | None) -> None:
        self._collection, self._index = collection, Index(collection.images, collection.vectors, run)

    def search(self, query: str, more: Sequence[str], less: Sequence[str]) -> list[int]:
        """The best rows for an expression over digests, which may be empty, without the images that it uses."""
        direction, named = None, {}
        if query.strip():
            expression = expressions.parse(query)
            named = {name: self._row(name) for name in expressions.names(expression)}
            vectors = {name: self._collection.vectors[row] for name, row in named.items()}
            direction = self._index.direction(expression, vectors)
        liked, disliked = ([self._row(digest) for digest in digests] for digests in (more, less))
        direction = self._index.refined(direction, liked, disliked)
        if np.linalg.norm(direction) < 0.5:
            raise UserError("Nothing is left to search for. Subtract a different image.")
        return [m.row for m in self._index.nearest(direction, SHOWN, [*named.values(), *liked, *disliked])]

    def browse(self, text: str, seed: int) -> list[int]:
        """Random rows whose file names hold `text`, to start from."""
        names, wanted = self._collection.names, text.strip().casefold()
        rows = np.random.default_rng(seed).permutation(len(names)).tolist()
        return list(itertools.islice((row for row in rows if wanted in names[row].casefold()), SHOWN))

    def _row(self, digest: str) -> int:
        if (row := self._collection.pool_row(digest)) is None:
            raise UserError("An image of the query is no longer in the folder. Clear the query.")
        return row
