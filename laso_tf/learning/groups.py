"""Fits a group of mutually exclusive classes, by semi-supervised linear discriminant analysis.

A class's logit is a weighted sum of three scores: its name's cosine with the whole image, that with the best
region, and a Gaussian log-likelihood with a covariance that all classes share. Expectation–maximisation assigns
the unlabelled images. It estimates each class's share too, so classes that do not occur stay empty. The three
weights are fitted to the examples' leave-one-out scores, which shows how far the names can be trusted. The
probabilities are calibrated by cross-validation.
"""

import dataclasses

import numpy as np
import scipy.linalg
import scipy.special

from laso_tf.features import Features, unit
from laso_tf.learning.classifiers import Classifiers
from laso_tf.learning.config import GroupConfig

UNKNOWN = -1
_NEVER = -100.0  # The logit of a class that has neither a name nor an example.


@dataclasses.dataclass(frozen=True)
class GroupData:
    """Annotated and unlabelled images together.

    Attributes:
        vectors: (images, d) unit embeddings.
        classes: (images,) each one's class, or `UNKNOWN`.
        ruled_out: (images, classes) bool, where a person said no.
        name_scores: (images, classes, 2): `name_scores` of the images, or zeros if names do not count.
        trust_names: keeps the names' weights at their defaults, even if the examples contradict them.
    """

    vectors: np.ndarray
    classes: np.ndarray
    ruled_out: np.ndarray
    name_scores: np.ndarray
    trust_names: bool = False


@dataclasses.dataclass(frozen=True)
class GroupFit:
    """`logit = name_scores @ name_weights + vectors @ weights + bias`, under a softmax.

    Attributes:
        held_out: (examples, classes) cross-validated probabilities, if every class has none or several.
        name_trust: from 0 to 1, how far the examples bear the names out.
    """

    name_weights: np.ndarray
    weights: np.ndarray
    bias: np.ndarray
    held_out: np.ndarray | None
    name_trust: float

    def classifiers(self, names: Classifiers | None, channels: int) -> Classifiers:
        """`names` gave the name scores. `channels` is the width of a region's embedding."""
        image_weights = self.weights
        region_weights = np.zeros((channels, len(self.bias)))
        if names:
            image_weights = image_weights + self.name_weights[0] * names.image_weights
            region_weights = self.name_weights[1] * names.region_weights
        return Classifiers(*(part.astype(np.float32) for part in (image_weights, region_weights, self.bias)))


def name_scores(names: Classifiers, features: Features) -> np.ndarray:
    """(images, classes, 2): the whole-image term and the best-region term of these classifiers, with no bias."""
    no_bias = np.zeros_like(names.bias)
    regions = Classifiers(np.zeros_like(names.image_weights), names.region_weights, no_bias).logits(features)
    return np.stack([unit(features.vectors) @ names.image_weights, regions], axis=2)


def fit(data: GroupData, config: GroupConfig) -> GroupFit:
    centre, projection = _principal_components(data.vectors, max(config.components, data.ruled_out.shape[1]))
    data = dataclasses.replace(data, vectors=(data.vectors - centre) @ projection)
    state = _expectation_maximisation(data, config)
    weights = state.weights
    linear, constant = state.gaussians.linear_form()
    vector_weights = weights[2] * (projection @ linear)
    bias = weights[2] * constant - centre @ vector_weights - state.background @ weights[:2] + state.offsets
    trust = _name_trust(data, state, config)

    targets = data.classes[data.classes != UNKNOWN]
    scale, held_out = config.unvalidated_scale, None
    if len(targets) and np.bincount(targets)[targets].min() > 1:
        logits = _cross_validated_logits(data, config)
        scale = _temperature_scale(logits, targets, config)
        held_out = scipy.special.softmax(scale * logits, axis=1)
    return GroupFit(scale * weights[:2], scale * vector_weights, scale * bias, held_out, trust)


def without_images(count: int, width: int, config: GroupConfig) -> GroupFit:
    """From the names alone."""
    name_weights = config.name_scale * np.array([1, config.region_weight])
    return GroupFit(name_weights, np.zeros((width, count)), np.zeros(count), None, 1.0)


def ensemble(
    own: Classifiers, one_vs_rest: Classifiers, images: Features, config: GroupConfig
) -> Classifiers:
    """The weighted mean of a group's classifiers and of its members' as free labels, which learn from regions too.

    Max pooling is convex, so averaged weights score lower than averaged logits. The bias makes up the mean gap.
    """

    def mean(first: np.ndarray, second: np.ndarray) -> np.ndarray:
        return (1 - config.one_vs_rest_weight) * first + config.one_vs_rest_weight * second

    merged = Classifiers(
        mean(own.image_weights, one_vs_rest.image_weights),
        mean(own.region_weights, one_vs_rest.region_weights),
        mean(own.bias, one_vs_rest.bias),
    )
    gap = (mean(own.logits(images), one_vs_rest.logits(images)) - merged.logits(images)).mean(axis=0)
    return dataclasses.replace(merged, bias=merged.bias + gap)


