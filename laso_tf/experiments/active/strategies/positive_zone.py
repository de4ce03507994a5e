"""F+ only: the images scored highest, where a no would conflict most with the model."""

import numpy as np

from laso_tf.experiments.active.learner import Learner
from laso_tf.experiments.active.strategies.base import Strategy


class PositiveZone(Strategy[Learner]):
    def _choose(self, count: int, closed: np.ndarray) -> np.ndarray:
        return self._best(self.learner.scores, count, closed)
