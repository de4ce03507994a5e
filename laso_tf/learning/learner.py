"""Fits one label from its zero-shot classifier, its annotations and the unlabelled sample, in any mix.

The model is a logistic regression whose prior mean is the zero-shot classifier. How well the name describes the
label is unknown, and so is whether the label shows in a region or in the whole image. So one regression is fitted
for each of a few priors. They are combined by Bayesian model averaging, with leave-one-out likelihoods as the evidence.
"""

import dataclasses

import numpy as np
import scipy.special

from laso_tf.features import Features, unit
from laso_tf.learning import calibration, decisions, regression
from laso_tf.learning.annotations import Fit, Origin, Quality, TrainingSet, is_example
from laso_tf.learning.calibration import Decision, Histogram, Posterior
from laso_tf.learning.classifiers import Classifiers
from laso_tf.learning.config import AveragingConfig, F1Range, LearnerConfig, RegressionConfig, ThresholdConfig
from laso_tf.learning.sample import UnlabelledSample, Whitening


@dataclasses.dataclass(frozen=True)
class NameEvidence:
    """What the unlabelled sample says of the zero-shot classifier.

    Attributes:
        prevalence_log_odds: its estimate of the label's prevalence.
        separation: how cleanly it splits the sample, from 0 to 1.
        variance: of the sample's image embeddings.
    """

    prevalence_log_odds: float
    separation: float
    variance: float

    @classmethod
    def of(cls, zero_shot_logits: np.ndarray, sample: UnlabelledSample) -> "NameEvidence":
        scores = scipy.special.expit(zero_shot_logits)
        log_odds = scipy.special.logit(np.clip(scores.mean(), 1e-4, 0.99))
        separation = calibration.separation(scores, np.full(len(scores), 1 / len(scores)))
        return cls(float(log_odds), float(separation), sample.variance)

    def trust_log_odds(self, config: AveragingConfig) -> float:
        """What it adds to the log-odds that the name describes the label."""
        lowest, typical = config.variance_range
        narrowness = np.log(typical / np.clip(self.variance, lowest, typical))
        return config.log_odds_per_separation * self.separation - config.log_odds_per_variance * narrowness


@dataclasses.dataclass(frozen=True)
class Candidates:
    """One regression for each prior.

    Attributes:
        priors: their indices in `RegressionConfig.priors`.
        loo_logits, sample_logits: (annotations, priors) and (unlabelled images, priors).
        is_shifted: whether the annotations leave much of the sample uncovered.
        name_deficit: how much worse the name ranks the examples than the best nameless prior does, in AP.
        name: what the sample says of the zero-shot classifier, if there are both.
    """

    priors: list[int]
    classifiers: Classifiers
    loo_logits: np.ndarray
    sample_logits: np.ndarray
    name: NameEvidence | None = None
    is_shifted: bool = False
    name_deficit: float = 0.0


@dataclasses.dataclass(frozen=True)
class Ensemble:
    """The calibrated log-odds are `candidates' logits @ weights + shift`."""

    weights: np.ndarray
    shift: float
    name_trust: float
    decision: Decision


def fit(data: TrainingSet, sample: UnlabelledSample | None, config: LearnerConfig) -> Fit:
    """A label with neither a zero-shot classifier nor a positive gets the empty classifier."""
    positive = data.positive
    quality = Quality(positives=int(positive.sum()), negatives=int((~positive).sum()))
    if data.zero_shot is None and not positive.any():
        return Fit(Classifiers.empty(), 0.5, quality, np.zeros(len(sample or ())), np.zeros(len(data)))
    data = with_inferred_origins(data, sample, config)
    candidates = fit_candidates(data, sample, config)
    ensemble = average(candidates, positive, data.origins, config)
    classifier, sample_scores = _merged(candidates, ensemble, sample)
    threshold = ensemble.decision.threshold

    loo_scores = scipy.special.expit(candidates.loo_logits @ ensemble.weights + ensemble.shift)
    p_target = np.where(positive, loo_scores, 1 - loo_scores)
    noise = config.regression.label_noise
    error_probabilities = noise * (1 - p_target) / (noise * (1 - p_target) + (1 - noise) * p_target)
    error_probabilities *= data.origins != Origin.IMPLIED

    quality = dataclasses.replace(
        quality,
        f1_range=f1_range(ensemble.decision, config.f1_range) if len(data) else None,
        name_trust=ensemble.name_trust if data.zero_shot else None,
    )
    if quality.positives >= config.threshold.min_positives:
        tagged = decisions.decide(loo_scores, threshold)
        found, false_alarms = int(tagged[positive].sum()), int(tagged[~positive].sum())
        quality = dataclasses.replace(quality, found=found, false_alarms=false_alarms)
    return Fit(classifier, threshold, quality, sample_scores, error_probabilities)


