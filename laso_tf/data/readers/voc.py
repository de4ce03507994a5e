"""Pascal VOC: one XML file per image, and the splits in `ImageSets/Main`."""

import posixpath
from collections.abc import Sequence

from laso_tf import progress
from laso_tf.data.readers.annotations import Annotations, Entry, Source
from laso_tf.data.readers.document import Document
from laso_tf.data.split import split_named

SUFFIXES: tuple[str, ...] = (".xml",)


def recognises(file: Document, source: Source) -> bool:
    return file.xml_root_tag == "annotation"


def read(files: Sequence[Document], source: Source) -> Annotations:
    annotations = Annotations("Pascal VOC")
    splits = _image_sets(source) if len(files) > 1 else {}
    for file in progress.bar(files, "Reading annotations", unit="file"):
        root = file.xml()
        present = {item.findtext("name", "").strip() for item in root.iterfind("object")}
        if "" in present:
            raise file.error("an <object> has no <name>. Add its label.")
        # <filename> goes stale when files are renamed or copied, so the XML file's own name outranks it.
        stated = root.findtext("filename", "").strip()
        agrees = posixpath.splitext(posixpath.basename(stated.replace("\\", "/")))[0] == file.stem
        names = [stated, file.stem] if agrees else [file.stem, stated]
        split = splits.get((posixpath.dirname(file.folder), file.stem))
        annotations.entries.append(
            Entry(list(filter(None, names)), file, tuple(present), split=split, folder="JPEGImages")
        )
    return annotations


def _image_sets(source: Source) -> dict[tuple[str, str], str]:
    """The split of each image, by its release's folder and its stem."""
    lists = [file for file in source.documents if f"/{file.folder}".endswith("/ImageSets/Main")]
    splits: dict[tuple[str, str], str] = {}
    for file in sorted(lists, key=lambda file: file.stem != "trainval"):  # `val` then overrules `trainval`.
        if split := split_named(file.stem):
            release = posixpath.dirname(posixpath.dirname(file.folder))
            splits |= {(release, line.strip()): split for line in file.text().splitlines()}
    return splits
