"""The files that `tag` writes. Each writer takes the images one at a time, and `convert` reads them all."""

import csv
import dataclasses
import io
import json
import os
import shutil
import struct
import tempfile
import urllib.parse
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TextIO

from PIL import ExifTags, Image

from laso_tf.data.readers.cells import escape_cell, join_labels
from laso_tf.data.readers.columns import SCORE_PREFIX
from laso_tf.errors import UserError
from laso_tf.tagging.stream import Tags

WRITER = "laso tag"


@dataclasses.dataclass(frozen=True)
class Format:
    """`signature` is a pattern for the start of such a file as `write` makes it."""

    write: Callable[[TextIO, Sequence[str], Iterable[Tags]], None]
    suffixes: tuple[str, ...]
    signature: bytes


def choose(name: str | None, output: str | None) -> Format:
    if name:
        return FORMATS[name]
    suffix = os.path.splitext(output)[1].lower() if output else ".csv"
    for candidate in FORMATS.values():
        if suffix in candidate.suffixes:
            return candidate
    raise UserError(
        f"{output} does not say which format to write. End it in .csv, .jsonl or .json, or pass --format. "
        "For a web page pass --gallery, and for sidecars --xmp."
    )


def _csv(file: TextIO, labels: Sequence[str], images: Iterable[Tags]) -> None:
    writer = csv.writer(file)
    writer.writerow(["image", "labels", *(SCORE_PREFIX + label for label in labels)])
    for tags in images:
        scores = (f"{score:.4f}" for score in tags.scores.values())
        writer.writerow([escape_cell(tags.image), escape_cell(join_labels(tags.labels)), *scores])


def _json_lines(file: TextIO, labels: Sequence[str], images: Iterable[Tags]) -> None:
    for tags in images:
        file.write(_json({"image": tags.image, "labels": tags.labels, "scores": tags.scores}) + "\n")


def _coco(file: TextIO, labels: Sequence[str], images: Iterable[Tags]) -> None:
    """One annotation for each label of an image, with a score and no box."""
    ids = {label: number for number, label in enumerate(labels, 1)}
    categories = [{"id": number, "name": label} for label, number in ids.items()]
    file.write(
        f'{{"info": {_json({"description": WRITER})},\n"categories": {_json(categories)},\n"images": ['
    )
    with tempfile.TemporaryFile("w+") as annotations:
        count = 0
        for number, tags in enumerate(images, 1):
            width, height = _upright_size(tags.source.read())
            _item(file, number, {"id": number, "file_name": tags.image, "width": width, "height": height})
            for label in tags.labels:
                count += 1
                annotation = {"id": count, "image_id": number, "category_id": ids[label]}
                _item(annotations, count, {**annotation, "score": tags.scores[label]})
        file.write('\n],\n"annotations": [')
        annotations.seek(0)
        shutil.copyfileobj(annotations, file)
    file.write("\n]}\n")


def _label_studio(file: TextIO, labels: Sequence[str], images: Iterable[Tags]) -> None:
    """Tasks with predictions for `<Choices name="choice" toName="image">`, from Label Studio's local storage."""
    file.write("[")
    for number, tags in enumerate(images, 1):
        choices = {
            "from_name": "choice",
            "to_name": "image",
            "type": "choices",
            "value": {"choices": tags.labels},
        }
        certainty = min(score if label in tags.labels else 1 - score for label, score in tags.scores.items())
        prediction = {
            "model_version": WRITER,
            "score": round(certainty, 4),
            "result": [choices] if tags.labels else [],
        }
        address = "/data/local-files/?d=" + urllib.parse.quote(os.fsencode(tags.image.replace(os.sep, "/")))
        _item(file, number, {"predictions": [prediction], "data": {"image": address}})
    file.write("\n]\n")


def _item(file: TextIO, number: int, item: Any) -> None:
    file.write(("\n" if number == 1 else ",\n") + _json(item))


def _json(content: Any) -> str:
    return json.dumps(content, ensure_ascii=False)


def _upright_size(content: bytes) -> tuple[int, int]:
    with Image.open(io.BytesIO(content)) as image:
        try:
            is_turned = image.getexif().get(ExifTags.Base.Orientation) in (5, 6, 7, 8)
        except (SyntaxError, struct.error):  # The picture is then decoded as it lies.
            is_turned = False
        return image.size[::-1] if is_turned and image.format != "TIFF" else image.size


FORMATS = {
    "csv": Format(_csv, (".csv",), rb'image,labels,"?score:'),
    "jsonl": Format(_json_lines, (".jsonl", ".ndjson"), rb'\{"image": ".*", "labels": \[.*\], "scores": \{'),
    "coco": Format(_coco, (".json",), rb'\{"info": \{"description": "laso tag"'),
    "label_studio": Format(_label_studio, (), rb'\[\n\{"predictions": \[\{"model_version": "laso tag"'),
}