def with_inferred_origins(
    data: TrainingSet, sample: UnlabelledSample | None, config: LearnerConfig
) -> TrainingSet:
    """Takes the annotations of unknown origin as corrections if a fit without them gets nearly all wrong.

    Otherwise they are examples, and so are positives of a label that has no others. This looks at the
    annotations as a set, so their order cannot matter.
    """
    is_given = data.origins == Origin.GIVEN
    if not is_given.any():
        return data
    given, others = data.take(is_given), data.take(~is_given)
    origin = Origin.PICKED
    if sample and (others.positive.any() or not given.positive.all()):
        without = fit(others, sample, config)
        tags_anything = decisions.decide(without.sample_scores, without.threshold).any()
        scores = decisions.probabilities(without.classifier.logits(given.features)[:, 0])
        error_rate = np.mean(decisions.decide(scores, without.threshold) != given.positive)
        if tags_anything and error_rate >= config.regression.correction_share:
            origin = Origin.CORRECTED
    return dataclasses.replace(data, origins=np.where(is_given, origin.value, data.origins))


def fit_candidates(data: TrainingSet, sample: UnlabelledSample | None, config: LearnerConfig) -> Candidates:
    zero_shot = data.zero_shot
    zero_shot_logits = sample.logits(zero_shot) if sample and zero_shot else np.zeros((0, 1))
    if zero_shot and not len(data):
        return Candidates([0], zero_shot, np.zeros((0, 1)), zero_shot_logits)

    priors = list(range(len(config.regression.priors)))
    if zero_shot is None:
        width, channels = data.features.vectors.shape[1], data.features.patches.shape[2]
        zero_shot = Classifiers.single(np.zeros(width), np.zeros(channels), 0)
        priors = [index for index in priors if not config.regression.priors[index].zero_shot_scale]
    elif data.trust_zero_shot or not data.positive.any():
        priors = priors[:1]

    is_shifted = bool(sample and _is_shifted(data, sample, config.regression))
    problem = _problem(data, sample, zero_shot_logits[:, 0], is_shifted, config)
    fits = [
        regression.fit(problem, zero_shot, config.regression.priors[i], config.regression) for i in priors
    ]
    classifiers = Classifiers.concatenate([classifier for classifier, _ in fits])
    loo_logits = np.column_stack([logits[: len(data)] for _, logits in fits])
    sample_logits = sample.logits(classifiers) if sample else np.zeros((0, len(fits)))
    name = NameEvidence.of(zero_shot_logits[:, 0], sample) if sample and data.zero_shot else None
    is_nameless = [not config.regression.priors[index].zero_shot_scale for index in priors]
    deficit = _name_deficit(data, loo_logits[:, is_nameless])
    return Candidates(priors, classifiers, loo_logits, sample_logits, name, is_shifted, deficit)


def _name_deficit(data: TrainingSet, nameless_logits: np.ndarray) -> float:
    """A pet that is named for its kind ranks no higher by its name than the other pets among the examples do.

    The leave-one-out likelihood misses that, since each other pet's remaining photos correct the name's prior.
    """
    rows = np.flatnonzero(is_example(data.origins))
    positive = data.positive[rows]
    if not (data.zero_shot and nameless_logits.size and 1 < positive.sum() < len(rows)):
        return 0.0
    logits = np.column_stack([data.zero_shot.logits(data.features.take(rows)), nameless_logits[rows]])
    ranked = positive[np.argsort(-logits, axis=0)]
    precisions = ranked.cumsum(axis=0) / np.arange(1, len(rows) + 1)[:, None]
    own, *nameless = (precisions * ranked).sum(axis=0) / positive.sum()
    return float(max(nameless) - own)


