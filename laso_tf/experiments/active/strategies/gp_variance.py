"""GP variance (Kapoor et al., IJCV 2010): the images least like those answered."""

import numpy as np

from laso_tf.experiments.active.gp import Gp
from laso_tf.experiments.active.strategies.base import Strategy


class GpVariance(Strategy[Gp]):
    def _choose(self, count: int, closed: np.ndarray) -> np.ndarray:
        return self._best(self.learner.variances, count, closed)
