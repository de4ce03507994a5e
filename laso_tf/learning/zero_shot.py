"""A calibrated zero-shot classifier from a text embedding, adapted to its rivals and to the unlabelled sample."""

import dataclasses

import numpy as np

from laso_tf.learning.classifiers import Classifiers
from laso_tf.learning.config import LearnerConfig, ZeroShotCalibration, ZeroShotConfig, ZeroShotRivals
from laso_tf.learning.rivals import contrast
from laso_tf.learning.sample import UnlabelledSample

_MIN_TOP_IMAGES = 3
_MAX_SCALE = 2.0  # For scores near 0, whose ratio means nothing.


@dataclasses.dataclass(frozen=True)
class Statistics:
    """What a name's midpoint is predicted from. The fields may be arrays, for many names at once.

    A name's lead on an image is its score less that of the vocabulary's best words, at the name's best region.

    Attributes:
        low, skewness: a low quantile of the sample's scores, and their skewness.
        specificity: the text's mean cosine with the vocabulary. It is lowest for broad words, such as `person`.
        peak: the name's mean score on its very best images.
        peak_lead, mean_lead: its mean lead on those, and on all.
        variance, size: of the sample's image embeddings, and their number.
    """

    low: float
    skewness: float
    specificity: float
    peak: float
    peak_lead: float
    mean_lead: float
    variance: float
    size: int


def classifier(
    text: np.ndarray,
    sample: UnlabelledSample | None,
    config: LearnerConfig,
    vocabulary: np.ndarray | None = None,
    rivals: np.ndarray | None = None,
) -> Classifiers:
    """From a unit text embedding in the images' space. Its logits are log-odds.

    Args:
        vocabulary: (words, d) embeddings of common words, made like the text's. They show whether the name occurs.
        rivals: (rivals, d) text embeddings of the other labels that `rivals.choose` picks for this one.
    """
    calibration = config.zero_shot_calibration
    if sample:
        raw, statistics = adapted(text, sample, config, vocabulary, rivals)
        centre = max(midpoint(statistics, calibration), calibration.min_midpoint)
        return raw.scaled(calibration.slope, -calibration.slope * centre)
    raw = _contrasted(text, rivals, config)
    centre = no_sample_midpoint(_specificity(text, vocabulary, calibration), calibration)
    return raw.scaled(calibration.no_sample_slope, -calibration.no_sample_slope * centre)


def similarity(text: np.ndarray, config: ZeroShotConfig) -> Classifiers:
    """The uncalibrated score: the text's cosine with the whole image, plus a multiple of its best region's."""
    return Classifiers.single(text, config.region_weight * text, 0)


def adapted(
    text: np.ndarray,
    sample: UnlabelledSample,
    config: LearnerConfig,
    vocabulary: np.ndarray | None = None,
    rivals: np.ndarray | None = None,
) -> tuple[Classifiers, Statistics]:
    """The uncalibrated score, with rivals and feedback, and what its calibration needs of the sample."""
    calibration = config.zero_shot_calibration
    raw = _contrasted(text, rivals, config)
    scores = sample.logits(raw)[:, 0]
    ranked = np.argsort(-scores)
    peak = max(round(calibration.peak_share * len(ranked)), _MIN_TOP_IMAGES)
    top = ranked[: max(round(calibration.top_share * len(ranked)), _MIN_TOP_IMAGES)]
    spread = ranked[
        ((np.arange(calibration.lead_images) + 0.5) / calibration.lead_images * len(ranked)).astype(int)
    ]
    points = _at_best_regions(text, sample, np.r_[top, spread], config.zero_shot)
    leads = points @ text - _word_scores(text, points, vocabulary, calibration)
    top_lead = float(leads[: len(top)].mean())

    if rivals is not None and len(rivals):
        scale, shift = _restoring(text, rivals, points[: len(top)], scores[top], config.zero_shot_rivals)
        raw, scores = raw.scaled(scale, shift), scale * scores + shift
    raw, scores = _with_feedback(raw, scores, top_lead, sample, config.zero_shot)

    skewness = np.mean(((scores - scores.mean()) / (scores.std() + 1e-9)) ** 3)
    statistics = Statistics(
        low=float(np.quantile(scores, calibration.low_quantile)),
        skewness=float(skewness),
        specificity=_specificity(text, vocabulary, calibration),
        peak=float((points[:peak] @ text).mean()),
        peak_lead=float(leads[:peak].mean()),
        mean_lead=float(leads[len(top) :].mean()),
        variance=sample.variance,
        size=len(sample),
    )
    return raw, statistics


def midpoint(statistics: Statistics, config: ZeroShotCalibration) -> float:
    """The score at which the label is as likely as not."""
    return (
        config.midpoint
        + config.per_low * statistics.low
        + config.per_skewness * np.minimum(statistics.skewness, config.max_skewness)
        + config.per_breadth * _breadth(statistics.specificity, config)
        + config.per_peak_lead * np.maximum(statistics.peak_lead - config.even_lead, 0)
        + config.per_peak_deficit * _peak_deficit(statistics, config)
        + config.per_mean_lead * statistics.mean_lead
    )


