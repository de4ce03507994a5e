"""The pool of active learning: the folder's images, each once, however many files hold it."""

import bisect
import os
import threading
import uuid
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from laso_tf import progress
from laso_tf.backbones.extractor import Extractor, Found
from laso_tf.clips.reader import ClipReader
from laso_tf.data import sources
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError
from laso_tf.features import Features
from laso_tf.runs.run import Run
from laso_tf.searching.index import Index
from laso_tf.tagger import teaching

MAX_IMAGES = 1_000_000
_DIGESTS_AT_ONCE = 512
_SPARE_ROWS = 10_000  # For photos that come later, so that a large index need not be copied to grow.


class Pool:
    """One thread adds rows, and any may use the first `len(pool)` meanwhile. A row always means the same image.

    Files are first read in the random order of `teaching.read_sample`, so any prefix of the rows is a random sample.

    Args:
        on_read: gets each chunk of images before they appear in the pool.

    Attributes:
        id: tells this pool's rows from those of another start of the command.
        files: all that the folder holds, in the order of `laso tag`.
        copies: how many files hold each row's image. It is 0 for an image that has left the folder.
        files_read: also counts those that turned out not to be images.
        is_complete: whether the first reading has ended.
        version: grows with each change that `refresh` finds, which `news` puts in words.
        error: why the folder cannot be listed now, or "".
    """

    def __init__(
        self,
        root: str,
        files: Sequence[ImageRef],
        extractor: Extractor,
        run: Run | None,
        on_read: Callable[[Found], None],
    ) -> None:
        self.id = uuid.uuid4().hex
        self.files = files
        self.extractor = extractor
        self.index = Index.empty(extractor, run, len(files) + _SPARE_ROWS)
        self.images = self.index.images
        self.copies = np.zeros(len(files), np.int32)
        self.files_read = 0
        self.is_complete = False
        self.version = 0
        self.news = ""
        self.error = ""
        self._root = root
        self._prefix = os.path.join(os.path.abspath(root), "")
        self._on_read = on_read
        self._file_numbers: list[int] = []  # Each row's first file, by its place in the first reading.
        self._undecodable: set[str | None] = set()  # Digests.
        self._refreshing = threading.Lock()

    def __len__(self) -> int:
        return len(self.index)

    @property
    def is_dataset(self) -> bool:
        return bool(self.files[0].length)

    def read(self) -> Iterator[None]:
        """The first reading. It yields after each chunk."""
        unreadable = []
        with progress.bar(None, "Reading the images", len(self.files), unit="image") as bar:
            for found in self._chunks(teaching.in_sample_order(self.files)):
                self._file_numbers += found.rows[self._add(found)].tolist()
                self.files_read += len(found.images) + len(found.bad)
                unreadable += found.bad
                bar.update(len(found.images) + len(found.bad))
                yield
        Found([], np.zeros(0, int), Features.of_outputs([]), unreadable).note_unreadable()

    def refresh(self) -> None:
        """Catches up with files that have come, gone, moved or changed. A folder that is missing changes nothing."""
        if self.is_dataset:
            return
        with self._refreshing, progress.quiet():
            try:
                files = sources.list_images(self._root)
                if len(files) > MAX_IMAGES:
                    raise UserError(f"{self._root} holds more than the limit of {MAX_IMAGES:,} images.")
            except (UserError, OSError) as error:
                self.error = str(error)
                return
            self.error = ""
            before = self.copies[: len(self)].copy()
            digested = self._with_digests(files)
            unknown = [image for image in digested if self.row(str(image.digest)) is None]
            for found in self._chunks([i for i in unknown if i.digest not in self._undecodable]):
                self._add(found)
            renamed = self._locate(digested)
            before = np.pad(before, (0, len(self) - len(before)))
            if renamed or files != self.files or not np.array_equal(before, self.copies):
                self.files = files
                self.files_read = len(files)
                self.news = _changes_in_words(before > 0, self.copies > 0, renamed) or self.news
                self.version += 1

    def verify(self, row: int) -> bool:
        """Whether the row's file still holds its image. If not, it counts as gone until the next `refresh`."""
        image = self.images[row]
        if self.is_dataset or self.extractor.store.digests([ImageRef(image.name, image.path)]) == [
            image.digest
        ]:
            return True
        self.copies[row] = 0
        self.version += 1
        return False

    def first_files(self, count: int) -> list[ImageRef]:
        """The images of the first `count` files in reading order, as far as they have been read."""
        return self.images[: bisect.bisect_left(self._file_numbers, count)]

    def row(self, digest: str) -> int | None:
        return next(iter(self.index.rows_of(digest)), None)

    def present_row(self, digest: str) -> int | None:
        """None also for an image that has left the folder."""
        row = self.row(digest)
        return row if row is not None and self.copies[row] else None

    def find(self, digest: str) -> int:
        if (row := self.row(digest)) is None:
            raise UserError("That image is no longer in the folder, or has not been read yet.")
        return row

    def digest(self, row: int) -> str:
        return str(self.images[row].digest)

    def name(self, row: int) -> str:
        """Its path below the folder, or its name in a dataset."""
        image = self.images[row]
        return image.name if image.length else image.path.removeprefix(self._prefix)

    def _chunks(self, files: Sequence[ImageRef]) -> Iterator[Found]:
        """A clip gets its row once all its frames are in the store, so that scoring it never has to decode."""
        return map(ClipReader(self.extractor).read_through, self.extractor.chunks(files))

    def _add(self, found: Found) -> list[int]:
        """Gives the positions in `found` of the images that got new rows."""
        self._on_read(found)
        self._undecodable.update(image.digest for image, _ in found.bad)
        if (missing := len(self) + len(found.images) - len(self.copies)) > 0:
            self.copies = np.pad(self.copies, (0, missing))
        new_rows: dict[str, int] = {}
        positions: list[int] = []
        for position, image in enumerate(found.images):
            digest = str(image.digest)
            row = new_rows.get(digest, self.row(digest))
            if row is None:
                row = new_rows[digest] = len(self) + len(positions)
                positions.append(position)
            self.copies[row] += 1
        images = [found.images[position] for position in positions]
        self.index.add(images, found.features.take(np.array(positions, int)))
        return positions

    def _with_digests(self, files: Sequence[ImageRef]) -> list[ImageRef]:
        """Those that have one. Only a file whose size or times have changed is read."""
        found = []
        for start in range(0, len(files), _DIGESTS_AT_ONCE):
            chunk = files[start : start + _DIGESTS_AT_ONCE]
            for image, digest in zip(chunk, self.extractor.store.digests(chunk), strict=True):
                if isinstance(digest, str):
                    found.append(image.known_as(digest))
        return found

    def _locate(self, files: Sequence[ImageRef]) -> int:
        """Recounts each row's files, and gives how many rows had to be pointed at another file."""
        copies = np.zeros(len(self), np.int32)
        in_place = np.zeros(len(self), bool)
        elsewhere: dict[int, ImageRef] = {}
        for image in files:
            if (row := self.row(str(image.digest))) is not None:
                copies[row] += 1
                if image.path == self.images[row].path:
                    in_place[row] = True
                else:
                    elsewhere.setdefault(row, image)
        moved = [row for row in elsewhere if not in_place[row]]
        for row in moved:
            self.images[row] = elsewhere[row]
        self.copies = copies
        return len(moved)


def _changes_in_words(was_present: np.ndarray, is_present: np.ndarray, renamed: int) -> str:
    counts = {
        "new": int((is_present & ~was_present).sum()),
        "gone": int((was_present & ~is_present).sum()),
        "renamed": renamed,
    }
    parts = [f"{count:,} {what}" for what, count in counts.items() if count]
    return f"The folder's photos have changed: {', '.join(parts)}." if parts else ""
