"""The VGG Image Annotator, versions 1 and 2: a project, or its annotations as JSON or CSV."""

import collections
from collections.abc import Iterator, Sequence
from typing import Any

from laso_tf.data import listing
from laso_tf.data.readers.annotations import Annotations, Entry, Source, questions_among, scalar
from laso_tf.data.readers.document import Document
from laso_tf.data.readers.grid import read_grid, word

SUFFIXES: tuple[str, ...] = (".json", ".csv")


def recognises(file: Document, source: Source) -> bool:
    if file.suffix == ".csv":
        return "regionshapeattributes" in word(file.head()[:2000])
    first = next(iter(_images(file.json)), None)
    return isinstance(first, dict) and "filename" in first and "regions" in first


def read(files: Sequence[Document], source: Source) -> Annotations:
    given: list[tuple[Entry, dict[str, list[str]]]] = []
    for file in files:
        try:
            for name, attributes in (_from_csv if file.suffix == ".csv" else _from_json)(file, source):
                values: dict[str, list[str]] = collections.defaultdict(list)
                for attribute, value in (pair for group in attributes for pair in group.items()):
                    values[attribute] += _values(value)
                given.append((Entry([name], file), values))
        except (KeyError, TypeError, AttributeError) as error:
            raise file.error(f"not VIA's annotations ({error!r}). Export them again.") from error
    choices = collections.defaultdict(set)
    for _, values in given:
        for attribute, found in values.items():
            choices[attribute].update(found)
    chosen = _chosen({name: found for name, found in choices.items() if found}, files[0], source)
    questions = [name for name in questions_among(choices) if name in chosen]
    annotations = Annotations("VIA annotations", entries=[entry for entry, _ in given])
    for entry, values in given:
        entry.present = [label for name in chosen if name not in questions for label in values.get(name, ())]
        for name in questions:
            for answer in values.get(name, ()):
                entry.answer({name: answer})
    annotations.close_questions(is_list=len(questions) < len(chosen))
    return annotations


def _images(content: Any) -> list[Any]:
    images = content.get("_via_img_metadata", content) if isinstance(content, dict) else content
    return list(images.values()) if isinstance(images, dict) else images if isinstance(images, list) else []


def _from_json(file: Document, source: Source) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    for image in _images(file.json):
        regions = image["regions"] or []
        regions = regions.values() if isinstance(regions, dict) else regions  # Version 1 numbers them.
        own = image.get("file_attributes") or {}
        yield scalar(image["filename"]), [own, *(region["region_attributes"] for region in regions if region)]


def _from_csv(file: Document, source: Source) -> Iterator[tuple[str, list[dict[str, Any]]]]:
    grid = read_grid(file, source)
    columns = [
        grid.column(grid.index_of(name)) for name in ("filename", "file_attributes", "region_attributes")
    ]
    grid.check_quotes(range(len(grid.header)))
    by_image: dict[str, list[dict[str, Any]]] = collections.defaultdict(list)
    for (line, _), name, *cells in zip(grid.rows, *columns, strict=True):
        by_image[name] += [file.parse_json(cell, line) for cell in cells if cell]
    yield from by_image.items()


def _values(value: Any) -> list[str]:
    """Checkboxes come as an object of their options, and every other kind of attribute as text."""
    values = [option for option, is_on in value.items() if is_on] if isinstance(value, dict) else [value]
    return [text for found in values if found is not None and (text := scalar(found))]


def _chosen(choices: dict[str, set[str]], file: Document, source: Source) -> list[str]:
    """The attributes that hold labels. Of several, any may be a remark or a property instead."""
    names = listing.some([repr(name) for name in choices], 12)
    chosen = list(source.options.label_columns)
    if absent := [name for name in chosen if name not in choices]:
        raise file.error(f"no image has the attribute {absent[0]!r}. Give --label_columns some of {names}.")
    if not chosen and len(choices) - len(questions_among(choices)) > 1:
        raise file.error(
            f"the labels may be in any of the attributes {names}. Say which with --label_columns."
        )
    if chosen := chosen or list(choices):
        source.note(f"The labels are those of {listing.some([repr(name) for name in chosen], 12)}.")
    return chosen
