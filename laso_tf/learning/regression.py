"""Multiple-instance logistic regression with a Gaussian prior, label noise and approximate leave-one-out logits."""

import dataclasses
import functools

import numpy as np
import scipy.linalg
import scipy.special

from laso_tf.features import Features
from laso_tf.learning.classifiers import Classifiers
from laso_tf.learning.config import GaussianPrior, RegressionConfig
from laso_tf.learning.sample import Whitening


@dataclasses.dataclass(frozen=True)
class Problem:
    """Unit embeddings, each with a target, a sample weight, and the probability that its target is flipped.

    Attributes:
        region_mean: of typical regions. If it is unknown, the regions' weights stay at their prior mean.
    """

    features: Features
    positive: np.ndarray
    weights: np.ndarray
    label_noise: np.ndarray
    whitening: Whitening
    region_mean: np.ndarray | None
    bias_std: float

    @functools.cached_property
    def whitened(self) -> np.ndarray:
        return self.whitening(self.features.vectors)


def fit(
    problem: Problem, zero_shot: Classifiers, prior: GaussianPrior, config: RegressionConfig
) -> tuple[Classifiers, np.ndarray]:
    """The MAP classifier, and each image's leave-one-out logit.

    It solves for the weights' offset from the prior mean, in coordinates where the prior is standard normal.
    Each image's best regions are pooled once, by the prior mean's scores, which makes the problem linear.
    """
    mean = zero_shot.scaled(prior.zero_shot_scale, (1 - prior.zero_shot_scale) * config.base_log_odds)
    mean_image, mean_region = mean.image_weights[:, 0], mean.region_weights[:, 0]
    vectors, patches = problem.features.vectors, problem.features.patches
    width = vectors.shape[1]
    centre, region_std = np.zeros_like(mean_region), 0.0
    if problem.region_mean is not None and len(centre):
        centre = problem.region_mean
        # Unit embeddings lie at a mean squared distance of 1 − |mean|² from their mean.
        region_std = prior.region_std / max(1 - float(centre @ centre), 1e-4) ** 0.5

    image_inputs = prior.image_std * problem.whitened
    bias_inputs = np.full(len(vectors), problem.bias_std, np.float32)
    prior_logits = vectors @ mean_image + mean.bias
    region_scores = prior_region_scores = patches @ mean_region
    offsets = prior_logits + prior_region_scores.max(axis=1)
    if region_std and not mean_region.any():  # With no name to go by, start from what the positives share.
        region_scores = patches @ (patches[problem.positive].mean(axis=(0, 1)) - centre)
    pooled = _soft_max_pool(patches, region_scores, config.pooling_temperature)
    inputs = np.column_stack([image_inputs, region_std * (pooled - centre), bias_inputs])
    solution = _solve(inputs, offsets, problem, config)
    region_offset = region_std * solution.weights[width:-1]
    region_scores = prior_region_scores + patches @ region_offset

    # The classifier takes the best region, which scores above the pooled ones that it was fitted on.
    gap = np.mean(region_scores.max(axis=1) - prior_region_scores.max(axis=1) - pooled @ region_offset)
    image_offset = prior.image_std * (problem.whitening.matrix @ solution.weights[:width])
    bias_offset = problem.bias_std * solution.weights[-1] - gap
    bias_offset -= problem.whitening.mean @ image_offset + centre @ region_offset
    classifier = Classifiers.single(
        mean_image + image_offset, mean_region + region_offset, mean.bias[0] + bias_offset
    )

    # Each image is scored by the weights that were fitted without it, and chooses its best region anew.
    loo_weights = solution.leave_one_out_weights()
    loo_region_offsets = region_std * loo_weights[:, width:-1]
    loo_region_scores = prior_region_scores + (patches @ loo_region_offsets[:, :, None])[:, :, 0]
    loo_logits = prior_logits + np.vecdot(image_inputs, loo_weights[:, :width])
    loo_logits = loo_logits + problem.bias_std * loo_weights[:, -1] - loo_region_offsets @ centre
    return classifier, loo_logits + loo_region_scores.max(axis=1) - gap


def _soft_max_pool(patches: np.ndarray, scores: np.ndarray, temperature: float) -> np.ndarray:
    """(images, channels): each image's regions under a softmax of their scores.

    The best region alone is a noisy view of an object that spans several, and may be the wrong one.
    """
    attention = scipy.special.softmax(scores / (temperature * scores.std(axis=1).mean() + 1e-6), axis=1)
    return (attention[:, None] @ patches)[:, 0]


@dataclasses.dataclass(frozen=True)
class _Solution:
    """The MAP weights, and each image's influence on them.

    Attributes:
        influence_sizes, influence_directions: (images,) and (images, k), in the subspace that was solved in.
        basis: (k, width), from that subspace to the weights' space.
    """

    weights: np.ndarray
    influence_sizes: np.ndarray
    influence_directions: np.ndarray
    basis: np.ndarray

    def leave_one_out_weights(self) -> np.ndarray:
        """(images, width), by one Newton step from the full solution (Rad and Maleki, 2020)."""
        return self.weights - self.influence_sizes[:, None] * (self.influence_directions @ self.basis)


def _solve(inputs: np.ndarray, offsets: np.ndarray, problem: Problem, config: RegressionConfig) -> _Solution:
    """Damped Newton steps under a standard normal prior, with EM weights for label noise."""
    x, basis = _in_span(inputs)
    targets = problem.positive.astype(np.float32)
    noise = problem.label_noise
    identity = np.eye(x.shape[1], dtype=np.float32)
    w = np.zeros(x.shape[1], np.float32)
    for iteration in range(config.newton_steps):
        p = scipy.special.expit(offsets + x @ w)
        p_target = np.abs(1 - targets - p)
        p_clean = (1 - noise) * p_target / (noise + (1 - 2 * noise) * p_target + 1e-12)
        is_warmed_up = iteration > 1  # Until then every target counts as clean.
        weights = problem.weights * np.where(noise * is_warmed_up, p_clean, 1)
        residuals = (weights * (targets - p)).astype(np.float32)
        curvature = (weights * p * (1 - p)).astype(np.float32)
        scaled = x * np.sqrt(curvature)[:, None]
        hessian = scipy.linalg.cho_factor(scaled.T @ scaled + identity, check_finite=False)
        step = scipy.linalg.cho_solve(hessian, x.T @ residuals - w, check_finite=False)
        logit_change = float(np.abs(x @ step).max())
        w += step / max(logit_change / config.max_step, 1)
        if logit_change < config.tolerance and is_warmed_up:
            break
    directions = scipy.linalg.cho_solve(hessian, x.T, check_finite=False).T
    leverages = curvature * np.vecdot(x, directions)
    return _Solution(w @ basis, residuals / np.maximum(1 - leverages, 1e-3), directions, basis)


def _in_span(inputs: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Coordinates and a basis with `coordinates @ basis ≈ inputs`.

    The solution lies in the span of the inputs (the representer theorem), which is small when they are few.
    """
    count, width = inputs.shape
    if count >= width:
        return inputs, np.eye(width, dtype=np.float32)
    gram = (inputs @ inputs.T).astype(np.float64)
    jitter = np.eye(count) * 1e-4 * gram.diagonal().mean()
    coordinates = scipy.linalg.cholesky(gram + jitter, lower=True).astype(np.float32)
    return coordinates, scipy.linalg.solve_triangular(coordinates, inputs, lower=True)
