"""`laso tag --watch`: keeps the outputs as `laso tag` would write them, while files arrive and the tagger changes.

It stores no state of its own. A start goes through all the files, whose features are mostly in the store.
"""

import contextlib
import dataclasses
import itertools
import math
import os
import sys
import threading
import time
from collections.abc import Generator, Iterator, Sequence

import numpy as np

from laso_tf import paths, progress, storage
from laso_tf.backbones.extractor import Extractor
from laso_tf.data import listing
from laso_tf.data.refs import ImageRef
from laso_tf.data.sources import Path
from laso_tf.embeddings.store import FeatureStore
from laso_tf.errors import UserError
from laso_tf.learning.decisions import DECIMALS
from laso_tf.tagger import folder, manifest, prediction
from laso_tf.tagger.prediction import Predictor, Tags
from laso_tf.tagger.tagger import Tagger, opened
from laso_tf.tagging import arrivals, outputs, sorted_folders
from laso_tf.tagging.request import SETTLE, Request
from laso_tf.tagging.sidecars import Library
from laso_tf.tagging.sidecars.tally import Tally

_BATCH = 1024  # Images between two looks at the folder.
_PATIENCE = 15  # For a file that cannot be read, whose copy may have stalled. In multiples of `settle`.
_IMPORT_INTERVAL = 60.0  # Seconds between two tables, while new files are waiting.
_RETRY_INTERVAL = 30.0  # Seconds, for an output that could not be written.


def watch(
    tagger: Tagger | Path,
    images: Path,
    *,
    labels: str | Sequence[str] | None = None,
    xmp: bool = False,
    output: Path | None = None,
    folders: Path | None = None,
    settle: float = SETTLE,
    stop: threading.Event | None = None,
    store: FeatureStore | None = None,
) -> Generator[Tags, None, None]:
    """`laso tag --watch`: a row for each file in a folder, and then for each that arrives or changes.

    It works while it is iterated, and ends when it is closed or `stop` is set. When the tagger changes, every
    file comes again.

    Args:
        xmp, output, folders: keeps sidecars, a table or sorted folders up to date, as the command's flags do.
        settle: the seconds for which a file must not change, to count as whole.
    """
    tagger = opened(tagger, store)
    request = Request(
        tagger.path or "",
        paths.expanded(images),
        output=None if output is None else paths.expanded(output),
        xmp=xmp,
        folders=None if folders is None else paths.expanded(folders),
        labels=[labels] if isinstance(labels, str) else labels,
        watch=True,
        settle=settle,
    )
    return Watcher(request, tagger).rows(stop or threading.Event())


@dataclasses.dataclass(frozen=True, slots=True)
class _StoredRow:
    """A row with its scores in an array, which takes a twentieth of the memory."""

    tags: Tags
    scores: np.ndarray

    @classmethod
    def of(cls, tags: Tags) -> "_StoredRow":
        return cls(dataclasses.replace(tags, scores={}), np.fromiter(tags.scores.values(), np.float32))

    def restored(self, labels: Sequence[str]) -> Tags:
        scores = self.scores.astype(float).round(DECIMALS).tolist()
        return dataclasses.replace(self.tags, scores=dict(zip(labels, scores, strict=True)))


