"""Every label's scores on the pool, kept only where they are high enough to matter.

Scoring a large pool for all labels takes long, so it goes by blocks of rows. The pool's first rows are a random
sample, so those that are done give an estimate for the rest.
"""

import dataclasses
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from laso_tf.features import Features
from laso_tf.labelling import clips
from laso_tf.labelling.pool import Pool
from laso_tf.learning import decisions
from laso_tf.learning.classifiers import Classifiers, normalised_product
from laso_tf.learning.model import Model
from laso_tf.tagger.prediction import Predictor

_STEPS = 10**decisions.DECIMALS
_SCORES_PER_BLOCK = 1 << 20
_ROWS_PER_BLOCK = 512, 4096  # At least, and at most.
_GROWTH = 1.1  # While the pool is being read, it is scored again once it has grown by this factor.


@dataclasses.dataclass(frozen=True)
class Column:
    """One label's own scores, without those of the labels below it, on the pool's first `done` rows.

    Attributes:
        key: a value that differs whenever the scores may.
        floor: lower scores are not kept.
        rows: ascending.
        steps: their rounded probabilities, as whole numbers.
    """

    key: object
    floor: float
    done: int = 0
    rows: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, np.int32))
    steps: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0, np.uint16))

    def extended(self, scores: np.ndarray) -> "Column":
        """With the probabilities of the next rows."""
        kept = np.flatnonzero(decisions.decide(scores, self.floor))
        rows = np.concatenate([self.rows, self.done + kept], dtype=np.int32)
        steps = np.concatenate([self.steps, np.rint(scores[kept] * _STEPS).astype(np.uint16)])
        return Column(self.key, self.floor, self.done + len(scores), rows, steps)


def next_block(columns: Mapping[str, Column], pool: Pool) -> tuple[list[str], range]:
    """The labels that are furthest behind, and their next rows. Those end where other labels join them."""
    size = len(pool)
    start = min((column.done for column in columns.values()), default=size)
    stop = min((column.done for column in columns.values() if column.done > start), default=size)
    if start == size or (not pool.is_complete and start * _GROWTH > stop == size):
        return [], range(0)
    ids = [id_ for id_, column in columns.items() if column.done == start]
    count = int(np.clip(_SCORES_PER_BLOCK // len(ids), *_ROWS_PER_BLOCK))
    return ids, range(start, min(start + count, stop))


def own_model(predictor: Predictor) -> Model:
    """Its labels without the hierarchy, and with one matrix product for many images."""
    model = predictor.model
    return dataclasses.replace(model, classifiers=_Batched(**model.classifiers.arrays()), descendants={})


def score(model: Model, pool: Pool, rows: range) -> np.ndarray:
    """(labels, rows) probabilities. An image that has left both the folder and the store gets 0."""
    scores = np.zeros((len(model.thresholds), len(rows)))
    for found in pool.extractor.chunks(pool.images[rows.start : rows.stop]):
        if found.images:
            scores[:, found.rows] = decisions.probabilities(model.forward(found.features)[0]).T
        for at, clip in clips.scores(model, pool, found):
            scores[:, found.rows[at]] = decisions.probabilities(clip.log_odds)
    return scores


def dense_blocks(columns: Sequence[Column], rows: np.ndarray) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Some of the ascending `rows` at a time, with their (rows, columns) probabilities: 0 where none is kept.

    `rows` must include all that the columns keep, up to its last.
    """
    step = max(_SCORES_PER_BLOCK // len(columns), 1)
    for start in range(0, len(rows), step):
        block = rows[start : start + step]
        scores = np.zeros((len(columns), len(block)))
        for column, values in zip(columns, scores, strict=True):
            kept = slice(*np.searchsorted(column.rows, [block[0], block[-1] + 1]))
            values[np.searchsorted(block, column.rows[kept])] = column.steps[kept] / _STEPS
        yield block, scores.T


@dataclasses.dataclass(frozen=True)
class _Batched(Classifiers):
    """Many times as fast for many labels, though a logit's last bit may then depend on the batch."""

    def logits(self, features: Features) -> np.ndarray:
        if self.is_empty or not self.uses_regions:
            return super().logits(features)
        count, regions, width = features.patches.shape
        by_region = normalised_product(features.patches.reshape(-1, width), self.region_weights)
        best = by_region.reshape(count, regions, -1).max(axis=1)
        return np.asarray(self.bias + normalised_product(features.vectors, self.image_weights) + best)
