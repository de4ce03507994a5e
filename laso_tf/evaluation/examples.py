"""Retrievals to look at: choosing them, and drawing them with their labels."""

import os
import textwrap
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from laso_tf.data import images, pairs
from laso_tf.data.labels import OPERATIONS, PRESENT, combine
from laso_tf.data.split import Split
from laso_tf.evaluation import retrieval
from laso_tf.evaluation.protocols import ScoredImages

COMPOUND = "compound"
"""The paper's `A \\\\ (B ∩ C)`: A without what B and C have in common."""

_SAMPLE, _SHOWN = 400, 3

Apply = Callable[[str, np.ndarray, np.ndarray], np.ndarray]
SYMBOLS = {"intersection": "∩", "union": "∪", "subtraction": "−"}
_TILE, _GAP, _CAPTION, _MARGIN, _TITLE = 160, 40, 52, 12, 36


def choose(
    pool: ScoredImages, apply: Apply, ids: Sequence[str], names: Sequence[str]
) -> Iterator[dict[str, Any]]:
    """Rows with `operation`, `outcome`, the `sources` and `retrieved` ids, the `expected` labels and the `iou`."""
    sharing, rng = pairs.SharingPairs(pool.labels), np.random.default_rng(0)
    if not sharing or len(pool.labels) < 4:
        return
    for operation in (*OPERATIONS, COMPOUND):
        sources = np.unique(
            _triples(pool, sharing, rng) if operation == COMPOUND else sharing.draw(_SAMPLE, rng), axis=0
        )
        sources = rng.permutation(sources)
        expected = _evaluate(combine, operation, pool.labels, sources)
        # A result that is empty, or is simply A's own labels, would show nothing about the operator.
        telling = (expected == PRESENT).any(axis=1) & (expected != pool.labels[sources[:, 0]]).any(axis=1)
        sources, expected = sources[telling], expected[telling]
        if not len(sources):
            continue
        found = retrieval.nearest(
            _evaluate(apply, operation, pool.features, sources), pool.features, sources, 1
        )[:, 0]
        ious = retrieval.iou(expected, pool.labels[found])
        order = np.argsort(-ious, kind="stable")
        successes, failures = order[ious[order] > 0.5][:_SHOWN], order[ious[order] <= 0.5][::-1][: _SHOWN - 1]
        for outcome, chosen in (("success", successes), ("failure", failures)):
            for query in chosen:
                yield {
                    "operation": operation,
                    "outcome": outcome,
                    "sources": [ids[row] for row in sources[query]],
                    "retrieved": ids[found[query]],
                    "expected": [
                        names[label] for label in np.flatnonzero(expected[query] == PRESENT).tolist()
                    ],
                    "iou": float(ious[query]),
                }


def _evaluate(apply: Apply, operation: str, values: np.ndarray, sources: np.ndarray) -> np.ndarray:
    a, *others = values[sources.T]
    if operation == COMPOUND:
        return apply("subtraction", a, apply("intersection", *others))
    return apply(operation, a, *others)


def _triples(pool: ScoredImages, sharing: pairs.SharingPairs, rng: np.random.Generator) -> np.ndarray:
    """Three different images, where A holds a label that B and C share."""
    triples = []
    for b, c in sharing.draw(_SAMPLE, rng):
        shared = rng.choice(np.flatnonzero((pool.labels[b] == PRESENT) & (pool.labels[c] == PRESENT)))
        if (a := rng.choice(np.flatnonzero(pool.labels[:, shared] == PRESENT))) not in (b, c):
            triples.append((a, b, c))
    return np.array(triples, int).reshape(-1, 3)


def draw(
    title: str, split: Split, names: Sequence[str], rows: Sequence[tuple[str, Sequence[int]]]
) -> Image.Image:
    """One line for each `(operation, (a, b, retrieved))`, where those three are rows of `split`.

    The `title` says how the lines were chosen.
    """
    font = os.path.join(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    small, large = ImageFont.truetype(font, 11), ImageFont.truetype(font, 26)
    size = (3 * _TILE + 2 * _GAP + 2 * _MARGIN, len(rows) * (_TILE + _CAPTION) + _MARGIN + _TITLE)
    canvas = Image.new("RGB", size, "white")
    pen = ImageDraw.Draw(canvas)
    pen.text((_MARGIN, _MARGIN), textwrap.fill(title, 90, max_lines=2), "black", small)
    for line, (operation, shown) in enumerate(rows):
        top = _MARGIN + _TITLE + line * (_TILE + _CAPTION)
        for column, (row, sign) in enumerate(zip(shown, (SYMBOLS[operation], "→", ""), strict=True)):
            left = _MARGIN + column * (_TILE + _GAP)
            canvas.paste(Image.fromarray(images.load(split.images[row].read(), _TILE)), (left, top))
            caption = ", ".join(
                names[label] for label in np.flatnonzero(split.labels[row] == PRESENT).tolist()
            )
            pen.text(
                (left, top + _TILE + 2),
                textwrap.fill(caption, 30, max_lines=3, placeholder=" …"),
                "black",
                small,
            )
            pen.text((left + _TILE + _GAP / 2, top + _TILE / 2), sign, "black", large, "mm")
    return canvas
