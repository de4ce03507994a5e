"""How an ONNX or LiteRT file stores a tagger's large weights: in float16 where they fit, and otherwise in 8 bits."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

WEIGHTS, DYNAMIC, NONE = KINDS = ("weights", "dynamic", "none")
LARGE = 1 << 14  # Values in a weight from which it is worth compressing.
_BUDGET = 125e6  # Bytes, for all the large weights.
_DYNAMIC_FLOAT_SHARE = 1 / 3


class Weight(NamedTuple):
    """`is_kernel`: whether it is that of a dense layer or a convolution of the backbone. No other gets 8 bits."""

    values: np.ndarray
    is_kernel: bool


def storage_types(weights: Sequence[Weight], kind: str) -> list[type]:
    """For each of the large weights, in the order of the layers, `np.float32`, `np.float16` or `np.int8`.

    The first layers keep float16, since rounding hurts most there: in SigLIP, the first third causes two thirds
    of the squared error.
    """
    if kind == NONE:
        return [np.float32] * len(weights)
    in_kernels = sum(weight.values.size for weight in weights if weight.is_kernel)
    in_others = sum(weight.values.size for weight in weights if not weight.is_kernel)
    spare_bytes = _BUDGET - in_kernels - 2 * in_others
    if kind == DYNAMIC:
        spare_bytes = min(spare_bytes, _DYNAMIC_FLOAT_SHARE * in_kernels)
    types: list[type] = []
    for values, is_kernel in weights:
        spare_bytes -= values.size if is_kernel else 0
        if is_kernel and spare_bytes < 0:
            types.append(np.int8)
        else:
            types.append(np.float16 if np.abs(values).max() <= np.finfo(np.float16).max else np.float32)
    return types


def in_eight_bits(kernel: np.ndarray, output_axis: int) -> tuple[np.ndarray, np.ndarray]:
    """Whole numbers from −127 to 127 in the kernel's shape, and the (outputs,) scales that restore it."""
    other_axes = tuple(np.delete(np.arange(kernel.ndim), output_axis))
    scales = np.abs(kernel).max(axis=other_axes, keepdims=True) / 127 + 1e-20
    return np.rint(kernel / scales).astype(np.int8), scales.ravel()
