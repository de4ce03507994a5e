"""What a user's files and mappings say to `teach`, as statements that are not yet in any record."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from laso_tf import progress
from laso_tf.data import listing, sources
from laso_tf.data.labels import ABSENT, PRESENT, UNKNOWN
from laso_tf.data.options import ReadOptions
from laso_tf.data.refs import ImageRef
from laso_tf.data.sources import Images
from laso_tf.errors import UserError
from laso_tf.tagging import record as records
from laso_tf.tagging import sidecars
from laso_tf.tagging.record import Label
from laso_tf.tagging.tagger import Tagger

Examples = Images | Mapping[str, Images | Mapping[Any, bool | None]]
"""Annotations; images of the one label named; or, by label, its images or a yes, no or None for each image."""

# In rising order of strength, for an image that one lesson gives twice.
SILENT, IMPLIED, WITHDRAWN, NO, YES = range(5)


@dataclasses.dataclass(frozen=True)
class Told:
    """`cells` is (images, labels) int8, in this module's values. An image or a label may come twice."""

    labels: list[str]
    images: list[ImageRef]
    cells: np.ndarray

    @classmethod
    def alike(cls, labels: Sequence[str], images: Sequence[ImageRef], cell: int) -> "Told":
        return cls(list(labels), list(images), np.full((len(images), len(labels)), cell, np.int8))

    def joined(self, other: "Told") -> "Told":
        cells = np.zeros(np.add(self.cells.shape, other.cells.shape), np.int8)
        cells[: len(self.images), : len(self.labels)] = self.cells
        cells[len(self.images) :, len(self.labels) :] = other.cells
        return Told(self.labels + other.labels, self.images + other.images, cells)


def read(examples: Examples, named: Sequence[str], options: ReadOptions, taught: Sequence[Label]) -> Told:
    """`named` are the labels that the same command names, and `taught` those that the tagger has."""
    if isinstance(examples, Mapping):
        return _of_mapping(examples, options)
    if not isinstance(examples, str | os.PathLike) or sources.is_only_images(os.fspath(examples)):
        if len(named) != 1:
            source = examples if isinstance(examples, str | os.PathLike) else "The list of examples"
            raise UserError(f"{source} gives no image a label. Give one --name for what the images show.")
        return Told.alike(named, sources.list_photos(examples), YES)
    return _of_annotations(os.fspath(examples), named, options, taught)


def of_sidecars(tagger: Tagger, images: Images) -> Told:
    """A keyword of ours that was deleted is a no, and one of a label's name that a person added is a yes."""
    return _of_mapping(sidecars.edits(tagger, sources.list_images(images)), ReadOptions())


def _of_mapping(examples: Mapping[str, Images | Mapping[Any, bool | None]], options: ReadOptions) -> Told:
    """Labels that come as lists of images are read like folders: each implies a no of the others."""
    images: list[ImageRef] = []
    said: list[tuple[int, int, bool]] = []
    for column, given in enumerate(examples.values()):
        is_list = not isinstance(given, Mapping)
        for some, word in given.items() if isinstance(given, Mapping) else [(given, True)]:
            if word not in (True, False, None):
                raise UserError(
                    f"{word!r} is no answer for {some!s}. Give True, False, or None to withdraw one."
                )
            images += (listed := sources.list_photos(some))
            said += [(column, WITHDRAWN if word is None else YES if word else NO, is_list)] * len(listed)
    records.check_size(0, len(examples))
    cells = np.zeros((len(images), len(examples)), np.int8)
    if options.absent != "unknown":
        rows = [row for row, (_, _, is_list) in enumerate(said) if is_list]
        cells[np.ix_(rows, sorted({said[row][0] for row in rows}))] = IMPLIED
    for row, (column, cell, _) in enumerate(said):
        cells[row, column] = cell
    return Told(list(examples), images, cells)


def _of_annotations(path: str, named: Sequence[str], options: ReadOptions, taught: Sequence[Label]) -> Told:
    if (
        os.path.isdir(path)
        and options.images
        and any(map(listing.has_image_suffix, listing.list_files(path)))
    ):
        options = dataclasses.replace(options, images=None)  # It has images of its own.
    read = sources.read_statements(path, options)
    labels, values, outright = list(read.labels), read.values, read.outright
    lists_none = read.listed & ~(values == PRESENT).any(axis=1) & ~outright.any(axis=1)
    if not labels:
        labels = list(named) or [label.name for label in taught]
        values, outright = (np.full((len(values), len(labels)), fill) for fill in (UNKNOWN, False))
    cells = np.select(
        [values == PRESENT, outright & (values == ABSENT), outright, values == ABSENT],
        [YES, NO, WITHDRAWN, IMPLIED],
    ).astype(np.int8)
    if options.absent != "unknown":
        cells[lists_none] = NO  # An empty list says "none of these" outright.
    rows = np.array(read.splits) != "test"
    if rows.any() and not rows.all():
        progress.note(
            f"Left out {(~rows).sum():,} image(s) of the test split, for `laso tag --truth` to score."
        )
    elif not rows.any():
        raise UserError(f"All of {path} is in the test split, which is never taught. Give other images.")
    cells, known = cells[rows], [*taught, *(Label("", name) for name in named)]
    is_known = np.array([records.named(known, name) is not None for name in labels], bool)
    kept = (cells == YES).any(axis=0) | (is_known & cells.any(axis=0))
    if not kept.any():
        raise UserError(
            f"{path} gives no image a label. Give a table such as `image,labels` with a row for each example, "
            "or a folder with one folder for each label."
        )
    if unshown := [label for label, keep in zip(labels, kept | is_known, strict=True) if not keep]:
        progress.note(f"Left out, because no example has them: {listing.some(unshown)}.")
    images = [image for image, keep in zip(read.images, rows, strict=True) if keep]
    return Told([labels[column] for column in np.flatnonzero(kept)], images, cells[:, kept])
