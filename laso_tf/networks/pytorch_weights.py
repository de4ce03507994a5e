"""What networks trained in PyTorch share: their input statistics and the layout of their weights."""

import math
from typing import Any

import numpy as np
import safetensors

_IMAGENET_MEAN = np.array([0.485, 0.456, 0.406])
_IMAGENET_STD = np.array([0.229, 0.224, 0.225])


def imagenet_scaling() -> Any:
    """A Keras layer that maps RGB in 0–255 to ImageNet's standard scores."""
    import keras  # The rest of this module works without it.

    scale, offset = 1 / (255 * _IMAGENET_STD), -_IMAGENET_MEAN / _IMAGENET_STD
    return keras.layers.Rescaling(scale.tolist(), offset.tolist())


def read(path: str, prefix: str = "", without: str | None = None) -> dict[str, np.ndarray]:
    """The tensors of a safetensors file whose names follow `prefix`, with kernels in Keras's order of axes."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            names = [name for name in file.keys() if name.startswith(prefix) and name != without]  # noqa: SIM118
            tensors = {name.removeprefix(prefix): file.get_tensor(name) for name in names}
    except safetensors.SafetensorError as error:
        raise ValueError(f"it is not a safetensors file ({error})") from error
    axes = {2: (1, 0), 4: (2, 3, 1, 0)}
    return {
        name: value.transpose(axes[value.ndim]) if name.endswith("weight") and value.ndim in axes else value
        for name, value in tensors.items()
    }


def resized(positions: np.ndarray, side: int, align_corners: bool = False) -> np.ndarray:
    """The (tokens, width) position table of a square grid, for a grid of another side.

    This is PyTorch's bicubic resize: a = −0.75, where TensorFlow and Pillow use −0.5.
    """
    old = math.isqrt(len(positions))
    centres = np.linspace(0, old - 1, side) if align_corners else (np.arange(side) + 0.5) * old / side - 0.5
    taps = np.floor(centres)[:, None] + np.arange(-1, 3)
    d = np.abs(taps - centres[:, None])
    weights = np.where(d <= 1, (1.25 * d - 2.25) * d**2 + 1, -0.75 * (((d - 5) * d + 8) * d - 4))
    matrix = np.zeros((side, old))
    np.add.at(matrix, (np.arange(side)[:, None], taps.clip(0, old - 1).astype(int)), weights)
    grid = np.einsum("ia,jb,abc->ijc", matrix, matrix, positions.reshape(old, old, -1), optimize=True)
    return grid.reshape(side * side, -1)
