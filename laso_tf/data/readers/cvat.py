"""CVAT's XML for images: tags, boxes, polygons and masks all count as labels of their image."""

from collections.abc import Sequence

from laso_tf.data.readers.annotations import Annotations, Entry, Source
from laso_tf.data.readers.document import Document

SUFFIXES: tuple[str, ...] = (".xml",)


def recognises(file: Document, source: Source) -> bool:
    return file.xml_root_tag == "annotations"


def read(files: Sequence[Document], source: Source) -> Annotations:
    annotations = Annotations("CVAT XML")
    for file in files:
        root = file.xml()
        if root.find("track") is not None:
            raise file.error("holds video tracks. Export it as `CVAT for images`.")
        for label in root.iterfind("meta//labels/label"):
            if not label.findtext("parent"):  # The points of a skeleton are declared as labels too.
                annotations.declared.append(label.findtext("name", "").strip())
        for image in root.iterfind("image"):
            if not (name := image.get("name", "").strip()):
                raise file.error("an <image> has no name. Export it as `CVAT for images`.")
            present = {shape.get("label", "").strip() for shape in image}
            subset = image.get("subset", "")
            annotations.entries.append(
                Entry([name], file, tuple(present), split=source.split_called(subset), folder=subset or None)
            )
    return annotations
