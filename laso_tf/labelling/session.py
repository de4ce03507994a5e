"""All labels on the page. An answer goes to the journal first, and only then changes anything in memory."""

import dataclasses
import threading
import time
import unicodedata
import uuid
from collections.abc import Mapping
from typing import Any

import numpy as np

from laso_tf.data.labels import PRESENT, UNKNOWN
from laso_tf.errors import UserError
from laso_tf.labelling.collection import Collection
from laso_tf.labelling.journal import NO, OPEN, SKIP, YES, Change, Journal
from laso_tf.labelling.topic import Topic
from laso_tf.learning import settling
from laso_tf.learning.refiner import Refiner
from laso_tf.tagging.examples import check_size
from laso_tf.tagging.tagger import Tagger

MAX_NAME = 100
MATCHES, RECENT = 12, 12
_KEPT_WARM = 3  # Labels whose quick model stays in memory.


def label_name(text: str) -> str:
    name = " ".join(unicodedata.normalize("NFC", text).split())
    if not (0 < len(name) <= MAX_NAME and name.isprintable()):
        raise UserError(
            f"{text[:MAX_NAME]!r} is no name for a label. Give 1 to {MAX_NAME} printable characters."
        )
    return name


class Session:
    """Threads may share it. `lock` is for those who read `topics` themselves.

    Attributes:
        stale: the labels whose answers have changed since the tagger was saved.
        touched: when the last change was, by `time.monotonic`.
    """

    def __init__(self, collection: Collection, tagger: Tagger, journal: Journal) -> None:
        self.collection, self.journal, self.lock = collection, journal, threading.RLock()
        self.topics: dict[str, Topic] = {}
        self._tagger, self._warm, self.touched = tagger, dict[str, Topic](), 0.0
        for label in dict.fromkeys(tagger.labels + journal.labels()):
            self.topics[label] = self._topic(label)
        self.stale = set(self.topics) - set(tagger.labels)
        self._answered = set(tagger.examples.digests)
        self._restore()

    def add_label(self, text: str) -> str:
        """Gives its name, which is that of an existing label if only the case differs."""
        name = label_name(text)
        with self.lock:
            if same := [label for label in self.topics if label.casefold() == name.casefold()]:
                return name if name in same else same[0]
            check_size(0, len(self.topics) + 1)
            topic = self._topic(name)
            self.journal.record(uuid.uuid4().hex, name, [])
            self.topics[name] = topic
            self._touch(name)
        return name

    def remove_label(self, label: str) -> None:
        """Only one with no yes or no can go, such as a slip in typing."""
        with self.lock:
            if self._find(label).refiner.rows:
                raise UserError(f"{label!r} has answers, so it stays. Undo them first.")
            self.journal.drop(label)
            del self.topics[label]
            self._warm.pop(label, None)
            self._touch(label)

    def answer(self, label: str, action: str, answers: Mapping[str, str], asked: bool = True) -> None:
        """`answers` are by digest. An action that comes twice counts once, and so does an answer."""
        with self.lock:
            topic, changes = self._find(label), []
            if self.journal.has(action):
                return
            for digest, answer in answers.items():
                if (row := self.collection.pool_row(digest)) is None:
                    raise UserError("That image is no longer in the folder. Reload the page.")
                previous = topic.answers.get(row, OPEN)
                # A skip from a tab that is behind must not wipe out an answer.
                if answer != previous and (answer != SKIP or previous == OPEN):
                    own = asked if previous in (OPEN, SKIP) else row not in topic.picked
                    changes.append(Change(label, digest, self.collection.names[row], answer, previous, own))
            new = {change.digest for change in changes if change.answer in (YES, NO)} - self._answered
            check_size(len(self._answered) + len(new), len(self.topics))
            self._commit(action, label, changes)

    def undo(self, label: str, action: str) -> None:
        """Takes back that action, if it has not been, but not what has been answered otherwise since."""
        with self.lock:
            topic, row_of = self._find(label), self.collection.row_of
            if not (done := self.journal.undoable_changes(action, label)):
                return
            changes = [
                dataclasses.replace(change, answer=change.previous, previous=change.answer)
                for change in done
                if change.digest in row_of and topic.answers.get(row_of[change.digest], OPEN) == change.answer
            ]
            self._commit(uuid.uuid4().hex, label, changes, undoes=action)
            topic.ask_again([row_of[change.digest] for change in changes])

    def view(self, label: str, count: int) -> dict[str, Any]:
        """All that the page shows of a label, with `count` questions."""
        with self.lock:
            topic, card = self._find(label), self.collection.card
            self._keep_warm(label, topic)
            change = topic.change()
            return {
                "label": label,
                "questions": [card(row) for row in topic.questions(count)],
                "matches": [card(row) for row in topic.matches(MATCHES)],
                "recent": [card(row) | {"answer": topic.answers[row]} for row in topic.recent(RECENT)],
                "counts": topic.counts(),
                "change": change,
                "settled": change is not None and change <= settling.SETTLED,
                "window": settling.WINDOW,
                "undo": self.journal.last_action(label),
            }

    def _find(self, label: str) -> Topic:
        if label not in self.topics:
            raise UserError(f"There is no label {label[:MAX_NAME]!r}. Reload the page.")
        return self.topics[label]

    def _commit(self, action: str, label: str, changes: list[Change], undoes: str | None = None) -> None:
        self.journal.record(action, label, changes, undoes)
        for change in changes:
            self._apply(change)
            self._touch(label)

    def _apply(self, change: Change) -> None:
        if (row := self.collection.row_of.get(change.digest)) is not None:
            self.topics[change.label].put(row, change.answer, change.asked)
            if change.answer in (YES, NO):
                self._answered.add(change.digest)

    def _touch(self, label: str) -> None:
        self.stale.add(label)
        self.touched = time.monotonic()

    def _topic(self, label: str) -> Topic:
        assert self._tagger.background
        refiner = Refiner(self.collection.embedded, self._tagger.background, self._tagger.names([label]))
        return Topic(self.collection, refiner)

    def _keep_warm(self, label: str, topic: Topic) -> None:
        self._warm.pop(label, None)
        self._warm[label] = topic
        if len(self._warm) > _KEPT_WARM:
            self._warm.pop(next(iter(self._warm))).refiner.rest()

    def _restore(self) -> None:
        """The tagger's examples, which `teach` may have changed, and over them what it has not been given yet."""
        examples, unsaved = self._tagger.examples, self.journal.changes(unsaved=True)
        taught = {}
        for row, column in np.argwhere(examples.values != UNKNOWN).tolist():
            label, digest = examples.labels[column], examples.digests[row]
            answer = YES if examples.values[row, column] == PRESENT else NO
            taught[label, digest] = Change(label, digest, "", answer, OPEN, bool(examples.asked[row, column]))
        latest = {(change.label, change.digest): (n, change) for n, change in self.journal.changes().items()}
        for key, change in taught.items():
            if key not in latest:
                self._apply(change)
        for key, (number, change) in sorted(latest.items(), key=lambda item: item[1][0]):
            if number in unsaved:
                self.stale.add(change.label)
                self._apply(change)
            elif key in taught or change.answer == SKIP:
                self._apply(taught.get(key, change))
