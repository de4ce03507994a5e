"""The poster's learners, an SVM and a Gaussian process, and the pool and the prior as they see them."""

import abc
import dataclasses
import functools
from collections.abc import Iterable

import numpy as np
import scipy.cluster.hierarchy
import scipy.spatial.distance

from laso_tf.data.labels import UNKNOWN
from laso_tf.features import unit

C = 1.0
TOLERANCE = 1e-3  # LIBSVM's.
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
    def gram(self) -> np.ndarray:
        return np.asarray(self.pool @ self.pool.T)

    @functools.cached_property
    def tree(self) -> np.ndarray:
        """(pool − 1, 2): the children of each inner node of Ward's cluster tree, numbered after the leaves."""

        products = scipy.spatial.distance.squareform(self.gram, checks=False)
        merges = scipy.cluster.hierarchy.linkage(np.sqrt(np.maximum(2 - 2 * products, 0)), "ward")
        return np.asarray(merges[:, :2], int)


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


@dataclasses.dataclass(frozen=True)
class Solution:
    """`w = Σ coefficients_i x_i`, where each is `α_i y_i`."""

    coefficients: np.ndarray
    bias: float


def solve(
    kernel: np.ndarray,
    yes: np.ndarray,
    offsets: np.ndarray,
    start: np.ndarray | None = None,
    c: float = C,
    tolerance: float = TOLERANCE,
) -> Solution:
    """Maximises `Σ λ_i α_i − ½ |w|²`, with `λ_i = 1 − y_i offsets_i`, `Σ α_i y_i = 0` and `0 ≤ α_i ≤ c`.

    It is SMO with second-order choice of pairs (Fan, Chen and Lin, JMLR 2005).

    Args:
        kernel: (n, n) products of the answered images.
        start: the coefficients of an earlier solution for the first of these answers.
    """
    coefficients = np.zeros(len(yes))
    if yes.all() or not yes.any():  # The constraint leaves only w = 0, and the prior alone ranks.
        return Solution(coefficients, 0.0)
    if start is not None:
        coefficients[: len(start)] = start
    upper, lower = np.where(yes, c, 0.0), np.where(yes, 0.0, -c)
    wanted = (
        np.where(yes, 1.0, -1.0) - offsets - kernel @ coefficients
    )  # The bias that puts each on its margin.
    diagonal = kernel.diagonal().copy()
    cannot_rise, cannot_fall = (np.where(coefficients == end, np.inf, 0) for end in (upper, lower))
    while True:
        i = (wanted - cannot_rise).argmax()
        gaps = wanted[i] - wanted - cannot_fall
        if (widest := gaps.max()) < tolerance:
            return Solution(coefficients, float(wanted[i] - widest / 2))
        curvatures = np.maximum(diagonal[i] + diagonal - 2 * kernel[i], 1e-9)
        j = (gaps / np.sqrt(curvatures)).argmax()
        step = min(gaps[j] / curvatures[j], upper[i] - coefficients[i], coefficients[j] - lower[j])
        wanted -= step * (kernel[i] - kernel[j])
        for row, change in (i, step), (j, -step):
            coefficients[row] += change
            cannot_rise[row] = np.inf if coefficients[row] > upper[row] - 1e-12 else 0
            cannot_fall[row] = np.inf if coefficients[row] < lower[row] + 1e-12 else 0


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
        kernel = self.vectors.gram[np.ix_(rows, rows)].astype(np.float64)
        return solve(kernel, yes, self.eta * self.prior.pool[rows], self._solution.coefficients)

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
