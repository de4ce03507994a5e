"""The `default` learner, which the labelling page runs: `teach`'s first guess, corrected by the answers.

It keeps two models. A quick one, moved a little after each answer, scores the pool for the next question.
The thorough one, `detectors`, depends on the answers alone, and is what is measured and saved.
"""

import functools

import numpy as np
import scipy.special

from laso_tf.data.labels import UNKNOWN
from laso_tf.experiments.active.learner import Learner
from laso_tf.learning import correction, default, posterior
from laso_tf.learning.background import Background
from laso_tf.learning.detectors import Detectors
from laso_tf.learning.embedded import Embedded
from laso_tf.learning.posterior import Evidence
from laso_tf.learning.prior import Names

CELLS, ROUNDS = 12, 2  # The thorough model pools each image's likeliest cells, which each round picks anew.
PRESUMED, PRESUMED_WEIGHT = 1000, 1.0  # Unanswered images that are presumed to lack the label.
SPARED, SPARED_PER_EXPECTED = 0.1, 2.5  # The best-scoring share of them is not: more for a common label.
_GUESS_AFTER = (0, 1, 2, 3, 4, 6, 8, 12, 16, 24, 32, 48, 64)  # Counts of yes.
_GUESS_NOES = 200
_SHORTLIST, _SWEEP = 32, 0.01  # The images, and the share of the pool, whose best patch each answer renews.
_QUICK_STEPS, _THOROUGH_STEPS = 8, 30


