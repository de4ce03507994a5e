"""From one label's scores to probabilities, a threshold and an expected F1, with no validation set.

The probability is `sigmoid(slope × (score − middle))`, and the two are weighed on a grid. What a statement says
of them depends on its origin. An answer to a question is a plain observation. An example was picked because of
its label, so it is taken as a draw from the unlabelled images, weighted by that probability. That shows how
common the label is: a common label's examples score like many of those images, and a rare one's above nearly all.
A correction was picked because the scores were wrong about it, and says next to nothing of how good they are.
"""

import dataclasses
import functools

import numpy as np
import scipy.special

from laso_tf.learning import constants
from laso_tf.learning.constants import Weighing
from laso_tf.learning.lessons import Origin

_SLOPES, _MIDDLES, _BINS = (
    np.linspace(-1.8, 1.8, 5, dtype="f4")[:, None],
    np.linspace(0, 1, 40, dtype="f4"),
    32,
)
_MARGIN = 4.0  # How far the middles reach beyond the scores, in log-odds.


@dataclasses.dataclass(frozen=True)
class Scores:
    """The sample's scores in bins, highest first, which are finest at the top. `shares` sum to 1."""

    values: np.ndarray
    shares: np.ndarray

    @classmethod
    def of(cls, scores: np.ndarray) -> "Scores":
        starts, sizes = _bins(len(scores))
        sums = np.add.reduceat(np.sort(scores)[::-1], starts)
        return cls(sums.astype(np.float32) / sizes, sizes / len(scores))

    @property
    def bell(self) -> np.ndarray:
        """The bins' values, were the scores Gaussian with the same mean and deviation."""
        mean = self.values @ self.shares
        deviation = np.sqrt((self.values - mean) ** 2 @ self.shares)
        return mean - deviation * scipy.special.ndtri(self.shares.cumsum() - self.shares / 2)


@dataclasses.dataclass(frozen=True)
class Observed:
    """For each statement: what it counts for, and whether it is a draw from the images that have its answer."""

    yes: np.ndarray
    drawn: np.ndarray
    weights: np.ndarray
    has_noes: bool

    @classmethod
    def of(cls, yes: np.ndarray, origins: np.ndarray, weighing: Weighing) -> "Observed":
        """A no that was picked is seldom an ordinary image. So it is a plain observation."""
        is_implied, is_corrected = origins == Origin.IMPLIED, origins == Origin.CORRECTED
        weights = is_implied * weighing.implied_weight + is_corrected * weighing.corrected_weight
        drawn = (yes & (origins == Origin.PICKED)) | is_implied
        weights = np.where(is_implied | is_corrected, weights, 1).astype(np.float32)
        return cls(yes, drawn, weights, bool((~yes & ~is_corrected).any()))


@dataclasses.dataclass(frozen=True)
class Prior:
    """The mean and the deviation of the slope's log, and of the logit of the label's rate.

    `clarity` is the worth, in log-likelihood, of a calibration that parts the sample cleanly in two.
    """

    log_slope: tuple[float, float]
    rate: tuple[float, float]
    clarity: float


@dataclasses.dataclass(frozen=True)
class Posterior:
    """Calibrations side by side.

    Attributes:
        slopes, middles, weights: (calibrations,); the weights sum to 1.
        chances: (calibrations, bins): each one's probabilities of `scores`.
        evidence: the log-likelihood of the statements, over all calibrations.
    """

    scores: Scores
    slopes: np.ndarray
    middles: np.ndarray
    weights: np.ndarray
    chances: np.ndarray
    evidence: float = 0.0

    @classmethod
    def certain(cls, scores: Scores) -> "Posterior":
        """For scores that are log-odds already."""
        return cls(scores, np.ones(1), np.zeros(1), np.ones(1), _sigmoid(scores.values)[None])

    @property
    def line(self) -> tuple[float, float]:
        """The mean slope and middle."""
        slope = self.weights @ self.slopes
        return float(slope), float(self.weights @ (self.slopes * self.middles) / slope)

    def decision(self, least: float) -> tuple[float, float, float]:
        """The probability threshold, under `line`, of the highest expected F1; that F1; and its deviation."""
        (slope, middle), shares = self.line, self.scores.shares
        found = (self.chances * shares).cumsum(axis=1)
        f1 = 2 * found / (shares.cumsum() + found[:, -1:] + 1e-12)
        expected, chances = self.weights @ f1, np.append(_sigmoid(slope * (self.scores.values - middle)), 0)
        best = int(expected.argmax())
        # Within the gap below that bin, F1 is highest where a probability is half of it (Lipton et al., 2014).
        threshold = max(min(max(expected[best] / 2, chances[best + 1]), chances[best]), least)
        kept = int((chances >= threshold).sum())
        reached = f1[:, kept - 1] if kept else np.zeros(len(f1))
        mean = self.weights @ reached
        return round(float(threshold), 3), float(mean), float(np.sqrt(self.weights @ (reached - mean) ** 2))


