"""Joins what annotations say with the files that exist: one row of labels for each image of each split."""

import collections
import dataclasses
import posixpath
import unicodedata
from collections.abc import Sequence

import numpy as np

from laso_tf import progress
from laso_tf.data import listing
from laso_tf.data.labels import ABSENT, PRESENT, UNKNOWN
from laso_tf.data.locator import Match, fold
from laso_tf.data.options import ReadOptions
from laso_tf.data.readers.annotations import Annotations, Entry, Source
from laso_tf.data.readers.discovery import read_annotations
from laso_tf.data.refs import ImageRef
from laso_tf.data.split import SPLITS, split_mentioned, split_of_folders
from laso_tf.errors import UserError

MAX_LABELS = 25_000
MAX_CELLS = 1_000_000_000

# What a source says of an image and a label. Where it says two things, the higher counts.
_NOTHING, _IMPLIED_NO, _WITHDRAWN, _NO, _YES = range(5)
_VALUES = np.array([UNKNOWN, ABSENT, UNKNOWN, ABSENT, PRESENT], np.int8)


@dataclasses.dataclass(frozen=True, slots=True)
class Item:
    """An image file, not yet opened. `is_listed` if the labels that the source never mentions are absent."""

    image: ImageRef
    filename: str
    id: str
    said: np.ndarray
    is_listed: bool

    @property
    def labels(self) -> np.ndarray:
        """(labels,) int8, in the values of `laso_tf.data.labels`."""
        return _VALUES[self.said]

    @property
    def outright(self) -> np.ndarray:
        """(labels,) bool: whether the source gave this very label as yes, no or `?`."""
        return self.said >= _WITHDRAWN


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


def read_catalogue(path: str, options: ReadOptions, may_list_none: bool = False) -> Catalogue:
    """With `may_list_none`, annotations whose every list is empty are read, and have no labels."""
    annotations, source = read_annotations(path, options)
    entries = _without_clips(annotations.entries, source)
    if not entries:
        raise UserError(f"{path} lists no images. Check the export.")
    index = _index(annotations, path, source)
    labels = index.names
    if not labels and entries[0].origin and not (may_list_none and any(e.is_list for e in entries)):
        cure = "Name their columns with --label_columns" if annotations.has_columns else "Label some images"
        raise UserError(
            f"{path} gives no labels. {cure}; for images with no labels, give their folder with --format=images."
        )
    _split_by_origin(entries, source)
    located, missing = _locate(entries, source)
    if not located:
        cause = f"None of the images that {path} names was found in {source.images.path}."
        if not any(source.images.holds(name) for entry in entries for name in entry.names):
            cause += " Give their folder with --images."
        raise UserError("\n  ".join([cause, *missing[:20], *(["…"] if missing[20:] else [])]))
    if len(located) * len(labels) > MAX_CELLS:
        raise UserError(f"{path}: images × labels is past the limit of {MAX_CELLS:,}. Convert a part of it.")
    groups = _group(located, source)
    splits = {split: _items(groups[split], index, source) for split in SPLITS if split in groups}
    named = {file for file, _ in located}
    files = source.images.files if entries[0].origin else ()
    unnamed = [file for file in files if file not in named and listing.has_image_suffix(file)]
    return Catalogue(
        labels, splits, [f"Read {path} as {annotations.title}.", *source.notes], missing, unnamed
    )


def _without_clips(entries: Sequence[Entry], source: Source) -> list[Entry]:
    """`laso tag` lists videos beside the images, and a row does not say which frame shows its labels."""
    if clips := [entry.names[0] for entry in entries if listing.has_video_suffix(entry.names[0])]:
        source.note(f"Left out {len(clips):,} video(s): {listing.some(clips)}.")
    return [entry for entry in entries if not listing.has_video_suffix(entry.names[0])]


def _as_seen(name: str) -> str:
    """Spellings that no eye can tell apart are one label."""
    return unicodedata.normalize("NFC", name).replace("\xa0", " ").strip(" \u200b\ufeff")


