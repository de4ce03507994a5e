"""One JSON object per image, as JSON Lines or a list: what `laso tag` and Label Studio's JSON-MIN write."""

from collections.abc import Iterator, Sequence
from typing import Any

from laso_tf.data.readers.annotations import Annotations, Entry, Source, scalar
from laso_tf.data.readers.cells import labels_of_json
from laso_tf.data.readers.document import Document
from laso_tf.data.split import split_named

SUFFIXES: tuple[str, ...] = (".jsonl", ".ndjson", ".json")

_IMAGE_KEYS = ("image", "file_name", "filename", "file", "path", "image_path")
_LABEL_KEYS = ("labels", "tags", "label", "choice", "choices", "classes", "class")


def recognises(file: Document, source: Source) -> bool:
    _, first = next(_objects(file), (0, None))
    return isinstance(first, dict) and bool(_key(first, _IMAGE_KEYS) and _key(first, _LABEL_KEYS))


def read(files: Sequence[Document], source: Source) -> Annotations:
    annotations = Annotations("JSON tags")
    declared: dict[str, Any] = {}
    for file in files:
        for place, item in _objects(file):
            try:
                entry = Entry([scalar(item[_key(item, _IMAGE_KEYS) or "image"])], file)
                labels = item.get(_key(item, _LABEL_KEYS))
                if labels is None:
                    entry.is_list = False
                else:
                    entry.present = labels_of_json(labels)
                entry.split = split_named(str(item.get("split", "")))
                if isinstance(item.get("scores"), dict):
                    declared |= item["scores"]
            except (KeyError, TypeError, AttributeError, IndexError) as error:
                raise file.error(
                    f'{place} is not of the form {{"image": "a.jpg", "labels": ["cat"]}}. Mend it.'
                ) from error
            annotations.entries.append(entry)
    annotations.declared = [name.strip() for name in declared]
    return annotations


def _key(item: dict[str, Any], keys: Sequence[str]) -> str | None:
    return next((key for key in keys if key in item), None)


def _objects(file: Document) -> Iterator[tuple[str, Any]]:
    if file.suffix == ".json":
        items = file.json if isinstance(file.json, list) else [file.json]
        yield from ((f"item {number}", item) for number, item in enumerate(items, 1))
        return
    for number, line in enumerate(file.text().split("\n"), 1):
        if line.strip():
            yield f"line {number}", file.parse_json(line, number)
