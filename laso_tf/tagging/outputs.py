"""The tables that `tag` writes, and the care with which any result takes an earlier one's place.

Each writer takes the images one at a time, and `convert` reads them all. A file is replaced only if laso wrote
exactly that content, which the cache remembers. One that laso wrote and someone may since have edited is kept
under another name. Any other is refused.
"""

import contextlib
import csv
import dataclasses
import glob
import hashlib
import io
import itertools
import json
import os
import pathlib
import re
import shutil
import struct
import tempfile
import urllib.parse
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from typing import Any, TextIO

from PIL import ExifTags, Image

from laso_tf import progress, storage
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


def check(path: str, signatures: Collection[bytes]) -> None:
    """Refuses, before the work is done, a file whose start matches none of these patterns."""
    if storage.is_remote(path):
        raise UserError(f"{path} is not on this machine. Write to a local file, and copy it.")
    if not os.path.exists(path):
        return
    if os.path.isfile(path):
        with open(path, "rb") as file:
            start = file.read(1 << 16)
        if not start or any(re.match(signature, start) for signature in signatures):
            return
    raise UserError(f"{path} exists, and is not an earlier result of this command. Choose another name.")


@contextlib.contextmanager
def writing(path: str, cache_folder: str) -> Iterator[TextIO]:
    """The file appears whole or not at all. Call `check` first."""
    path = os.path.realpath(path) if os.path.islink(path) else path
    with storage.replacing(path) as file:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        try:
            yield text
        finally:
            text.detach()
        file.flush()
        record = _record(file.name, cache_folder)
        record.parent.mkdir(parents=True, exist_ok=True)
        record.touch()
        if os.path.isfile(path) and os.path.getsize(path) and not _record(path, cache_folder).exists():
            backup = next(name for n in itertools.count(1) if not os.path.exists(name := f"{path}.{n}.bak"))
            os.replace(path, backup)
            progress.note(f"{path} may have been edited since laso wrote it, so it is kept as {backup}.")
    for abandoned in glob.glob(f"{glob.escape(path)}.{'[0-9a-f]' * 8}.partial"):  # By a run that was killed.
        os.remove(abandoned)


def _record(path: str, cache_folder: str) -> pathlib.Path:
    with open(path, "rb") as file:
        return pathlib.Path(cache_folder, "written", hashlib.file_digest(file, "sha256").hexdigest())