def _index(annotations: Annotations, path: str, source: Source) -> _Index:
    used: set[str] = set()
    for entry in annotations.entries:
        used.update(entry.present, entry.absent, entry.withdrawn, entry.unknown)
    seen_as = {name: _as_seen(name) for name in [*annotations.declared, *sorted(used)]}
    labels = tuple(filter(None, dict.fromkeys(seen_as.values())))
    if len(labels) > MAX_LABELS:
        raise UserError(
            f"{path} has {len(labels):,} labels, past the limit of {MAX_LABELS:,}. If a column of free text "
            "was taken for labels, name the right one with --label_columns."
        )
    spellings = collections.defaultdict(list)
    for label in labels:
        if label.encode(errors="replace").decode() != label:
            raise UserError(f"{path}: the label {label!a} is not valid Unicode. Rename it.")
        spellings[fold(label)].append(label)
    if alike := [" / ".join(names) for names in spellings.values() if len(names) > 1]:
        source.note(
            f"These are spelled alike. A dataset keeps them apart, and a tagger joins them: {listing.some(alike)}."
        )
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
        is_listed = source.options.absent != "unknown" and any(entry.is_list for entry in entries)
        items.append(
            Item(source.images.ref(file), name, id_ if id_ and has_own_ids else name, row, is_listed)
        )
    return items


def _merged_row(file: str, entries: Sequence[Entry], index: _Index, source: Source) -> np.ndarray:
    """Rows of one file add up. Two files that contradict each other are two versions, not one source."""
    by_origin: dict[str, np.ndarray] = {}
    for entry in entries:
        row = _row(entry, index, source.options)
        origin = entry.origin.path if entry.origin else ""
        if origin in by_origin and entry.absent and _contradict(row, by_origin[origin]):
            source.note(f"{origin} has rows that disagree about an image; a yes outweighs a no.")
        by_origin[origin] = np.maximum(row, by_origin.get(origin, row))
    (first, merged), *others = by_origin.items()
    for origin, row in others:
        if _contradict(row, merged):
            raise UserError(
                f"{first} and {origin} give {file} different labels. Give one of them as the input."
            )
        merged = np.maximum(merged, row)
    return merged


def _contradict(one: np.ndarray, other: np.ndarray) -> bool:
    return bool((_VALUES[one] + _VALUES[other] == PRESENT + ABSENT).any())


def _row(entry: Entry, index: _Index, options: ReadOptions) -> np.ndarray:
    omitted = _NOTHING if options.absent == "unknown" else _IMPLIED_NO
    row = np.full(len(index.names), omitted if entry.is_list else _NOTHING, np.int8)
    for names, said in (
        (entry.unknown, _NOTHING),
        (entry.blank, omitted),
        (entry.withdrawn, _WITHDRAWN),
        (entry.absent, _NO),
        (entry.present, _YES),
    ):
        if names:
            row[[index.numbers[name] for name in names if name in index.numbers]] = said
    return row


def _locate(entries: Sequence[Entry], source: Source) -> tuple[list[tuple[str, Entry]], list[str]]:
    """Each entry's file, and a line for each image that has none."""
    matches = [_match(entry, source) for entry in progress.bar(entries, "Finding images", unit="image")]
    claims = _Claims(entries, matches)
    located = []
    missing: dict[str, None] = {}
    for entry, match in zip(entries, matches, strict=True):
        if cause := _fault(entry, match, claims, source):
            missing[f"{entry.names[0]}: {cause}"] = None
        else:
            located.append((match.files[0], entry))
    return located, list(missing)


def _match(entry: Entry, source: Source) -> Match:
    if entry.origin is None:
        return Match(entry.names)
    matches = (
        source.images.find(name, entry.origin.folder, entry.folder, entry.split) for name in entry.names
    )
    return next((match for match in matches if match.files), Match())


def _identity(entry: Entry) -> str:
    """The same for two spellings of one name, and different for `batch_1/a.jpg` and `batch_2/a.jpg`."""
    name = posixpath.normpath(fold(entry.names[0]))
    return posixpath.splitext(name)[0] if listing.has_image_suffix(name) else name


