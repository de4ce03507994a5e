"""The one learner: a label's detector from a first guess, statements and unlabelled images, in any mix.

It is a logistic regression around the guess. How far the guess holds is unknown, so the regression is made
under a few hypotheses, from all of it to none. Each is judged by how well it foresees the statements, each
left out in turn, and they are averaged by that.
"""

import dataclasses

import numpy as np
import scipy.special

from laso_tf.features import Features, unit
from laso_tf.learning import calibration, constants, regression
from laso_tf.learning.calibration import Observed, Posterior, Prior, Scores
from laso_tf.learning.constants import Range, Weighing
from laso_tf.learning.detectors import Detectors
from laso_tf.learning.lessons import Fit, Lesson, Origin, Quality
from laso_tf.learning.sample import Metric, Sample


@dataclasses.dataclass(frozen=True)
class Candidates:
    """A regression under each hypothesis.

    Attributes:
        hypotheses: their places in `constants.HYPOTHESES`.
        held_out, others: (statements, hypotheses) and (unlabelled images, hypotheses) logits.
        guessed_rate: the logit of the share of those images that the guess expects to have the label.
        guessed_clarity: how cleanly it parts them, from 0 to 1.
        guessed_ranks: the log-likelihood of where it ranks the picked yeses among them, against chance.
    """

    hypotheses: list[int]
    detectors: Detectors
    held_out: np.ndarray
    others: np.ndarray
    guessed_rate: float = 0.0
    guessed_clarity: float = 0.0
    guessed_ranks: float = 0.0


@dataclasses.dataclass(frozen=True)
class Verdict:
    """The log-odds are `logits @ weights + shift`, for the candidates' logits. `f1` is what they expect."""

    weights: np.ndarray
    shift: float
    trust: float
    threshold: float
    f1: float | None = None
    deviation: float = 0.0


def fit(lesson: Lesson, sample: Sample | None) -> Fit:
    """A label with neither a guess nor a yes knows nothing, and tags nothing."""
    yes = lesson.yes
    quality = Quality(int(yes.sum()), int((~yes).sum()))
    if lesson.guess is None and not yes.any():
        return Fit(Detectors.never(), 0.5, quality, np.zeros(len(sample or ())), np.zeros(len(yes)))
    made = candidates(lesson, sample)
    verdict = judge(made, yes, lesson.origins)
    detectors, weights = made.detectors, verdict.weights
    detector = Detectors.of(detectors.vector @ weights, detectors.patch @ weights, detectors.bias @ weights)
    detector, chances = detector.scaled(1, verdict.shift), np.zeros(0)
    if sample:
        # The best patch under the mean of the detectors scores lower than the mean of their best patches.
        logits = sample.logits(detector)[:, 0] if len(weights) > 1 else made.others @ weights + verdict.shift
        lost = np.mean(made.others @ weights + verdict.shift - logits)
        detector, chances = detector.scaled(1, lost), scipy.special.expit(logits + lost)
    foreseen = scipy.special.expit(made.held_out @ weights + verdict.shift)
    right = np.where(yes, foreseen, 1 - foreseen)
    doubts = constants.SLIPS * (1 - right) / (constants.SLIPS * (1 - right) + (1 - constants.SLIPS) * right)
    f1 = f1_range(verdict, constants.TAUGHT_RANGE if len(yes) else constants.NAMED_RANGE)
    quality = dataclasses.replace(quality, f1=f1, name_trust=verdict.trust if lesson.guess else None)
    if quality.yeses >= constants.ENOUGH_TO_CHECK:
        tagged = foreseen >= verdict.threshold
        quality = dataclasses.replace(
            quality, found=int(tagged[yes].sum()), false_alarms=int(tagged[~yes].sum())
        )
    return Fit(detector, verdict.threshold, quality, chances, doubts * (lesson.origins != Origin.IMPLIED))


