"""Reads a lesson's files and mappings into a table of annotations, which is not yet in any record."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from laso_tf import paths, progress
from laso_tf.data import listing, sources
from laso_tf.data.dataset import is_dataset
from laso_tf.data.labels import ABSENT, PRESENT, UNKNOWN
from laso_tf.data.options import ReadOptions
from laso_tf.data.refs import ImageRef
from laso_tf.data.sources import Images
from laso_tf.errors import UserError
from laso_tf.learning.annotations import Origin
from laso_tf.tagger import labels as label_values
from laso_tf.tagger.labels import Answer

ByLabel = Mapping[str, Images | Mapping[Any, bool | None]]
Examples = Images | ByLabel
"""Annotations; images of the one label named; or, by label, its images or a yes, no or None for each image."""

ORIGINS = (Origin.SAMPLED, Origin.GIVEN, Origin.CORRECTED, Origin.ASKED, Origin.PICKED)
"""In rising order of precedence, for an answer that is given twice."""
CELLS = [
    None,
    (Answer.NO, Origin.IMPLIED),
    (Answer.WITHDRAWN, Origin.PICKED),
    *((answer, origin) for answer in (Answer.NO, Answer.YES) for origin in ORIGINS),
]
"""What each value of a table's cell means. If a lesson gives an image twice, the highest value counts."""
SILENT, IMPLIED, WITHDRAWN = range(3)


def cell(is_yes: bool, origin: Origin) -> int:
    return CELLS.index((Answer.YES if is_yes else Answer.NO, origin))


FIRST_YES = cell(True, ORIGINS[0])


@dataclasses.dataclass(frozen=True)
class AnnotationTable:
    """`cells` is (images, labels) int8, indexing `CELLS`. An image or a label may come twice."""

    labels: Sequence[str] = ()
    images: Sequence[ImageRef] = ()
    cells: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros((0, 0), np.int8))

    @classmethod
    def filled(cls, labels: Sequence[str], images: Sequence[ImageRef], value: int) -> "AnnotationTable":
        return cls(labels, images, np.full((len(images), len(labels)), value, np.int8))

    @property
    def looks_exclusive(self) -> bool:
        """Whether it has three labels or more, with three examples each, and gives every image exactly one."""
        is_yes = self.cells >= FIRST_YES
        files = {image.digest or image.path for image in self.images}
        is_large = len(set(self.labels)) >= 3 and is_yes.sum(axis=0).min() >= 3
        return bool(is_large and len(files) == len(self.images) and (is_yes.sum(axis=1) == 1).all())

    def joined(self, other: "AnnotationTable") -> "AnnotationTable":
        cells = np.zeros(np.add(self.cells.shape, other.cells.shape), np.int8)
        cells[: len(self.images), : len(self.labels)] = self.cells
        cells[len(self.images) :, len(self.labels) :] = other.cells
        return AnnotationTable([*self.labels, *other.labels], [*self.images, *other.images], cells)

    def with_origin(self, origin: Origin) -> "AnnotationTable":
        """For every explicit yes and no."""
        is_yes, is_explicit = self.cells >= FIRST_YES, self.cells > WITHDRAWN
        cells = np.select([is_yes, is_explicit], [cell(True, origin), cell(False, origin)], self.cells)
        return dataclasses.replace(self, cells=cells.astype(np.int8))


def read(
    examples: Examples, named: Sequence[str], existing: Sequence[str], options: ReadOptions
) -> AnnotationTable:
    """`named` are the labels that the same lesson names, and `existing` those that the tagger has.

    Images in lists and folders are picked examples. A yes or a no for single images has the origin `GIVEN`.
    """
    if isinstance(examples, Mapping):
        return of_mapping(examples, options)
    path = paths.expanded(examples) if isinstance(examples, str | os.PathLike) else None
    if path is not None and not sources.is_only_images(path):
        return _of_annotations(path, named, existing, options)
    if len(named) != 1:
        source = path or "The list of examples"
        raise UserError(f"{source} gives no image a label. Give one --name for what the images show.")
    return AnnotationTable.filled(named, sources.list_photos(examples), cell(True, Origin.PICKED))


def of_mapping(examples: ByLabel, options: ReadOptions) -> AnnotationTable:
    """Labels that come as lists of images are read like folders: each implies a no for the others."""
    label_values.check_size(labels=len(examples))
    images: list[ImageRef] = []
    columns: list[int] = []
    values: list[int] = []
    for column, given in enumerate(examples.values()):
        if isinstance(given, Mapping):
            groups = [(some, _cell_of(answer, some)) for some, answer in given.items()]
        else:
            groups = [(given, cell(True, Origin.PICKED))]
        for some, value in groups:
            listed = sources.list_photos(some)
            images += listed
            columns += [column] * len(listed)
            values += [value] * len(listed)
    cells = np.zeros((len(images), len(examples)), np.int8)
    if options.absent != "unknown":
        listed_rows = [row for row, value in enumerate(values) if value == cell(True, Origin.PICKED)]
        cells[np.ix_(listed_rows, sorted({columns[row] for row in listed_rows}))] = IMPLIED
    cells[range(len(images)), columns] = values
    return AnnotationTable(list(examples), images, cells)


