"""YOLO: one text file per image with a class number on each row, and the names in a file of their own."""

import collections
import glob
import os
import posixpath
import re
from collections.abc import Iterator, Sequence

from laso_tf import progress
from laso_tf.data import listing
from laso_tf.data.locator import ImageFolder, fold
from laso_tf.data.readers.annotations import Annotations, Entry, Source
from laso_tf.data.readers.document import Document
from laso_tf.data.split import SPLITS, split_mentioned, split_named, split_of_folders
from laso_tf.errors import UserError

SUFFIXES: tuple[str, ...] = (".yaml", ".yml", ".names", ".txt")

_ROW = re.compile(r"(\d{1,9})(?:\.0*)?(?:\s+[-+.,\deE]+){4,}")
_NAME_LISTS = ("classes.txt", "labels.txt")
_DATA_LINE = re.compile(r"^\s*(\w+)\s*=\s*(.*\S)", re.MULTILINE)  # In Darknet's `.data` file.

Parts = tuple[str, ...]


def recognises(file: Document, source: Source) -> bool:
    if file.suffix in (".yaml", ".yml"):
        return _is_config(file)
    return file.suffix == ".names" or bool(_ROW.fullmatch(file.head().strip().partition("\n")[0].strip()))


def read(files: Sequence[Document], source: Source) -> Annotations:
    configs = [file for file in files if _is_config(file)] or list(filter(_is_config, source.documents))
    config = configs[0] if configs else None
    names = _class_names(configs, source)
    root = _labelled_source(config, source)
    names = names or _class_names([], root)
    if not names:
        source.note("Found no data.yaml, classes.txt or .names file, so the labels are the class numbers.")
    places = _Places(config, root)
    annotations = Annotations("YOLO", list(names.values()))
    labelled: dict[str, str | None] = {}
    for file in progress.bar(_label_files(root), "Reading annotations", unit="file"):
        name = posixpath.join(
            *("images" if part == "labels" else part for part in file.folder.split("/")), file.stem
        )
        found = source.images.find(name, file.folder, "images").files
        split = (
            places.split_of(os.path.join(root.folder.path, name))
            or (places.split_of(source.images.ref(found[0]).path) if found else None)
            or split_of_folders(file.name)
            or (split_of_folders(found[0]) if len(found) == 1 else None)
        )
        labelled |= dict.fromkeys(found, split)
        annotations.entries.append(Entry([name], file, _labels(file, names), split=split, folder="images"))
    annotations.entries += _backgrounds(labelled, places, source)
    return annotations


class _Places:
    """The image folders and the listed images of each split.

    Configs often hold paths from another machine, of which only the end still means something. So an image
    belongs to the place whose path ends most like its own, or like that of a folder above it.
    """

    def __init__(self, config: Document | None, source: Source) -> None:
        self._whole: dict[Parts, str] = {}
        self._ends: dict[Parts, set[str]] = collections.defaultdict(set)
        self._roots = [_parts(os.path.abspath(folder.path)) for folder in (source.folder, source.images)]
        for split, given in _stated_places(config, source):
            for parts in filter(None, map(_parts, _places(given, source))):
                if (first := self._whole.setdefault(parts, split)) != split:
                    source.note(f"The same images are given for {first} and {split}; they stay in {first}.")
                for start in range(1, len(parts) - 1):
                    self._ends[parts[start:]].add(first)

    def split_of(self, image: str) -> str | None:
        parts = _parts(os.path.abspath(image))
        depth = min((len(root) for root in self._roots if parts[: len(root)] == root), default=1)
        for stop in range(len(parts), max(depth - 1, 0), -1):
            for end in (parts[start:stop] for start in range(stop)):
                if end in self._whole:
                    return self._whole[end]
                if end in self._ends:
                    if len(self._ends[end]) == 1:
                        return min(self._ends[end])
                    break
        return None


def _is_config(file: Document) -> bool:
    return file.suffix in (".yaml", ".yml") and "names" in file.head() and "names" in _settings(file)


def _settings(file: Document) -> dict:
    return file.yaml if isinstance(file.yaml, dict) else {}


def _labelled_source(config: Document | None, source: Source) -> Source:
    """Where the label files are: in the input, with the images, or where a YAML that lies apart says."""
    if _label_files(source):
        return source
    folders = []
    if source.options.images:
        images = os.path.abspath(source.options.images)
        above, found, below = f"{images}{os.sep}".rpartition(f"{os.sep}images{os.sep}")
        folders = [images, *([os.path.join(above, "labels", below)] if found else [])]
    elif config and isinstance(path := _settings(config).get("path"), str):
        # Ultralytics starts from the YAML, the working folder or `datasets`, and YOLOv5 from its own top folder.
        starts = (source.folder.path, os.path.join(source.folder.path, ".."), ".", "datasets")
        folders = [os.path.normpath(os.path.join(start, path)) for start in starts]
        folders = [folder for folder in folders if _has_labels_folder(folder)]
    for folder in filter(os.path.isdir, folders):
        root = Source(ImageFolder(folder), source.images, source.options, source.notes)
        if not source.options.images:
            root.images = root.folder
        if _label_files(root):
            source.images = root.images
            source.note(f"The label files are those in {folder}.")
            return root
    raise UserError(
        f"{source.folder.path} has no YOLO label files. Give the folder that holds `images` and `labels` as --images."
    )


