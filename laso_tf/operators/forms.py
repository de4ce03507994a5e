"""Analytic set operations: formulas on features, with nothing to train. This module needs no TensorFlow."""

import dataclasses
from collections.abc import Callable
from typing import Any

import numpy as np


@dataclasses.dataclass(frozen=True)
class Form:
    """A formula, the operations that it may stand for, and whether it is one of the LaSO paper's six."""

    formula: Callable[[Any, Any, Any], Any]
    operations: tuple[str, ...]
    in_paper: tuple[str, ...] = ()


def _rejection(a: Any, b: Any, xp: Any) -> Any:
    overlap = xp.sum(a * b, axis=-1, keepdims=True) / (xp.sum(b * b, axis=-1, keepdims=True) + 1e-6)
    return a - xp.maximum(overlap, 0) * b


# The paper's forms presume non-negative features. The others suit signed features centred on zero.
FORMS = {
    "min": Form(lambda a, b, xp: xp.minimum(a, b), ("intersection",), ("intersection",)),
    "product": Form(lambda a, b, xp: a * b, ("intersection",), ("intersection",)),
    "max": Form(lambda a, b, xp: xp.maximum(a, b), ("union",), ("union",)),
    "sum": Form(lambda a, b, xp: a + b, ("intersection", "union"), ("union",)),
    "mean": Form(lambda a, b, xp: (a + b) / 2, ("intersection", "union")),
    "relu": Form(lambda a, b, xp: xp.maximum(a - b, 0), ("subtraction",), ("subtraction",)),
    "difference": Form(lambda a, b, xp: a - b, ("subtraction",), ("subtraction",)),
    "rejection": Form(_rejection, ("subtraction",)),
}


def apply(form: str, a: Any, b: Any, xp: Any = np) -> Any:
    """Combines two (batch, d) arrays; `xp` is `numpy`, or `keras.ops` for tensors."""
    return FORMS[form].formula(a, b, xp)


def candidates(operation: str, signed: bool) -> list[str]:
    """The forms worth trying for an operation on such features."""
    return [
        name for name, form in FORMS.items() if operation in (form.operations if signed else form.in_paper)
    ]


def usual(signed: bool) -> dict[str, str]:
    """The form of each operation to use when there are no labelled images to choose by."""
    if signed:
        return {"intersection": "sum", "union": "sum", "subtraction": "rejection"}
    return {"intersection": "min", "union": "max", "subtraction": "relu"}


def on_probabilities(operation: str, p: Any, q: Any) -> Any:
    """The operation in label space, taking the two images' labels as independent."""
    return {"intersection": p * q, "union": p + q - p * q, "subtraction": p * (1 - q)}[operation]
