"""Gaussian-process regression on answers of ±1, updated by one row of its Cholesky factor for each."""

import numpy as np

from laso_tf.experiments.active.learner import Learner
from laso_tf.experiments.active.vectors import Prior, Vectors

NOISE = 0.5  # s², the variance of an answer about the latent score.
BIAS_VARIANCE = 1.0


class Gp(Learner):
    """The kernel is `x·x' + 1`, and the prior is the mean function. `scores` is the posterior mean."""

    def __init__(self, vectors: Vectors, prior: Prior) -> None:
        super().__init__(len(vectors.pool))
        self.vectors, self.prior = vectors, prior
        self._mean = prior.pool.astype(np.float64)
        self._variances = vectors.gram.diagonal().astype(np.float64) + BIAS_VARIANCE
        self._factors = np.zeros((16, len(vectors.pool)), np.float32)
        self._fitted = 0

    @property
    def variances(self) -> np.ndarray:
        """(pool,) σ² of the latent score."""
        self.scores  # noqa: B018
        return self._variances

    @property
    def factors(self) -> np.ndarray:
        """(answers, pool) `L⁻¹ K(answered, pool)`: each answer takes its row's outer product off the covariance."""
        self.scores  # noqa: B018
        return self._factors[: self._fitted]

    def kernel(self, rows: np.ndarray | list[int] | int) -> np.ndarray:
        """The covariance of those rows with the pool, before any answer."""
        return np.asarray(self.vectors.gram[rows] + np.float32(BIAS_VARIANCE))

    def test_scores(self) -> np.ndarray:
        kernel = self.kernel(self.rows)[:, self.rows] + NOISE * np.eye(len(self.rows))
        weights = np.linalg.solve(kernel, np.where(self.yes, 1, -1) - self.prior.pool[self.rows])
        learned = self.vectors.test @ (weights.astype(np.float32) @ self.vectors.pool[self.rows])
        return np.asarray(self.prior.test + learned + BIAS_VARIANCE * weights.sum())

    def _fit(self) -> np.ndarray:
        for row in self.rows[self._fitted :]:
            if self._fitted == len(self._factors):
                self._factors = np.vstack([self._factors, np.zeros_like(self._factors)])
            earlier, spread = self._factors[: self._fitted], np.sqrt(self._variances[row] + NOISE)
            factor = (self.kernel(row) - earlier[:, row] @ earlier) / spread
            self._mean = self._mean + factor * (2 * self.answers[row] - 1 - self._mean[row]) / spread
            self._variances = np.maximum(self._variances - factor**2, 0)
            self._factors[self._fitted] = factor
            self._fitted += 1
        return self._mean