def no_sample_midpoint(specificity: float, config: ZeroShotCalibration) -> float:
    return config.no_sample_midpoint + config.no_sample_per_breadth * _breadth(specificity, config)


def _peak_deficit(statistics: Statistics, config: ZeroShotCalibration) -> float:
    """Evidence that the name is absent. In a narrow domain all names score low, and so do very common ones."""
    log_size = np.log(np.minimum(statistics.size / config.usual_size, 1))
    deficit = np.maximum(config.usual_peak + config.usual_peak_per_log_size * log_size - statistics.peak, 0)
    rarity = np.clip((config.common_lead - statistics.mean_lead) / config.common_ramp, 0, 1)
    return deficit * statistics.variance * rarity


def _breadth(specificity: float, config: ZeroShotCalibration) -> float:
    return np.maximum(config.broad_below - specificity, 0)


def _specificity(text: np.ndarray, vocabulary: np.ndarray | None, config: ZeroShotCalibration) -> float:
    """A vague name, such as `idea`, has as low a mean cosine as a broad one, but lies near no word at all."""
    if vocabulary is None:
        return config.broad_below
    cosines = vocabulary @ text
    bounds = config.vague_cosine, config.known_cosine
    return float(np.interp(cosines.max(), bounds, (config.broad_below, cosines.mean())))


def _contrasted(text: np.ndarray, rivals: np.ndarray | None, config: LearnerConfig) -> Classifiers:
    """The more its rivals explain, the finer the distinction, and the more weight goes from regions to the image."""
    if rivals is None or not len(rivals):
        return similarity(text, config.zero_shot)
    direction, explained = contrast(text, rivals, config.zero_shot_rivals)
    region_weight = config.zero_shot.region_weight
    moved = explained * region_weight
    return Classifiers.single((1 + moved) * direction, (region_weight - moved) * direction, 0)


def _restoring(
    text: np.ndarray, rivals: np.ndarray, points: np.ndarray, scores: np.ndarray, config: ZeroShotRivals
) -> tuple[float, float]:
    """The scale and shift that give the top images the mean score that they have without rivals.

    The calibration then holds as it is. An image on which a rival clearly wins keeps its loss. The others' loss is
    made up by scaling, since a shift would lift all other images too.
    """
    plain = points @ text
    is_lost = (points @ rivals.T).max(axis=1) > plain + config.margin
    wanted = float(np.where(is_lost, np.minimum(plain, scores), plain).mean())
    reached = float(scores.mean())
    scale = min(max(wanted / max(reached, 1e-6), 1), _MAX_SCALE)
    return scale, wanted - scale * reached


def _at_best_regions(
    text: np.ndarray, sample: UnlabelledSample, rows: np.ndarray, config: ZeroShotConfig
) -> np.ndarray:
    """(rows, d): each image plus a multiple of the text's best region in it. Times a text, it is a score."""
    images = sample.features.take(rows)
    best = images.patches[np.arange(len(rows)), (images.patches @ text).argmax(axis=1)]
    return images.vectors + config.region_weight * best


def _word_scores(
    text: np.ndarray, points: np.ndarray, vocabulary: np.ndarray | None, config: ZeroShotCalibration
) -> np.ndarray | float:
    """The score of each point's `word_rank`th best word, so that a few kinds of the name may outscore it."""
    if vocabulary is None:
        return config.typical_word_score
    scores = points @ vocabulary.T
    scores[:, vocabulary @ text > config.synonym_cosine] = 0
    return np.partition(scores, -config.word_rank, axis=1)[:, -config.word_rank]


def _with_feedback(
    raw: Classifiers, scores: np.ndarray, top_lead: float, sample: UnlabelledSample, config: ZeroShotConfig
) -> tuple[Classifiers, np.ndarray]:
    """Pseudo-relevance feedback from the top unlabelled images. Also gives the sample's new scores.

    A ridge regression on those images' ranks picks up the label's usual context, such as snow for skis. The
    scores keep their mean and standard deviation. If the name does not lead on those images, they probably lack
    the label, and their context counts for less.
    """
    vectors = sample.features.vectors
    count = max(round(config.feedback_share * len(sample)), 2)
    relevance = np.zeros(len(sample))
    relevance[np.argsort(-scores)[:count]] = np.arange(count, 0, -1)
    feedback = sample.ridge_regression(relevance, config.feedback_ridge)
    weight = config.feedback_weight * min(len(sample) / config.feedback_images, 1)
    weight *= np.clip((top_lead - config.no_feedback_lead) / config.feedback_ramp, 0, 1)
    feedback *= weight * scores.std() / ((vectors @ feedback).std() + 1e-9)

    new_scores = scores + vectors @ feedback
    scale = scores.std() / (new_scores.std() + 1e-9)
    shift = scores.mean() - scale * new_scores.mean()
    combined = Classifiers.single(raw.image_weights[:, 0] + feedback, raw.region_weights[:, 0], raw.bias[0])
    return combined.scaled(scale, shift), scale * new_scores + shift
