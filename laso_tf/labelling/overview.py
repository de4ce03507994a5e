"""The overview of all labels. It follows the record, and scores the pool in the background once it has been opened."""

import dataclasses
import threading
import time
from collections.abc import Sequence
from typing import Any

from laso_tf.errors import UserError
from laso_tf.labelling import clips, snapshot, sparse_scores
from laso_tf.labelling.answered import AnsweredRows
from laso_tf.labelling.scores import deciding_labels, related_labels
from laso_tf.labelling.sparse_scores import Column
from laso_tf.labelling.summaries import Pictures, Summary, summarise
from laso_tf.labelling.worker import Worker
from laso_tf.learning import decisions
from laso_tf.learning.model import Model
from laso_tf.learning.novelty import NoveltyDetector
from laso_tf.tagger.labels import Label
from laso_tf.tagger.prediction import FittedLabel, Predictor
from laso_tf.tagger.record import Record
from laso_tf.tagger.relations import Relations, path_of

LISTS = ("open", "found", "all", "accepted", "absent")
_FLOOR = 0.1  # Scores from here up are kept, so that a label that tags nothing can show what comes nearest.
_MEMBER_FLOOR = 10**-decisions.DECIMALS  # A group's decision needs all of its scores.
_STEP_SECONDS = 0.03  # Of reading the record, for which an answer must wait.
_POLL_SECONDS = 0.2
_RETRY_SECONDS = 2.0


@dataclasses.dataclass(frozen=True)
class _Settings:
    """What all labels' scores depend on."""

    novelty_key: str | None = None
    strictness: float = 0.0
    novelty: NoveltyDetector | None = dataclasses.field(default=None, compare=False)