def error_probabilities(held_out: np.ndarray, targets: np.ndarray, config: GroupConfig) -> np.ndarray:
    """The posterior that each example's class is wrong."""
    given = held_out[np.arange(len(targets)), targets]
    wrong = config.label_noise * (1 - given) / max(held_out.shape[1] - 1, 1)
    return wrong / (wrong + (1 - config.label_noise) * given + 1e-12)


@dataclasses.dataclass(frozen=True)
class _State:
    """`logits = scores @ weights + offsets`, where each image's scores leave it out of the class means."""

    scores: np.ndarray
    weights: np.ndarray
    offsets: np.ndarray
    background: np.ndarray
    gaussians: "_Gaussians"


def _expectation_maximisation(data: GroupData, config: GroupConfig) -> _State:
    """Each step fits the weights to the examples again."""
    count = data.ruled_out.shape[1]
    is_example = data.classes != UNKNOWN
    targets = data.classes[is_example]
    can_occur = bool(data.name_scores.any()) | np.isin(np.arange(count), targets)
    never = np.where(can_occur, 0, _NEVER).astype(np.float32)
    mask = np.where(data.ruled_out, _NEVER, 0).astype(np.float32)
    weights = _default_weights(config)
    share_without_examples = 1 - len(set(targets)) / count

    # With examples, the first step uses them alone, since the names may mean nothing.
    posteriors = np.zeros((len(is_example), count), np.float32)
    posteriors[is_example, targets] = 1
    if not len(targets):
        centred_names = data.name_scores - config.background_share * data.name_scores.mean(axis=0)
        posteriors = scipy.special.softmax(centred_names @ weights[:2] + mask, axis=1)

    for _ in range(config.em_steps):
        background = config.background_share * _background(data.name_scores, posteriors)
        gaussians = _Gaussians.fit(data.vectors, posteriors, config)
        scores = np.dstack([data.name_scores - background, gaussians.leave_one_out(data.vectors, posteriors)])
        shares = posteriors[~is_example].sum(axis=0) + _pseudo_count(data, config)
        log_shares = config.share_weight * np.log(shares)
        if len(targets):
            weights = _fit_weights(scores[is_example], never, targets, data.trust_names, config)
        # Shares reinforce themselves. That empties a name that does not occur, but starves a class that does.
        logits = scores @ weights + share_without_examples * log_shares + never
        # An example's own label is strong evidence, but it may be an error.
        logits[is_example, targets] += np.log(count / config.label_noise)
        posteriors = scipy.special.softmax(logits + mask, axis=1)
    return _State(scores, weights, log_shares + never, background, gaussians)


def _cross_validated_logits(data: GroupData, config: GroupConfig) -> np.ndarray:
    """Each example's, from a fit in which its fold was unlabelled. The folds are stratified."""
    examples = np.flatnonzero(data.classes != UNKNOWN)
    folds = np.empty(len(examples), int)
    folds[np.argsort(data.classes[examples], kind="stable")] = np.arange(len(examples)) % config.folds
    logits = np.empty((len(examples), data.ruled_out.shape[1]), np.float32)
    for fold in np.unique(folds):
        hidden = examples[folds == fold]
        classes = data.classes.copy()
        classes[hidden] = UNKNOWN
        state = _expectation_maximisation(dataclasses.replace(data, classes=classes), config)
        logits[folds == fold] = state.scores[hidden] @ state.weights + state.offsets
    return logits


def _name_trust(data: GroupData, state: _State, config: GroupConfig) -> float:
    """0 if the names alone classify the examples by chance, and 1 from halfway between that and perfection."""
    is_example = data.classes != UNKNOWN
    if data.trust_names or not is_example.any():
        return 1.0
    predicted = (state.scores[is_example, :, :2] @ _default_weights(config)[:2]).argmax(axis=1)
    chance = 1 / data.ruled_out.shape[1]
    return float(np.clip(2 * (np.mean(predicted == data.classes[is_example]) - chance) / (1 - chance), 0, 1))


def _temperature_scale(logits: np.ndarray, targets: np.ndarray, config: GroupConfig) -> float:
    """Temperature scaling that allows for label noise, under a log-normal prior around `unvalidated_scale`."""
    log_factors = np.linspace(-2, 2, 21)

    def log_posterior(log_factor: float) -> float:
        p = scipy.special.softmax(config.unvalidated_scale * np.exp(log_factor) * logits, axis=1)
        given = (1 - config.label_noise) * p[np.arange(len(p)), targets] + config.label_noise / p.shape[1]
        return np.log(given).sum() - 2 * log_factor**2

    return config.unvalidated_scale * float(np.exp(max(log_factors, key=log_posterior)))


