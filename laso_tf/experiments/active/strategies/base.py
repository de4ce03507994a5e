"""The contract of every query strategy."""

import abc
from typing import Generic, TypeVar

import numpy as np

from laso_tf.experiments.active.learner import Learner

Model = TypeVar("Model", bound=Learner)


class Strategy(abc.ABC, Generic[Model]):
    """Chooses questions for a learner, and sees no label but the answers that the learner was told."""

    def __init__(self, learner: Model, rng: np.random.Generator) -> None:
        self.learner, self.rng = learner, rng

    def ask(self, count: int = 1) -> np.ndarray:
        """`count` different open rows of the pool, or all that are left. Equal seeds give equal questions."""
        if count < 1:
            raise ValueError("Ask for one question or more.")
        closed = self.learner.closed.copy()
        count = min(count, int((~closed).sum()))
        return self._choose(count, closed) if count else np.zeros(0, int)

    @abc.abstractmethod
    def _choose(self, count: int, closed: np.ndarray) -> np.ndarray:
        """There are `count` open rows at least. `closed` is a copy, which may be changed."""

    def _best(self, utilities: np.ndarray, count: int, closed: np.ndarray) -> np.ndarray:
        """The open rows of highest utility, best first, with ties broken at random. It closes them."""
        utilities = np.where(closed, -np.inf, utilities)
        bar = utilities.max() if count == 1 else np.partition(utilities, -count)[-count]
        rows = self.rng.permutation(np.flatnonzero((utilities >= bar) & ~closed))
        rows = rows[np.argsort(-utilities[rows], kind="stable")[:count]]
        closed[rows] = True
        return rows
