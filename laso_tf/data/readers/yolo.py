"""YOLO: one text file per image with a class number on each row, and the names in a file of their own."""

import posixpath
import re
from collections.abc import Sequence

from laso_tf import progress
from laso_tf.data import listing
from laso_tf.data.readers.annotations import Annotations, Entry, Source
from laso_tf.data.readers.document import Document
from laso_tf.data.split import split_named
from laso_tf.errors import UserError

SUFFIXES: tuple[str, ...] = (".yaml", ".yml", ".names", ".txt")

_ROW = re.compile(r"(\d{1,9})(?:\.0*)?(?:\s+[-+.,\deE]+){4,}")
_NAME_LISTS = ("classes.txt", "labels.txt")


def recognises(file: Document, source: Source) -> bool:
    if file.suffix in (".yaml", ".yml"):
        return _is_config(file)
    return file.suffix == ".names" or bool(_ROW.fullmatch(file.head().strip().partition("\n")[0].strip()))


def read(files: Sequence[Document], source: Source) -> Annotations:
    configs = [file for file in files if _is_config(file)] or list(filter(_is_config, source.documents))
    names = _class_names(configs, source)
    places = _split_places(configs[0], source) if configs else {}
    annotations = Annotations("YOLO", list(names.values()))
    for file in progress.bar(_label_files(source), "Reading annotations", unit="file"):
        image = "/".join("images" if part == "labels" else part for part in file.folder.split("/"))
        image = posixpath.join(image, file.stem)
        entry = Entry([image], file, _labels(file, names), split=_split(image, places), folder="images")
        annotations.entries.append(entry)
    if not annotations.entries:
        raise UserError(f"{source.folder.path} has no YOLO label files. Give the folder that holds `labels`.")
    return annotations


def _is_config(file: Document) -> bool:
    return file.suffix in (".yaml", ".yml") and "names" in file.head() and "names" in _settings(file)


def _settings(file: Document) -> dict:
    return file.yaml if isinstance(file.yaml, dict) else {}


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
        source.note("Found no data.yaml, classes.txt or .names file, so the labels are the class numbers.")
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


def _split_places(config: Document, source: Source) -> dict[str, str]:
    """The split of each image folder or listed image, by the last two parts of its path."""
    places: dict[str, str] = {}
    for key in ("train", "val", "test"):
        given = _settings(config).get(key) or []
        for path in given if isinstance(given, list) else [given]:
            if isinstance(path, str):
                for place in _places(path.replace("\\", "/").rstrip("/"), source):
                    split = places.setdefault(_tail(place), split_named(key) or key)
                    if split != split_named(key):
                        source.note(f"{config.name} gives `{key}` images of {split}; they stay in {split}.")
    return places


def _places(path: str, source: Source) -> list[str]:
    if listing.suffix(path) != ".txt":
        return [path]
    lists = [file for file in source.documents if file.basename == posixpath.basename(path)]
    lines = [line.strip().replace("\\", "/") for file in lists for line in file.text().splitlines()]
    return [posixpath.splitext(line)[0] for line in lines if line]


def _tail(path: str) -> str:
    """Configs often hold paths from another machine, of which only the end still means something."""
    return "/".join([part for part in path.split("/") if part not in ("", ".", "..")][-2:])


def _split(image: str, places: dict[str, str]) -> str | None:
    while image and _tail(image) not in places:
        image = posixpath.dirname(image)
    return places.get(_tail(image))
