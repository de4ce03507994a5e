"""The threshold that gives a wanted precision, from answers that the scores were not fitted on.

Thresholds are fixed from the scores alone, and tested from the highest down until one fails. A wrong promise
then needs the first bad threshold to pass its test, so one test's risk covers them all (the fixed sequence of
Angelopoulos et al., "Learn then Test", 2021).

A person's answers are dear, so their test is sequential. It takes the images above a threshold in one random
order, which lets each threshold use the answers of those before it. It passes at a few set counts of answers,
and the chance of passing at any of them is worked out exactly. Stopping sooner only ever promises less.
"""

import dataclasses
import functools
import math
from collections.abc import Iterator, Sequence

import numpy as np
import scipy.special

RISK = 0.1
LEAST_TARGET, MOST_TARGET = 0.5, 0.99
UNANSWERED, WRONG, RIGHT = -1, 0, 1
RECALL_QUESTIONS = 20
_FIRST_SHARE = 0.2  # Of the images that the label tags as fitted: the least that is worth promising.
_GROWTH = 1.15
_MOST_WRONG = 2
_HOPED = 4  # The sequential test is quickest on tags that are wrong this many times less often than allowed.
_LEAST_CHANCE = 1e-4
_LINES, _SLOPE_SPREAD = 8000, 1.0

Interval = tuple[float, float, float]
"""An estimate, and the ends of its range."""


@dataclasses.dataclass(frozen=True)
class Finding:
    """What the answers so far show.

    Attributes:
        threshold: the lowest at which the precision is shown to hold, if any.
        right, judged, size: the answers on the images that reach it, or else the first threshold tried, and how
            many images those are.
        question: the row to ask about next, unless the check is over.
        trying: the threshold that the question is to test. Without one, the question is for the recall.
        left: the fewest answers that can settle that threshold, or the recall.
    """

    threshold: float | None
    right: int = 0
    judged: int = 0
    size: int = 0
    question: int | None = None
    trying: float | None = None
    left: int = 0


def fewest(target: float) -> int:
    """The answers that it takes if all are right: 45 for 95%."""
    return math.ceil(math.log(RISK) / math.log(target))


def interval(right: int, count: int, risk: float = RISK) -> Interval:
    """A share of one or more trials, with Clopper and Pearson's bounds. Each end is wrong with at most `risk`."""
    low = scipy.special.betaincinv(right, count - right + 1, risk) if right else 0
    high = scipy.special.betaincinv(right + 1, count - right, 1 - risk) if right < count else 1
    return right / count, float(low), float(high)


def of_table(scores: np.ndarray, right: np.ndarray, target: float, fitted: float) -> Finding:
    """With every image's answer at hand: (images,) probabilities and bool. `fitted` is the label's threshold."""
    finding = Finding(None)
    for threshold, _ in _thresholds(np.sort(scores)[::-1], target, fitted, growth=1.02):
        above = right[scores >= threshold]
        counts = int(above.sum()), len(above), len(above)
        if interval(*counts[:2])[1] < target:
            return finding if finding.judged else Finding(None, *counts)
        finding = Finding(threshold, *counts)
    return finding


class Check:
    """The questions of one check, as a function of its answers. Both are over the rows of `scores`."""

    def __init__(self, scores: np.ndarray, target: float, fitted: float, seed: int) -> None:
        self.scores, self.target = scores, target
        self._lots = np.random.default_rng(seed).exponential(size=len(scores))
        self._order = np.argsort(self._lots)
        self._thresholds = list(_thresholds(np.sort(scores)[::-1], target, fitted, _GROWTH))
        self._drawn: dict[float, np.ndarray] = {}
        self._missed: dict[float, np.ndarray] = {}

    def finding(self, answers: np.ndarray) -> Finding:
        """`answers` are (images,) `UNANSWERED`, `WRONG` or `RIGHT`."""
        finding = Finding(None)
        for threshold, size in self._thresholds:
            stops = _stops(self.target, min(size, 10 * fewest(self.target)))
            if threshold not in self._drawn:
                self._drawn[threshold] = self._order[self.scores[self._order] >= threshold][
                    : stops[-1]
                ].copy()
            given = answers[self._drawn[threshold]]
            stop = next((n for most, n in enumerate(stops) if (given[:n] == WRONG).sum() <= most), None)
            right, wrong = (int((given[:stop] == answer).sum()) for answer in (RIGHT, WRONG))
            if right + wrong == stop:
                finding = Finding(threshold, right, right + wrong, size)
                continue
            if finding.threshold is None:
                finding = Finding(None, right, right + wrong, size)
            elif (wrong - 1) * _cost(
                self.target
            ) > right + wrong:  # A little more recall is not worth the wait.
                break
            if stop is None:
                break
            return _asking(finding, self._drawn[threshold][:stop], answers, threshold)
        if finding.threshold is None:
            return finding
        return _asking(finding, self._below(finding.threshold), answers, None)

    def _below(self, threshold: float) -> np.ndarray:
        """Untagged images, each drawn in proportion to its probability."""
        if threshold not in self._missed:
            rows = np.flatnonzero(self.scores < threshold)
            turns = self._lots[rows] / np.maximum(self.scores[rows], _LEAST_CHANCE)
            self._missed[threshold] = rows[np.argsort(turns)[:RECALL_QUESTIONS]]
        return self._missed[threshold]