def weigh(scores: Scores, held_out: np.ndarray, observed: Observed, prior: Prior) -> Posterior:
    """`held_out` is each statement's score by a detector that was fitted without it."""
    values, held_out = scores.values, held_out.astype(np.float32)
    slopes = np.exp(prior.log_slope[0] + prior.log_slope[1] * _SLOPES, dtype=np.float32)
    lowest, highest = values[-1] - _MARGIN / slopes, held_out.max(initial=values[0]) + _MARGIN / slopes
    middles = lowest + _MIDDLES * (highest - lowest)

    def chances_of(scores: np.ndarray) -> np.ndarray:
        return _sigmoid(slopes[..., None] * (scores - middles[..., None]))

    chances = chances_of(values)
    rates = (chances @ scores.shares).clip(1e-6, 1 - 1e-6)
    odds = np.log(rates / (1 - rates))
    # The rate's prior has heavy tails (Student's t), since a guess can be far out. The grid is uneven in it.
    belief = (1 + ((odds - prior.rate[0]) / prior.rate[1]) ** 2 / 4) ** -2.5 * np.abs(
        np.gradient(odds, axis=1)
    )
    clear, yes = clarity(chances, scores.shares), observed.yes
    if not observed.has_noes and prior.rate[0] < constants.COMMON:
        # A steep line parts even a bell curve cleanly. Unless noes or the name bear that out, only the rest counts.
        clear = clear - clarity(chances_of(scores.bell), scores.shares)
    belief = (belief + 1e-12) * np.exp(prior.clarity * clear - _SLOPES**2 / 2)

    right = _sigmoid(np.where(yes, slopes[..., None], -slopes[..., None]) * (held_out - middles[..., None]))
    usual = np.where(observed.drawn, np.where(yes, rates[..., None], 1 - rates[..., None]), 1)
    slips = np.where(observed.drawn, constants.SLIPS, constants.SLIPS / 2).astype(np.float32)
    likelihoods = (np.log(slips + (1 - slips) * right / usual) @ observed.weights).astype(np.float64)
    joint = belief / belief.sum() * np.exp(likelihoods - likelihoods.max()) + 1e-300
    return Posterior(
        scores,
        slopes.repeat(len(_MIDDLES)),
        middles.ravel(),
        joint.ravel() / joint.sum(),
        chances.reshape(joint.size, -1),
        float(np.log(joint.sum()) + likelihoods.max()),
    )


def clarity(chances: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """From 0 to 1, the share of the label's variance that (..., bins) probabilities explain, if they are right."""
    rates = (chances @ shares).clip(1e-6, 1 - 1e-6)
    return (
        (1 - (chances * (1 - chances)) @ shares / (rates * (1 - rates))).clip(0, 1)
        * (rates > 1e-5)
        * (rates < 1 - 1e-5)
    )


@functools.lru_cache(8)
def _bins(count: int) -> tuple[np.ndarray, np.ndarray]:
    edges = np.unique(np.r_[np.geomspace(1, count + 1, _BINS) - 1, np.linspace(0, count, _BINS)].round())
    return edges[:-1].astype(int), np.diff(edges).astype(np.float32)


def _sigmoid(x: np.ndarray) -> np.ndarray:
    """Several times as fast as SciPy's."""
    return 1 / (1 + np.exp(np.minimum(-x, 50)))
