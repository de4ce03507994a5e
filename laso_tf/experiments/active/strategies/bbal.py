"""Budgeted batch active learning (Vijayanarasimhan et al., CVPR 2010), where every question costs the same."""

import numpy as np

from laso_tf.experiments.active.strategies.base import Strategy
from laso_tf.experiments.active.svm import Svm

BATCH, CANDIDATES, ALTERNATIONS = 10, 300, 4


class Bbal(Strategy[Svm]):
    """Seeks the batch whose hinge loss, under its most favourable answers, falls most when it joins the model.

    It alternates between fitting the model to a batch and choosing the batch for that model. A batch has ten
    images at least, which later rounds use up.
    """

    def __init__(self, learner: Svm, rng: np.random.Generator) -> None:
        super().__init__(learner, rng)
        self._planned = np.zeros(0, int)

    def _choose(self, count: int, closed: np.ndarray) -> np.ndarray:
        self._planned = self._planned[~closed[self._planned]]
        if len(self._planned) < count:
            self._planned = self._plan(max(count, BATCH), closed)
        return self._planned[:count]

    def _plan(self, size: int, closed: np.ndarray) -> np.ndarray:
        wanted = min(max(CANDIDATES, size), int((~closed).sum()))
        candidates = self._best(-np.abs(self.learner.scores), wanted, closed)
        before = self.learner.scores[candidates]
        batch, yes = np.arange(min(size, wanted)), before > 0
        for _ in range(ALTERNATIONS):
            after = self.learner.supposing(candidates[batch], yes[batch], candidates)
            gains = [np.maximum(1 - y * before, 0) - np.maximum(1 - y * after, 0) for y in (-1, 1)]
            yes, earlier = gains[1] > gains[0], batch
            batch = np.argsort(-np.maximum(*gains), kind="stable")[:size]
            if set(batch) == set(earlier):
                break
        return np.asarray(candidates[batch])
