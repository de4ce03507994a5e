"""One score for a clip from those of its frames, such that a long clip gets no more false tags than a photo.

The highest score would not do, since every frame is one more chance of a mistake.
"""

import collections
import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np
import scipy.special

from laso_tf import blas
from laso_tf.features import Features
from laso_tf.learning import decisions
from laso_tf.learning.classifiers import EMPTY_LOGIT
from laso_tf.learning.model import Group, Model

POWER = 2.0
"""A clip's odds are this power mean of its frames' odds. Above 2, false tags grow with length; below, true ones go."""
# A second member of a group must be this likely, for this long, and for this share of the time that any is seen.
SURE_PROBABILITY = 0.8
SURE_MS = 2500
LEAST_SHARE = 0.1

Span = tuple[float, float]
"""A start and an end, in seconds."""
Times = Mapping[str, Sequence[Span]]
"""By label."""


class PooledOdds:
    """The power mean of each column's odds over the frames so far, and the time of its best frame."""

    def __init__(self, columns: int) -> None:
        self.best_ms = np.zeros(columns, int)
        self._best = np.full(columns, -np.inf)
        self._log_sum = np.full(columns, -np.inf)
        self._count = 0

    def add(self, starts: np.ndarray, log_odds: np.ndarray) -> None:
        """(frames,) milliseconds and (frames, columns) log-odds."""
        highest = log_odds.max(axis=0)
        self.best_ms = np.where(highest > self._best, starts[log_odds.argmax(axis=0)], self.best_ms)
        self._best = np.maximum(self._best, highest)
        self._log_sum = np.logaddexp(self._log_sum, np.logaddexp.reduce(POWER * log_odds, dtype=float))
        self._count += len(starts)

    @property
    def log_odds(self) -> np.ndarray:
        return np.asarray((self._log_sum - np.log(self._count)) / POWER)


class ClipScores:
    """What a model says of a clip, which is given a few frames at a time. Arrays have the model's columns."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self._without_hierarchy = dataclasses.replace(model, descendants={})
        columns = len(model.thresholds)
        self._own, self._with_descendants = PooledOdds(columns), PooledOdds(columns)
        self._groups = [_GroupScores(group) for group in model.groups]
        self._spans = collections.defaultdict[int, list[list[int]]](list)
        self._best_ends = np.zeros(columns, int)
        self._ms = self._unfamiliar_ms = 0

    def add(self, starts: np.ndarray, ends: np.ndarray, features: Features) -> None:
        with blas.one_thread():
            log_odds, unfamiliar = self._without_hierarchy.forward(features)
        self.add_scored(starts, ends, log_odds, unfamiliar)

    def add_scored(
        self, starts: np.ndarray, ends: np.ndarray, log_odds: np.ndarray, unfamiliar: np.ndarray
    ) -> None:
        """With what the model gives for the frames without its hierarchy."""
        lengths = ends - starts
        self._ms += lengths.sum()
        self._unfamiliar_ms += lengths[unfamiliar].sum()
        self._own.add(starts, log_odds)
        for group in self._groups:
            group.add(starts, lengths, log_odds)

        raised = self._model.raised_to_descendants(log_odds)
        self._with_descendants.add(starts, raised)
        is_new = self.best_ms >= starts[0]
        self._best_ends[is_new] = ends[np.searchsorted(starts, self.best_ms[is_new])]
        for row, column in np.argwhere(self._model.decide(decisions.probabilities(raised))).tolist():
            spans = self._spans[column]
            if spans and spans[-1][1] == starts[row]:
                spans[-1][1] = int(ends[row])
            else:
                spans.append([int(starts[row]), int(ends[row])])

    @property
    def best_ms(self) -> np.ndarray:
        """The time of each label's best frame."""
        return self._with_descendants.best_ms

    @property
    def is_unfamiliar(self) -> bool:
        return bool(2 * self._unfamiliar_ms > self._ms)

    @property
    def log_odds(self) -> np.ndarray:
        """Parents are raised only now, so that a child that the clip does not get brings no parent."""
        log_odds = self._own.log_odds
        for group in self._groups:
            log_odds[group.columns] = group.log_odds(self._ms)
        return np.asarray(self._model.raised_to_descendants(log_odds[None])[0])

    def decide(self, answers: np.ndarray) -> np.ndarray:
        """`Model.decide`, with any further members of a group that the clip shows. A person's yes rules those out."""
        model, scores = self._model, decisions.probabilities(self.log_odds)
        present = model.decide(scores[None], answers[None])[0]
        is_open = model.with_implied_answers(answers[None])[0] < 0
        is_allowed = is_open & decisions.decide(scores, model.thresholds)
        for group in self._groups:
            if present[group.columns].any():
                present[group.columns] |= group.is_sustained & is_allowed[group.columns]
        return np.where(answers < 0, model.raised_to_descendants(present[None])[0], answers > 0)

    def spans(self, column: int) -> list[Span]:
        """When the frames get the label. If none does, as after a person's yes, it is the best frame's time."""
        spans = self._spans.get(column) or [[self.best_ms[column], self._best_ends[column]]]
        return [(round(int(start) / 1000, 2), round(int(end) / 1000, 2)) for start, end in spans]


class _GroupScores:
    """The members divide the probability that the clip shows any of them, by how long and how surely each is seen."""

    def __init__(self, group: Group) -> None:
        self.columns = list(group.columns)
        self._has_gates = group.gates is not None
        self._any_member = PooledOdds(1)
        self._expected_ms = np.zeros(len(self.columns))
        self._sure_ms = np.zeros(len(self.columns))

    def add(self, starts: np.ndarray, lengths: np.ndarray, log_odds: np.ndarray) -> None:
        probabilities = scipy.special.expit(log_odds[:, self.columns], dtype=float)
        self._any_member.add(starts, _logit(probabilities.sum(axis=1, keepdims=True)))
        self._expected_ms += lengths @ probabilities
        self._sure_ms += lengths @ (probabilities >= SURE_PROBABILITY)

    def log_odds(self, clip_ms: int) -> np.ndarray:
        seen_ms = self._expected_ms.sum()
        if self._has_gates:
            return _logit(scipy.special.expit(self._any_member.log_odds) * self._expected_ms / seen_ms)
        # Without gates, every frame has a member unless it is unlike the group's images.
        if seen_ms < LEAST_SHARE * clip_ms:
            return np.full(len(self.columns), EMPTY_LOGIT)
        return _logit(self._expected_ms / seen_ms)

    @property
    def is_sustained(self) -> np.ndarray:
        return np.asarray(self._sure_ms >= max(SURE_MS, LEAST_SHARE * self._expected_ms.sum()))


def _logit(probabilities: np.ndarray) -> np.ndarray:
    return np.asarray(scipy.special.logit(np.clip(probabilities, 1e-12, 1 - 1e-7)))