class _Claims:
    """Which names led to which files, to tell a missing image from its namesake in another folder."""

    def __init__(self, entries: Sequence[Entry], matches: Sequence[Match]) -> None:
        self.repeats_names = len({_identity(entry) for entry in entries}) < len(entries)
        # For each file, how well it fits each (name, split) that led to it.
        self._ranks: dict[str, dict[tuple[str, str | None], tuple[int, ...]]] = collections.defaultdict(dict)
        # The most `Match.folders_found`, by the file's folder and the name's depth, and by the name's folders.
        self._best_into: collections.Counter[tuple[str, int]] = collections.Counter()
        self._best_from: collections.Counter[tuple[str, ...]] = collections.Counter()
        for entry, match in zip(entries, matches, strict=True):
            if len(match.files) != 1:
                continue
            self._ranks[match.files[0]][_identity(entry), entry.split] = match.rank
            home = self._home(match)
            self._best_into[home] = max(self._best_into[home], match.folders_found)
            if match.has_namesakes:
                self._best_from[match.folders] = max(self._best_from[match.folders], match.folders_found)

    def is_taken(self, entry: Entry, match: Match) -> bool:
        """Whether the file fits another name at least as well, or the same name in another split better."""
        identity = _identity(entry)
        for (name, split), rank in self._ranks[match.files[0]].items():
            if name != identity and rank[:-1] >= match.rank[:-1]:
                return True
            if split != entry.split and rank > match.rank:
                return True
        return False

    def is_elsewhere(self, match: Match) -> bool:
        """Whether other names show that the file's folder is not the one that this name gives."""
        return match.folders_found < max(self._best_into[self._home(match)], self._best_from[match.folders])

    @staticmethod
    def _home(match: Match) -> tuple[str, int]:
        return posixpath.dirname(match.files[0]), len(match.folders)


def _fault(entry: Entry, match: Match, claims: _Claims, source: Source) -> str | None:
    if entry.origin is None:
        return None
    if not match.files:
        return f"no such file in {source.images.path}"
    if len(match.files) > 1:
        cause = f"may be any of {listing.some(match.files)}; write its folder and extension in its name"
        if claims.repeats_names:  # In one folder, the rows of several images would add up.
            return cause
        return f"{cause} or, if one folder holds every image that is meant, give that as --images"
    file = match.files[0]
    if claims.is_taken(entry, match):
        return f"no file of its own; {file} is the only one of that name, and another image has it too"
    if claims.is_elsewhere(match):
        return f"no file of its own; {file} has that name, and is in another folder"
    if not source.options.follow_links and source.images.leads_outside(file):
        return f"a link that leads outside {source.images.path}; --follow_links allows that"
    return None


def _split_by_origin(entries: Sequence[Entry], source: Source) -> None:
    """Takes splits from the annotation files' folders or, where that tells files apart, from their names."""
    files = collections.Counter(entry.origin for entry in entries if entry.origin)
    # A file that is named after its one image, as `train_7.xml` is, says nothing by that.
    mentioned = {
        file: split_mentioned(file.stem)
        for file, count in files.items()
        if count > 1 or not (file.suffix in (".xml", ".txt") or source.images.holds(file.stem))
    }
    if len(set(mentioned.values())) < 2:
        mentioned = {}
    by_folder = {file: split_of_folders(file.name) for file in files}
    for entry in entries:
        if entry.origin and not entry.split:
            entry.split = by_folder.get(entry.origin) or mentioned.get(entry.origin)


def _group(located: Sequence[tuple[str, Entry]], source: Source) -> dict[str, dict[str, list[Entry]]]:
    """The entries by split and file."""
    stated = [entry.split for _, entry in located]
    if not all(stated) and located[0][1].origin:
        by_folder = [split_of_folders(file) for file, _ in located]
        found = {folder for own, folder in zip(stated, by_folder, strict=True) if folder and not own}
        if found and len({*stated, *by_folder} - {None}) > 1:
            source.note("Where the annotations give no split, it is that of the image's folder.")
            stated = [own or folder for own, folder in zip(stated, by_folder, strict=True)]
    splits_of_file = collections.defaultdict(set)
    for (file, _), split in zip(located, stated, strict=True):
        if split:
            splits_of_file[file].add(split)
    groups: dict[str, dict[str, list[Entry]]] = collections.defaultdict(lambda: collections.defaultdict(list))
    for (file, entry), split in zip(located, stated, strict=True):
        split = source.options.split or split or min(splits_of_file.get(file, ["train"]), key=SPLITS.index)
        groups[split][file].append(entry)
    unsplit = [file for file in groups.get("train", ()) if file not in splits_of_file]
    if unsplit and splits_of_file and not source.options.split:
        source.note(f"Images that the source puts in no split go to train: {listing.some(unsplit)}.")
    shared = [file for file, splits in splits_of_file.items() if len(splits) > 1]
    if shared and not source.options.split:
        source.note(
            f"The source puts these in several splits, which inflates scores: {listing.some(shared)}."
        )
    return groups
