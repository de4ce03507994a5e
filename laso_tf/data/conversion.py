"""Annotations and images in, a dataset out."""

import functools
from collections.abc import Callable, Iterator

import numpy as np

from laso_tf import storage
from laso_tf.data import checking, images, listing
from laso_tf.data.catalogue import Catalogue, read_catalogue
from laso_tf.data.dataset import Dataset, check_output, is_dataset, write_dataset
from laso_tf.data.labels import PRESENT, UNKNOWN
from laso_tf.data.options import ReadOptions
from laso_tf.data.records import Record
from laso_tf.errors import UserError

# Past this a whole folder is absent, which the user should hear before every other image is checked.
_MANY_MISSING = 1000


def convert(
    path: str,
    output: str,
    options: ReadOptions,
    max_side: int | None = None,
    overwrite: bool = False,
    say: Callable[[str], None] = print,
) -> Dataset:
    """Converts whatever `path` holds, checking every image, and says what it understood.

    Args:
        max_side: shrinks images that have a longer side.
        overwrite: replaces a dataset at `output`, once the new one is whole.
    """
    if is_dataset(path):
        raise UserError(f"{path} is already a dataset. Give it to other commands as it is.")
    with storage.locked(output):
        check_output(output, overwrite)
        return _write(read_catalogue(path, options), path, output, options, max_side, overwrite, say)


def _write(
    catalogue: Catalogue,
    path: str,
    output: str,
    options: ReadOptions,
    max_side: int | None,
    overwrite: bool,
    say: Callable[[str], None],
) -> Dataset:
    say("\n  ".join(catalogue.summary))
    if unnamed := catalogue.unnamed:
        say(f"  Left out {len(unnamed):,} image(s) that no annotation names: {listing.some(unnamed)}.")
    faults = list(catalogue.missing)
    if len(faults) > _MANY_MISSING and not options.skip_bad_images:
        raise checking.refusal(faults)
    tally = _Tally(len(catalogue.labels))
    normalise = functools.partial(images.normalise, max_side=max_side)
    last = list(catalogue.splits)[-1]

    def records(split: str) -> Iterator[Record]:
        checked = checking.check_images(catalogue.splits[split], normalise, faults, f"Converting {split}")
        for item, (encoded, height, width) in checked:
            if options.skip_bad_images or not faults:  # Otherwise go on only to name every bad file.
                present, unknown = tally.add(item.labels)
                yield Record(encoded, item.filename, item.id, height, width, present, unknown)
        if split == last and faults and not options.skip_bad_images:
            raise checking.refusal(faults)
        if split == last and not tally.images:
            raise UserError(f"No image of {path} can be used. Mend them.{checking.listed(faults)}")

    dataset = write_dataset(output, catalogue.labels, {s: records(s) for s in catalogue.splits}, overwrite)
    if faults:
        say(f"Skipped {len(faults):,} image(s):{checking.listed(faults)}")
    counts = ", ".join(f"{count:,} {split}" for split, count in dataset.counts.items())
    say("\n  ".join([f"Wrote {output}: {tally.images:,} images ({counts}).", *tally.remarks(catalogue)]))
    return dataset


class _Tally:
    """Counts the labels of the images that were written."""

    def __init__(self, labels: int) -> None:
        self.images = self._unlabelled = self._unknown = 0
        self._used: set[int] = set()
        self._labels = labels

    def add(self, row: np.ndarray) -> tuple[list[int], list[int]]:
        present, unknown = (row == PRESENT).nonzero()[0].tolist(), (row == UNKNOWN).nonzero()[0].tolist()
        self.images += 1
        self._unlabelled += not present
        self._unknown += len(unknown)
        self._used.update(present)
        return present, unknown

    def remarks(self, catalogue: Catalogue) -> Iterator[str]:
        if not self._labels:
            return
        yield f"{self._labels:,} label(s): {listing.some([repr(name) for name in catalogue.labels], 10)}."
        if unused := [repr(name) for index, name in enumerate(catalogue.labels) if index not in self._used]:
            yield f"{len(unused):,} label(s) are on no image: {listing.some(unused)}."
        if self._unlabelled:
            yield f"{self._unlabelled:,} image(s) have no labels."
        if self._unknown:
            yield f"{self._unknown:,} of {self.images * self._labels:,} image-label pairs are unknown."
