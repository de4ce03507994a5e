"""The poster's learners, an SVM and a Gaussian process, and the pool and the prior as they see them."""

import abc
import dataclasses
import functools
from collections.abc import Iterable

import numpy as np

from laso_tf.data.labels import UNKNOWN
from laso_tf.experiments.active.cluster_tree import ClusterTree
from laso_tf.experiments.active.smo import Solution, solve
from laso_tf.features import unit

NOISE = 0.5  # s², the variance of an answer about the latent score.
BIAS_VARIANCE = 1.0


@dataclasses.dataclass(frozen=True)
class Vectors:
    """(images, d) features of the pool and of the test images, centred on the pool and of length 1."""

    pool: np.ndarray
    test: np.ndarray

    @classmethod
    def of(cls, pool: np.ndarray, test: np.ndarray) -> "Vectors":
        centre = pool.mean(axis=0)
        return cls(unit(pool - centre), unit(test - centre))

    @functools.cached_property
    def tree(self) -> ClusterTree:
        return ClusterTree.of(self.pool)


@dataclasses.dataclass(frozen=True)
class Prior:
    """The zero-shot score `f_zs` of each image of the pool, and of each test image."""

    pool: np.ndarray
    test: np.ndarray

    @classmethod
    def none(cls, vectors: Vectors) -> "Prior":
        return cls(np.zeros(len(vectors.pool)), np.zeros(len(vectors.test)))

    @classmethod
    def scaled(cls, pool: np.ndarray, test: np.ndarray) -> "Prior":
        """With the pool's mean at 0, and its 99th percentile on the SVM's margin, 1."""
        centre = pool.mean()
        scale = max(float(np.quantile(pool, 0.99) - centre), float(pool.std()), 1e-12)
        return cls((pool - centre) / scale, (test - centre) / scale)


class Learner(abc.ABC):
    """Learns one label. It knows only the answers that it was told.

    Attributes:
        answers: (pool,) int8, in the values of `laso_tf.data.labels`.
        rows: the answered rows, in the order of their answers.
        closed: (pool,) bool: the rows that may not be asked, because they are answered or were skipped.
    """

    def __init__(self, size: int) -> None:
        self.answers = np.full(size, UNKNOWN, np.int8)
        self.rows: list[int] = []
        self.closed = np.zeros(size, bool)
        self._scores: np.ndarray | None = None

    def tell(self, rows: Iterable[int], yes: Iterable[bool]) -> None:
        for row, answer in zip(rows, yes, strict=True):
            if self.answers[row] != UNKNOWN:
                raise ValueError(f"Row {row} is answered already.")
            self.answers[row], self.closed[row] = answer, True
            self.rows.append(int(row))
        self._scores = None

    @property
    def yes(self) -> np.ndarray:
        """The answers in the order of `rows`, as bool."""
        return self.answers[self.rows] > 0

    @property
    def scores(self) -> np.ndarray:
        """(pool,), above 0 where the label is believed present. The model is fitted when they are read."""
        if self._scores is None:
            self._scores = self._fit()
        return self._scores

    @abc.abstractmethod
    def _fit(self) -> np.ndarray:
        """Brings the model up to the answers, and scores the pool."""


class Svm(Learner):
    """A linear SVM with a zero-shot prior inside its hinge (Gavves et al., ICCV 2015).

    `f(x) = η f_zs(x) + w·x + b`, where `w` and `b` minimise `½|w|² + C Σ max(0, 1 − y_i f(x_i))`.

    η is always 1, or with `vanilla` only until the first answer. Each fit starts from the one before.
    """

    def __init__(self, vectors: Vectors, prior: Prior, vanilla: bool = False) -> None:
        super().__init__(len(vectors.pool))
        self.vectors, self.prior, self._vanilla = vectors, prior, vanilla
        self._solution = Solution(np.zeros(0), 0.0)

    @property
    def eta(self) -> float:
        return 0.0 if self._vanilla and self.rows else 1.0

    def test_scores(self) -> np.ndarray:
        self.scores  # noqa: B018
        weights = self._weights(self.rows, self._solution)
        return np.asarray(self.eta * self.prior.test + self.vectors.test @ weights + self._solution.bias)

    def supposing(self, rows: np.ndarray, yes: np.ndarray, scored: np.ndarray) -> np.ndarray:
        """The scores that the rows `scored` would have after those further answers."""
        joined = [*self.rows, *rows]
        solution = self._solve(joined, np.r_[self.yes, yes])
        learned = self.vectors.pool[scored] @ self._weights(joined, solution)
        return np.asarray(self.eta * self.prior.pool[scored] + learned + solution.bias)

    def _fit(self) -> np.ndarray:
        self._solution = self._solve(self.rows, self.yes)
        learned = self.vectors.pool @ self._weights(self.rows, self._solution)
        return np.asarray(self.eta * self.prior.pool + learned + self._solution.bias)

    def _solve(self, rows: list[int], yes: np.ndarray) -> Solution:
        offsets = self.eta * self.prior.pool[rows]
        return solve(self.vectors.pool[rows], yes, offsets, self._solution.coefficients)

    def _weights(self, rows: list[int], solution: Solution) -> np.ndarray:
        return np.asarray(solution.coefficients.astype(np.float32) @ self.vectors.pool[rows])


class Gp(Learner):
    """Gaussian-process regression on answers of ±1, updated by one row of its Cholesky factor for each.

    The kernel is `x·x' + 1`, and the prior is the mean function. `scores` is the posterior mean.
    """

    def __init__(self, vectors: Vectors, prior: Prior) -> None:
        super().__init__(len(vectors.pool))
        self.vectors, self.prior = vectors, prior
        self._mean = prior.pool.astype(np.float64)
        # They are all equal. Left unrounded, their errors would choose the first question in place of the seed.
        self._variances = np.vecdot(vectors.pool, vectors.pool).astype(np.float64).round(5) + BIAS_VARIANCE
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
        return np.asarray(self.vectors.pool[rows] @ self.vectors.pool.T + BIAS_VARIANCE, np.float32)

    def test_scores(self) -> np.ndarray:
        answered = self.vectors.pool[self.rows]
        kernel = answered @ answered.T + BIAS_VARIANCE + NOISE * np.eye(len(self.rows))
        weights = np.linalg.solve(kernel, np.where(self.yes, 1, -1) - self.prior.pool[self.rows])
        learned = self.vectors.test @ (weights.astype(np.float32) @ answered)
        return np.asarray(self.prior.test + learned + BIAS_VARIANCE * weights.sum())

    def _fit(self) -> np.ndarray:
        for row in self.rows[self._fitted :]:
            self._factors = with_room(self._factors, self._fitted + 1)
            earlier, spread = self._factors[: self._fitted], np.sqrt(self._variances[row] + NOISE)
            factor = (self.kernel(row) - earlier[:, row] @ earlier) / spread
            self._mean = self._mean + factor * (2 * self.answers[row] - 1 - self._mean[row]) / spread
            self._variances = np.maximum(self._variances - factor**2, 0)
            self._factors[self._fitted] = factor
            self._fitted += 1
        return self._mean


def with_room(matrix: np.ndarray, rows: int) -> np.ndarray:
    """`matrix` if it has that many rows, and otherwise a copy with zeros below, which take no memory until written."""
    if rows <= len(matrix):
        return matrix
    larger = np.zeros((max(rows, 2 * len(matrix)), matrix.shape[1]), matrix.dtype)
    larger[: len(matrix)] = matrix
    return larger
