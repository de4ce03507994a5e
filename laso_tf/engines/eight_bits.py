"""SigLIP's image tower as an ONNX graph whose dense layers multiply 8-bit integers.

A transformer's activations have a few channels far larger than the rest, and rounding to their scale would wipe
the rest out. So a layer's inputs are centred, share their sizes with its weights, and are mixed by Hadamard
matrices, much as in SmoothRot (Czakó et al., 2025). The weights take all that back, so only the rounding differs.
"""

import functools
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import scipy.linalg

from laso_tf import blas
from laso_tf.engines.cpu_engines import OpenVinoEngine
from laso_tf.engines.graph import MICROSOFT, Dense
from laso_tf.engines.towers import TowerGraph
from laso_tf.networks.siglip_weights import Tower

_MIXED = 64  # Channels in one Hadamard matrix. No head may share one with another.
_PICTURES, _DISCS = 3, 300
_HEADROOM = 1.2  # The range of a layer's inputs, over the largest that those pictures give it.
_LEAST_GELU, _LEAST_SIZE = -0.17, 2.0
_CALIBRATED = ("query", "output", "fc1")
_TINY = 1e-6  # Keeps a token of zeros from being divided by 0.
_FIRST = "0"


class _Range(NamedTuple):
    low: float
    high: float


class _Balance(NamedTuple):
    """Layers that read `x` are given `_mixed((x − mean) / scale)` instead, which lies in `range`."""

    mean: np.ndarray
    scale: np.ndarray
    range: _Range

    @classmethod
    def of(cls, seen: np.ndarray, *kernels: np.ndarray) -> "_Balance":
        """From (tokens, width) inputs, and the kernels that read them."""
        mean, spread = seen.mean(axis=0), seen.std(axis=0)
        sizes = np.sqrt(sum(np.einsum("io,io->i", kernel, kernel) for kernel in kernels))
        scale = np.sqrt((spread + 1e-3 * spread.mean()) / (sizes + 1e-6))
        reach = _HEADROOM * float(np.abs(_mixed((seen - mean) / scale)).max())
        return cls(mean, scale, _Range(-reach, reach))

    def reading(self, layer: Dense) -> Dense:
        """The layer that gives the same results from the balanced inputs."""
        kernel, bias = layer
        return _mixed(kernel.T * self.scale).T, bias + self.mean @ kernel

    def writing(self, layer: Dense) -> Dense:
        """The layer whose outputs are balanced."""
        kernel, bias = layer
        return _mixed(kernel / self.scale), _mixed((bias - self.mean) / self.scale)


