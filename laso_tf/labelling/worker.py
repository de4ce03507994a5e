"""The slow work behind the page: refitting labels, scoring the pool, and choosing questions.

It follows the record, whoever changed it. It works in short steps, the most urgent first, so that no request
waits for it.
"""

import collections
import contextlib
import dataclasses
import os
import threading
import time
from collections.abc import Iterator, Sequence

import numpy as np

from laso_tf import progress, storage
from laso_tf.errors import UserError
from laso_tf.labelling import answers_csv, margins
from laso_tf.labelling.answered import AnsweredRows
from laso_tf.labelling.pool import Pool
from laso_tf.labelling.scores import LabelScores, PoolScores, deciding_labels, related_predictor, scores_key
from laso_tf.learning import questions
from laso_tf.tagger import folder, manifest, summary
from laso_tf.tagger import record as records
from laso_tf.tagger.database import Database
from laso_tf.tagger.fitting import Fitter
from laso_tf.tagger.labels import LabelFit
from laso_tf.tagger.prediction import FittedLabel, Predictor
from laso_tf.tagger.record import Record
from laso_tf.tagger.tagger import Tagger

_QUESTIONS_AHEAD = 36
_WATCHED_LABELS = 8  # Only the labels that were looked at last keep their scores.
_CANDIDATES = 2500  # Questions are chosen among this many images.
_FITS_REMEMBERED = 40
_MAX_COPIED_BYTES = 256 << 20  # Of a record that is copied into memory.
_POLL_SECONDS = 0.5  # Between looks for other commands' changes.
_PAUSE_SECONDS = 2.0  # Before a retry, and at least from the last change to a save.
_PAUSE_PER_SAVE = (
    20  # Times the last save's duration, since an answer must wait for a save that is under way.
)
_READING_SECONDS = 0.03  # Of looking for stale fits. An answer must wait for that too.
_FITS_AT_ONCE = 4
_RESCORE_SECONDS = 5.0  # While the pool is being read.


@dataclasses.dataclass(frozen=True)
class ScoredLabel:
    """A label's latest fit, applied to the pool.

    Attributes:
        questions: the rows to ask about, the most informative first.
        history: its last fits, oldest first, and ending with this one.
        remarks: what its last change did to its own threshold and its check.
        class_questions: for a member of a group, the rows whose class to ask for.
        class_history: for a member, the unlabelled sample's classes under each fit of `history`, or −1 for none.
    """

    fitted: FittedLabel
    scores: LabelScores
    questions: list[int]
    history: Sequence[LabelFit]
    remarks: Sequence[str]
    class_questions: list[int]
    class_history: Sequence[np.ndarray]