class Overview:
    """One thread calls `run`, and any may call the rest.

    Attributes:
        version: grows whenever there is something new to show.
        failure: why the last step failed, or "".
    """

    def __init__(self, worker: Worker) -> None:
        self.version = 0
        self.failure = ""
        self._worker = worker
        self._pool = worker.pool
        self._is_wanted = False
        self._seen: object = None
        self._pool_version = self._pool.version
        self._settings = _Settings()
        self._relations = Relations([])
        # The rest is by label id.
        self._stamps: dict[str, tuple[Label, str, int]] = {}  # Its settings, its fit's key and its answers.
        self._unread: set[str] = set()  # Those whose `_fitted` is older than their stamp.
        self._fitted: dict[str, FittedLabel] = {}
        self._columns: dict[str, Column] = {}
        self._due: set[str] = set()  # Those whose summary is out of date.
        self._summaries: dict[str, Summary] = {}
        self._model: tuple[object, Model] | None = None
        self._lock = threading.RLock()  # Guards the fields above, and is not held during long computations.

    def listed(self, kind: str) -> dict[str, Any]:
        """The ids in one of `LISTS`, the size of each list, and how far the counting has come."""
        self._is_wanted = True
        with self._lock:
            self._follow_record()
            labels, summaries = list(self._relations.by_id.values()), dict(self._summaries)
            is_current = not (self._unread or self._due)
        known = [summaries[label.id] for label in labels if label.id in summaries]
        accepted = {label.id for label in labels if label.accepted}
        accepted.update(each.fitted.label.id for each in known if each.guarantee)
        lists = {
            "open": [
                each
                for each in known
                if (each.concern or each.files) and each.fitted.label.id not in accepted
            ],
            "found": [each for each in known if each.files],
            "accepted": [each for each in known if each.fitted.label.id in accepted],
            "absent": [each for each in known if not each.files],
        }
        if kind == "all":
            ids = [label.id for label in sorted(labels, key=lambda label: path_of(label.name))]
        else:
            order = _urgency if kind == "open" else _prevalence
            ids = [each.fitted.label.id for each in sorted(lists[kind], key=order)]
        counted = sum(each.done for each in known) / (len(labels) * len(self._pool)) if labels else 1
        return {
            "ids": ids,
            "counts": {name: len(members) for name, members in lists.items()} | {"all": len(labels)},
            "concerns": sum(bool(each.concern) for each in lists["open"]),
            "counted": counted,
            "exact": counted == 1 and is_current and self._pool.is_complete and self._worker.is_up_to_date,
        }

    def rows(self, ids: Sequence[str]) -> list[dict[str, Any]]:
        """What the page shows of each. There is none for a label that has been removed."""
        with self._lock:
            labels = list(filter(None, map(self._relations.by_id.get, ids)))
            summaries = [self._summaries.get(label.id) for label in labels]
        return list(map(self._row, labels, summaries))

    def catch_up(self, id_: str) -> None:
        """Makes this label's row show a change that was just made, ahead of the background's work."""
        with self._lock:
            self._follow_record()
            label = self._relations.by_id.get(id_)
            needed = {each.id for each in deciding_labels(self._relations, label)} if label else set()
            while unread := needed & self._unread:
                self._read_some(list(unread))
            summary = self._summaries.get(id_)
            is_current = summary and summary.fitted is self._fitted.get(id_) and id_ not in self._due
        if not is_current:
            self._summarise(id_)

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                pause = 0 if self.step() else _POLL_SECONDS
                self.failure = ""
            except (UserError, OSError) as error:
                self.failure = str(error)
                pause = _RETRY_SECONDS
            stop.wait(pause)

    def step(self) -> bool:
        """Does the most urgent piece of work, and gives whether there was any."""
        if not self._is_wanted:
            return False
        with self._lock:
            self._follow_record()
            if self._unread:
                self._read_some(list(self._unread))
                return True
            due = sorted(self._due, key=lambda id_: id_ in self._relations.descendants)
        if not due:
            return self._score_block()
        deadline = time.monotonic() + _POLL_SECONDS
        for id_ in due:
            if id_ in self._due and time.monotonic() < deadline:
                self._summarise(id_)
        return True

    def _follow_record(self) -> None:
        """Finds which labels have changed."""
        if self._pool_version != (pool_version := self._pool.version):
            self._pool_version = pool_version
            self._due.update(self._stamps)
        if (seen := self._worker.file_stamps()) == self._seen:
            return
        with self._worker.tagger.reading() as record:
            relations, fit_keys, answers = record.relations(), record.fit_keys(), record.answer_stamps()
            if _Settings(record.novelty_key(), record.strictness) != self._settings:
                self._settings = _Settings(record.novelty_key(), record.strictness, record.novelty())
                self._unread.update(self._stamps)
        stamps = {
            id_: (_unaccepted(each), fit_keys.get(id_, ""), answers.get(id_, 0))
            for id_, each in relations.by_id.items()
        }
        changed = {id_ for id_ in stamps | self._stamps if stamps.get(id_) != self._stamps.get(id_)}
        self._unread |= changed
        for each in self._relations, relations:
            self._due |= _affected(each, changed)
            # A parent's threshold bears on which of its descendants' scores are kept.
            self._unread.update(below.id for id_ in changed for below in each.descendants.get(id_, ()))
        for id_ in changed.difference(stamps):
            for by_id in self._fitted, self._columns, self._summaries:
                by_id.pop(id_, None)
        self._unread.intersection_update(stamps)
        self._due.intersection_update(stamps)
        self.version += bool(changed) or relations is not self._relations
        self._seen, self._relations, self._stamps = seen, relations, stamps

    def _read_some(self, ids: list[str]) -> None:
        deadline = time.monotonic() + _STEP_SECONDS
        with self._worker.tagger.reading() as record:
            for id_ in ids:
                label = self._relations.by_id[id_]
                above = self._relations.ancestors.get(id_, ())
                thresholds = [self._read_fitted(record, each).threshold for each in above]
                fitted = self._read_fitted(record, label)
                floor = min(_MEMBER_FLOOR if fitted.fit.is_member else _FLOOR, fitted.threshold, *thresholds)
                key = fitted.fit.key, self._settings
                column = self._columns.get(id_)
                if not (column and column.key == key and column.floor <= floor):
                    self._columns[id_] = Column(key, floor)
                self._unread.discard(id_)
                self._due.add(id_)
                if time.monotonic() > deadline:
                    return

    def _read_fitted(self, record: Record, label: Label) -> FittedLabel:
        """A fit's arrays are read only if it has changed."""
        old = self._fitted.get(label.id)
        fit = old.fit if old and old.fit.key == self._stamps[label.id][1] else None
        self._fitted[label.id] = FittedLabel.read(record, label, fit)
        return self._fitted[label.id]

    def _score_block(self) -> bool:
        with self._lock:
            ids, rows = sparse_scores.next_block(self._columns, self._pool)
            before = {id_: self._columns[id_] for id_ in ids}
            fitted = [self._fitted[id_] for id_ in ids]
        if not ids:
            self._model = None
            return False
        key = [(each.label.id, each.label.group, before[each.label.id].key) for each in fitted]
        if not (self._model and self._model[0] == key):
            self._model = key, sparse_scores.own_model(self._predictor(fitted))
        scores = sparse_scores.score(self._model[1], self._pool, rows)
        after = [before[id_].extended(each) for id_, each in zip(ids, scores, strict=True)]
        with self._lock:
            for id_, column in zip(ids, after, strict=True):
                if self._columns.get(id_) is before[id_]:
                    self._columns[id_] = column
            # Summaries are made anew each time that the rows have doubled, and at the end.
            if rows.stop == len(self._pool) or rows.stop.bit_length() > rows.start.bit_length():
                self._due |= _affected(self._relations, set(ids), with_descendants=False)
        return True

    def _summarise(self, id_: str) -> None:
        """Of the label and its group. Until they are fitted and scored anew, any old summaries stay."""
        with self._lock:
            relations = self._relations
            if not (label := relations.by_id.get(id_)):
                return
            ids = [each.id for each in relations.group_of(label) or [label]]
            self._due.difference_update(ids)
            deciding = {each.id: self._columns.get(each.id) for each in deciding_labels(relations, label)}
            is_scored = all(column and column.done for column in deciding.values())
            if not (is_scored and self._fitted[id_].fit.key):
                return
            predictor = self._predictor(related_labels(relations, label, lambda each: self._fitted[each.id]))
            unscored = Column(None, 1, len(self._pool))
            columns = [deciding.get(each) or unscored for each in predictor.ids]
            has_answers = any(self._stamps[each][2] for each in predictor.ids)
        answered = AnsweredRows.empty(len(columns))
        if has_answers:
            with self._worker.tagger.reading() as record:
                answered = AnsweredRows.read(record, self._pool, predictor.ids)
        summaries = summarise(self._pool, predictor, columns, answered, ids)
        with self._lock:
            # A request may have made a newer one meanwhile.
            current = [each for each in summaries if each.fitted is self._fitted.get(each.fitted.label.id)]
            self._summaries.update((each.fitted.label.id, each) for each in current)
            self._due.update(each for each in ids if each in self._stamps and len(current) < len(ids))
            self.version += 1

    def _predictor(self, fitted: Sequence[FittedLabel]) -> Predictor:
        settings = self._settings
        return Predictor(
            self._worker.fitter.backbone, fitted, novelty=settings.novelty, strictness=settings.strictness
        )

    def _best_ms(self, summary: Summary, row: int) -> int | None:
        """It is kept with the summary, since finding a clip's best frame reads all its frames' features."""
        if self._pool.images[row].is_clip and row not in summary.best_ms:
            label = summary.fitted.label
            with self._lock:
                if any(each.id not in self._fitted for each in deciding_labels(self._relations, label)):
                    return None  # A label has come or gone just now.
                fitted = related_labels(self._relations, label, lambda each: self._fitted[each.id])
            summary.best_ms[row] = clips.best_ms(self._predictor(fitted), self._pool, row, label.id)
        return summary.best_ms.get(row)

    def _row(self, label: Label, summary: Summary | None) -> dict[str, Any]:
        row = {"id": label.id, "name": label.name, "accepted": label.accepted}
        if not summary:
            return row | {"files": None}
        fitted, copies = summary.fitted, self._pool.copies[: len(self._pool)]
        scale = copies.sum() / max(copies[: summary.done].sum(), 1)

        def cards(pictures: Pictures) -> list[dict[str, Any]]:
            shown = {"label": label.id, "tagged": bool(summary.files)}
            return [
                snapshot.card(self._pool, at, self._best_ms(summary, at)) | shown | {"score": score}
                for at, score in pictures
            ]

        return row | {
            "files": round(scale * summary.files),
            "exact": summary.done == len(copies),
            "concern": summary.concern,
            "understood": fitted.fit.nearest_words,
            "guarantee": summary.guarantee,
            "best": cards(summary.best),
            "least_sure": cards(summary.least_sure),
            "fit": fitted.fit.key,
            "tighter": summary.tighter,
            "tightened": round(scale * summary.tightened_files),
        }


def _affected(relations: Relations, ids: set[str], with_descendants: bool = True) -> set[str]:
    """The labels whose tags may change with these. Those below a label depend only on its answers."""
    found = set(ids)
    if with_descendants:
        found.update(below.id for id_ in ids for below in relations.descendants.get(id_, ()))
    groups = {relations.by_id[id_].group for id_ in found if id_ in relations.by_id}
    found.update(member.id for group in groups for member in relations.groups.get(group, ()))
    return found | {parent.id for id_ in found for parent in relations.ancestors.get(id_, ())}


def _unaccepted(label: Label) -> Label:
    """Accepting a label changes no tag, so nothing need be counted again."""
    return dataclasses.replace(label, accepted=False) if label.accepted else label


def _urgency(summary: Summary) -> tuple[bool, bool, float]:
    """Among labels with a concern, and then among the rest, the most tags that are expected to be wrong first."""
    wrong_share = (1 - summary.mean_score) * summary.files / summary.done
    return not summary.concern, not summary.is_blank, -wrong_share


def _prevalence(summary: Summary) -> tuple[float, float]:
    """The most tagged first, and of the labels that tag nothing, those that come nearest."""
    return -summary.files / summary.done, -max((score for _, score in summary.best), default=0)
