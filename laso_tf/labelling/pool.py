"""The images that the page works on, as far as they have been read. Each is there once, however many files hold it."""

import os
from collections.abc import Iterator, Sequence

import numpy as np

from laso_tf import progress
from laso_tf.backbones.extractor import Extractor, Found
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError
from laso_tf.features import Features


class Pool:
    """One thread reads it, and any may use its first `len(pool)` rows meanwhile.

    Files are read in the random order of `teaching.read_sample`, so the first rows are always a fair sample.

    Attributes:
        listed: every file, in the order of `laso tag`.
        copies: how many files hold each row's image.
        files_read: also counts those that turned out not to be images.
    """

    def __init__(self, root: str, listed: Sequence[ImageRef], extractor: Extractor) -> None:
        self.listed, self.extractor = listed, extractor
        self.images: list[ImageRef] = []
        self.row_of: dict[str, int] = {}
        self.vectors, self.copies = np.zeros((0, 0), np.float32), np.zeros(len(listed), np.int32)
        self.files_read, self.is_whole = 0, False
        self._prefix, self._size = os.path.join(os.path.abspath(root), ""), 0

    def __len__(self) -> int:
        return self._size

    def read(self) -> Iterator[None]:
        """Yields after each few files."""
        order, bad = np.random.default_rng(0).permutation(len(self.listed)), []
        with progress.bar(None, "Reading the images", len(order), unit="image") as bar:
            for found in self.extractor.chunks([self.listed[row] for row in order], patches=False):
                self._add(found)
                bad += found.bad
                bar.update(len(found.images) + len(found.bad))
                yield
        Found([], order[:0], Features.of_vectors(self.vectors[:0]), bad).note_unreadable()

    def row(self, digest: str) -> int | None:
        row = self.row_of.get(digest)
        return row if row is not None and row < self._size else None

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

    def _add(self, found: Found) -> None:
        if found.images and not self.images:
            self.vectors = np.empty((len(self.listed), found.features.vectors.shape[1]), np.float32)
        for image, vector in zip(found.images, found.features.vectors, strict=True):
            row = self.row_of.setdefault(str(image.digest), len(self.images))
            if row == len(self.images):
                self.images.append(image)
                self.vectors[row] = vector
            self.copies[row] += 1
        self._size = len(self.images)
        self.files_read += len(found.images) + len(found.bad)
