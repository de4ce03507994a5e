"""Makes the files that data tests read, and reads them back as plain values."""

import io
import json
import struct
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
    rng = np.random.default_rng(zlib.crc32(name.encode(errors="replace")))
    return Image.fromarray(rng.integers(0, 256, (size[1], size[0], 3), np.uint8))


def dng(picture, preview="JPEG", orientation=1):
    """A RAW file of a grey sensor, with the picture as its preview: "JPEG", "pixels" or None."""
    width, height = picture.size
    shown = encode(picture, quality=95, subsampling=0) if preview == "JPEG" else picture.tobytes()
    sensed = np.full((height, width), 30_000, "<u2").tobytes()

    def directory(tags):
        """Each value is bytes, or a number."""
        entries = [
            struct.pack(
                "<HHI4s", tag, {271: 2, 272: 2, 33421: 3}.get(tag, 1), 2 if tag == 33421 else len(v), v
            )
            if isinstance(v, bytes)
            else struct.pack("<HHII", tag, 4 if tag in (254, 273, 279, 330) else 3, 1, v)
            for tag, v in sorted(tags.items())
        ]
        return (struct.pack("<H", len(tags)) + b"".join(entries)).ljust(500, b"\0")

    both = {256: width, 257: height, 278: height}
    camera = {271: b"Cam\0", 272: b"One\0", 274: orientation, 50706: b"\1\4\0\0"}
    sensor = {254: 0, 258: 16, 259: 1, 262: 32803, 273: 1008, 277: 1, 279: len(sensed)}
    sensor |= {33421: b"\2\0\2\0", 33422: b"\0\1\1\2"}
    small = {254: 1, 258: 8, 259: 1, 262: 2, 273: 1008 + len(sensed), 277: 3, 279: len(shown), 330: 508}
    small |= {259: 7, 262: 6} if preview == "JPEG" else {}
    first = directory(both | camera | (small if preview else sensor))
    return b"II*\0\x08\0\0\0" + first + directory(both | sensor) + sensed + shown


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
