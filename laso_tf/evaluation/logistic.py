"""Logistic regression for all labels at once, with unknown labels left out, solved to convergence."""

import numpy as np
import scipy.optimize
import scipy.special

from laso_tf import progress
from laso_tf.data.labels import UNKNOWN
from laso_tf.evaluation.precision import mean_average_precision
from laso_tf.runs.linear import Linear

_PENALTIES = (3.0, 1.0, 0.3, 0.1, 0.03, 0.01)
_USUAL_PENALTY = 0.3
_ENOUGH_TO_CHOOSE = 200


def fit(features: np.ndarray, labels: np.ndarray, penalty: float = _USUAL_PENALTY) -> Linear:
    """Minimises the summed cross-entropy plus `penalty / 2 · |w|²`.

    The penalty applies to features centred and scaled to a mean length of 1, so its meaning holds for any
    backbone. A label may be a probability. scikit-learn has no mask for unknown labels, and would pass over
    the features once per label.
    """
    centre = features.mean(axis=0)
    scale = np.sqrt(np.square(features - centre).sum(axis=1).mean()) or 1.0
    x = ((features - centre) / scale).astype(np.float32)
    target, known = labels.clip(0).astype(np.float32), (labels != UNKNOWN).astype(np.float32)
    rate = (target.sum(axis=0) + 0.5) / (known.sum(axis=0) + 1)
    prior = scipy.special.logit(rate)
    # Each label's step is scaled by its curvature, which differs a hundredfold between rare and common ones.
    mass = known.sum(axis=0) * rate * (1 - rate) + 0.25
    steps = np.vstack([np.tile((penalty + 0.02 * mass) ** -0.5, (x.shape[1], 1)), mass**-0.5])

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = (flat.reshape(steps.shape) * steps).astype(np.float32)
        logits = x @ weights[:-1] + (weights[-1] + prior)
        softplus = np.maximum(logits, 0) + np.log1p(np.exp(-np.abs(logits)))
        loss = (known * (softplus - target * logits)).sum(dtype=np.float64)
        error = known * (np.exp(logits - softplus) - target)
        gradient = np.vstack([x.T @ error + penalty * weights[:-1], error.sum(axis=0)])
        return loss + penalty / 2 * np.square(weights[:-1]).sum(dtype=np.float64), (gradient * steps).ravel()

    options = {"maxiter": 300, "ftol": 1e-5, "maxcor": 5}
    solved = scipy.optimize.minimize(
        objective, np.zeros(steps.size), jac=True, method="L-BFGS-B", options=options
    )
    weights = solved.x.reshape(steps.shape) * steps
    kernel = weights[:-1] / scale
    return Linear(kernel.astype(np.float32), (weights[-1] + prior - centre @ kernel).astype(np.float32))


def fit_tuned(features: np.ndarray, labels: np.ndarray) -> Linear:
    """`fit`, with the penalty that does best on a quarter of these same images when fitted on the rest."""
    if len(features) < _ENOUGH_TO_CHOOSE:
        return fit(features, labels)
    check = held_out_quarter(len(features))
    best, best_score = _USUAL_PENALTY, -1.0
    for penalty in progress.bar(_PENALTIES, "Fitting a linear classifier"):
        logits = fit(features[~check], labels[~check], penalty).logits(features[check])
        if (score := mean_average_precision(logits, labels[check].round())) > best_score:
            best, best_score = penalty, score
        elif score < best_score - 0.002:
            break
    return fit(features, labels, best)


def held_out_quarter(images: int) -> np.ndarray:
    return np.random.default_rng(0).permutation(images) % 4 == 0
