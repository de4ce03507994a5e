"""A picture of retrievals: two sources and the image nearest to their result, each with its labels."""

import os
import textwrap
from collections.abc import Sequence

import matplotlib
import numpy as np
from PIL import Image, ImageDraw, ImageFont

from laso_tf.data import images
from laso_tf.data.labels import PRESENT
from laso_tf.data.split import Split

SYMBOLS = {"intersection": "∩", "union": "∪", "subtraction": "−"}
_TILE, _GAP, _CAPTION, _MARGIN = 160, 40, 52, 12


def draw(split: Split, names: Sequence[str], rows: Sequence[tuple[str, Sequence[int]]]) -> Image.Image:
    """One line for each `(operation, (a, b, retrieved))`, where those three are rows of `split`."""
    font = os.path.join(matplotlib.get_data_path(), "fonts", "ttf", "DejaVuSans.ttf")
    small, large = ImageFont.truetype(font, 11), ImageFont.truetype(font, 26)
    size = (3 * _TILE + 2 * _GAP + 2 * _MARGIN, len(rows) * (_TILE + _CAPTION) + _MARGIN)
    canvas = Image.new("RGB", size, "white")
    pen = ImageDraw.Draw(canvas)
    for line, (operation, shown) in enumerate(rows):
        top = _MARGIN + line * (_TILE + _CAPTION)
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
