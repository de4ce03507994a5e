"""Maximum conflict, label equality (Gavves et al., ICCV 2015). The rule is our reading of the poster."""

import numpy as np

from laso_tf.experiments.active.learner import Learner
from laso_tf.experiments.active.strategies.base import Strategy

BURN_IN = 10


class Mcle(Strategy[Learner]):
    """Asks from F+ during the burn-in and while yes is in short supply, and otherwise from F0."""

    def _choose(self, count: int, closed: np.ndarray) -> np.ndarray:
        scores, rows = self.learner.scores, np.zeros(count, int)
        asked, yes = len(self.learner.rows), int(self.learner.yes.sum())
        for place in range(count):
            # Within a round, F+ is expected to give a yes and F0 a no.
            positive = asked < BURN_IN or not self.learner.yes.any() or self._wants_positive(yes / asked)
            (rows[place],) = self._best(scores if positive else -np.abs(scores), 1, closed)
            self._drawn(int(rows[place]), positive)
            asked, yes = asked + 1, yes + positive
        return rows

    def _wants_positive(self, share_of_yes: float) -> bool:
        return share_of_yes < 0.5

    def _drawn(self, row: int, positive: bool) -> None:
        """Hears which zone a question came from."""
