"""What all active learners share: the answers so far, and a score for each image of the pool."""

import abc
from collections.abc import Iterable

import numpy as np

from laso_tf.data.labels import UNKNOWN


class Learner(abc.ABC):
    """Learns one label. It knows only the answers that it was told.

    Attributes:
        answers: (pool,) int8, in the values of `laso_tf.data.labels`.
        rows: the answered rows, in the order of their answers.
        closed: (pool,) bool: the rows that may not be asked, because they are answered or were skipped.
    """

    def __init__(self, size: int) -> None:
        self.answers = np.full(size, UNKNOWN, np.int8)
        self.rows: list[int] = []
        self.closed = np.zeros(size, bool)
        self._scores: np.ndarray | None = None

    def tell(self, rows: Iterable[int], yes: Iterable[bool]) -> None:
        for row, answer in zip(rows, yes, strict=True):
            if self.answers[row] != UNKNOWN:
                raise ValueError(f"Row {row} is answered already.")
            self.answers[row], self.closed[row] = answer, True
            self.rows.append(int(row))
        self._scores = None

    @property
    def yes(self) -> np.ndarray:
        """The answers in the order of `rows`, as bool."""
        return self.answers[self.rows] > 0

    @property
    def scores(self) -> np.ndarray:
        """(pool,), above 0 where the label is believed present. The model is fitted when they are read."""
        if self._scores is None:
            self._scores = self._fit()
        return self._scores

    @abc.abstractmethod
    def _fit(self) -> np.ndarray:
        """Brings the model up to the answers, and scores the pool."""
