"""GP impact (Freytag et al., GCPR 2013): the largest expected L1 change of the GP's weights."""

import numpy as np
import scipy.special

from laso_tf.experiments.active.gp import NOISE, Gp
from laso_tf.experiments.active.strategies.base import Strategy


def expected_step(gp: Gp) -> np.ndarray:
    """`E|y − μ| / (σ² + s²)`: the size of the weight that each image would get, were it answered."""
    mean, total = gp.scores, gp.variances + NOISE
    chance = scipy.special.ndtr(mean / np.sqrt(total))
    return np.asarray((chance * np.abs(1 - mean) + (1 - chance) * np.abs(1 + mean)) / total)


class GpImpact(Strategy[Gp]):
    def __init__(self, learner: Gp, rng: np.random.Generator) -> None:
        super().__init__(learner, rng)
        self._solved = np.zeros((0, len(learner.answers)), np.float32)  # (K + s²I)⁻¹ k(x) for each x.

    def utilities(self) -> np.ndarray:
        gp, factors = self.learner, self.learner.factors
        for place in range(len(self._solved), len(factors)):
            row = gp.rows[place]
            variance = gp.kernel(row)[row] - np.square(factors[:place, row]).sum()
            gain = factors[place] / np.sqrt(variance + NOISE)
            self._solved -= np.outer(self._solved[:, row], gain)
            self._solved = np.vstack([self._solved, gain])
        return np.asarray(expected_step(gp) * (np.abs(self._solved).sum(axis=0) + 1))

    def _choose(self, count: int, closed: np.ndarray) -> np.ndarray:
        return self._best(self.utilities(), count, closed)
