"""A run's example retrievals, with their thumbnails."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from laso_tf.data.labels import PRESENT
from laso_tf.evaluation.evaluator import evaluation_images
from laso_tf.evaluation.examples import COMPOUND, SYMBOLS
from laso_tf.pages import thumbnail_url
from laso_tf.runs.run import Run

_SIDE = 180


@dataclasses.dataclass(frozen=True)
class Picture:
    """An image with its labels of the scored group, and the sign that stands after it in the formula."""

    name: str
    url: str
    labels: list[str]
    sign: str


def build(run: Run, examples: Sequence[Mapping[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    """The examples by title, each with its `pictures`: the sources and then the retrieved image."""
    split = evaluation_images(run).split
    row_of, names = {image_id: row for row, image_id in enumerate(split.ids)}, np.array(run.seen + run.unseen)
    galleries: dict[str, list[dict[str, Any]]] = {}
    for example in examples:
        operation, group = example["operation"], getattr(run, example["labels"])
        signs = ["− (", "∩", ") →", ""] if operation == COMPOUND else [SYMBOLS[operation], "→", ""]
        pictures = []
        for image_id, sign in zip([*example["sources"], example["retrieved"]], signs, strict=True):
            image, held = split.images[row_of[image_id]], names[split.labels[row_of[image_id]] == PRESENT]
            url = thumbnail_url(image, _SIDE)
            pictures.append(Picture(image.name, url, [str(name) for name in held if name in group], sign))
        formula = "A \\ (B ∩ C)" if operation == COMPOUND else operation.capitalize()
        galleries.setdefault(f"{formula}, {example['labels']} labels", []).append(
            {**example, "pictures": pictures}
        )
    return galleries
