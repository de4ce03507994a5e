"""Generated scenes of coloured shapes: a multi-label dataset that needs no download."""

import io
import itertools
from collections.abc import Iterator

import numpy as np
from PIL import Image, ImageDraw

from laso_tf.data.dataset import Dataset, write_dataset
from laso_tf.data.records import Record

_COLOURS = {
    "red": (220, 50, 47),
    "yellow": (240, 200, 30),
    "green": (50, 170, 70),
    "cyan": (40, 200, 220),
    "blue": (50, 80, 230),
    "purple": (180, 70, 200),
    "white": (240, 240, 240),
}
_SHAPES = ("disc", "triangle", "cross", "ring")
_OBJECTS = list(itertools.product(_COLOURS, _SHAPES))
LABELS = tuple(f"{colour} {shape}" for colour, shape in _OBJECTS)
UNSEEN = ("red ring", "yellow cross", "green triangle", "cyan disc")
"""Each one's colour and shape occur among the other labels, but never together."""

_SIDE, _GRID = 96, 3


def generate(path: str, training: int, validation: int, seed: int = 0) -> Dataset:
    """Writes a dataset of scenes with two to four objects each."""
    counts = {"train": training, "validation": validation}
    splits = {
        split: _scenes(split, count, np.random.default_rng([seed, number]))
        for number, (split, count) in enumerate(counts.items())
    }
    return write_dataset(path, LABELS, splits)


def _scenes(split: str, count: int, rng: np.random.Generator) -> Iterator[Record]:
    for number in range(count):
        labels = rng.choice(len(LABELS), rng.integers(2, 5), replace=False)
        image = Image.new("RGB", (_SIDE, _SIDE), tuple(rng.integers(15, 70, 3)))
        for label, cell in zip(labels, rng.permutation(_GRID**2), strict=False):
            centre = (np.array(divmod(cell, _GRID)) + 0.5) * _SIDE / _GRID + rng.uniform(-3, 3, 2)
            colour, shape = _OBJECTS[label]
            _draw(ImageDraw.Draw(image), colour, shape, centre, rng)
        encoded = io.BytesIO()
        image.save(encoded, "PNG")
        name = f"{split}-{number:05d}"
        yield Record(encoded.getvalue(), f"{name}.png", name, _SIDE, _SIDE, sorted(labels))


def _draw(
    pen: ImageDraw.ImageDraw, colour: str, shape: str, centre: np.ndarray, rng: np.random.Generator
) -> None:
    fill = tuple(np.clip(_COLOURS[colour] + rng.integers(-15, 16, 3), 0, 255))
    radius, turn, (x, y) = rng.uniform(10, 13), rng.uniform(-20, 20), centre
    if shape == "disc":
        pen.circle((x, y), radius, fill)
    elif shape == "ring":
        pen.circle((x, y), radius, outline=fill, width=4)
    elif shape == "triangle":
        pen.regular_polygon((x, y, 1.15 * radius), 3, turn, fill)
    else:
        for angle in np.radians([turn, turn + 90]):
            reach = radius * np.array([np.cos(angle), np.sin(angle)])
            pen.line([*(centre - reach), *(centre + reach)], fill, 6)