class EightBitGraph(TowerGraph):
    """For ONNX Runtime on any CPU, or for OpenVINO on one with VNNI.

    In the first block, the two layers that add to the tokens are not in 8 bits. That would raise the error of
    regions by a fifth, and by half for a thing before a plain background.
    """

    def __init__(self, tower: Tower, blank: np.ndarray, for_openvino: bool) -> None:
        self._seen = _calibration_inputs(tower, blank)
        with blas.one_thread():
            super().__init__(tower, blank, for_openvino)

    def _attention(self, x: str, block: str) -> str:
        graph = self.graph
        query, key, value, output = (
            self._layers[f"{block}.{part}"] for part in ("query", "key", "value", "output")
        )
        # An attention's weights sum to 1, so what is done to the values is done to its result.
        mixing = _Balance.of(self._seen[f"{block}.output"], output[0])
        balance = _Balance.of(self._seen[f"{block}.query"], query[0], key[0], value[0])
        y = self._balanced_norm(x, f"{block}.norm1", balance)
        q, k, v = (self._product(y, balance.reading(layer)) for layer in (query, key, mixing.writing(value)))
        y = graph.attention(q, k, v, self._tower.heads, self._width)
        if block == _FIRST:
            return graph.dense(y, mixing.reading(output))
        size = graph.node("Max", graph.node("ReduceMax", graph.node("Abs", y), axes=[-1]), _TINY)
        return self._by_token(y, size, _Range(-128 / 127, 1), mixing.reading(output))

    def _feed_forward(self, x: str, block: str) -> str:
        graph, fc1, fc2 = self.graph, self._layers[f"{block}.fc1"], self._layers[f"{block}.fc2"]
        balance = _Balance.of(self._seen[f"{block}.fc1"], fc1[0])
        y = self._product(self._balanced_norm(x, f"{block}.norm2", balance), balance.reading(fc1))
        if block == _FIRST:
            return graph.dense(graph.gelu(y), fc2)
        # GELU leaves large values as they are, so a token's size is known before it, and one pass does the rest.
        size = graph.node("Max", graph.node("ReduceMax", y, axes=[-1]), _LEAST_SIZE)
        return self._by_token(graph.gelu(y), size, _Range(_LEAST_GELU / _LEAST_SIZE, 1), fc2)

    def _balanced_norm(self, x: str, name: str, balance: _Balance) -> str:
        graph, (gain, shift) = self.graph, self._layers[name]
        y = graph.norm(x, gain / balance.scale, (shift - balance.mean) / balance.scale)
        y = graph.node("MatMul", graph.reshape(y, -1, _MIXED), _rotation())
        return graph.reshape(self._rounded(y, balance.range), -1, self._width)

    def _by_token(self, x: str, size: str, within: _Range, layer: Dense) -> str:
        """A dense layer that rounds each token to a scale of its own. `x / size` lies `within` a range."""
        graph, (kernel, bias) = self.graph, layer
        y = self._product(self._rounded(graph.node("Div", x, size), within), (kernel, 0 * bias))
        return graph.node("Add", graph.node("Mul", y, size), bias)

    def _rounded(self, x: str, to: _Range) -> str:
        """No image affects another. OpenVINO rounds to this range, and ONNX Runtime to that of the one image."""
        if not self.graph.is_for_openvino:
            return x
        step = (to.high - to.low) / 255
        zero = np.array(round(-to.low / step), np.uint8)
        return self.graph.node(
            "DequantizeLinear", self.graph.node("QuantizeLinear", x, step, zero), step, zero
        )

    def _product(self, x: str, layer: Dense) -> str:
        """Without VNNI, two products of a weight and a byte are added in 16 bits, so weights end at 64."""
        graph, (kernel, bias) = self.graph, layer
        whole, steps = _whole(kernel, 127 if graph.is_for_openvino else 64)
        if not graph.is_for_openvino:
            return graph.node("DynamicQuantizeMatMul", x, whole.T, steps, "", bias, domain=MICROSOFT)
        return graph.node("Add", graph.product(x, graph.node("DequantizeLinear", whole, steps, axis=0)), bias)


def _whole(kernel: np.ndarray, top: int) -> tuple[np.ndarray, np.ndarray]:
    """The (outputs, inputs) whole numbers from −`top` to `top`, and each output's step between them."""
    steps = np.maximum(kernel.max(axis=0), -kernel.min(axis=0)) / top + 1e-20
    scaled = kernel.T / steps[:, None]
    return np.rint(scaled, out=scaled).astype(np.int8), steps


@functools.cache
def _rotation() -> np.ndarray:
    signs = np.random.default_rng(0).choice([-1, 1], (_MIXED, 1))
    return (signs * scipy.linalg.hadamard(_MIXED) / _MIXED**0.5).astype(np.float32)


def _mixed(values: np.ndarray) -> np.ndarray:
    """A rotation of the last axis that spreads each channel evenly over its group."""
    return (values.reshape(-1, _MIXED) @ _rotation()).reshape(values.shape)


def _calibration_inputs(tower: Tower, blank: np.ndarray) -> Mapping[str, np.ndarray]:
    """The (tokens, width) inputs that dense layers get from generated pictures."""
    exact = TowerGraph(tower, blank)
    wanted = {name: x for name, x in exact.dense_inputs.items() if name.endswith(_CALIBRATED)}
    model, pictures = exact.for_openvino(wanted), _pictures(len(blank))
    model.reshape(list(pictures.shape))
    found = OpenVinoEngine(model, wide=True)(pictures)
    return {name: inputs.reshape(-1, inputs.shape[-1]) for name, inputs in found.items()}


def _pictures(size: int) -> np.ndarray:
    """Discs of all sizes that hide one another, which have much the statistics of photos."""
    rng, places = np.random.default_rng(0), np.arange(size) / size
    pictures = np.zeros((_PICTURES, size, size, 3))
    for picture in pictures:
        for radius in np.sort(0.018 * (1 - rng.random(_DISCS)) ** -0.8)[::-1]:
            is_inside = np.add.outer((places - rng.random()) ** 2, (places - rng.random()) ** 2) < radius**2
            picture[is_inside] = rng.uniform(20, 235) + rng.normal(0, 25, 3)
    return (pictures + rng.normal(0, 5, pictures.shape)).clip(0, 255).astype(np.uint8)
