"""What a user can say about how annotations are to be read."""

import dataclasses

from laso_tf import paths

# In the order in which they are tried.
FORMATS = (
    "coco",
    "label_studio",
    "labelme",
    "via",
    "fiftyone",
    "vertex",
    "cvat",
    "voc",
    "yolo",
    "celeba",
    "tags",
    "table",
    "folders",
    "images",
)


@dataclasses.dataclass(frozen=True)
class ReadOptions:
    """None and () mean: work it out from the files.

    Attributes:
        images: the folder that holds the images; by default, the folder of the input.
        format: one of `FORMATS`.
        encoding: of the annotation files; by default UTF-8, or what an XML file declares.
        absent: "negative" or "unknown": what a label is for an image whose list or folder leaves it out, or
            whose cell is empty. By default the first is negative, and the second unknown.
        image_column: a table's column of images, by header or number; or, with commas, those of their folders
            and then that of their names.
        label_columns: a table's columns, by header, number or range; VIA's attributes; or JSON keys.
        label_separator: what parts the labels in a cell: "space", "none", or any of the characters given.
        unknown_value: the value that means "unknown" in a table's 0/1 columns.
        min_confidence: a row of a table whose confidence is below this says no.
        split: puts every image in this split.
        follow_links: lets annotations name images that are links to places outside the image folder.
        skip_bad_images: lists missing and broken images and goes on, instead of failing.
        region_label: the label of VIA's regions that have no attributes.
        known_labels: names that are expected. If every cell of a table is one of them, none is parted.
    """

    images: str | None = None
    format: str | None = None
    encoding: str | None = None
    absent: str | None = None
    image_column: str | None = None
    label_columns: tuple[str, ...] = ()
    label_separator: str | None = None
    unknown_value: str | None = None
    min_confidence: float | None = None
    split: str | None = None
    follow_links: bool = False
    skip_bad_images: bool = False
    region_label: str | None = None
    known_labels: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if self.images:
            object.__setattr__(self, "images", paths.expanded(self.images))
