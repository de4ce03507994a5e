"""The table formats that `tag` writes. Each writer takes the rows one at a time, and `convert` reads the text ones."""

import csv
import dataclasses
import functools
import itertools
import json
import os
import re
import shutil
import tempfile
import urllib.parse
from collections.abc import Callable, Iterable, Sequence
from typing import Any, TextIO

from laso_tf import storage
from laso_tf.clips import times
from laso_tf.data import images as image_files
from laso_tf.data import listing, pages
from laso_tf.data.readers.cells import escape_cell, join_labels
from laso_tf.data.readers.columns import SCORE_PREFIX, STATUS_COLUMNS, TIMES_COLUMN
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError
from laso_tf.tagger.prediction import Tags
from laso_tf.tagging import buckets

WRITER = "laso tag"
DOCUMENT_ROOT = "LABEL_STUDIO_LOCAL_FILES_DOCUMENT_ROOT"
_FRAME_SIDE = 640
_PARQUET_METADATA = {b"writer": WRITER.encode()}
_PARQUET_CELLS_AT_ONCE = 1 << 18


@dataclasses.dataclass(frozen=True)
class Format:
    """`recognises` says whether the file at a path began as one that `write` made."""

    write: Callable[[TextIO, Sequence[str], Iterable[Tags]], None]
    suffixes: tuple[str, ...]
    recognises: Callable[[str], bool]


def starts_with(pattern: bytes) -> Callable[[str], bool]:
    def matches(path: str) -> bool:
        with open(path, "rb") as file:
            return bool(re.match(pattern, file.read(1 << 16)))

    return matches


def choose(name: str | None, output: str | None, document_root: str = os.curdir) -> Format:
    if name == "label_studio":
        return dataclasses.replace(FORMATS[name], write=functools.partial(_label_studio, root=document_root))
    if name:
        return FORMATS[name]
    suffix = listing.suffix(buckets.without_secrets(output)) if output else ".csv"
    for candidate in FORMATS.values():
        if suffix in candidate.suffixes:
            return candidate
    raise UserError(
        f"{buckets.without_secrets(output or '')} does not say which format to write. "
        "End it in .csv, .jsonl, .json or .parquet, or pass --format. "
        "For a web page pass --gallery, and for sidecars --xmp."
    )


def document_root(images: str, given: str | None) -> str:
    """The folder that Label Studio's addresses start from: as given, else the current one if it can be."""
    given = (
        given or os.environ.get(DOCUMENT_ROOT) or os.environ.get(DOCUMENT_ROOT.removeprefix("LABEL_STUDIO_"))
    )
    root = given or os.curdir
    for resolve in (os.path.abspath, os.path.realpath):
        if listing.is_inside(resolve(images), resolve(root)):
            return resolve(root)
    if given:
        raise UserError(
            f"{images} is not under Label Studio's document root, {given}, so it could not show them. "
            "Move them there, or give another --document_root."
        )
    folder = os.path.abspath(images) if os.path.isdir(images) else os.path.dirname(os.path.abspath(images))
    return os.path.dirname(folder)  # Label Studio does not serve the root itself as a storage.


def _csv(file: TextIO, labels: Sequence[str], images: Iterable[Tags]) -> None:
    writer = csv.writer(file)
    writer.writerow(
        ["image", "labels", *(SCORE_PREFIX + label for label in labels), *STATUS_COLUMNS, TIMES_COLUMN]
    )
    for tags in images:
        scores = ("" if tags.error else f"{score:.4f}" for score in tags.scores.values())
        status = str(tags.unfamiliar).lower(), escape_cell(tags.error or "")
        when = escape_cell("; ".join(times.in_words(tags.times or {})))
        writer.writerow(
            [escape_cell(tags.image), escape_cell(join_labels(tags.labels)), *scores, *status, when]
        )


def _json_lines(file: TextIO, labels: Sequence[str], images: Iterable[Tags]) -> None:
    for tags in images:
        file.write(json.dumps(tags.as_row() | {"image": tags.image}, ensure_ascii=False) + "\n")