def recall(scores: np.ndarray, answers: np.ndarray, threshold: float) -> Interval:
    """From answers on images that were chosen by their scores and by chance, with a range of four in five.

    No few answers can rule out that a rare label hides among many images with low scores. So this assumes that
    the log-odds of a yes are a straight line in the score's log-odds on either side of the threshold, and
    averages over such lines by how well they explain the answers.
    """
    rng = np.random.default_rng(0)
    logits = scipy.special.logit(np.clip(np.r_[scores, threshold], _LEAST_CHANCE / 2, 1 - _LEAST_CHANCE / 2))
    steps, places = np.unique(np.floor(4 * (logits[:-1] - logits[-1])), return_inverse=True)
    right, wrong, open_ = (np.bincount(places, answers == kind) for kind in (RIGHT, WRONG, UNANSWERED))
    at, slopes = rng.uniform(-5, 5, (_LINES, 1)), np.exp(rng.normal(0, _SLOPE_SPREAD, (_LINES, 2)))
    asked = right + wrong > 0
    curves = at + slopes[:, (steps < 0).astype(int)] * (steps + 0.5) / 4
    fits = scipy.special.log_expit(curves[:, asked]) @ (right + wrong)[asked] - curves @ wrong
    drawn = curves[rng.choice(len(curves), _LINES // 8, p=scipy.special.softmax(fits))]
    present = right + rng.binomial(open_.astype(int), scipy.special.expit(drawn))
    shares = present[:, steps >= 0].sum(axis=1) / np.maximum(present.sum(axis=1), 1)
    middle, low, high = np.quantile(shares, [0.5, RISK, 1 - RISK]).tolist()
    return middle, low, high


def chance_of_passing(stops: Sequence[int], precision: float) -> float:
    """Of a test that passes on at most 0 wrong among its first `stops[0]` answers, 1 among `stops[1]`, and so on."""
    alive, passed, wrong = np.ones(1), 0.0, np.arange(len(stops))
    for most, count in enumerate(np.diff([0, *stops])):
        more = scipy.special.comb(count, wrong) * (1 - precision) ** wrong * precision ** (count - wrong)
        alive = np.convolve(alive, more)
        passed, alive[most] = passed + float(alive[most]), 0
    return passed


@functools.cache
def _stops(target: float, size: int) -> list[int]:
    """The soonest that keep to the risk, for a set of that size. They are spaced as in Wald's test."""
    first = fewest(target)
    while True:
        counts = (first + round(wrong * _cost(target)) for wrong in range(_MOST_WRONG + 1))
        if chance_of_passing(stops := [count for count in counts if count <= size], target) <= RISK:
            return stops
        first += 1


def _cost(target: float) -> float:
    """The further answers that it takes to make up for a wrong one."""
    return 1 + math.log(_HOPED) / math.log((1 - (1 - target) / _HOPED) / target)


def _thresholds(
    ranked: np.ndarray, target: float, fitted: float, growth: float
) -> Iterator[tuple[float, int]]:
    """From descending scores: ever lower thresholds, each with the count of images that reach it."""
    size, rising = max(fewest(target), math.ceil(_FIRST_SHARE * (ranked >= fitted).sum())), -ranked
    while size <= len(ranked) and ranked[size - 1] > 0:
        size = int(np.searchsorted(rising, rising[size - 1], "right"))
        yield float(ranked[size - 1]), size
        size = math.ceil(size * growth)


def _asking(finding: Finding, rows: np.ndarray, answers: np.ndarray, trying: float | None) -> Finding:
    rows = rows[answers[rows] == UNANSWERED]
    question = int(rows[0]) if len(rows) else None
    return dataclasses.replace(finding, question=question, trying=trying, left=len(rows))