def candidates(lesson: Lesson, sample: Sample | None) -> Candidates:
    guess, count = lesson.guess, len(lesson.yes)
    guessed = sample.logits(guess) if sample and guess else np.zeros((0, 1))
    if guess and not count:
        return Candidates([0], guess, np.zeros((0, 1)), guessed)
    evidence, hypotheses = _evidence(lesson, sample, guessed[:, 0]), list(range(len(constants.HYPOTHESES)))
    if guess is None:
        widths = lesson.images.vectors.shape[1], lesson.images.patches.shape[2]
        guess, hypotheses = Detectors.of(np.zeros(widths[0]), np.zeros(widths[1]), 0), hypotheses[-1:]
    elif lesson.trusted or not lesson.yes.any():
        hypotheses = hypotheses[:1]
    bias_spread = constants.BIAS_SPREAD if sample else constants.BLIND_BIAS_SPREAD
    fits = [
        regression.fit(
            evidence,
            guess.scaled(share, (1 - share) * constants.USUAL_LOG_ODDS),
            (vector, patch, bias_spread),
        )
        for share, vector, patch in (constants.HYPOTHESES[index] for index in hypotheses)
    ]
    detectors = Detectors.joined([detector for detector, _ in fits])
    held_out = np.column_stack([logits[:count] for _, logits in fits])
    others = sample.logits(detectors) if sample else np.zeros((0, len(fits)))
    if not len(guessed):
        return Candidates(hypotheses, detectors, held_out, others)
    chances = scipy.special.expit(guessed[:, 0])
    rate = scipy.special.logit(np.clip(chances.mean(), 1e-4, 0.99))
    clarity = calibration.clarity(chances, np.full(len(chances), 1 / len(chances)))
    examples = guess.logits(lesson.images.take(lesson.yes & (lesson.origins == Origin.PICKED)))
    ranks = np.maximum((examples < guessed.T).mean(axis=1), constants.TOP_RANK)
    support = np.sum(np.log(constants.RANK_POWER) + (constants.RANK_POWER - 1) * np.log(ranks))
    return Candidates(hypotheses, detectors, held_out, others, float(rate), float(clarity), float(support))


def _evidence(lesson: Lesson, sample: Sample | None, guessed: np.ndarray) -> regression.Evidence:
    """The statements first, and then any anchors. Examples are chosen with care, and are taken to hold no slip."""
    images, yes = Features(unit(lesson.images.vectors), unit(lesson.images.patches)), lesson.yes
    is_example = np.isin(lesson.origins, [Origin.PICKED, Origin.IMPLIED])
    slips = np.where(is_example, 0, constants.SLIPS)
    weights = np.where(lesson.origins == Origin.CORRECTED, constants.CORRECTION, 1)
    if not sample:  # Nothing shows what an ordinary patch is like, so the patches keep the guess's weights.
        nothing = np.zeros((images.patches.shape[2],) * 2, np.float32)
        metrics = Metric.blind(images.vectors), Metric(nothing.diagonal(), nothing)
        return regression.Evidence(images, yes, weights, slips, *metrics)
    if yes.any() and not is_example.all():
        added = _anchors(images.vectors[yes], guessed, sample)
        images = Features(
            np.vstack([images.vectors, added.vectors]), np.vstack([images.patches, added.patches])
        )
        yes, weights, slips = (
            np.pad(part, (0, len(added)), constant_values=value)
            for part, value in ((yes, False), (weights, 1), (slips, constants.SLIPS))
        )
    return regression.Evidence(images, yes, weights, slips, sample.vector_metric, sample.patch_metric)


def _anchors(yeses: np.ndarray, guessed: np.ndarray, sample: Sample) -> Features:
    """Unlabelled images that are unlike the yeses' vectors and, if there is a guess, low in its logits too.

    Questions and corrections all lie near the boundary. Fitted on them alone, a detector learns what tells
    them apart, and forgets what tells them from ordinary images.
    """
    metric = sample.vector_metric
    scores = [sample.images.vectors @ (metric.matrix @ metric(yeses).mean(axis=0)), guessed]
    ranks = np.sum([part.argsort().argsort() for part in scores if len(part)], axis=0)
    return sample.images.take(np.flatnonzero(ranks <= np.median(ranks))[: constants.ANCHORS])


