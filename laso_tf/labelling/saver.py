"""Brings the tagger on disk up to the answers, whenever the person pauses and when the page closes."""

import dataclasses
import os
import threading
import time
from collections.abc import Mapping, Sequence

import numpy as np

from laso_tf import progress, storage
from laso_tf.active import finishing
from laso_tf.backbones.extractor import Extractor
from laso_tf.data.labels import ABSENT, PRESENT, UNKNOWN
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError
from laso_tf.labelling import table
from laso_tf.labelling.journal import NO, YES, Change
from laso_tf.labelling.session import Session
from laso_tf.tagging import folder
from laso_tf.tagging.examples import Examples
from laso_tf.tagging.tagger import Tagger

PAUSE_SECONDS, MOST_SECONDS = 3.0, 60.0


class Saver:
    """`tagger` is the one in the folder `path`. `failure` says why the last save failed, if it did."""

    def __init__(self, session: Session, tagger: Tagger, path: str, extractor: Extractor) -> None:
        self.tagger, self.failure, self.busy = tagger, "", False
        self._session, self._path, self._extractor = session, path, extractor
        self._manifest = self._read_manifest()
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
                lessons = {name: t.lesson() for name, t in session.topics.items() if name in session.stale}
                changes, self.busy = session.journal.changes(unsaved=True), bool(lessons)
                session.stale.clear()
            try:
                if lessons:
                    self._write(lessons, changes)
            except BaseException:
                with session.lock:
                    session.stale.update(lessons)
                raise
            finally:
                self.busy = False

    def _write(self, lessons: Mapping[str, tuple[np.ndarray, ...]], changes: dict[int, Change]) -> None:
        with folder.lock(self._path):
            if self._read_manifest() != self._manifest:
                raise UserError(
                    f"Another command has changed {self._path}. Your answers are safe: start `laso label` again, "
                    "and they are added to it."
                )
            examples, taught, lost = self.tagger.examples, self.tagger.taught, set[str]()
            for label, lesson in lessons.items():
                latest = {change.digest: change for change in changes.values() if change.label == label}
                examples = self._changed(examples, label, list(latest.values()), lost)
                count, column = len(taught.thresholds), examples.labels.index(label)
                order = np.arange(len(examples.labels))
                order[column] = count
                taught = taught.join(finishing.finish(self._session.topics[label].refiner, *lesson)).take(
                    order
                )
            tagger = dataclasses.replace(self.tagger, taught=taught, examples=examples)
            folder.save(tagger, self._path)
            self.tagger, self._manifest = tagger, self._read_manifest()
        self._session.journal.mark_saved([n for n, change in changes.items() if change.digest not in lost])
        storage.write_bytes(os.path.join(self._path, table.FILE), table.of(self._session))

    def _read_manifest(self) -> bytes:
        return storage.read_bytes(os.path.join(self._path, folder.MANIFEST))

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
        merged = examples.merged(new).without(label, [c.digest for c in changes if c.answer not in (YES, NO)])
        rows = np.flatnonzero((merged.values != UNKNOWN).any(axis=1))
        if len(rows) == len(merged.digests):
            return merged
        images, digests = ([items[row] for row in rows] for items in (merged.images, merged.digests))
        return Examples(
            merged.labels,
            images,
            digests,
            merged.features.take(rows),
            merged.values[rows],
            merged.asked[rows],
        )

    def _image(self, change: Change) -> ImageRef:
        collection = self._session.collection
        if (row := collection.pool_row(change.digest)) is None:
            return ImageRef(change.image, "", digest=change.digest)
        return collection.images[row]
