"""GP EMOC (Freytag et al., ECCV 2014): the largest expected change of the outputs over the pool."""

import numpy as np

from laso_tf.experiments.active.gp import Gp
from laso_tf.experiments.active.strategies.base import Strategy
from laso_tf.experiments.active.strategies.gp_impact import expected_step

OUTPUTS = 200


class GpEmoc(Strategy[Gp]):
    """Every image is a candidate; the change is averaged over a sample of the pool."""

    def __init__(self, learner: Gp, rng: np.random.Generator) -> None:
        super().__init__(learner, rng)
        self._outputs = rng.permutation(len(learner.answers))[:OUTPUTS]
        self._covariances, self._heard = learner.kernel(self._outputs), 0

    def utilities(self) -> np.ndarray:
        for factor in self.learner.factors[self._heard :]:
            self._covariances -= np.outer(factor[self._outputs], factor)
        self._heard = len(self.learner.rows)
        return np.asarray(expected_step(self.learner) * np.abs(self._covariances).mean(axis=0))

    def _choose(self, count: int, closed: np.ndarray) -> np.ndarray:
        return self._best(self.utilities(), count, closed)
