"""Random turns, crops and flips, in the amounts that the LaSO authors' code uses."""

import numpy as np
from PIL import Image

from laso_tf.data import images

MAX_DEGREES = 10.0
MIN_AREA = 0.7


def load_augmented(content: bytes, size: int, rng: np.random.Generator) -> np.ndarray:
    """A random view of an image, as (size, size, 3) uint8."""
    side = round(size / np.sqrt(MIN_AREA))  # Large enough that the smallest crop is not enlarged.
    crop = side * np.sqrt(rng.uniform(MIN_AREA, 1))
    angle = np.radians(rng.uniform(-MAX_DEGREES, MAX_DEGREES))
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    to_source = turn @ np.diag([rng.choice([-1, 1]), 1]) * crop / size
    centre = side / 2 + rng.uniform(-1, 1, 2) * (side - crop) / 2
    affine = np.column_stack([to_source, centre - to_source @ [size / 2, size / 2]])
    view = Image.fromarray(images.load(content, side)).transform(
        (size, size),
        Image.Transform.AFFINE,
        affine.ravel().tolist(),
        Image.Resampling.BILINEAR,
        fillcolor="gray",
    )
    return np.asarray(view)
