"""Photos of one colour with noise, which even a random backbone tells apart."""

import numpy as np
from PIL import Image

COLOURS = {"red": (220, 30, 30), "green": (30, 200, 40), "blue": (30, 40, 220), "grey": (128, 128, 128)}
COUNTS = {"red": 6, "green": 6, "blue": 6, "grey": 22}


def make(folder):
    folder.mkdir(parents=True)
    rng = np.random.default_rng(0)
    for name, colour in COLOURS.items():
        for number in range(COUNTS[name]):
            pixels = rng.normal(colour, 12, (24, 32, 3)).clip(0, 255).astype(np.uint8)
            Image.fromarray(pixels).save(folder / f"{name}{number}.png")
    return folder


def first(folder, colour, count=3):
    return [folder / f"{colour}{number}.png" for number in range(count)]
