"""MCLE with the poster's running likelihood of each answer in each zone. How they are used is our reading."""

import numpy as np

from laso_tf.experiments.active.learner import Learner
from laso_tf.experiments.active.strategies.mcle import Mcle


class McleLikelihood(Mcle):
    """Draws the zone in proportion to its likelihood of giving the answer that is in short supply."""

    def __init__(self, learner: Learner, rng: np.random.Generator) -> None:
        super().__init__(learner, rng)
        self._zones: dict[int, int] = {}
        self._counts = np.zeros((2, 2))  # [F0, F+] × [no, yes]
        self._likelihoods = np.full((2, 2), 0.5)
        self._heard = 0

    def likelihoods(self) -> np.ndarray:
        """`p(answer | zone, t) ∝ p(answer | zone, t − 1) + (such answers from that zone) / (t − 1)`."""
        for row in self.learner.rows[self._heard :]:
            if row in self._zones:
                self._counts[self._zones[row], self.learner.answers[row]] += 1
                self._likelihoods += self._counts / self._counts.sum()
                self._likelihoods /= self._likelihoods.sum(axis=1, keepdims=True)
        self._heard = len(self.learner.rows)
        return self._likelihoods

    def _wants_positive(self, share_of_yes: float) -> bool:
        margin, positive = self.likelihoods()[:, int(share_of_yes < 0.5)] + 1e-12
        return bool(self.rng.random() * (margin + positive) < positive)

    def _drawn(self, row: int, positive: bool) -> None:
        self._zones[row] = int(positive)
