"""A linear SVM with a zero-shot prior inside its hinge (Gavves et al., ICCV 2015).

`f(x) = η f_zs(x) + w·x + b`, where `w` and `b` minimise `½|w|² + C Σ max(0, 1 − y_i f(x_i))`.
"""

import dataclasses

import numpy as np

from laso_tf.experiments.active.learner import Learner
from laso_tf.experiments.active.vectors import Prior, Vectors

C = 1.0
TOLERANCE = 1e-3  # LIBSVM's.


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
    """η is always 1, or with `vanilla` only until the first answer. Each fit starts from the one before."""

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
