"""The benchmark's text files: the pool's ids, other images' labels, and each new label's related ones."""

import csv
import dataclasses
import gzip
import io
import os
import re
import unicodedata
import zlib
from collections.abc import Collection, Sequence

import numpy as np
import scipy.sparse

from laso_tf import progress, storage
from laso_tf.data import listing
from laso_tf.data.readers.cells import split_labels
from laso_tf.data.split import Split
from laso_tf.errors import UserError

MAX_BYTES = 200_000_000
_HEADER_LINES = 5
_SAMPLE_CHARACTERS = 50_000

Line = tuple[int, list[str]]


@dataclasses.dataclass(frozen=True)
class Cooccurrence:
    """`counts[i, j]` images hold both `names[i]` and `names[j]`."""

    names: Sequence[str]
    counts: np.ndarray

    @classmethod
    def of(cls, names: Sequence[str], present: np.ndarray | scipy.sparse.csr_array) -> "Cooccurrence":
        """From an (images, labels) mask."""
        matrix = scipy.sparse.csr_array(present).astype(np.int64)
        return cls(names, (matrix.T @ matrix).toarray())


def read_pool(path: str, training: Split) -> np.ndarray:
    """The sorted rows of `training` that a file names, one to a line, by id or by file name."""
    row_of = {_id_key(image.name): row for row, image in enumerate(training.images)}
    row_of |= {_id_key(image_id): row for row, image_id in enumerate(training.ids)}
    row_of |= {image_id: row for row, image_id in enumerate(training.ids)}
    lines = [(line, cells) for line, cells in _lines(path, row_of) if not cells[0].startswith("#")]
    rows: set[int] = set()
    for place, (line, cells) in enumerate(lines):
        if len(cells) > 1 and (rows or _id_key(cells[0]) in row_of):
            raise UserError(
                f"{path}, line {line}: holds {len(cells)} values. Give one image id on each line."
            )
        if (row := row_of.get(cells[0], row_of.get(_id_key(cells[0])))) is not None:
            rows.add(row)
        elif rows or place >= _HEADER_LINES or re.fullmatch(r"[\d.,]+|.*\.\w{3,4}", cells[0]):
            raise UserError(
                f"{path}, line {line}: {cells[0]!r} is no training image of the run's dataset. Give the id or "
                f"the file name of one on each line, such as {training.ids[0]}."
            )
        else:
            progress.note(f"{path}, line {line}: {cells[0]!r} is no image, and is taken for a heading.")
    if not rows:
        raise UserError(
            f"{path} names no training image. Give one id on each line, such as {training.ids[0]}."
        )
    return np.array(sorted(rows))


def read_cooccurrence(path: str, names: Sequence[str], hidden: Collection[str]) -> Cooccurrence:
    """From lines of an image's id and then its labels. The images called `hidden` are not counted."""
    column_of = {_name_key(name): column for column, name in enumerate(names)}
    hidden, held, strange, leaks = set(map(_id_key, hidden)), dict[str, set[int]](), dict[str, None](), 0
    for line, (image, *cells) in _lines(path, column_of):
        if _name_key(image) in column_of and not image.isdecimal():
            raise UserError(
                f"{path}, line {line}: begins with a label. Put the image's id first on each line."
            )
        if _id_key(image) in hidden:
            leaks += 1
            continue
        labels = [label for cell in cells for label in _labels_in(cell, column_of)]
        if held or any(_name_key(label) in column_of for label in labels):  # Headings come first.
            strange |= dict.fromkeys(label for label in labels if _name_key(label) not in column_of)
            found = (column_of[key] for key in map(_name_key, labels) if key in column_of)
            held.setdefault(_id_key(image), set()).update(found)
    if not held:
        raise UserError(
            f"{path} gives none of the dataset's labels to an image outside the pool and the evaluation images. "
            f"Write an image's id and then its labels on each line, with tabs between, as in `17\t{names[0]}`."
        )
    if leaks:
        progress.note(f"{path}: left out {leaks:,} lines on images of the pool or the evaluation split.")
    if strange:
        progress.note(f"{path}: left out labels that the dataset lacks: {listing.some(list(strange))}.")
    columns = [column for found in held.values() for column in found]
    starts = np.cumsum([0, *map(len, held.values())])
    shape = len(held), len(names)
    return Cooccurrence.of(names, scipy.sparse.csr_array((np.ones(len(columns)), columns, starts), shape))