def _problem(
    data: TrainingSet,
    sample: UnlabelledSample | None,
    zero_shot_logits: np.ndarray,
    is_shifted: bool,
    config: LearnerConfig,
) -> regression.Problem:
    """The annotations, followed by any pseudo-negatives. Examples are chosen with care, so they have no noise."""
    settings = config.regression
    features = Features(unit(data.features.vectors), unit(data.features.patches))
    positive = data.positive
    noise = np.where(is_example(data.origins), 0, settings.label_noise)
    weights = np.where(data.origins == Origin.CORRECTED, settings.correction_weight, 1)
    if not sample:
        whitening = Whitening.from_examples(features.vectors, config.whitening)
        return regression.Problem(
            features, positive, weights, noise, whitening, None, settings.no_sample_bias_std
        )

    if positive.any() and (is_shifted or not is_example(data.origins).all()):
        count = settings.shifted_pseudo_negatives if is_shifted else settings.pseudo_negatives
        added = _pseudo_negatives(features.vectors[positive], zero_shot_logits, sample, count)
        features = Features(
            np.vstack([features.vectors, added.vectors]), np.vstack([features.patches, added.patches])
        )
        positive = np.pad(positive, (0, len(added)), constant_values=False)
        weights = np.pad(weights, (0, len(added)), constant_values=1)
        noise = np.pad(noise, (0, len(added)), constant_values=settings.label_noise)
    return regression.Problem(
        features, positive, weights, noise, sample.image_whitening, sample.region_mean, settings.bias_std
    )


def _is_shifted(data: TrainingSet, sample: UnlabelledSample, config: RegressionConfig) -> bool:
    """Whether there are many negative examples, and yet much of the sample is unlike every annotated image.

    The negatives then say nothing of that part, and the classifier may put all of it on the positive side.
    """
    if (
        ~data.positive & is_example(data.origins)
    ).sum() < config.min_shift_negatives or not data.positive.any():
        return False
    annotated = unit(data.features.vectors[: config.max_implied_negatives])
    usual = np.quantile(np.sort(annotated @ annotated.T, axis=1)[:, -2], 0.05)
    return bool(((sample.features.vectors @ annotated.T).max(axis=1) < usual).mean() > config.shift_share)


def _pseudo_negatives(
    positives: np.ndarray, zero_shot_logits: np.ndarray, sample: UnlabelledSample, count: int
) -> Features:
    """Unlabelled images in the lower half by similarity to the positives and, if there is one, by zero-shot score.

    Questions and corrections all lie near the decision boundary. A classifier that is fitted on them alone
    forgets what separates them from ordinary images.
    """
    whitening = sample.image_whitening
    similarities = sample.features.vectors @ (whitening.matrix @ whitening(positives).mean(axis=0))
    ranks = similarities.argsort().argsort()
    if len(zero_shot_logits):
        ranks = ranks + zero_shot_logits.argsort().argsort()
    return sample.features.take(np.flatnonzero(ranks <= np.median(ranks))[:count])


