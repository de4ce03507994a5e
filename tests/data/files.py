"""Makes the files that data tests read, and reads them back as plain values."""

import io
import json
import zlib

import numpy as np
from PIL import Image

from laso_tf.data.catalogue import read_catalogue
from laso_tf.data.labels import PRESENT, UNKNOWN
from laso_tf.data.options import ReadOptions


def encode(image, format="JPEG", **options):
    buffer = io.BytesIO()
    image.save(buffer, format, **options)
    return buffer.getvalue()


def noise(name, size=(16, 12)):
    """An image that differs from name to name."""
    rng = np.random.default_rng(zlib.crc32(name.encode()))
    return Image.fromarray(rng.integers(0, 256, (size[1], size[0], 3), np.uint8))


def write(path, content):
    """Writes bytes, text exactly as given, or anything else as JSON."""
    if not isinstance(content, bytes):
        content = (content if isinstance(content, str) else json.dumps(content)).encode()
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    return path


def add_images(folder, *names):
    for name in names:
        write(folder / name, encode(noise(name)))


def coco(images, categories=("cat", "dog")):
    """COCO JSON for {file name: label names}."""
    return {
        "images": [{"id": number, "file_name": name} for number, name in enumerate(images, 1)],
        "categories": [{"id": number, "name": name} for number, name in enumerate(categories, 1)],
        "annotations": [
            {"image_id": number, "category_id": categories.index(label) + 1}
            for number, labels in enumerate(images.values(), 1)
            for label in labels
        ],
    }


class Reading:
    """A source as `convert` understands it, by each image's file name."""

    def __init__(self, path, images=None, **options):
        catalogue = read_catalogue(str(path), ReadOptions(images=images and str(images), **options))
        self.labels, self.missing = list(catalogue.labels), catalogue.missing
        self.unnamed = catalogue.unnamed
        self.said = "\n".join(catalogue.summary)
        self.items = [item for items in catalogue.splits.values() for item in items]
        self.splits = {split: [i.filename for i in items] for split, items in catalogue.splits.items()}
        self.present, self.unknown = self._having(PRESENT), self._having(UNKNOWN)

    def _having(self, value):
        return {i.filename: {self.labels[n] for n in np.flatnonzero(i.labels == value)} for i in self.items}
