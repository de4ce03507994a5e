"""Brings the tagger on disk up to the answers, whenever the person pauses and when the page closes."""

import dataclasses
import os
import threading
import time
from collections.abc import Mapping, Sequence

import numpy as np

from laso_tf import progress, storage
from laso_tf.backbones.extractor import Extractor
from laso_tf.data.labels import ABSENT, PRESENT, UNKNOWN
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError
from laso_tf.labelling import table
from laso_tf.labelling.journal import NO, YES, Change
from laso_tf.labelling.session import Session
from laso_tf.labelling.topic import Lesson
from laso_tf.learning import finishing
from laso_tf.tagging import folder
from laso_tf.tagging.examples import Examples
from laso_tf.tagging.tagger import Tagger

PAUSE_SECONDS, MOST_SECONDS = 3.0, 60.0


class Saver:
    """`tagger` is the one in `path`, with the manifest `written`. `failure` says why the last save failed, if so."""

    def __init__(
        self, session: Session, tagger: Tagger, path: str, written: bytes, extractor: Extractor
    ) -> None:
        self.tagger, self.failure, self.busy = tagger, "", False
        self._session, self._path, self._extractor = session, path, extractor
        self._manifest = written
        self._lock = threading.Lock()

    def keep_saving(self, stop: threading.Event) -> None:
        saved = time.monotonic()
        while not stop.wait(PAUSE_SECONDS if self.failure else 0.5):
            now = time.monotonic()
            if not self._session.stale:
                saved = now
            elif now - self._session.touched > PAUSE_SECONDS or now - saved > MOST_SECONDS:
                try:
                    self.save()
                    self.failure = ""
                except (UserError, OSError) as error:
                    if not self.failure:
                        progress.note(f"The tagger was not saved: {error}")
                    self.failure = str(error)
                saved = time.monotonic()

    def save(self) -> None:
        session = self._session
        with self._lock:
            with session.lock:
                stale, labels = set(session.stale), list(session.topics)
                lessons = {name: topic.lesson() for name, topic in session.topics.items() if name in stale}
                changes, self.busy = session.journal.changes(unsaved=True), bool(stale)
                session.stale.clear()
            try:
                if stale:
                    self._write(labels, lessons, changes)
            except BaseException:
                with session.lock:
                    session.stale.update(stale)
                raise
            finally:
                self.busy = False

    def _write(self, labels: list[str], lessons: Mapping[str, Lesson], changes: dict[int, Change]) -> None:
        """Fits the labels that have `lessons` again, and keeps only `labels`."""
        examples, taught, lost = self.tagger.examples, self.tagger.taught, set[str]()
        column_of = {label: column for column, label in enumerate(examples.labels)}
        for label, lesson in lessons.items():
            latest = {change.digest: change for change in changes.values() if change.label == label}
            examples = self._changed(examples, label, list(latest.values()), lost)
            column_of[label] = len(taught.thresholds)
            taught = taught.join(finishing.finish(*lesson))
        taught = taught.take(np.array([column_of[label] for label in labels], int))
        tagger = dataclasses.replace(self.tagger, taught=taught, examples=_only(examples, labels))
        self._manifest, self.tagger = replace_tagger(tagger, self._path, self._manifest), tagger
        self._session.journal.mark_saved([n for n, change in changes.items() if change.digest not in lost])
        storage.write_bytes(os.path.join(self._path, table.FILE), table.of(self._session))

    def _changed(self, examples: Examples, label: str, changes: Sequence[Change], lost: set[str]) -> Examples:
        """Features come from the store by digest, so the file may have gone. If they have too, it joins `lost`."""
        given = [change for change in changes if change.answer in (YES, NO)]
        found = self._extractor.features(list(map(self._image, given)))
        lost.update(str(image.digest) for image, _ in found.bad)
        kept, new = [given[row] for row in found.rows], Examples.none([label])
        if kept:
            values = np.array([PRESENT if change.answer == YES else ABSENT for change in kept])
            new = Examples.extract(self._extractor, [label], found.images, values)
            new = dataclasses.replace(new, asked=np.array([[bool(change.asked)] for change in kept]))
        return examples.merged(new).without(label, [c.digest for c in changes if c.answer not in (YES, NO)])

    def _image(self, change: Change) -> ImageRef:
        collection = self._session.collection
        if (row := collection.pool_row(change.digest)) is None:
            return ImageRef(change.image, "", digest=change.digest)
        return collection.images[row]


def manifest(path: str) -> bytes:
    """It differs between any two taggers, and is empty if the folder holds none."""
    return storage.read_bytes(os.path.join(path, folder.MANIFEST)) if folder.is_tagger(path) else b""


def replace_tagger(tagger: Tagger, path: str, expected: bytes) -> bytes:
    """Saves it only over the tagger with the `expected` manifest, and gives its own."""
    with folder.lock(path):
        if manifest(path) != expected:
            raise UserError(
                f"Another command has changed {path}. Your answers are safe: start `laso label` again, and they "
                "are added to it."
            )
        folder.save(tagger, path)
        return manifest(path)


def _only(examples: Examples, labels: list[str]) -> Examples:
    """Those labels, with the images that say something of them."""
    columns = np.array([examples.labels.index(label) for label in labels], int)
    rows = np.flatnonzero((examples.values[:, columns] != UNKNOWN).any(axis=1))
    images, digests = ([items[row] for row in rows] for items in (examples.images, examples.digests))
    cells = np.ix_(rows, columns)
    return Examples(
        labels, images, digests, examples.features.take(rows), examples.values[cells], examples.asked[cells]
    )
