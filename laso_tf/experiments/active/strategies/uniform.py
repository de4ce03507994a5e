"""`random`: any image."""

import numpy as np

from laso_tf.experiments.active.learner import Learner
from laso_tf.experiments.active.strategies.base import Strategy


class Uniform(Strategy[Learner]):
    def _choose(self, count: int, closed: np.ndarray) -> np.ndarray:
        return self.rng.choice(np.flatnonzero(~closed), count, replace=False)