def _has_labels_folder(folder: str) -> bool:
    return any(glob.glob(pattern, root_dir=folder) for pattern in ("labels", "*/labels"))


def _backgrounds(labelled: dict[str, str | None], places: _Places, source: Source) -> Iterator[Entry]:
    """The dataset's images that have no label file, which YOLO takes to hold no objects."""
    stems = {posixpath.splitext(file)[0] for file in labelled}
    unplaced = [file for file in labelled if not places.split_of(source.images.ref(file).path)]
    folders, splits = set(map(posixpath.dirname, unplaced)), set(labelled.values())
    has_places = len(unplaced) < len(labelled)
    for file in source.images.files:
        if not listing.has_image_suffix(file) or posixpath.splitext(file)[0] in stems:
            continue
        split = places.split_of(source.images.ref(file).path)
        is_among = posixpath.dirname(file) in folders or (not has_places and "images" in file.split("/"))
        is_reachable = source.options.follow_links or not source.images.leads_outside(file)
        if (split or is_among) and is_reachable:
            split = split or split_of_folders(file)
            if split in splits:
                source.note("An image with no label file holds no objects, as in YOLO.")
            else:
                source.note(
                    f"No image of {split or 'some folders'} has a label file, so their labels are unknown."
                )
            yield Entry([file], None, is_list=split in splits, split=split)


def _label_files(source: Source) -> list[Document]:
    """Also the empty ones, which mark images with no objects, and the broken ones, which must be reported."""
    return [
        file
        for file in source.documents
        if file.suffix == ".txt"
        and file.basename not in _NAME_LISTS
        and (
            source.images.holds(file.stem)
            or recognises(file, source)
            or ("labels" in file.folder.split("/") and not file.head().strip())
        )
    ]


def _class_names(configs: Sequence[Document], source: Source) -> dict[int, str]:
    lists = [file for file in source.documents if file.suffix == ".names" or file.basename in _NAME_LISTS]
    readings = {file: _names_in(file) for file in configs or lists}
    if not readings:
        return {}
    first, *others = readings.values()
    if any(other != first for other in others):
        files = listing.some([file.path for file in readings])
        raise UserError(f"{files} name the classes differently. Give the right one as --input.")
    return first


def _names_in(file: Document) -> dict[int, str]:
    is_yaml = file.suffix in (".yaml", ".yml")
    names = _settings(file)["names"] if is_yaml else file.text().strip().splitlines()
    try:
        pairs = enumerate(names) if isinstance(names, list) else names.items()
        return dict(sorted((int(number), name.strip()) for number, name in pairs))
    except (AttributeError, ValueError) as error:
        raise file.error("`names` is neither a list of names nor a map from numbers. Mend it.") from error


def _labels(file: Document, names: dict[int, str]) -> tuple[str, ...]:
    labels = set()
    for number, line in enumerate(file.text().splitlines(), 1):
        if not line.strip() or line.lstrip().startswith("#"):
            continue
        if not (row := _ROW.fullmatch(line.strip())):
            raise file.error("not a class number followed by coordinates. Mend or remove the row.", number)
        index = int(row[1])
        if names and not names.get(index):
            raise file.error(f"class {index} has no name. Add it to the list of names.", number)
        labels.add(names.get(index, str(index)))
    return tuple(labels)


def _stated_places(config: Document | None, source: Source) -> list[tuple[str, str]]:
    """Each split with a folder or a list of images: from the YAML, Darknet's `.data`, or the lists' own names."""
    stated = list(_settings(config).items()) if config else []
    for file in source.documents:
        if file.suffix == ".data" and not config:
            stated += _DATA_LINE.findall(file.head())
    places = [
        (split, path)
        for key, given in stated
        for path in (given if isinstance(given, list) else [given])
        if (split := split_named(key)) and isinstance(path, str) and path
    ]
    places = places or [
        (split, file.name)
        for file in source.documents
        if file.suffix == ".txt"
        and (split := split_mentioned(file.stem))
        and listing.has_image_suffix(file.head().strip().partition("\n")[0].strip())
    ]
    return sorted(places, key=lambda place: SPLITS.index(place[0]))


def _places(path: str, source: Source) -> list[str]:
    if listing.suffix(path) != ".txt":
        return [path]
    wanted = _parts(path)
    for start in range(len(wanted)):
        end = wanted[start:]
        if lists := [file for file in source.documents if _parts(file.name)[-len(end) :] == end]:
            # A line that starts with `./` is relative to its list.
            return [
                file.folder + line[1:] if line.startswith("./") else line
                for file in lists
                for line in map(str.strip, file.text().splitlines())
            ]
    source.note(f"The list {path} was not found, so it gives no image its split.")
    return []


def _parts(path: str) -> Parts:
    """A path's folders and its name, without an image's extension."""
    path = posixpath.splitext(path)[0] if listing.has_image_suffix(path) else path
    return tuple(part for part in fold(path).split("/") if part not in ("", ".", ".."))
