"""CelebA: `list_attr_celeba` as text or CSV, with the splits in `list_eval_partition`."""

import dataclasses
import os
import re
from collections.abc import Sequence

from laso_tf.data.readers import table
from laso_tf.data.readers.annotations import Annotations, Source
from laso_tf.data.readers.document import Document
from laso_tf.data.readers.grid import read_grid
from laso_tf.data.split import PARTITIONS, split_named

SUFFIXES: tuple[str, ...] = (".txt", ".csv")

_COUNT_HEADER_ROW = re.compile(r"\s*\d+\s*\n.+\n\s*\S+(?:[ \t]+-?1)+[ \t]*(?:\n|$)")


def recognises(file: Document, source: Source) -> bool:
    return file.stem.lower().startswith("list_attr") or bool(_COUNT_HEADER_ROW.match(file.head()))


def read(files: Sequence[Document], source: Source) -> Annotations:
    grids = [read_grid(file, source) for file in files]
    for grid in grids:
        stated = next((row[0] for row in grid.preamble if len(row) == 1 and row[0].isdecimal()), None)
        if stated and stated != str(len(grid.rows)):
            source.note(f"{grid.file.name} announces {stated} rows, and has {len(grid.rows)}.")
    annotations = table.read_grids(grids, source)
    annotations.title = "CelebA"
    splits = _partition(source)
    for entry in annotations.entries:
        entry.split = splits.get(os.path.splitext(entry.names[0])[0], entry.split)
        entry.folder = "img_align_celeba"
    return annotations


def _partition(source: Source) -> dict[str, str]:
    nearby = [*source.documents, *source.beside("[Ee]val/list_eval_*"), *source.beside("list_eval_*")]
    file = next((file for file in nearby if file.stem.lower() == "list_eval_partition"), None)
    if file is None:
        return {}
    options = dataclasses.replace(source.options, image_column=None)
    splits = {}
    for line, row in read_grid(file, dataclasses.replace(source, options=options)).rows:
        if len(row) < 2 or not (split := PARTITIONS.get(row[-1]) or split_named(row[-1])):
            raise file.error("not an image followed by 0, 1 or 2. Mend the row.", line)
        splits[os.path.splitext(row[-2])[0]] = split
    source.note(f"The splits are those of {file.name}.")
    return splits