def judge(
    made: Candidates, yes: np.ndarray, origins: np.ndarray, weighing: Weighing = constants.WEIGHING
) -> Verdict:
    shares = np.array([constants.HYPOTHESES[index].share for index in made.hypotheses])
    odds = np.array([weighing.named_odds, weighing.half_named_odds, 0])[made.hypotheses]
    if not len(made.others):
        right = scipy.special.expit(np.where(yes, 1, -1)[:, None] * made.held_out)
        likelihoods = np.log(constants.SLIPS + right)[origins != Origin.CORRECTED].sum(axis=0)
        mixture = scipy.special.softmax(odds + constants.BLIND_ODDS * shares + likelihoods)
        return Verdict(mixture, 0, _trust(mixture, shares), constants.BLIND_THRESHOLD)
    least = constants.LEAST_THRESHOLD if yes.any() else constants.LEAST_UNSHOWN_THRESHOLD
    if not len(yes):
        threshold, f1, _ = Posterior.certain(Scores.of(made.others[:, 0])).decision(least)
        return Verdict(np.ones(1), 0, 1, threshold, f1)
    observed = Observed.of(yes, origins, weighing)

    def weighed(mixture: np.ndarray) -> Posterior:
        named = float(mixture @ (shares == 1))

        def between(without: float, under: float) -> float:
            return without + named * (under - without)

        prior = Prior(
            (between(weighing.log_slope, weighing.named_log_slope), weighing.slope_spread),
            (
                between(weighing.rate, made.guessed_rate),
                between(weighing.rate_spread, weighing.named_rate_spread),
            ),
            weighing.clarity,
        )
        return calibration.weigh(Scores.of(made.others @ mixture), made.held_out @ mixture, observed, prior)

    mixture = np.ones(1)
    if len(shares) > 1:
        evidence = np.array([weighed(alone).evidence for alone in np.eye(len(shares))])
        odds += weighing.odds_by_clarity * (made.guessed_clarity - 0.2) * shares
        odds += weighing.odds_by_ranks * min(made.guessed_ranks, constants.MOST_SUPPORT) * (shares > 0)
        mixture = scipy.special.softmax(odds + weighing.sharpness * evidence)
    trust, examples = _trust(mixture, shares), (made.held_out @ mixture)[yes & observed.drawn]
    is_vouched = trust > 0.5 or (len(shares) > 1 and made.guessed_rate > constants.COMMON)
    if not is_vouched and len(examples) and (examples[:, None] < made.others @ mixture).mean() > 0.5:
        # With no name to say otherwise, examples that score below most images show a detector that fails, and not
        # a label that most images have.
        observed = dataclasses.replace(observed, weights=observed.weights * ~(yes & observed.drawn))
        least = constants.FAILED_THRESHOLD if len(examples) >= constants.ENOUGH_TO_CHECK else least
    posterior = weighed(mixture)
    (slope, middle), (threshold, f1, deviation) = posterior.line, posterior.decision(least)
    return Verdict(slope * mixture, -slope * middle, trust, threshold, f1, deviation)


def _trust(mixture: np.ndarray, shares: np.ndarray) -> float:
    """The chance that the guess counts at all."""
    return float(mixture @ (shares > 0))


def f1_range(verdict: Verdict, line: Range) -> tuple[float, float] | None:
    if verdict.f1 is None:
        return None
    low = line.low_shift + line.low_gain * (verdict.f1 - verdict.deviation)
    high = line.high_shift + line.high_gain * (verdict.f1 + verdict.deviation)
    return round(min(max(low, 0), 1), 2), round(min(max(high, low, 0), 1), 2)
