"""Joins what annotations say with the files that exist: one row of labels for each image of each split."""

import collections
import dataclasses
import posixpath
import unicodedata
from collections.abc import Sequence

import numpy as np

from laso_tf.data import listing, matching
from laso_tf.data.dataset import SPLITS
from laso_tf.data.labels import ABSENT, PRESENT, UNKNOWN
from laso_tf.data.locator import fold
from laso_tf.data.options import ReadOptions
from laso_tf.data.readers.base import Annotations, Entry, Source
from laso_tf.data.readers.discovery import read_annotations
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError

MAX_LABELS = 25_000
MAX_CELLS = 1_000_000_000


@dataclasses.dataclass(frozen=True, slots=True)
class Item:
    """An image file, not yet opened, with its (labels,) int8 row."""

    image: ImageRef
    filename: str
    id: str
    labels: np.ndarray


@dataclasses.dataclass(frozen=True)
class Catalogue:
    """A source, understood.

    Attributes:
        summary: lines that say what was read and what was assumed.
        missing: a line with the cause for each named image that has no file.
        unnamed: the image files that no annotation names.
    """

    labels: tuple[str, ...]
    splits: dict[str, list[Item]]
    summary: list[str]
    missing: list[str]
    unnamed: list[str]


@dataclasses.dataclass(frozen=True)
class _Index:
    """The label names, and the index of each spelling that the source uses."""

    names: tuple[str, ...]
    numbers: dict[str, int]


def read_catalogue(path: str, options: ReadOptions) -> Catalogue:
    annotations, source = read_annotations(path, options)
    entries = annotations.entries
    if not entries:
        raise UserError(f"{path} lists no images. Check the export.")
    index = _index(annotations, path, source)
    labels = index.names
    matching.split_by_origin(entries)
    located, missing = matching.locate(entries, source)
    if not located:
        raise UserError(
            f"None of the images that {path} names was found in {source.images.path}. Give their folder "
            "with --images.\n  " + "\n  ".join(missing[:20]) + ("\n  …" if missing[20:] else "")
        )
    if len(located) * len(labels) > MAX_CELLS:
        raise UserError(f"{path}: images × labels is past the limit of {MAX_CELLS:,}. Convert a part of it.")
    groups = matching.group(located, source)
    splits = {split: _items(groups[split], index, source) for split in SPLITS if split in groups}
    named = {file for file, _ in located}
    files = source.images.files if entries[0].origin else ()
    unnamed = [file for file in files if file not in named and listing.has_image_suffix(file)]
    return Catalogue(
        labels, splits, [f"Read {path} as {annotations.title}.", *source.notes], missing, unnamed
    )


def _as_seen(name: str) -> str:
    """Spellings that no eye can tell apart are one label."""
    return unicodedata.normalize("NFC", name).replace("\xa0", " ").strip(" \u200b\ufeff")


def _index(annotations: Annotations, path: str, source: Source) -> _Index:
    used: set[str] = set()
    for entry in annotations.entries:
        used.update(entry.present, entry.absent or (), entry.disputed)
    seen_as = {name: _as_seen(name) for name in [*annotations.declared, *sorted(used)]}
    labels = tuple(filter(None, dict.fromkeys(seen_as.values())))
    if len(labels) > MAX_LABELS:
        raise UserError(
            f"{path} has {len(labels):,} labels, past the limit of {MAX_LABELS:,}. If a column of free text "
            "was taken for labels, name the right one with --label_columns."
        )
    if not labels and annotations.entries[0].origin:
        raise UserError(
            f"{path} gives no labels. In a table, name their columns with --label_columns; for images "
            "with no labels, give their folder with --format=images."
        )
    spellings = collections.defaultdict(list)
    for label in labels:
        if label.encode(errors="replace").decode() != label:
            raise UserError(f"{path}: the label {label!a} is not valid Unicode. Rename it.")
        spellings[fold(label)].append(label)
    if alike := [" / ".join(names) for names in spellings.values() if len(names) > 1]:
        source.note(f"These are spelled alike, and are kept as separate labels: {listing.some(alike)}.")
    numbers = {label: number for number, label in enumerate(labels)}
    return _Index(labels, {name: numbers[label] for name, label in seen_as.items() if label})


def _items(files: dict[str, list[Entry]], index: _Index, source: Source) -> list[Item]:
    ids = [entries[0].id for entries in files.values()]
    has_own_ids = all(ids) and len(set(ids)) == len(ids)
    namesakes = collections.Counter(map(posixpath.basename, files))
    items = []
    for (file, entries), id_ in zip(files.items(), ids, strict=True):
        name = posixpath.basename(file) if namesakes[posixpath.basename(file)] == 1 else file
        row = _merged_row(file, entries, index, source)
        items.append(Item(source.images.ref(file), name, id_ if id_ and has_own_ids else name, row))
    return items


def _merged_row(file: str, entries: Sequence[Entry], index: _Index, source: Source) -> np.ndarray:
    """Rows of one file add up. Two files that contradict each other are two versions, not one source."""
    by_origin: dict[str, np.ndarray] = {}
    for entry in entries:
        row = _row(entry, index, source.options)
        origin = entry.origin.path if entry.origin else ""
        if origin in by_origin and entry.absent and (row + by_origin[origin] == PRESENT + ABSENT).any():
            source.note(f"{origin} has rows that disagree about an image; a yes outweighs a no.")
        by_origin[origin] = np.maximum(row, by_origin.get(origin, row))  # PRESENT > ABSENT > UNKNOWN
    (first, merged), *others = by_origin.items()
    for origin, row in others:
        if (row + merged == PRESENT + ABSENT).any():
            raise UserError(
                f"{first} and {origin} give {file} different labels. Give one of them as the input."
            )
        merged = np.maximum(merged, row)
    return merged


def _row(entry: Entry, index: _Index, options: ReadOptions) -> np.ndarray:
    is_complete = entry.absent is None and options.absent == "negative"
    row = np.full(len(index.names), ABSENT if is_complete else UNKNOWN, np.int8)
    for names, value in ((entry.absent, ABSENT), (entry.disputed, UNKNOWN), (entry.present, PRESENT)):
        if names:
            row[[index.numbers[name] for name in names if name in index.numbers]] = value
    return row
