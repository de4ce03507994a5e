"""Which images to ask about next.

Most questions lie near the boundary, and unlike each other. While yes is in short supply they come from above
it, as in MCLE. If even the best matches are noes, the name has misled, and every other question explores.
"""

import numpy as np

from laso_tf.features import unit
from laso_tf.learning import constants
from laso_tf.learning.lessons import Lesson, Origin

_EXPLORED = 600


def choose(
    logits: np.ndarray, vectors: np.ndarray, closed: np.ndarray, lesson: Lesson, count: int
) -> np.ndarray:
    """Up to `count` different rows of a pool, the most telling first. The same inputs give the same rows.

    Args:
        logits, vectors: the label's (pool,) log-odds as it was last fitted, and the (pool, d) backbone vectors.
        closed: (pool,) bool: the rows that may not be asked.
        lesson: what it was fitted on.
    """
    rows = np.flatnonzero(~closed)
    count = min(count, len(rows))
    if not count:
        return rows
    said, yeses = int((lesson.origins != Origin.IMPLIED).sum()), int(lesson.yes.sum())
    is_scarce = yeses < constants.SCARCE * said
    turns = np.arange(said, said + count)
    explores = (turns % 2 == 1) & (is_scarce and said >= constants.PATIENCE) | (
        lesson.guess is None and not yeses
    )
    aims = np.take(constants.AIMS, turns[~explores], mode="wrap") + is_scarce * constants.LEAN
    drawn = np.random.default_rng(said).choice(rows, min(max(_EXPLORED, 2 * count), len(rows)), replace=False)
    centre, chosen = vectors[drawn].mean(axis=0), np.zeros(count, int)
    chosen[~explores] = _near(aims, rows, logits[rows], vectors, centre)
    if explores.any():
        drawn = drawn[~np.isin(drawn, chosen[~explores])]
        seen = lesson.images.vectors[-_EXPLORED:].reshape(-1, len(centre))
        chosen[explores] = drawn[
            _typical(unit(vectors[drawn] - centre), unit(seen - centre), int(explores.sum()))
        ]
    return chosen


def _near(
    aims: np.ndarray, rows: np.ndarray, logits: np.ndarray, vectors: np.ndarray, centre: np.ndarray
) -> np.ndarray:
    """For each aim, a row whose logit is near it and that is unlike the rows chosen before."""
    size = min(constants.SHORTLIST * len(aims), len(rows))
    near = [np.argpartition(np.abs(logits - aim), size - 1)[:size] for aim in np.unique(aims)]
    places = np.unique(np.concatenate([np.zeros(0, int), *near]))
    directions, alike, chosen = unit(vectors[rows[places]] - centre), np.zeros(len(places)), list[int]()
    for aim in aims:
        costs = np.abs(logits[places] - aim) + constants.VARIETY * alike
        costs[chosen] = np.inf
        chosen.append(int(costs.argmin()))
        alike = np.maximum(alike, directions @ directions[chosen[-1]])
    return rows[places[chosen]]


def _typical(directions: np.ndarray, seen: np.ndarray, count: int) -> list[int]:
    """The rows that best stand for the images which no answer is near (greedy facility location)."""
    likeness, covered, chosen = (
        directions @ directions.T,
        (directions @ seen.T).max(axis=1, initial=0),
        list[int](),
    )
    for _ in range(count):
        gains = np.maximum(likeness - covered, 0).sum(axis=1)
        gains[chosen] = -np.inf
        chosen.append(int(gains.argmax()))
        covered = np.maximum(covered, likeness[chosen[-1]])
    return chosen