def of_targets(images: Images, targets: Any, labels: Sequence[str] | None) -> AnnotationTable:
    """From scikit-learn's forms of `y`: a label or a list of labels for each image, or an indicator matrix.

    In a matrix, −1 and NaN are unknown. `labels` names its columns, unless it is a data frame.
    """
    listed = sources.list_images(images)
    names = list(getattr(targets, "columns", ()) if labels is None else labels)
    rows = targets.tolist() if isinstance(targets, np.ndarray) else list(getattr(targets, "values", targets))
    if len(rows) != len(listed):
        raise UserError(
            f"There are {len(listed):,} images and {len(rows):,} rows of labels. Give a row for each."
        )
    rows = [list(row) if np.iterable(row) and not isinstance(row, str) else [row] for row in rows]
    if all(isinstance(value, str) for row in rows for value in row):
        names = list(dict.fromkeys([*names, *(name for row in rows for name in row)]))
        matrix = np.array([[name in row for name in names] for row in map(set, rows)], float)
    elif all(len(row) == len(names) for row in rows):
        matrix = np.nan_to_num(np.array(rows, float), nan=UNKNOWN)
    else:
        raise UserError(
            "Give each image's labels as names, or give a 0/1 matrix with `labels` for its columns."
        )
    if not np.isin(matrix, (PRESENT, ABSENT, UNKNOWN)).all():
        raise UserError("A matrix of labels may hold only 1, 0, and −1 or NaN for unknown.")
    cells = np.select([matrix == PRESENT, matrix == ABSENT], [cell(True, Origin.PICKED), IMPLIED])
    return AnnotationTable(names, listed, cells.astype(np.int8).reshape(len(listed), len(names)))


def _cell_of(answer: bool | None, image: Any) -> int:
    if answer not in (True, False, None):
        raise UserError(f"{answer!r} is no answer for {image!s}. Give True, False, or None to withdraw one.")
    return WITHDRAWN if answer is None else cell(answer, Origin.GIVEN)


def _of_annotations(
    path: str, named: Sequence[str], existing: Sequence[str], options: ReadOptions
) -> AnnotationTable:
    if (
        os.path.isdir(path)
        and options.images
        and any(map(listing.has_image_suffix, listing.list_files(path)))
    ):
        options = dataclasses.replace(options, images=None)  # It has images of its own.
    source = sources.read_statements(path, options)
    labels, values, explicit = list(source.labels), source.values, source.outright
    has_empty_list = source.listed & ~(values == PRESENT).any(axis=1) & ~explicit.any(axis=1)
    if not labels:
        labels = list(named or existing)
        values = np.full((len(values), len(labels)), UNKNOWN)
        explicit = np.zeros(values.shape, bool)
    is_example = (source.listed | is_dataset(path))[:, None]
    choices = [
        ((values == PRESENT) & is_example, cell(True, Origin.PICKED)),
        (values == PRESENT, cell(True, Origin.GIVEN)),
        (explicit & (values == ABSENT), cell(False, Origin.GIVEN)),
        (explicit, WITHDRAWN),
        (values == ABSENT, IMPLIED),
    ]
    cells = np.select(*zip(*choices, strict=True)).astype(np.int8)
    if options.absent != "unknown":
        cells[has_empty_list] = cell(False, Origin.GIVEN)  # An empty list says "none of these" outright.

    is_training = np.array(source.splits) != "test"
    if not is_training.any():
        raise UserError(f"All of {path} is in the test split, which is never taught. Give other images.")
    if not is_training.all():
        count = (~is_training).sum()
        progress.note(f"Left out {count:,} image(s) of the test split, for `laso tag --truth` to score.")
    cells = cells[is_training]
    images = [image for image, keep in zip(source.images, is_training, strict=True) if keep]

    known = {label_values.folded(name) for name in (*existing, *named)}
    is_known = np.array([label_values.folded(name) in known for name in labels], bool)
    is_kept = (cells >= FIRST_YES).any(axis=0) | (is_known & cells.any(axis=0))
    if not is_kept.any():
        raise UserError(
            f"{path} gives no image a label. Give a table such as `image,labels` with a row for each example, "
            "or a folder with one folder for each label."
        )
    if unused := [label for label, keep in zip(labels, is_kept | is_known, strict=True) if not keep]:
        progress.note(f"Left out, because no example has them: {listing.some(unused)}.")
    return AnnotationTable([labels[column] for column in np.flatnonzero(is_kept)], images, cells[:, is_kept])