def _coco(file: TextIO, labels: Sequence[str], images: Iterable[Tags]) -> None:
    """One annotation for each label of an image, with its score. Its box is the image, as tools need one.

    Tools would fail on an image that cannot be read, so those are listed under `errors`.
    """
    ids = {label: number for number, label in enumerate(labels, 1)}
    categories = [{"id": number, "name": label, "supercategory": ""} for label, number in ids.items()]
    file.write(f'{{"info": {_json({"description": WRITER})},\n"licenses": [],\n')
    file.write(f'"categories": {_json(categories)},\n"images": [')
    with tempfile.TemporaryFile("w+") as annotations:
        errors = []
        number = count = 0
        for tags in images:
            name = tags.image.replace(os.sep, "/")  # Every system reads this separator.
            if tags.error:
                errors.append({"file_name": name, "error": tags.error})
                continue
            number += 1
            width, height = image_files.upright_size(image_files.read(tags.source))
            entry = {"id": number, "file_name": name, "width": width, "height": height}
            _item(file, number, entry | {"unfamiliar": tags.unfamiliar})
            box = {"bbox": [0, 0, width, height], "area": width * height, "iscrowd": 0, "segmentation": []}
            for label in tags.labels:
                count += 1
                annotation: dict[str, Any] = {"id": count, "image_id": number, "category_id": ids[label]}
                if tags.times:
                    annotation["times"] = tags.times[label]
                _item(annotations, count, {**annotation, **box, "score": tags.scores[label]})
        file.write('\n],\n"annotations": [')
        annotations.seek(0)
        shutil.copyfileobj(annotations, file)
    file.write(f'\n],\n"errors": {_json(errors)}}}\n')


def _label_studio(file: TextIO, labels: Sequence[str], images: Iterable[Tags], root: str = os.curdir) -> None:
    """Tasks with predictions for `<Choices name="choice" toName="image">`, from Label Studio's local storage."""
    file.write("[")
    for number, tags in enumerate((tags for tags in images if not tags.error), 1):
        choices = {
            "from_name": "choice",
            "to_name": "image",
            "type": "choices",
            "value": {"choices": tags.labels},
        }
        certainties = (score if label in tags.labels else 1 - score for label, score in tags.scores.items())
        prediction = {
            "model_version": WRITER,
            "score": round(min(certainties, default=1), 4),
            "result": [choices] if tags.labels else [],
        }
        data = {"image": _address(tags.source, root), "unfamiliar": tags.unfamiliar}
        if (
            tags.times is not None
        ):  # The project's interface shows images, so a clip's task holds its best frame.
            best = tags.picture(max(tags.scores, key=tags.scores.__getitem__))
            data["video"], data["image"] = data["image"], pages.thumbnail_url(best, _FRAME_SIDE)
            data["times"] = "; ".join(times.in_words(tags.times))
        _item(file, number, {"predictions": [prediction], "data": data})
    file.write("\n]\n")


def _address(image: ImageRef, root: str) -> str:
    name = image.name
    if image.path and image.length is None:  # A file of its own, which may have been reached through a link.
        is_inside = listing.is_inside(image.path, os.path.abspath(root))
        name = os.path.relpath(image.path if is_inside else os.path.realpath(image.path), root)
    return "/data/local-files/?d=" + urllib.parse.quote(os.fsencode(name.replace(os.sep, "/")))


def _item(file: TextIO, number: int, item: Any) -> None:
    file.write(("\n" if number == 1 else ",\n") + _json(item))


def _json(content: Any) -> str:
    """In ASCII, because pycocotools reads a file in the system's encoding, which on Windows is not UTF-8."""
    return json.dumps(content)


def _parquet(file: TextIO, labels: Sequence[str], images: Iterable[Tags]) -> None:
    import pyarrow as pa
    import pyarrow.parquet

    columns = {
        "image": pa.string(),
        "labels": pa.list_(pa.string()),
        "scores": pa.struct([(label, pa.float64()) for label in labels]),
        "unfamiliar": pa.bool_(),
        "error": pa.string(),
        "times": pa.list_(pa.struct({"label": pa.string(), "start": pa.float64(), "end": pa.float64()})),
    }
    schema, rows = pa.schema(columns, metadata=_PARQUET_METADATA), map(Tags.as_row, images)
    with pyarrow.parquet.ParquetWriter(file.buffer, schema) as writer:
        while group := list(itertools.islice(rows, _PARQUET_CELLS_AT_ONCE // (len(labels) + len(columns)))):
            writer.write_table(pa.Table.from_pylist(group, schema))


def _is_parquet(path: str) -> bool:
    if not (storage.is_remote(path) or starts_with(b"PAR1")(path)):
        return False
    import pyarrow.parquet

    files, inner = buckets.open_bucket(path) if storage.is_remote(path) else (None, path)
    try:
        return bool(pyarrow.parquet.read_schema(inner, filesystem=files).metadata == _PARQUET_METADATA)
    except (ValueError, OSError):
        return False


PARQUET = Format(_parquet, (".parquet",), _is_parquet)
FORMATS = {
    "csv": Format(_csv, (".csv",), starts_with(rb'image,labels,("?score:|unfamiliar,error)')),
    "jsonl": Format(
        _json_lines, (".jsonl", ".ndjson"), starts_with(rb'\{"image": ".*", "labels": \[.*\], "scores": \{')
    ),
    "coco": Format(_coco, (".json",), starts_with(rb'\{"info": \{"description": "laso tag"')),
    "label_studio": Format(
        _label_studio, (), starts_with(rb'\[\n\{"predictions": \[\{"model_version": "laso tag"')
    ),
    "parquet": PARQUET,
}
