"""Pascal VOC: one XML file per image, and the splits in `ImageSets/Main`."""

import os
import pathlib
from collections.abc import Sequence

from laso_tf import progress
from laso_tf.data import listing
from laso_tf.data.readers.annotations import Annotations, Entry, Source, names_of_its_image, yes_or_no
from laso_tf.data.readers.document import Document
from laso_tf.data.split import split_named

SUFFIXES: tuple[str, ...] = (".xml",)


def recognises(file: Document, source: Source) -> bool:
    return file.xml_root_tag == "annotation"


def read(files: Sequence[Document], source: Source) -> Annotations:
    annotations = Annotations("Pascal VOC")
    splits = _splits(files, source) if len(files) > 1 else dict.fromkeys(files)
    if unlisted := [file.name for file in files if file not in splits]:
        source.note(f"Left out what no list in ImageSets names: {listing.some(unlisted)}.")
    for file in progress.bar(splits, "Reading annotations", unit="file"):
        root = file.xml()
        present: set[str] = set()
        difficult: set[str] = set()
        for item in root.iterfind("object"):
            if not (name := item.findtext("name", "").strip()):
                raise file.error("an <object> has no <name>. Add its label.")
            (difficult if yes_or_no(item.findtext("difficult", "")) else present).add(name)
        if difficult - present:
            source.note("A label whose every object is marked difficult is unknown, as in the VOC devkit.")
        names = names_of_its_image(file, root.findtext("filename", "").strip())
        annotations.entries.append(
            Entry(
                names, file, tuple(present), unknown=tuple(difficult), split=splits[file], folder="JPEGImages"
            )
        )
    return annotations


def _splits(files: Sequence[Document], source: Source) -> dict[Document, str | None]:
    """The files to read, each with its split. In a release that has splits, those are the ones that it lists."""
    listed = _image_sets(source)
    releases = {release for release, _ in listed}
    keys = {}
    for file in files:
        path = pathlib.Path(os.path.abspath(file.path))
        release = next((folder for folder in path.parents if folder in releases), None)
        inner = "/".join(path.relative_to(release).with_suffix("").parts[1:]) if release else ""
        keys[file] = (release, inner if (release, inner) in listed else file.stem)
    divided = {key[0] for key in keys.values() if listed.get(key)}
    return {file: listed.get(key) for file, key in keys.items() if key in listed or key[0] not in divided}


def _image_sets(source: Source) -> dict[tuple[pathlib.Path | None, str], str | None]:
    """The split of each listed image, by its release's folder and its name there."""
    listed: dict[tuple[pathlib.Path | None, str], str | None] = {}
    nearby = [*source.documents, *source.beside("ImageSets/Main/*.txt"), *source.beside("ImageSets/*.txt")]
    # The later counts: `val` overrules `trainval`, which overrules a list that is no split.
    for file in sorted(nearby, key=lambda file: (bool(split_named(file.stem)), file.stem != "trainval")):
        folder = pathlib.Path(os.path.abspath(file.path)).parent
        folder = folder.parent if folder.name == "Main" else folder
        if folder.name == "ImageSets" and file.suffix == ".txt":
            for line in map(str.strip, file.text().replace("\\", "/").splitlines()):
                name = pathlib.PurePosixPath(line).stem if listing.has_image_suffix(line) else line
                listed[folder.parent, name] = split_named(file.stem)
    return listed
