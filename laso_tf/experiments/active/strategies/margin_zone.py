"""The images nearest the boundary: F0 only with the SVM, and GP mean (Kapoor et al., IJCV 2010) with the GP."""

import numpy as np

from laso_tf.experiments.active.learner import Learner
from laso_tf.experiments.active.strategies.base import Strategy


class MarginZone(Strategy[Learner]):
    def _choose(self, count: int, closed: np.ndarray) -> np.ndarray:
        return self._best(-np.abs(self.learner.scores), count, closed)