def average(
    candidates: Candidates, positive: np.ndarray, origins: np.ndarray, config: LearnerConfig
) -> Ensemble:
    """Weighs the candidates, calibrates their weighted mean, and chooses its threshold."""
    limits = config.threshold
    if candidates.is_shifted:
        # Easy negatives would make most of the sample look positive, so only those among its top scores count.
        top = np.quantile(candidates.sample_logits[:, -1], config.regression.hard_negative_quantile)
        kept = positive | ~is_example(origins) | (candidates.loo_logits[:, -1] > top)
        candidates = dataclasses.replace(candidates, loo_logits=candidates.loo_logits[kept])
        positive, origins = positive[kept], origins[kept]
    scales = np.array([config.regression.priors[index].zero_shot_scale for index in candidates.priors])
    mixture = _mixture(candidates, scales, positive, origins, config)
    name_trust = float(mixture @ scales)
    if not len(candidates.sample_logits):
        threshold = limits.no_sample_with_positives if positive.any() else limits.no_sample
        return Ensemble(mixture, 0, name_trust, Decision(threshold))

    minimum = limits.minimum if positive.any() else limits.minimum_without_positives
    histogram = Histogram.of(candidates.sample_logits @ mixture)
    if not len(positive):
        return Ensemble(mixture, 0, name_trust, Posterior.identity(histogram).best_threshold(minimum))

    if not candidates.name and _share_nothing(candidates, positive, origins, limits):
        top = np.quantile(candidates.sample_logits @ mixture, 1 - limits.failing_share)
        return Ensemble(mixture, 0, name_trust, Decision(float(decisions.probabilities(top))))

    loo_logits = candidates.loo_logits @ mixture
    prevalence_log_odds = config.averaging.prevalence_log_odds
    if candidates.name:
        prevalence_log_odds += name_trust * (candidates.name.prevalence_log_odds - prevalence_log_odds)
    posterior = calibration.posterior(histogram, loo_logits, positive, origins, prevalence_log_odds, config)
    slope, midpoint = posterior.mean_scaling
    return Ensemble(slope * mixture, -slope * midpoint, name_trust, posterior.best_threshold(minimum))


def _share_nothing(
    candidates: Candidates, positive: np.ndarray, origins: np.ndarray, config: ThresholdConfig
) -> bool:
    """Whether the annotations are all positive examples that, each left out, score like any image.

    The calibration would take them for a label that is nearly everywhere. This asks the whole-image candidate,
    since in the others an image that is left out has still helped to choose the regions.
    """
    if len(positive) < config.min_positives or not (positive & is_example(origins)).all():
        return False
    share_above = (candidates.loo_logits[:, -1:] < candidates.sample_logits[:, -1]).mean()
    return bool(share_above > config.failing_rank)


def _mixture(
    candidates: Candidates,
    scales: np.ndarray,
    positive: np.ndarray,
    origins: np.ndarray,
    config: LearnerConfig,
) -> np.ndarray:
    """The candidates' posterior probabilities. `scales` are their `zero_shot_scale`s."""
    averaging = config.averaging
    name_log_odds = candidates.name.trust_log_odds(averaging) if candidates.name else 0
    name_log_odds -= averaging.log_odds_per_deficit * max(
        candidates.name_deficit - averaging.usual_deficit, 0
    )
    log_prior = np.array([config.regression.priors[index].log_odds for index in candidates.priors])

    prevalences = np.full(len(scales), 0.5)
    if len(candidates.sample_logits):
        prevalences = scipy.special.expit(candidates.sample_logits).mean(axis=0)
    likelihoods = calibration.log_likelihoods(candidates.loo_logits.T, prevalences, positive, origins, config)
    evidence = likelihoods @ np.where(origins == Origin.CORRECTED, averaging.correction_weight, 1)
    return scipy.special.softmax(log_prior + name_log_odds * scales + evidence)


def _merged(
    candidates: Candidates, ensemble: Ensemble, sample: UnlabelledSample | None
) -> tuple[Classifiers, np.ndarray]:
    """The ensemble as one classifier, by averaging the weights, and its probabilities on the sample."""
    parts, weights = candidates.classifiers, ensemble.weights
    classifier = Classifiers.single(
        parts.image_weights @ weights, parts.region_weights @ weights, parts.bias @ weights
    ).scaled(1, ensemble.shift)
    if not sample:
        return classifier, np.zeros(0)
    # Max pooling is convex, so averaged weights score lower than averaged logits. The bias makes up the mean gap.
    ensemble_logits = candidates.sample_logits @ weights + ensemble.shift
    logits = sample.logits(classifier)[:, 0] if len(weights) > 1 else ensemble_logits
    gap = np.mean(ensemble_logits - logits)
    return classifier.scaled(1, gap), decisions.probabilities(logits + gap)


def f1_range(decision: Decision, config: F1Range) -> tuple[float, float] | None:
    if decision.f1 is None:
        return None
    ends = np.array([config.low, config.high]) @ [1, decision.f1, decision.f1_std]
    low, high = np.sort(ends).clip(0, 1).round(2).tolist()
    return (low, high) if round(high - low, 2) <= config.max_width else None
