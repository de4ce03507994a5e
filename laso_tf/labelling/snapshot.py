"""One label over the pool at one moment: its annotations, its scores, and the tags that follow from them."""

import collections
import dataclasses
import functools
from typing import Any

import numpy as np

from laso_tf.errors import UserError
from laso_tf.labelling import clips
from laso_tf.labelling.answered import AnsweredRows
from laso_tf.labelling.pool import Pool
from laso_tf.labelling.worker import ScoredLabel, Worker
from laso_tf.learning import decisions
from laso_tf.learning.annotations import Origin
from laso_tf.tagger import checks
from laso_tf.tagger.labels import Annotation, Answer, Check, Label, LabelFit
from laso_tf.tagger.prediction import FittedLabel
from laso_tf.tagger.record import Record
from laso_tf.tagger.relations import Relations

LISTS = ("tagged", "unsure", "missed", "doubted", "yes", "no", "skip")
_SLIDER_THRESHOLDS = np.arange(101) / 100
_MOST_MISSED = 5000
_COUNTED = (Answer.YES, Answer.NO, Answer.SKIP)


def existing_label(record: Record, id_: str) -> Label:
    if not (label := record.label(id_)):
        raise UserError("That label has been removed.")
    return label


@dataclasses.dataclass(frozen=True)
class LabelSnapshot:
    """The record's present state, with the worker's latest fit, which may lag behind it.

    Attributes:
        scored: None until the label has been fitted and scored.
        annotations: by digest, oldest first.
        times_answered: by digest, withdrawals included.
        due_fit_key: the key of a fit that is up to date with the record, if the label or its group has a check.
        answered: for the labels of `scored`'s predictor.
    """

    pool: Pool
    fitted: FittedLabel
    scored: ScoredLabel | None
    annotations: dict[str, Annotation]
    times_answered: collections.Counter[str]
    due_fit_key: str | None
    relations: Relations
    answered: AnsweredRows

    @classmethod
    def read(cls, record: Record, worker: Worker, id_: str) -> "LabelSnapshot":
        label = existing_label(record, id_)
        scored = worker.scored.get(id_)
        relations = record.relations()
        has_check = any(each.check for each in relations.group_of(label) or [label])
        return cls(
            worker.pool,
            FittedLabel.read(record, label, scored.fitted.fit if scored else LabelFit()),
            scored,
            record.annotations(id_),
            record.answer_counts(id_),
            worker.fitter.key(record, label) if has_check else None,
            relations,
            AnsweredRows.read(record, worker.pool, scored.scores.predictor.ids if scored else []),
        )

    @property
    def label(self) -> Label:
        return self.fitted.label

    @property
    def members(self) -> list[Label]:
        """Of its group, or none if it is free."""
        return self.relations.group_of(self.label)

    @property
    def is_blank(self) -> bool:
        """Whether neither it nor any label below it has learned anything."""
        if not self.scored:
            return True
        predictor, column = self.scored.scores.predictor, self.scored.scores.column
        columns = [column, *predictor.model.descendants.get(column, ())]
        return all(predictor.fitted[each].fit.classifier.is_empty for each in columns)

    @property
    def is_exact(self) -> bool:
        """Whether every image has been read, and scored as `laso tag` would with this fit."""
        is_all_scored = self.pool.is_complete and len(self.probabilities) == len(self.pool)
        return bool(is_all_scored and self.scored and self.scored.scores.exact.all())

    @property
    def check_state(self) -> str | None:
        """As `checks.state`, once the fit has caught up."""
        return checks.state(self._as_checked, self.due_fit_key)

    @property
    def guarantee(self) -> Check | None:
        """The passed check that holds once the fit has caught up, if any."""
        return checks.holding(self._as_checked, self.due_fit_key)

    @property
    def is_under_check(self) -> bool:
        """Whether a refit would end a check that holds or is open, of this label or of another in its group."""
        others = [each for each in self.members if each.id != self.label.id]
        return (
            self.guarantee is not None
            or self.check_state == "open"
            or any(_is_under_check(each, self.due_fit_key) for each in others)
        )

    @property
    def _as_checked(self) -> FittedLabel:
        """An own threshold has its set value under the fit that was checked, whatever a lagging fit makes of it."""
        own = self.label.threshold
        return dataclasses.replace(self.fitted, threshold=own.value) if own else self.fitted

    @functools.cached_property
    def probabilities(self) -> np.ndarray:
        """Of the rows that have been scored. The other arrays cover the same rows."""
        return self.scored.scores.probabilities if self.scored else np.zeros(0)

    @functools.cached_property
    def copies(self) -> np.ndarray:
        return self.pool.copies[: len(self.probabilities)]

    @functools.cached_property
    def answers(self) -> dict[int, Answer]:
        """By row, oldest first. An implied negative is nobody's answer."""
        found = {}
        for digest, annotation in self.annotations.items():
            if annotation.origin != Origin.IMPLIED and (row := self.pool.row(digest)) is not None:
                found[row] = annotation.answer
        return found

    @functools.cached_property
    def tagged(self) -> np.ndarray:
        """Bool. An image that has left the folder is not tagged."""
        certain, possible = self._bounds
        is_reached = decisions.decide(self.probabilities, self.fitted.threshold)
        return (certain | (possible & is_reached)) & (self.copies > 0)

    @functools.cached_property
    def settled(self) -> set[int]:
        """The rows that need no question: they have an answer, or one for a related label implies it."""
        implied = self.answered.settled(self.scored.scores.predictor, self.label.id) if self.scored else []
        return {*self.answers, *implied}

    @functools.cached_property
    def doubted(self) -> list[int]:
        """The likely label errors, the likeliest first. An answer that was given twice is no longer doubted."""
        suspects = self.fitted.fit.suspects
        rows = []
        for digest in sorted(suspects, key=suspects.__getitem__, reverse=True):
            row = self.pool.present_row(digest)
            is_given_once = self.times_answered[digest] == 1
            if row is not None and is_given_once and self.answers.get(row) in (Answer.YES, Answer.NO):
                rows.append(row)
        return rows

    def card(self, row: int) -> dict[str, Any]:
        is_scored = row < len(self.probabilities)
        return card(self.pool, row, self._shown_ms(row)) | {
            "label": self.label.id,
            "answer": self.answers.get(row),
            "score": float(self.probabilities[row]) if is_scored else None,
            "tagged": is_scored and bool(self.tagged[row]),
        }

    @functools.cached_property
    def _answered_frames(self) -> dict[str, str]:
        return clips.answered_frames([self.annotations])

    def _shown_ms(self, row: int) -> int | None:
        """Of a clip: the time of the frame that has its answer, or else of its best one, if the label has any."""
        image = self.pool.images[row]
        if image.is_clip and (digest := self._answered_frames.get(str(image.digest))):
            return image.known_as(digest).milliseconds
        if not (image.is_clip and self.scored) or self.is_blank:
            return None
        return self.scored.scores.related.best_ms(row, self.scored.scores.column)

    def rows(self, kind: str) -> list[int]:
        """One of `LISTS`. `unsure` is `tagged` from the other end, with the yeses last. Answers come newest first."""
        if kind == "doubted":
            return self.doubted
        if kind in _COUNTED:
            return [row for row in self.newest_answered() if self.answers[row] == kind]
        if kind == "missed":
            return self._best_unanswered(_MOST_MISSED, excluded=self.tagged)
        rows = np.flatnonzero(self.tagged)
        logits = self.scored.scores.logits[rows] if self.scored else np.zeros(0)
        costs = np.where(np.isin(rows, list(self.settled)) & self._bounds[0][rows], np.inf, logits)
        costs = costs if kind == "unsure" else -logits
        return list(rows[np.argsort(costs)].tolist())

    def newest_answered(self) -> list[int]:
        return [row for row in reversed(self.answers) if self.pool.copies[row]]

    def matches(self, count: int) -> list[int]:
        return self._best_unanswered(count, excluded=False)

    def counts(self) -> dict[str, Any]:
        """`files` is what `laso tag` will count. `elsewhere` is the part of each answer's count outside the folder."""
        given = collections.Counter(
            each.answer for each in self.annotations.values() if each.origin != Origin.IMPLIED
        )
        in_folder = collections.Counter(self.answers[row] for row in self.newest_answered())
        return {
            **{answer: given[answer] for answer in _COUNTED},
            "elsewhere": {answer: given[answer] - in_folder[answer] for answer in _COUNTED},
            "open": int(np.count_nonzero(self.pool.copies))
            - int(np.count_nonzero(self.pool.copies[list(self.settled)])),
            "tagged": int(self.tagged.sum()),
            "files": int(self.copies[self.tagged].sum()),
            "doubted": len(self.doubted),
        }

    def files_by_threshold(self) -> list[int]:
        """How many files each position of the slider would tag."""
        certain, possible = self._bounds
        # Probabilities are rounded, so a large pool has far fewer distinct values than images.
        steps = 10**decisions.DECIMALS
        bins = np.rint(self.probabilities * steps).astype(np.int32)
        histogram = np.bincount(bins, np.where(possible & ~certain, self.copies, 0))
        used = np.flatnonzero(histogram)
        counts = histogram[used] @ decisions.decide(used[:, None] / steps, _SLIDER_THRESHOLDS)
        return list((counts + self.copies[certain].sum()).astype(int).tolist())

    @functools.cached_property
    def _bounds(self) -> tuple[np.ndarray, np.ndarray]:
        """`LabelScores.certain` and `possible`, under people's answers."""
        if not self.scored:
            return np.zeros(0, bool), np.zeros(0, bool)
        scores = self.scored.scores
        certain, possible = scores.certain.copy(), scores.possible.copy()
        is_scored = self.answered.rows < len(scores)
        rows = self.answered.rows[is_scored]
        certain[rows], possible[rows] = scores.bounds(rows, self.answered.matrix[is_scored])
        return certain, possible

    def _best_unanswered(self, count: int, excluded: np.ndarray | bool) -> list[int]:
        if not self.scored or self.is_blank:
            return []
        costs = np.where(excluded | (self.copies == 0), np.inf, -self.scored.scores.logits)
        costs[[row for row in self.settled if row < len(costs)]] = np.inf
        rows = np.argpartition(costs, min(count, len(costs) - 1))[:count]
        return [int(row) for row in rows[np.argsort(costs[rows])] if costs[row] < np.inf]


def _is_under_check(label: Label, fit_key: str | None) -> bool:
    if label.check and label.check.is_open and label.check.fit_key == fit_key:
        return True
    passed, own = label.passed_check, label.threshold
    return bool(passed and own and passed.fit_key == fit_key and passed.threshold == own.value)


def card(pool: Pool, row: int, ms: int | None = None) -> dict[str, Any]:
    """What the page is told of an image. Bytes of its name that are not UTF-8 are replaced. `ms` is for a clip."""
    name = pool.name(row).encode(errors="replace").decode()
    of_clip = {"clip": True, "ms": ms} if pool.images[row].is_clip else {}
    return {"id": pool.digest(row), "row": row, "name": name, "gone": not pool.copies[row]} | of_clip
