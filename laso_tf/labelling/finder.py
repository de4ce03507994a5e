"""The search view: words and images joined by ∪, ∩ and −, then refined by "more like this" and "less like this"."""

import itertools
from collections.abc import Sequence

import numpy as np

from laso_tf.errors import UserError
from laso_tf.labelling.pool import Pool
from laso_tf.operators import expressions
from laso_tf.runs.run import Run
from laso_tf.searching.index import Index

SHOWN = 300


class Finder:
    def __init__(self, pool: Pool, run: Run | None) -> None:
        self._pool, self._run, self._index = pool, run, None

    def search(self, query: str, more: Sequence[str], less: Sequence[str]) -> dict:
        pool, size = self._pool, len(self._pool)
        if not self._index or len(self._index.vectors) < size:
            self._index = Index(pool.images, pool.vectors[:size], self._run)
        direction, named = None, {}
        if query.strip():
            expression = expressions.parse(query)
            named = {name: pool.find(name) for name in expressions.names(expression)}
            direction = self._index.direction(expression, {n: pool.vectors[row] for n, row in named.items()})
        liked, disliked = ([pool.find(digest) for digest in digests] for digests in (more, less))
        direction = self._index.refined(direction, liked, disliked)
        if np.linalg.norm(direction) < 0.5:
            raise UserError("Nothing is left to search for. Subtract a different image.")
        found = self._index.nearest(direction, SHOWN, [*named.values(), *liked, *disliked])
        return {"rows": [match.row for match in found]}

    def browse(self, text: str, seed: int) -> list[int]:
        """Random rows whose file names hold `text`, to start from."""
        rows, wanted = (
            np.random.default_rng(seed).permutation(len(self._pool)).tolist(),
            text.strip().casefold(),
        )
        return list(itertools.islice((r for r in rows if wanted in self._pool.name(r).casefold()), SHOWN))
