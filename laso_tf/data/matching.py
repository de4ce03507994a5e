"""Decides which file, and which split, each entry of the annotations is about."""

import collections
import posixpath
from collections.abc import Sequence

from laso_tf import progress
from laso_tf.data import listing
from laso_tf.data.dataset import SPLITS
from laso_tf.data.locator import Match, fold
from laso_tf.data.readers.base import Entry, Source
from laso_tf.data.split_names import split_mentioned, split_of_folders

# For each file, how well it fits each (name, split) that led to it.
_Claims = dict[str, dict[tuple[str, str | None], tuple[int, ...]]]


def locate(entries: Sequence[Entry], source: Source) -> tuple[list[tuple[str, Entry]], list[str]]:
    """Each entry's file, and a line for each image that has none."""
    matches = [_match(entry, source) for entry in progress.bar(entries, "Finding images", unit="image")]
    claims: _Claims = collections.defaultdict(dict)
    for entry, match in zip(entries, matches, strict=True):
        if len(match.files) == 1:
            claims[match.files[0]][_identity(entry), entry.split] = match.rank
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


def _fault(
    entry: Entry,
    match: Match,
    claims: _Claims,
    source: Source,
) -> str | None:
    if entry.origin is None:
        return None
    if not match.files:
        return f"no such file in {source.images.path}"
    if len(match.files) > 1:
        return f"may be any of {listing.some(match.files)}; name its folder too, or narrow --images"
    file, identity = match.files[0], _identity(entry)
    for (name, split), rank in claims[file].items():
        is_other_name = name != identity and rank[:-1] >= match.rank[:-1]
        if is_other_name or (split != entry.split and rank > match.rank):
            return f"no file of its own; {file} is the only one of that name, and another image has it too"
    if not source.options.follow_links and source.images.leads_outside(file):
        return f"a link that leads outside {source.images.path}; --follow_links allows that"
    return None


def split_by_origin(entries: Sequence[Entry]) -> None:
    """Takes splits from the annotation files' folders or, where that tells files apart, from their names."""
    files = collections.Counter(entry.origin for entry in entries if entry.origin)
    # A file that is named after its one image, as `train_7.xml` is, says nothing by that.
    mentioned = {
        file: split_mentioned(file.stem)
        for file, count in files.items()
        if count > 1 or file.suffix not in (".xml", ".txt")
    }
    if len(set(mentioned.values())) < 2:
        mentioned = {}
    by_folder = {file: split_of_folders(file.name) for file in files}
    for entry in entries:
        if entry.origin and not entry.split:
            entry.split = by_folder.get(entry.origin) or mentioned.get(entry.origin)


def group(located: Sequence[tuple[str, Entry]], source: Source) -> dict[str, dict[str, list[Entry]]]:
    """The entries by split and file."""
    stated = [entry.split for _, entry in located]
    if not any(stated) and located[0][1].origin:
        by_folder = [split_of_folders(file) for file, _ in located]
        if all(by_folder) and len(set(by_folder)) > 1:
            source.note("The splits are those of the images' folders.")
            stated = by_folder
    splits_of_file = collections.defaultdict(set)
    for (file, _), split in zip(located, stated, strict=True):
        if split:
            splits_of_file[file].add(split)
    groups: dict[str, dict[str, list[Entry]]] = collections.defaultdict(lambda: collections.defaultdict(list))
    for (file, entry), split in zip(located, stated, strict=True):
        split = source.options.split or split or min(splits_of_file.get(file, ["train"]), key=SPLITS.index)
        groups[split][file].append(entry)
    shared = [file for file, splits in splits_of_file.items() if len(splits) > 1]
    if shared and not source.options.split:
        source.note(
            f"The source puts these in several splits, which inflates scores: {listing.some(shared)}."
        )
    return groups
