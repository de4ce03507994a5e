"""One fit's scores of the pool: rough at once for every image, and then made exact, the likeliest first.

An exact score needs the image's regions from the store, which takes too long to do for a large pool after every
answer.
"""

import numpy as np
import scipy.special

from laso_tf.labelling.pool import Pool
from laso_tf.learning.detectors import Detectors
from laso_tf.tagging.tagger import DECIMALS, Learned

_ALL_AT_ONCE, _STEP = 1200, 400
_NEVER = float(Detectors.never().bias[0])


class Scores:
    """Of the rows that the pool had when it was made. One thread refines it while others read it.

    Attributes:
        chances: (rows,) probabilities, rounded as `laso tag` rounds them.
        exact: (rows,) bool: computed as `laso tag` computes them.
    """

    def __init__(self, pool: Pool, learned: Learned, earlier: "Scores | None" = None) -> None:
        self.inputs, self._pool, self._detector, size = learned.inputs, pool, learned.detector, len(pool)
        self.logits, self.exact = np.full(size, _NEVER, np.float32), np.zeros(size, bool)
        self.chances = np.zeros(size)
        self._waiting: np.ndarray | None = None
        if not len(self._detector.vector):
            self.exact[:] = True
            return
        if earlier and earlier.inputs == self.inputs:
            rows = np.flatnonzero(earlier.exact)
            self._put(rows, earlier.logits[rows], exact=True)
        if len(rows := np.flatnonzero(~self.exact)) <= _ALL_AT_ONCE:
            self._compute(rows)
            return
        self._put(rows, pool.index.rough_logits(self._detector)[rows, 0], exact=False)
        bar = scipy.special.logit(np.clip(learned.threshold, 0.01, 0.99))
        for costs in -self.logits, np.abs(self.logits - bar):
            self._compute(np.argpartition(costs, _STEP)[:_STEP])

    def __len__(self) -> int:
        return len(self.exact)

    def refine(self) -> bool:
        """Makes some more exact, and gives whether any was left to."""
        if self._waiting is None:
            rows = np.flatnonzero(~self.exact)
            self._waiting = rows[np.argsort(-self.logits[rows])]
        rows, self._waiting = np.split(self._waiting, [_STEP])
        self._compute(rows)
        return bool(len(rows))

    def _compute(self, rows: np.ndarray) -> None:
        rows = np.sort(rows[~self.exact[rows]])
        images = [self._pool.images[row] for row in rows]
        for found in self._pool.extractor.chunks(images, patches=bool(len(self._detector.patch))):
            if found.images:
                self._put(rows[found.rows], self._detector.logits(found.features)[:, 0], exact=True)
        self._put(
            rows[~self.exact[rows]], _NEVER, exact=True
        )  # They have left both the folder and the store.

    def _put(self, rows: np.ndarray, logits: np.ndarray | float, exact: bool) -> None:
        self.logits[rows] = logits
        self.chances[rows] = scipy.special.expit(self.logits[rows].astype(np.float64)).round(DECIMALS)
        self.exact[rows] = exact
