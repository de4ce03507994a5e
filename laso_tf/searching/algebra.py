"""The three set operations as search uses them: a run's learned ones, or formulas."""

import dataclasses
from collections.abc import Callable

import numpy as np

from laso_tf.features import unit
from laso_tf.operators import forms
from laso_tf.runs.run import Run


@dataclasses.dataclass(frozen=True)
class Algebra:
    """On (n, d) arrays. `embed` takes the backbone's vectors to the features that `apply` combines."""

    embed: Callable[[np.ndarray], np.ndarray]
    apply: Callable[[str, np.ndarray, np.ndarray], np.ndarray]


def learned(run: Run) -> Algebra:
    return Algebra(run.heads.embed, run.heads.apply)


def analytic(centre: np.ndarray) -> Algebra:
    """On the directions from `centre`, the mean of the images' vectors."""
    return Algebra(lambda vectors: unit(vectors - centre), _analytic)


def _analytic(operation: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    if operation == "intersection":  # The paper's minimum, for signed values: as far from 0 as both go.
        return unit(np.maximum(np.minimum(a, b), 0) + np.minimum(np.maximum(a, b), 0))
    result = forms.apply("sum" if operation == "union" else "rejection", a, b)
    return unit(result) * (
        np.linalg.norm(result, axis=1, keepdims=True) > 1e-3
    )  # a − a leaves only rounding.
