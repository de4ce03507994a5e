"""The most probable detector, given a first guess and answers of which some may be wrong.

A detector is one flat array here: the vector's weights, the patch's, and the bias.
"""

import dataclasses

import numpy as np
import scipy.optimize
import scipy.special

from laso_tf.learning.detectors import Detectors

VECTOR_VARIANCE, PATCH_VARIANCE, BIAS_VARIANCE = 3.0, 6.0, 9.0
SLIPS = 0.07  # The share of answers that are taken to be wrong.
SHARPNESS = 2.0  # Of the soft maximum over an image's patches.


@dataclasses.dataclass(frozen=True)
class Evidence:
    """Images with an answer each.

    Attributes:
        vectors, patches: (images, d) and (images, cells, channels), which may be only the likeliest cells.
        yes: (images,) bool.
        weight: how many answers each counts for.
    """

    vectors: np.ndarray
    patches: np.ndarray
    yes: np.ndarray
    weight: float = 1.0

    def cost(self, weights: np.ndarray) -> tuple[float, np.ndarray]:
        """The negative log-likelihood, and its gradient."""
        (count, cells, channels), width = self.patches.shape, self.vectors.shape[1]
        patches = self.patches.reshape(count * cells, channels)
        pooled, shares = patches @ weights[width:-1], np.float32(1)
        if cells > 1:
            top = pooled.reshape(count, cells).max(axis=1, keepdims=True)
            excess = np.exp(SHARPNESS * (pooled.reshape(count, cells) - top))
            total = excess.sum(axis=1, keepdims=True)
            pooled, shares = (top + np.log(total) / SHARPNESS)[:, 0], excess / total
        signs = np.where(self.yes, np.float32(1), np.float32(-1))
        right = scipy.special.expit(signs * (self.vectors @ weights[:width] + pooled + weights[-1]))
        likelihood = SLIPS + (1 - 2 * SLIPS) * right
        pull = -self.weight * (1 - 2 * SLIPS) * signs * right * (1 - right) / likelihood
        gradient = [pull @ self.vectors, (pull[:, None] * shares).ravel() @ patches, [pull.sum()]]
        return -self.weight * float(np.log(likelihood).sum(dtype=np.float64)), np.concatenate(gradient)


def most_probable(guess: np.ndarray, evidence: list[Evidence], start: np.ndarray, steps: int) -> np.ndarray:
    """Under independent Gaussian priors around `guess`, by at most `steps` steps of L-BFGS from `start`."""
    spread = spreads(evidence[0].vectors.shape[1], evidence[0].patches.shape[2])

    def cost(offset: np.ndarray) -> tuple[float, np.ndarray]:
        weights = (guess + spread * offset).astype(np.float32)
        costs, gradients = zip(*(part.cost(weights) for part in evidence), strict=True)
        return sum(costs) + offset @ offset / 2, sum(gradients) * spread + offset

    options = {"maxiter": steps, "ftol": 1e-4, "maxcor": 5}
    best = scipy.optimize.minimize(
        cost, (start - guess) / spread, jac=True, method="L-BFGS-B", options=options
    )
    return np.asarray(guess + spread * best.x, np.float32)


def spreads(width: int, channels: int) -> np.ndarray:
    """The prior's standard deviation of each weight."""
    variances = np.array([VECTOR_VARIANCE, PATCH_VARIANCE, BIAS_VARIANCE], np.float32)
    return np.repeat(np.sqrt(variances), [width, channels, 1])


def flat(detectors: Detectors) -> np.ndarray:
    """The weights of a single label's detector."""
    return np.concatenate([detectors.vector[:, 0], detectors.patch[:, 0], detectors.bias])


def as_detectors(weights: np.ndarray, width: int) -> Detectors:
    return Detectors.of(weights[:width, None], weights[width:-1, None], weights[-1:])
