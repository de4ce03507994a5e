"""Logistic regression on a label's yes and no answers, which moves a first guess as far as they demand."""

import numpy as np
import scipy.special

from laso_tf.data.labels import PRESENT, UNKNOWN
from laso_tf.learning.detectors import Detectors
from laso_tf.learning.features import ImageFeatures

SLOPE, MIDDLE = 1.2, 2.5  # A standard score z starts as the logit SLOPE × (z − MIDDLE).
VECTOR_VARIANCE, PATCH_VARIANCE, BIAS_VARIANCE = 3.0, 10.0, 4.0
STEPS = 2  # Of choosing each example's best patch, and then solving with those fixed.


def as_log_odds(guess: Detectors) -> Detectors:
    """From detectors whose logits are standard scores."""
    return guess.scaled(SLOPE, -SLOPE * MIDDLE)


def correct(guess: Detectors, examples: ImageFeatures, labels: np.ndarray) -> Detectors:
    """The most probable detectors under a Gaussian prior around `guess`, whose logits are standard scores."""
    start = detectors = as_log_odds(guess)
    variances = np.r_[
        np.full(len(guess.vector), VECTOR_VARIANCE), np.full(len(guess.patch), PATCH_VARIANCE), BIAS_VARIANCE
    ]
    means = np.vstack([start.vector, start.patch, start.bias])
    for _ in range(STEPS if len(guess.patch) else 1):
        cells, solved = detectors.best_cells(examples)[1], means.copy()
        for label, answers in enumerate(labels.T):
            rows = np.flatnonzero(answers != UNKNOWN)
            inputs = np.column_stack(
                [examples.vectors[rows], examples.patches[rows, cells[rows, label]], np.ones(len(rows))]
            )
            solved[:, label] = most_probable(inputs, answers[rows] == PRESENT, means[:, label], variances)
        vector, patch, bias = np.split(solved, [len(guess.vector), -1])
        detectors = Detectors.of(vector, patch, bias[0])
    return detectors


def most_probable(
    inputs: np.ndarray, targets: np.ndarray, mean: np.ndarray, variances: np.ndarray
) -> np.ndarray:
    """The weights of a logistic regression with independent Gaussian priors, by damped Newton steps."""
    offsets, scaled = inputs @ mean, inputs * np.sqrt(variances)
    # The solution lies in the span of the examples, which is the smaller space when they are few.
    basis = np.linalg.qr(scaled.T)[0] if len(inputs) < len(mean) else np.eye(len(mean))
    x = (scaled @ basis).astype(np.float32)
    offsets, w = offsets.astype(np.float32), np.zeros(x.shape[1], np.float32)
    for _ in range(50):
        p = scipy.special.expit(offsets + x @ w)
        step = np.linalg.solve((x.T * (p * (1 - p))) @ x + np.eye(len(w)), x.T @ (p - targets) + w)
        size = np.abs(x @ step).max(initial=0)
        w -= step / max(size / 4, 1)
        if size < 0.05:
            break
    return mean + np.sqrt(variances) * (basis @ w)
