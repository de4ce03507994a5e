"""Which images to ask about next."""

import numpy as np

from laso_tf.features import unit
from laso_tf.learning.lessons import Lesson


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
    if lesson.guess is None and not lesson.yes.any():
        return np.random.default_rng(len(lesson.yes)).permutation(rows)[:count]
    rows = rows[np.argsort(np.abs(logits[rows]))[: 5 * count]]
    likeness, chosen = unit(vectors[rows]) @ unit(vectors[rows]).T, list[int]()
    for _ in range(min(count, len(rows))):
        costs = np.abs(logits[rows]) + likeness[:, chosen].max(axis=1, initial=0)
        costs[chosen] = np.inf
        chosen.append(int(costs.argmin()))
    return rows[chosen]