def _default_weights(config: GroupConfig) -> np.ndarray:
    name_weights = [config.name_scale, config.name_scale * config.region_weight]
    return np.array([*name_weights, config.gaussian_scale], np.float32)


def _pseudo_count(data: GroupData, config: GroupConfig) -> float:
    """Smooths the classes' shares, so that one which the unlabelled images lack can still be predicted."""
    unlabelled = int((data.classes == UNKNOWN).sum())
    return max(config.share_smoothing * unlabelled / data.ruled_out.shape[1], 1.0)


def _background(name_scores: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
    """(classes, 2): each name's mean score on the images of the other classes.

    Some names score high on everything. Unlike the mean over all images, this does not punish a common class.
    """
    others = 1 - posteriors
    prior = name_scores.mean(axis=(0, 1))
    return (np.einsum("nk,nkf->kf", others, name_scores) + 2 * prior) / (others.sum(axis=0)[:, None] + 2)


def _principal_components(vectors: np.ndarray, count: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean, and a (d, components) projection after which the vectors have a mean squared norm of at most 1."""
    centre = vectors.mean(axis=0)
    centred = vectors - centre
    variances, directions = np.linalg.eigh(centred.T @ centred / len(vectors))
    return centre, directions[:, -count:] / np.sqrt(variances.sum() + 1e-12)


@dataclasses.dataclass(frozen=True)
class _Gaussians:
    """One for each class, with a shared covariance. Each mean is shrunk towards the origin by `prior_count` images.

    Attributes:
        whitening: of the shrunk covariance.
        sums, counts: of each class's whitened points.
    """

    whitening: np.ndarray
    sums: np.ndarray
    counts: np.ndarray
    prior_count: float

    @classmethod
    def fit(cls, x: np.ndarray, posteriors: np.ndarray, config: GroupConfig) -> "_Gaussians":
        counts, sums = posteriors.sum(axis=0), posteriors.T @ x
        assigned = posteriors.sum(axis=1)
        scatter = (x * assigned[:, None]).T @ x - (sums.T / (counts + config.prior_count)) @ sums
        covariance = scatter / assigned.sum()
        identity = np.eye(len(covariance), dtype=np.float32)
        covariance += identity * (config.shrinkage * covariance.diagonal().mean() + 1e-6)
        whitening = scipy.linalg.solve_triangular(scipy.linalg.cholesky(covariance), identity)
        return cls(whitening, sums @ whitening, counts, config.prior_count)

    def leave_one_out(self, x: np.ndarray, posteriors: np.ndarray) -> np.ndarray:
        """(images, classes) log-likelihoods, up to a constant for each image, with that image out of the means."""
        x = x @ self.whitening
        squares = np.vecdot(x, x)[:, None]
        products = x @ self.sums.T
        counts = self.counts - posteriors + self.prior_count
        sum_squares = np.vecdot(self.sums, self.sums) - 2 * posteriors * products + posteriors**2 * squares
        return (products - posteriors * squares) / counts - sum_squares / (2 * counts**2)

    def linear_form(self) -> tuple[np.ndarray, np.ndarray]:
        """The weights and biases that give new points' log-likelihoods."""
        means = self.sums / (self.counts + self.prior_count)[:, None]
        return self.whitening @ means.T, -np.vecdot(means, means) / 2


def _fit_weights(
    scores: np.ndarray,
    offsets: np.ndarray,
    targets: np.ndarray,
    trust_names: bool,
    config: GroupConfig,
) -> np.ndarray:
    """The MAP weights of (examples, classes, 3) scores under a softmax, by projected Newton steps.

    Each weight has a Gaussian prior around its default, with a standard deviation in proportion to it.
    """
    defaults = _default_weights(config)
    scores = scores[: config.max_calibration_examples].astype(np.float64) * defaults
    targets = targets[: len(scores)]
    flat = scores.reshape(-1, 3)
    lowest = np.array([trust_names, trust_names, config.min_gaussian_factor], float)
    factors = np.ones(3)
    for _ in range(8):
        p = scipy.special.softmax(scores @ factors + offsets, axis=1)
        expected = np.einsum("nk,nkf->nf", p, scores)
        gradient = (scores[np.arange(len(scores)), targets] - expected).sum(axis=0)
        gradient -= config.weight_precision * (factors - 1)
        hessian = (
            (flat * p.reshape(-1, 1)).T @ flat - expected.T @ expected + config.weight_precision * np.eye(3)
        )
        is_free = (factors > lowest) | (gradient > 0)
        step = np.zeros(3)
        step[is_free] = np.linalg.solve(hessian[np.ix_(is_free, is_free)], gradient[is_free])
        factors = np.maximum(factors + step / max(2 * np.abs(step).max(), 1), lowest)
    return (factors * defaults).astype(np.float32)
