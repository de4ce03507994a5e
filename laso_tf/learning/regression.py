"""Logistic regression around a first guess, on an image's vector and its best patch, with answers that may be slips."""

import dataclasses

import numpy as np
import scipy.linalg
import scipy.special

from laso_tf.features import Features
from laso_tf.learning import constants
from laso_tf.learning.detectors import Detectors
from laso_tf.learning.sample import Metric

_STEPS, _LONGEST_STEP, _CLOSE = 30, 3.0, 0.1


@dataclasses.dataclass(frozen=True)
class Evidence:
    """Images of unit features, each with a yes or a no, a weight, and the chance that this is a slip."""

    images: Features
    yes: np.ndarray
    weights: np.ndarray
    slips: np.ndarray
    vector_metric: Metric
    patch_metric: Metric


def fit(
    evidence: Evidence, prior: Detectors, spreads: tuple[float, float, float]
) -> tuple[Detectors, np.ndarray]:
    """The most probable detector, and each image's logit had it been left out.

    `spreads` are the deviations of a Gaussian around `prior`: of the vector's weights and of the patch's, in
    their metrics, and of the bias. Each round takes every image's best patch as fixed, and the next picks anew.
    """
    images, (vectors, patches) = evidence.images, (evidence.vector_metric, evidence.patch_metric)
    rows, width = np.arange(len(images)), len(vectors.mean)
    vector_inputs = spreads[0] * vectors(images.vectors)
    guessed_cells = images.patches @ prior.patch[:, 0]
    guessed = images.vectors @ prior.vector[:, 0] + prior.bias
    cells = guessed_cells if prior.patch.any() else None
    for _ in range(constants.ROUNDS + (cells is None) if len(patches.mean) else 1):
        best = images.patches.mean(axis=1) if cells is None else images.patches[rows, cells.argmax(axis=1)]
        inputs = np.column_stack(
            [vector_inputs, spreads[1] * patches(best), np.full(len(rows), spreads[2], "f4")]
        )
        weights, pulls, directions, basis = _most_probable(
            inputs, guessed + best @ prior.patch[:, 0], evidence
        )
        patch = spreads[1] * (patches.matrix @ weights[width:-1])
        cells = guessed_cells + images.patches @ patch
    vector = spreads[0] * (vectors.matrix @ weights[:width])
    bias = spreads[2] * weights[-1] - vectors.mean @ vector - patches.mean @ patch
    # One Newton step from these weights gives those without each image (Rad and Maleki, 2020).
    without = weights - pulls[:, None] * (directions @ basis)
    own_patch = spreads[1] * (without[:, width:-1] @ patches.matrix.T)
    own_cells = (images.patches @ own_patch[:, :, None])[:, :, 0] - (own_patch @ patches.mean)[:, None]
    held_out = guessed + np.vecdot(vector_inputs, without[:, :width]) + spreads[2] * without[:, -1]
    detector = Detectors.of(prior.vector[:, 0] + vector, prior.patch[:, 0] + patch, prior.bias[0] + bias)
    return detector, held_out + (guessed_cells + own_cells).max(axis=1)


def _most_probable(
    inputs: np.ndarray, offsets: np.ndarray, evidence: Evidence
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """By damped Newton steps, under a standard normal prior.

    It gives the weights, and what it takes to leave each image out: the size of its pull, the direction of that
    in the space that was solved in, and that space's basis. The weights lie in the span of the images, which
    is the smaller space when they are few.
    """
    x, basis = inputs, np.eye(inputs.shape[1], dtype=np.float32) if len(inputs) >= inputs.shape[1] else None
    if basis is None:
        gram = (inputs @ inputs.T).astype(np.float64)
        x = scipy.linalg.cholesky(
            gram + np.eye(len(gram)) * 1e-4 * gram.diagonal().mean(), lower=True
        ).astype("f4")
        basis = scipy.linalg.solve_triangular(x, inputs, lower=True)
    targets, slips, w = evidence.yes.astype(np.float32), evidence.slips, np.zeros(x.shape[1], np.float32)
    for step_number in range(_STEPS):
        p = scipy.special.expit(offsets + x @ w)
        right = np.abs(1 - targets - p)
        # An answer counts as far as it is likely to be meant. The first steps take each at its word.
        meant = (1 - slips) * right / (slips + (1 - 2 * slips) * right + 1e-12)
        weights = evidence.weights * np.where(slips * (step_number > 1), meant, 1)
        pulls, curvature = (weights * (targets - p)).astype("f4"), (weights * p * (1 - p)).astype("f4")
        scaled = x * np.sqrt(curvature)[:, None]
        factor = scipy.linalg.cho_factor(scaled.T @ scaled + np.eye(len(w), dtype="f4"), check_finite=False)
        step = scipy.linalg.cho_solve(factor, x.T @ pulls - w, check_finite=False)
        size = float(np.abs(x @ step).max())
        w += step / max(size / _LONGEST_STEP, 1)
        if size < _CLOSE and step_number > 1:
            break
    solved = scipy.linalg.cho_solve(factor, x.T, check_finite=False).T
    return w @ basis, pulls / np.maximum(1 - curvature * np.vecdot(x, solved), 1e-3), solved, basis