class Watcher:
    """Making one checks the request."""

    def __init__(self, request: Request, tagger: Tagger) -> None:
        request.check()
        self._request = request
        self._format = request.choose_format()
        if request.table_file:
            outputs.check_table(request.table_file, self._format)
        self._tagger = tagger
        self._tagger_stamp = self._stamp_tagger()
        self._tagger_changed = math.inf  # When, unless that change has been taken up.
        self._predictor = self._read_tagger()
        own_files = [*request.files, tagger.store.folder, *([tagger.path] if tagger.path else [])]
        self._arrivals = arrivals.Arrivals(request.images, request.settle, own_files)
        self._listings = 0
        self._library: Library | None = None
        # By path: files that are new, that are there since the start or the last lesson, and that wait for more bytes.
        self._new: dict[str, ImageRef] = {}
        self._backlog: dict[str, ImageRef] = {}
        self._stalled: dict[str, ImageRef] = {}
        self._rows: dict[str, _StoredRow] = {}
        self._write_at = math.inf
        self._written = -math.inf
        self._tally = Tally()
        self._tagged = 0

    def run(self, stop: threading.Event) -> str:
        """For the command. It prints the rows or a line for each batch, and gives a summary."""
        progress.note(f"Watching {self._request.images}. Ctrl+C stops it.")
        with contextlib.closing(self.rows(stop)) as rows:
            if self._request.prints_tags:
                # A CSV gets a new header when the labels change.
                for labels, alike in itertools.groupby(rows, key=lambda tags: list(tags.scores)):
                    self._format.write(sys.stdout, labels, _flushing(alike))
            else:
                for _ in rows:
                    pass
        summary = f"Stopped, after tagging {self._tagged:,} image(s)."
        return f"{summary} {self._tally.summary()}" if self._request.xmp else summary

    def rows(self, stop: threading.Event) -> Generator[Tags, None, None]:
        """A row comes once its sidecar is written, and the table too unless more files are waiting."""
        with contextlib.ExitStack() as stack:
            for path in self._request.files:
                stack.enter_context(storage.locked(path))
            updates = stack.enter_context(contextlib.closing(self._arrivals.follow()))
            self._backlog = _by_path(next(updates))
            while not stop.is_set():
                batch = self._tag(self._next_batch(), stop)
                is_mid_import = self._new and time.monotonic() - self._written < _IMPORT_INTERVAL
                if stop.is_set() or not is_mid_import:
                    self._write_outputs()
                yield from batch
                self._new |= _by_path(next(updates))
                self._follow_listing()
                self._follow_tagger()

    def _next_batch(self) -> list[ImageRef]:
        """New files go first. One that is changing again is left until it arrives once more."""
        for path in list(self._stalled):
            if not self._may_be_stalled(path) or not self._arrivals.is_whole(path):
                self._new[path] = self._stalled.pop(path)
        paths = list(itertools.islice(itertools.chain(self._new, self._backlog), _BATCH))
        images = {path: self._new.get(path) or self._backlog[path] for path in paths}
        for path in images:
            for waiting in self._new, self._stalled:
                waiting.pop(path, None)
            if not self._arrivals.is_whole(path):
                self._backlog.pop(path, None)
        return [image for path, image in images.items() if self._arrivals.is_whole(path)]

    def _may_be_stalled(self, path: str) -> bool:
        return self._arrivals.age(path) < _PATIENCE * self._request.settle

    def _tag(self, images: Sequence[ImageRef], stop: threading.Event) -> list[Tags]:
        if not images:
            if not self._backlog:
                self._library = None  # It knows the folders as they were, and others may write there too.
            return []
        extractor = Extractor(self._predictor.backbone, self._tagger.store)
        rows = []
        for tags in self._predictor.stream(images, extractor):
            path = tags.source.path
            self._backlog.pop(path, None)
            if tags.error and self._may_be_stalled(path):
                self._stalled[path] = ImageRef(tags.image, path)
            else:
                self._add(tags)
                rows.append(tags)
            if stop.is_set():
                break
        if names := [tags.image for tags in rows if not tags.error]:
            left = len(self._new) + len(self._backlog)
            rest = f"; {left:,} to go" if left else ""
            progress.note(f"{time.strftime('%X')} Tagged {listing.some(names, 3)}{rest}.")
        return rows

    def _add(self, tags: Tags) -> None:
        request = self._request
        if request.files:
            self._rows[tags.source.path] = _StoredRow.of(tags)
            self._write_at = min(self._write_at, time.monotonic())
        if tags.error:
            prediction.note_error(tags)
            return
        self._tagged += 1
        if request.xmp:
            self._library = self._library or Library.of(self._predictor, request.take_over, request.restore)
            self._tally.add(self._library.update(tags.source, tags.labels, times=tags.times))

    def _follow_listing(self) -> None:
        if self._listings != self._arrivals.listings:
            self._listings = self._arrivals.listings
            self._library = None
            for path in self._rows.keys() - self._arrivals.paths:
                del self._rows[path]
                self._write_at = min(self._write_at, time.monotonic())

    def _stamp_tagger(self) -> object:
        if not (path := self._tagger.path):
            return id(self._tagger.predictor), self._tagger.history
        return [arrivals.stamp(os.path.join(path, name)) for name in (folder.RECORD, manifest.FILE)]

    def _read_tagger(self) -> Predictor:
        """It is opened anew, since its folder may hold another tagger by now."""
        tagger = self._tagger
        if tagger.path:
            tagger = Tagger.open(tagger.path, store=tagger.store)
        return tagger.predictor.only(self._request.labels)

    def _follow_tagger(self) -> None:
        """It waits for a pause in the changes, since each click on the page is one."""
        if (stamp := self._stamp_tagger()) != self._tagger_stamp:
            self._tagger_stamp, self._tagger_changed = stamp, time.monotonic()
        if time.monotonic() - self._tagger_changed < self._request.settle:
            return
        self._tagger_changed = math.inf
        try:
            self._predictor = self._read_tagger()
        except UserError as error:
            progress.note(f"{error} Until then, the tagger is used as it was.")
            return
        progress.note("The tagger has changed, so all the files are tagged again.")
        self._library = None
        self._rows.clear()
        self._backlog = _by_path(self._arrivals.whole())

    def _write_outputs(self) -> None:
        """An earlier result stays until there is a row for each of its files, and is never replaced by none."""
        if self._backlog or time.monotonic() < self._write_at:
            return
        self._write_at, self._written = math.inf, time.monotonic()
        stored = [self._rows[path] for path in self._arrivals.paths if path in self._rows]
        if all(row.tags.error for row in stored):
            return
        request, labels = self._request, self._predictor.labels
        try:
            if request.table_file:
                rows = (row.restored(labels) for row in stored)
                outputs.write_table(request.table_file, labels, rows, self._format, self._tagger.store.folder)
            if request.folders:
                folders = sorted_folders.SortedFolders(request.folders, labels, request.copy)
                for row in stored:
                    if not row.tags.error:
                        folders.add(row.tags)
                folders.write()
        except (UserError, OSError) as error:  # As when a spreadsheet has the table open, on Windows.
            progress.note(f"Could not save {listing.some(request.files)}, and will try again: {error}")
            self._write_at = time.monotonic() + _RETRY_INTERVAL


def _by_path(images: Sequence[ImageRef]) -> dict[str, ImageRef]:
    return {image.path: image for image in images}


def _flushing(rows: Iterator[Tags]) -> Iterator[Tags]:
    """A program that reads the output gets each row before the wait for the next."""
    for tags in rows:
        yield tags
        sys.stdout.flush()
