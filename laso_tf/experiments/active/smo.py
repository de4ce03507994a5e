"""The dual of a linear SVM whose scores have an offset for each image, which scikit-learn's SVMs do not take."""

import dataclasses

import numpy as np

C = 1.0
TOLERANCE = 1e-3  # LIBSVM's.
WORKING_SET = 1024  # The most answers whose products with each other are held at once.


@dataclasses.dataclass(frozen=True)
class Solution:
    """`w = Σ coefficients_i x_i`, where each is `α_i y_i`."""

    coefficients: np.ndarray
    bias: float


def solve(
    vectors: np.ndarray,
    yes: np.ndarray,
    offsets: np.ndarray,
    start: np.ndarray | None = None,
    c: float = C,
    tolerance: float = TOLERANCE,
) -> Solution:
    """Maximises `Σ λ_i α_i − ½ |w|²`, with `λ_i = 1 − y_i offsets_i`, `Σ α_i y_i = 0` and `0 ≤ α_i ≤ c`.

    With more than `WORKING_SET` answers, it solves again and again for those that most violate the conditions
    of optimality, and holds the rest still (Joachims, 1999). That ends at the same optimum, in linear memory.

    Args:
        vectors: (n, d), of the answered images.
        start: the coefficients of an earlier solution for the first of these answers.
    """
    coefficients = np.zeros(len(yes))
    if yes.all() or not yes.any():  # The constraint leaves only w = 0, and the prior alone ranks.
        return Solution(coefficients, 0.0)
    if start is not None:
        coefficients[: len(start)] = start
    upper, lower = np.where(yes, c, 0.0), np.where(yes, 0.0, -c)
    targets = np.where(yes, 1.0, -1.0) - offsets
    weights = (coefficients.astype(vectors.dtype) @ vectors).astype(np.float64)
    while True:
        wanted = targets - vectors @ weights.astype(vectors.dtype)
        if len(yes) <= WORKING_SET:
            return _smo(vectors, wanted, coefficients, lower, upper, tolerance)
        rising = np.where(coefficients < upper - 1e-12, wanted, -np.inf)
        falling = np.where(coefficients > lower + 1e-12, wanted, np.inf)
        if (gap := rising.max() - falling.min()) < tolerance:
            return Solution(coefficients, float(rising.max() - gap / 2))
        half = WORKING_SET // 2
        rows = np.union1d(np.argpartition(-rising, half)[:half], np.argpartition(falling, half)[:half])
        part = _smo(vectors[rows], wanted[rows], coefficients[rows], lower[rows], upper[rows], gap / 10)
        weights += (part.coefficients - coefficients[rows]) @ vectors[rows]
        coefficients[rows] = part.coefficients


def _smo(
    vectors: np.ndarray,
    wanted: np.ndarray,
    coefficients: np.ndarray,
    lower: np.ndarray,
    upper: np.ndarray,
    tolerance: float,
) -> Solution:
    """SMO with second-order choice of pairs (Fan, Chen and Lin, JMLR 2005). It keeps the coefficients' sum.

    Args:
        wanted: the bias that would put each image on its margin. It and `coefficients` are changed in place.
    """
    kernel = (vectors @ vectors.T).astype(np.float64)
    diagonal = kernel.diagonal().copy()
    cannot_rise = np.where(coefficients > upper - 1e-12, np.inf, 0)
    cannot_fall = np.where(coefficients < lower + 1e-12, np.inf, 0)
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
