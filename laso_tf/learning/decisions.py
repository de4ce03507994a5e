"""From logits to tags. Every interface decides here, in NumPy or in Keras."""

from typing import Any

import numpy as np

DECIMALS = 4
"""Scores are rounded before they meet a threshold, so that a written score always explains its tag."""
_STEPS = 10**DECIMALS
_SLACK = 0.01  # Of a step. A float32 threshold may lie just above the score that equals it.


def probabilities(logits: Any, xp: Any = np) -> Any:
    """The rounded sigmoid. `xp` is NumPy, for float64, or `keras.ops`, for float32, since LiteRT has no more."""
    logits = np.asarray(logits, np.float64) if xp is np else logits
    steps = xp.round(_STEPS / (1 + xp.exp(xp.minimum(-logits, 50.0))))
    # The divisor is always `_STEPS`. TensorFlow would turn a constant one into a factor, and give 0.12339999.
    return steps / xp.maximum(steps, _STEPS)


def decide(scores: Any, thresholds: Any, answers: Any = None, xp: Any = np) -> Any:
    """Whether each image gets each label, taken alone. `Model.decide` adds the relations between labels.

    Args:
        scores: (images, labels) `probabilities`.
        thresholds: (labels,).
        answers: like `scores`: 1 or 0 where a person said yes or no, which overrides the model, and else −1.
    """
    present = scores >= thresholds - _SLACK / _STEPS
    return present if answers is None else xp.where(answers < 0, present, answers > 0)


def stricter(threshold: float, strictness: float) -> float:
    """Each step of strictness doubles the odds that a tag needs."""
    weighted = threshold * 2**strictness
    return round(weighted / (weighted + 1 - threshold), DECIMALS) if strictness else threshold


def threshold_for_count(scores: np.ndarray, count: int, near: float) -> float:
    """The threshold closest to `near` that `count` of these probabilities reach, as far as ties allow."""
    descending = np.sort(scores)[::-1]
    lowest = descending[count] + 1 / _STEPS if count < len(scores) else 0.0
    highest = descending[count - 1] if count else 1.0
    if decide(scores, near).sum() == count:
        return near
    return round(float(min(max(near, lowest), highest)), DECIMALS)