def read_related(path: str, new: Sequence[str], known: Sequence[str]) -> dict[str, set[str]]:
    """From lines of a new label and then the known ones that are related to it."""
    new_of, known_of = ({_name_key(name): name for name in names} for names in (new, known))
    related: dict[str, set[str]] = {}
    for line, (first, *cells) in _lines(path, new_of | known_of):
        if _name_key(first) not in new_of:
            continue
        for label in (label for cell in cells for label in _labels_in(cell, known_of)):
            if _name_key(label) not in known_of:
                raise UserError(
                    f"{path}, line {line}: {label!r} is no seen label of the run. Mend or remove it."
                )
            related.setdefault(new_of[_name_key(first)], set()).add(known_of[_name_key(label)])
    if missing := [name for name in new if name not in related]:
        raise UserError(
            f"{path} relates nothing to {listing.some(missing)}. Give each unseen label a line with its name and "
            "then those of the related seen labels, with tabs or commas between."
        )
    return related


def _lines(path: str, expected: Collection[str]) -> list[Line]:
    """Each line's number and filled cells, under the separator that brings out the most `expected` names."""
    text = _text(path)

    def parted(part: str, separator: str) -> list[Line]:
        reader = csv.reader(io.StringIO(part, newline=None), delimiter=separator, skipinitialspace=True)
        filled = ([cell.strip() for cell in row if cell.strip()] for row in reader)
        return [(reader.line_num, cells) for cells in filled if cells]

    def hits(separator: str) -> int:
        cells = (cell for _, cells in parted(text[:_SAMPLE_CHARACTERS], separator) for cell in cells)
        return sum(_name_key(cell) in expected or _id_key(cell) in expected for cell in cells)

    try:
        return parted(text, max("\t,;|", key=hits))
    except csv.Error as error:
        raise UserError(f"{path} is not a table ({error}). Check its quotes.") from error


def _text(path: str) -> str:
    if not storage.exists(path) or os.path.isdir(path):
        raise UserError(f"{path} is not a file. Check the path.")
    try:
        with storage.open_file(path) as file:
            content = (gzip.GzipFile(fileobj=file) if path.lower().endswith(".gz") else file).read(
                MAX_BYTES + 1
            )
        if len(content) > MAX_BYTES:
            raise UserError(
                f"{path} holds more than the limit of {MAX_BYTES // 10**6} MB. Give a part of it."
            )
        if b"\0" in content:
            raise UnicodeError
        return content.decode("utf-8-sig")
    except UnicodeError as error:
        raise UserError(f"{path} is not UTF-8 text. Save it as UTF-8; if it is gzip, name it .gz.") from error
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise UserError(f"{path} is not a whole gzip file ({error}). Fetch it again.") from error


def _labels_in(cell: str, known: Collection[str]) -> list[str]:
    return [cell] if _name_key(cell) in known else split_labels(cell, "\t,;|")


def _name_key(name: str) -> str:
    return " ".join(unicodedata.normalize("NFKC", name).casefold().replace("_", " ").split())


def _id_key(name: str) -> str:
    """`photos/0061.jpg`, `61.0` and `61` are one image."""
    base = name.replace("\\", "/").rsplit("/", 1)[-1]
    stem = os.path.splitext(base)[0] if listing.has_image_suffix(base) else base
    if re.fullmatch(r"\d\.\d+[eE]\+\d\d", stem):  # As NumPy and spreadsheets write numbers.
        stem = f"{float(stem):f}"
    return re.sub(r"^0*(\d+)(\.0+)?$", r"\1", stem)