class Refiner(Learner):
    """`names` holds the label's name, if that is to count. Scores are log-odds."""

    def __init__(self, pool: Embedded, background: Background, names: Names | None) -> None:
        super().__init__(len(pool))
        self.pool, self.background, self.names = pool, background, names
        self._width = pool.vectors.shape[1]
        self._shuffled = np.random.default_rng(0).permutation(len(pool))
        self._guess_key: bytes | None = None
        self._guess = self._quick = np.zeros(0, np.float32)
        self._patches = np.zeros((0, 0), np.float32)  # Each image's best, when it was last looked at.
        self._swept = 0

    def forget(self, rows: list[int]) -> None:
        """Takes answers back."""
        self.rows = [row for row in self.rows if row not in rows]
        self.answers[rows], self.closed[rows], self._scores = UNKNOWN, False, None

    def detectors(self, rows: np.ndarray, yes: np.ndarray) -> Detectors:
        """The thorough model for those answers. It changes nothing, so another thread may call it."""
        weights = guess = self._first_guess(*_guess_answers(rows, yes))
        others = self._shuffled[~np.isin(self._shuffled, rows)][:PRESUMED]
        presumed: list[Evidence] = []
        for round_ in range(ROUNDS + 1 if len(rows) else 0):
            direction = weights[self._width : -1]
            if round_ and len(others) and yes.any():
                presumed = [self._presumed(others, weights, presumed)]
            answered = Evidence(self.pool.vectors[rows], self.pool.best_patches(rows, direction, CELLS), yes)
            weights = posterior.most_probable(guess, [answered, *presumed], weights, _THOROUGH_STEPS)
        return posterior.as_detectors(weights, self._width)

    def _presumed(self, others: np.ndarray, weights: np.ndarray, before: list[Evidence]) -> Evidence:
        """Most images lack most labels. How common this one is, is judged once, from the answers alone."""
        vectors, patches = (
            self.pool.vectors[others],
            self.pool.best_patches(others, weights[self._width : -1]),
        )
        scores = self._logits(vectors, patches[:, 0], weights)
        spared = max(SPARED, SPARED_PER_EXPECTED * scipy.special.expit(scores).mean())
        count = len(before[0].yes) if before else max(int(len(others) * (1 - spared)), 0)
        lowest = np.argsort(scores)[:count]
        return Evidence(vectors[lowest], patches[lowest], np.zeros(count, bool), PRESUMED_WEIGHT)

    def inputs(self, rows: np.ndarray) -> np.ndarray:
        """What the quick model sees of those rows, scaled so that its weights' prior has a variance of 1."""
        parts = self.pool.vectors[rows], self._patches[rows], np.ones((len(rows), 1), np.float32)
        return np.asarray(np.hstack(parts) * posterior.spreads(self._width, self._patches.shape[1]))

    def earlier_scores(self, answers: int, rows: np.ndarray) -> np.ndarray:
        """What the quick model would give those rows with only the first `answers` answers."""
        weights = self._moved(np.array(self.rows[:answers], int), _THOROUGH_STEPS)
        return self._logits(self.pool.vectors[rows], self._patches[rows], weights)

    def named_scores(self, rows: np.ndarray) -> np.ndarray:
        """What the label's name alone gives those rows."""
        self.scores  # noqa: B018
        return self._logits(self.pool.vectors[rows], self._patches[rows], self._named)

    @functools.cached_property
    def _named(self) -> np.ndarray:
        return self._first_guess(np.zeros(0, int), np.zeros(0, bool))

    def rest(self) -> None:
        """Frees the quick model, which is made again when it is wanted."""
        self._patches, self._scores = np.zeros((0, 0), np.float32), None

    def _fit(self) -> np.ndarray:
        rows = np.array(self.rows, int)
        used = _guess_answers(rows, self.yes)
        if (key := b"".join(part.tobytes() for part in used)) != self._guess_key:
            self._guess_key, self._guess = key, self._first_guess(*used)
        if fresh := not len(self._patches):
            self._quick = posterior.flat(self.detectors(rows, self.yes))
            everything = np.arange(len(self.pool))
            self._patches = self.pool.best_patches(everything, self._quick[self._width : -1])[:, 0]
        self._quick = self._moved(rows, _THOROUGH_STEPS if fresh else _QUICK_STEPS)
        scores = self._logits(self.pool.vectors, self._patches, self._quick)
        self._renew(scores, self._quick)
        return scores

    def _moved(self, rows: np.ndarray, steps: int) -> np.ndarray:
        answered = Evidence(self.pool.vectors[rows], self._patches[rows, None], self.answers[rows] > 0)
        return posterior.most_probable(self._guess, [answered], self._quick, steps)

    def _renew(self, scores: np.ndarray, weights: np.ndarray) -> None:
        """Finds the best patch again for the likeliest open images, and for a few others in turn."""
        size, count = len(scores), int(_SWEEP * len(scores)) + 1
        likeliest = np.argpartition(np.where(self.closed, np.inf, -scores), min(_SHORTLIST, size - 1))
        rows = np.r_[likeliest[:_SHORTLIST], (self._swept + np.arange(count)) % size]
        self._swept = (self._swept + count) % size
        self._patches[rows] = self.pool.best_patches(rows, weights[self._width : -1])[:, 0]
        scores[rows] = self._logits(self.pool.vectors[rows], self._patches[rows], weights)

    def _logits(self, vectors: np.ndarray, patches: np.ndarray, weights: np.ndarray) -> np.ndarray:
        return np.asarray(
            vectors @ weights[: self._width] + patches @ weights[self._width : -1] + weights[-1]
        )

    def _first_guess(self, rows: np.ndarray, yes: np.ndarray) -> np.ndarray:
        labels = yes.astype(np.int8)[:, None]
        guess = default.first_guess(self.background, self.pool.take(rows), labels, self.names)
        return posterior.flat(correction.as_log_odds(guess))


def _guess_answers(rows: np.ndarray, yes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The first guess is slow, so it uses only the answers up to a round count of yes."""
    counts = yes.cumsum()
    wanted = max(count for count in _GUESS_AFTER if count <= yes.sum())
    used = (counts - yes < wanted) & (yes | ((~yes).cumsum() <= _GUESS_NOES))
    return rows[used], yes[used]