class Worker:
    """One thread calls `run`, and any may call the rest.

    Attributes:
        scored: by id, the labels that are being looked at.
        version: grows whenever there is something new to show.
        failure: why the last step failed, or "".
    """

    def __init__(self, tagger: Tagger, pool: Pool) -> None:
        self.tagger = tagger
        self.path = str(tagger.path)
        self.pool = pool
        self.fitter = Fitter(pool.extractor.backbone, pool.extractor.store)
        self.scored: dict[str, ScoredLabel] = {}
        self.version = 0
        self.failure = ""
        self._watched: collections.deque[str] = collections.deque(maxlen=_WATCHED_LABELS)
        self._stale: set[str] = set()  # Labels whose fit or questions may be out of date.
        self._all_stale = True
        self._needs_sweep = False
        self._to_sweep: list[str] = []  # Labels whose fit has yet to be compared with the record.
        self._updating: str | None = None
        self._needs_saving = True
        self._save_pause = _PAUSE_SECONDS
        self._loaded_sample: list[str] = []
        self._seen_files: object = None
        self._seen_pool = pool.version
        self._changed_at = 0.0
        self._rescored_at = 0.0
        self._state = threading.Condition()  # Guards the fields above, and signals their changes.
        self._writing = threading.Lock()
        self._stepping = threading.RLock()

    @contextlib.contextmanager
    def changing(self, publish: bool = False) -> Iterator[Record]:
        """`Tagger.writing`, which also tells the page's own changes from those of other commands."""
        with self._writing, storage.locked(self.path, wait=True):
            self._notice_outside_changes()
            try:
                with self.tagger.writing(publish) as record:
                    self._check_backbone(record)
                    yield record
            except OSError as error:
                raise UserError(
                    f"{self.path}: {error.strerror}. Check the free space and the permissions."
                ) from error
            finally:
                self._seen_files = self.file_stamps()
                self.version += 1

    def invalidate(self, label: str | None = None, refit: bool = True) -> None:
        """Says that the page has changed this label, or that anything may have changed.

        Either may put any label's fit out of date, unless it is a change that needs no `refit`.
        """
        with self._state:
            if label:
                self._stale.update([label, *self._watched])
                self._needs_sweep |= refit
            else:
                self._all_stale = True
            self._needs_saving = True
            self._changed_at = time.monotonic()
            self._state.notify_all()

    def watch(self, label: str, timeout: float = 0) -> None:
        """Keeps the label scored, and waits up to `timeout` seconds for a refit that is due."""
        with self._state:
            if label in self._watched:
                self._watched.remove(label)
            self._watched.appendleft(label)
            if label not in self.scored and label != self._updating:
                self._stale.add(label)
                self._state.notify_all()
            self._state.wait_for(lambda: not self.is_stale(label), timeout)

    def is_stale(self, label: str) -> bool:
        return self._all_stale or label in self._stale or label == self._updating

    @property
    def is_up_to_date(self) -> bool:
        return not (self._all_stale or self._needs_sweep or self._to_sweep or self._stale or self._updating)

    def file_stamps(self) -> object:
        """A value that differs after any change to the tagger."""
        paths = [os.path.join(self.path, name) for name in (folder.RECORD, manifest.FILE)]
        statuses = [os.stat(path) for path in paths if os.path.exists(path)]
        return [(status.st_mtime_ns, status.st_size, status.st_ino) for status in statuses]

    def run(self, stop: threading.Event) -> None:
        while not stop.is_set():
            try:
                has_worked = self.step()
            except (UserError, OSError) as error:
                if not self.failure:
                    progress.note(f"The tagger could not be brought up to date: {error}")
                self.failure = str(error)
                stop.wait(_PAUSE_SECONDS)
                continue
            self.failure = ""
            if not has_worked:
                with self._state:
                    self._state.wait_for(lambda: not self.is_up_to_date, _POLL_SECONDS)

    def step(self) -> bool:
        """Does the most urgent piece of work, and gives whether there was any."""
        with self._stepping:
            if self._writing.acquire(blocking=False):
                try:
                    self._notice_outside_changes()
                finally:
                    self._writing.release()
            if self._all_stale:
                self._mark_all_stale()
            with self._state:
                watched = list(self._watched)
                self.scored = {label: self.scored[label] for label in watched if label in self.scored}
                stale = [label for label in watched if label in self._stale] or list(self._stale)
            if stale:
                self._update(stale[0])
            elif self._needs_sweep or self._to_sweep:
                self._sweep()
                return True
            elif not (self._score_new_rows() or self._save_if_idle() or self._refine()):
                return False
            self.version += 1
            return True

    def save(self, refit: bool = True) -> None:
        """Brings tagger.json and answers.csv, and with `refit` every fit, up to date with the record."""
        with self._stepping:
            self._needs_saving = False
            try:
                with self.changing(publish=True) as record:
                    if refit:
                        self.fitter.refit(record)
                    self.fitter.refit_novelty(record)
                if self.pool.is_complete:
                    answers_csv.write(self.tagger, self.pool)
            except BaseException:
                self._needs_saving = True
                raise

    def _notice_outside_changes(self) -> None:
        stamps = self.file_stamps()
        pool_version = self.pool.version
        if stamps != self._seen_files or pool_version != self._seen_pool:
            self._seen_files = stamps
            self._seen_pool = pool_version
            self.invalidate()

    def _check_backbone(self, record: Record) -> None:
        if record.backbone.identity != self.fitter.backbone.identity:
            raise UserError(f"{self.path} has been moved to another backbone. Start `laso label` again.")

    def _mark_all_stale(self) -> None:
        """It opens the record for writing, which records any edits of tagger.json, so that reads need no copy."""
        with self.changing(), self._state:
            self._stale.update(self._watched, self.scored)
            self._all_stale = False
            self._needs_sweep = True

    def _sweep(self) -> None:
        """Goes on through all labels, and refits some. A new sweep begins with those that the last did not reach."""
        if self._needs_sweep:
            with self.tagger.reading() as record, self._state:
                ids = [label.id for label in record.labels()]
                self._to_sweep = list(dict.fromkeys([*self._to_sweep, *ids]))
                self._needs_sweep = False
        self._to_sweep = self._refit_some(self._to_sweep)

    def _update(self, id_: str) -> None:
        with self._state:
            self._stale.discard(id_)
            self._updating = id_
        try:
            self._refit_for(id_)
            if id_ in list(self._watched):
                self._score(id_)
        except BaseException:
            self.invalidate(id_)
            raise
        finally:
            with self._state:
                self._updating = None
                self._state.notify_all()

    def _refit_for(self, id_: str) -> None:
        """Refits the label and all whose scores enter its decisions."""
        with self.tagger.reading() as record:
            label = record.label(id_)
            ids = [each.id for each in deciding_labels(record.relations(), label)] if label else []
        while ids:
            ids = self._refit_some(ids)

    def _refit_some(self, ids: list[str]) -> list[str]:
        """Refits the first few of these labels whose fit is stale, and gives those that it has not reached.

        The text tower and the learner run outside any transaction, so that answers can be saved meanwhile.
        """
        with self.tagger.reading() as record:
            self._check_backbone(record)
            prepare = self.fitter.preparation(record)
        prepare()
        with self.tagger.reading() as record:
            stale, rest = self._first_stale(record, ids)
            sample = record.training_sample()
        if stale:
            self._refit(stale, sample)
        return rest

    def _first_stale(self, record: Record, ids: list[str]) -> tuple[list[str], list[str]]:
        """One member stands for its group."""
        relations = record.relations()
        units = {label.group or label.id: label for label in filter(None, map(relations.by_id.get, ids))}
        labels = list(units.values())
        deadline = time.monotonic() + _READING_SECONDS
        stale = []
        for number, key in enumerate(self.fitter.keys(record, labels)):
            unit = relations.group_of(labels[number]) or [labels[number]]
            if any(record.fit(each.id, arrays=False).key != key for each in unit):
                stale.append(labels[number].id)
            if len(stale) == _FITS_AT_ONCE or time.monotonic() > deadline:
                return stale, [label.id for label in labels[number + 1 :]]
        return stale, []

    def _refit(self, ids: list[str], sample: list[str]) -> None:
        with self._reading_for_fit(sample) as record:
            pending = list(self.fitter.pending(record, ids))
            stored = {each.id: record.fit(each.id, arrays=False).key for each, _ in pending}
        fits = [(each, fit_label()) for each, fit_label in pending]
        with self.changing() as record:
            was_refitted_meanwhile = any(record.fit(i, arrays=False).key != key for i, key in stored.items())
            if not was_refitted_meanwhile:
                for each, fit in fits:
                    self.fitter.save(record, each, fit)
            self.fitter.refit_novelty(record)

    @contextlib.contextmanager
    def _reading_for_fit(self, sample: list[str]) -> Iterator[Record]:
        """The record, or a copy of it if the fitter has yet to prepare this unlabelled sample.

        Normalising the sample and fitting the novelty detector are slow, and a reader holds up every answer's commit.
        """
        size = os.path.getsize(os.path.join(self.path, folder.RECORD))
        if sample == self._loaded_sample or size > _MAX_COPIED_BYTES:
            with self.tagger.reading() as record:
                yield record
            return
        with contextlib.closing(Database()) as copy:
            with self.tagger.reading() as record:
                record.db.copy_into(copy)
            with records.transaction(copy, write=True) as record:
                self.fitter.refit_novelty(record)  # The fitter keeps the detector, for the record itself.
                yield record
        self._loaded_sample = sample

    def _score(self, id_: str) -> None:
        with self.tagger.reading() as record:
            if not (label := record.label(id_)):
                self.scored.pop(id_, None)
                return
            predictor = related_predictor(record, self.fitter.backbone, label)
            key = scores_key(record, predictor)
            training_set = self.fitter.training_set(record, label)
            annotated = record.annotations(id_, implied=False)
            answered = AnsweredRows.read(record, self.pool, predictor.ids)
        scores = self._label_scores(id_, predictor, key)
        fitted = predictor.fitted[scores.column]
        old = self.scored.get(id_)
        is_same_fit = old is not None and old.fitted.fit.key == fitted.fit.key

        members = [predictor.ids.index(each.id) for each in predictor.relations.group_of(label)]
        class_questions = self._class_questions(scores, members, answered) if members else []
        excluded = self.pool.copies[: len(scores)] == 0
        skipped = [row for row in map(self.pool.row, annotated) if row is not None]
        excluded[[row for row in [*skipped, *answered.settled(predictor, id_)] if row < len(scores)]] = True
        rows = _candidates(scores, excluded, 0.5 if fitted.fit.is_member else fitted.fit.threshold)
        vectors = self.pool.index.vectors_of(rows)
        chosen = questions.choose(
            scores.logits[rows], vectors, excluded[rows], training_set, _QUESTIONS_AHEAD
        )

        history = list(old.history) if old else []
        class_history = list(old.class_history) if old else []
        if not is_same_fit:
            history.append(fitted.fit)
            class_history.append(_sample_classes([predictor.fitted[column].fit for column in members]))
        remarks = old.remarks if old else []
        if old and not (is_same_fit and old.fitted.label == label):
            remarks = summary.threshold_remarks(old.fitted, fitted)
        scored = ScoredLabel(
            fitted,
            scores,
            rows[chosen].tolist(),
            history[-_FITS_REMEMBERED:],
            remarks,
            class_questions,
            class_history[-_FITS_REMEMBERED:],
        )
        with self._state:
            self.scored[id_] = scored

    def _class_questions(self, scores: LabelScores, columns: list[int], answered: AnsweredRows) -> list[int]:
        excluded = self.pool.copies[: len(scores)] == 0
        chosen = answered.rows[answered.of_columns(columns).choices() >= 0]
        excluded[chosen[chosen < len(scores)]] = True
        return margins.questions(scores.related, columns, excluded, _QUESTIONS_AHEAD)

    def _label_scores(self, id_: str, predictor: Predictor, key: object) -> LabelScores:
        """Labels that are decided together share one pass over the pool."""
        alike = [each.scores.related for each in self.scored.values() if each.scores.related.key == key]
        related = max(alike, key=len, default=None)
        if related is None or len(related) < len(self.pool):
            related = PoolScores(self.pool, predictor, key, related)
        old = self.scored.get(id_)
        if old and old.scores.related is related:
            others = np.arange(len(predictor.ids)) != old.scores.column
            if np.array_equal(old.scores.predictor.thresholds[others], predictor.thresholds[others]):
                return old.scores
        return related.of(predictor, id_)

    def _score_new_rows(self) -> bool:
        behind = [id_ for id_, scored in self.scored.items() if len(scored.scores) < len(self.pool)]
        is_too_soon = not self.pool.is_complete and time.monotonic() - self._rescored_at < _RESCORE_SECONDS
        if not behind or is_too_soon:
            return False
        self._update(behind[0])
        self._rescored_at = time.monotonic()
        return True

    def _save_if_idle(self) -> bool:
        if not self._needs_saving or time.monotonic() - self._changed_at <= self._save_pause:
            return False
        started = time.thread_time()
        self.save(refit=False)
        self._save_pause = max(_PAUSE_SECONDS, _PAUSE_PER_SAVE * (time.thread_time() - started))
        return True

    def _refine(self) -> bool:
        return any(scored.scores.related.refine() for scored in self.scored.values())


def _sample_classes(fits: Sequence[LabelFit]) -> np.ndarray:
    """Of a group's members, whose `sample_scores` are 0 where another wins. It is empty for no group."""
    if len({len(fit.sample_scores) for fit in fits}) != 1:
        return np.zeros(0, int)
    scores = np.array([fit.sample_scores for fit in fits])
    return np.where(scores.any(axis=0), scores.argmax(axis=0), -1)


def _candidates(scores: LabelScores, excluded: np.ndarray, threshold: float) -> np.ndarray:
    """All rows of a small pool. Of a large one: the highest, the most uncertain, and the first, which are random."""
    if len(scores) <= _CANDIDATES:
        return np.arange(len(scores))
    count = _CANDIDATES // 5
    parts = [np.flatnonzero(~excluded)[: 3 * count]]
    for costs in -scores.logits, np.abs(scores.probabilities - threshold):
        parts.append(np.argpartition(np.where(excluded, np.inf, costs), count)[:count])
    return np.unique(np.concatenate(parts))
