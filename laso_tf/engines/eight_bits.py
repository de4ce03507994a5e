"""The blocks of a `transformer.encoder` as an ONNX graph whose dense layers multiply 8-bit integers.

A transformer's activations have a few channels far larger than the rest, and rounding to their scale would wipe
the rest out. So a layer's inputs are centred, share their sizes with its weights, and are mixed by Hadamard
matrices, much as in SmoothRot (Czakó et al., 2025). The weights take all that back, so only the rounding differs.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

import keras
import numpy as np
import onnx
import scipy.linalg
from onnx import helper, numpy_helper

from laso_tf.networks import transformer

TOKENS = "tokens"
_MIXED = 64  # Channels in one Hadamard matrix. No head may share one with another.
_PICTURES, _DISCS = 3, 300
_HEADROOM = 1.4  # The range of a layer's inputs, over the largest that those pictures give it.
_LEAST_GELU, _LEAST_SIZE = -0.17, 2.0
_MICROSOFT = "com.microsoft"

Dense = tuple[np.ndarray, np.ndarray]
"""A kernel and a bias."""


class _Layer(NamedTuple):
    """A dense layer, with the least and the largest input that it expects."""

    kernel: np.ndarray
    bias: np.ndarray
    low: float
    high: float


def split(model: keras.Model, for_openvino: bool) -> tuple[keras.Model, bytes, keras.Model]:
    """What comes before the 8-bit blocks, those blocks, and what comes after. They hand on `TOKENS`.

    The blocks are for ONNX Runtime on any CPU, or for OpenVINO on one with VNNI.
    """
    start, end = (model.get_layer(name).input for name in ("0.norm1", "norm"))
    attentions = [layer for layer in model.layers if isinstance(layer, transformer.Attention)]
    blocks = range(len(attentions))
    names = [f"{block}.{part}" for block in blocks for part in ("query", "output", "fc1")]
    probe = keras.Model(model.input, {name: model.get_layer(name).input for name in names})
    inputs = {name: np.asarray(each) for name, each in probe(_pictures(model.input.shape[1])).items()}
    graph, x = _Graph(for_openvino), TOKENS
    for block in blocks:
        assert model.get_layer(f"{block}.fc1").activation is transformer.tanh_gelu
        weights = {
            part: model.get_layer(f"{block}.{part}").get_weights()
            for part in ("norm1", "query", "key", "value", "output", "norm2", "fc1", "fc2")
        }
        seen = {part: inputs[f"{block}.{part}"] for part in ("query", "output", "fc1")}
        x = _block(graph, x, weights, seen, attentions[block].heads, is_first=not block)
    blocks_model = graph.finished(x, (1, *start.shape[1:]))
    return keras.Model(model.input, {TOKENS: start}), blocks_model, keras.Model(end, model.output)


def _block(
    graph: "_Graph",
    x: str,
    weights: Mapping[str, Any],
    seen: Mapping[str, np.ndarray],
    heads: int,
    is_first: bool,
) -> str:
    """`seen` are some inputs of three of its dense layers.

    In the first block, the two layers that add to the tokens are not in 8 bits, which would raise the error of
    SigLIP's regions by 40%. With bfloat16 the other two cost little more, and spare pictures with plain areas.
    """
    normed = graph.exact if is_first and graph.is_for_openvino else graph.dense
    # An attention's weights sum to 1, so what is done to the values is done to its result.
    mean, scale, output = _balanced(weights["output"], seen["output"])
    kernel, bias = weights["value"]
    value = _mixed(kernel / scale), _mixed((bias - mean) / scale)
    parts = weights["query"], weights["key"], value
    joined = np.hstack([part[0] for part in parts]), np.hstack([part[1] for part in parts])
    y = normed(*_normed(graph, x, weights["norm1"], joined, seen["query"]))
    y = graph.node("MultiHeadAttention", *graph.thirds(y), num_heads=heads, scale=1.0, domain=_MICROSOFT)
    x = graph.node("Add", x, (graph.exact if is_first else graph.dense)(y, output))
    y = normed(*_normed(graph, x, weights["norm2"], weights["fc1"], seen["fc1"]))
    y = graph.node("FastGelu", y, domain=_MICROSOFT)
    kernel, bias = weights["fc2"]
    fc2 = _Layer(kernel, bias, low=_LEAST_GELU / _LEAST_SIZE, high=1)
    if is_first:
        return graph.node("Add", x, graph.exact(y, fc2))
    # One scale for all tokens loses too much here, so each has its own.
    size = graph.node("Max", graph.node("ReduceMax", y, axes=[-1]), np.array(_LEAST_SIZE))
    y = graph.dense(graph.node("Div", y, size), fc2._replace(bias=0 * bias))
    return graph.node("Add", x, graph.node("Add", graph.node("Mul", y, size), bias))


def _normed(graph: "_Graph", x: str, norm: Dense, dense: Dense, seen: np.ndarray) -> tuple[str, _Layer]:
    """The input of a dense layer that follows a norm, and the layer to give it to."""
    (gain, shift), (mean, scale, balanced) = norm, _balanced(dense, seen)
    y = graph.node("LayerNormalization", x, gain / scale, (shift - mean) / scale, epsilon=transformer.EPSILON)
    y = graph.node("MatMul", graph.node("Reshape", y, np.array([-1, _MIXED])), _mixed(np.eye(_MIXED)))
    return graph.node("Reshape", y, np.array([1, -1, len(gain)])), balanced


def _balanced(dense: Dense, seen: np.ndarray) -> tuple[np.ndarray, np.ndarray, _Layer]:
    """A mean, a scale, and the layer that gives the same results from `_mixed((inputs − mean) / scale)`."""
    kernel, bias = dense
    mean, spread = seen.mean(axis=(0, 1)), seen.std(axis=(0, 1))
    scale = np.sqrt((spread + 1e-3 * spread.mean()) / (np.linalg.norm(kernel, axis=1) + 1e-6))
    reach = _HEADROOM * np.abs(_mixed((seen - mean) / scale)).max()
    return mean, scale, _Layer(_mixed(kernel.T * scale).T, bias + mean @ kernel, -reach, reach)


def _mixed(values: np.ndarray) -> np.ndarray:
    """A rotation of the last axis that spreads each channel evenly over its group."""
    signs = np.random.default_rng(0).choice([-1, 1], (_MIXED, 1))
    rotation = signs * scipy.linalg.hadamard(_MIXED) / _MIXED**0.5
    return (values.reshape(-1, _MIXED) @ rotation).reshape(values.shape)


def _pictures(size: int) -> np.ndarray:
    """Discs of all sizes that hide one another, which have much the statistics of photos."""
    rng, (y, x) = np.random.default_rng(0), np.mgrid[:size, :size] / size
    pictures = np.zeros((_PICTURES, size, size, 3))
    for picture in pictures:
        for radius in np.sort(0.018 * (1 - rng.random(_DISCS)) ** -0.8)[::-1]:
            is_inside = np.hypot(y - rng.random(), x - rng.random()) < radius
            picture[is_inside] = rng.uniform(20, 235) + rng.normal(0, 25, 3)
    return (pictures + rng.normal(0, 5, pictures.shape)).clip(0, 255).astype(np.float32)


class _Graph:
    """An ONNX graph under construction. A tensor is its name, and an array becomes a constant."""

    def __init__(self, for_openvino: bool) -> None:
        self.is_for_openvino = for_openvino
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def node(self, kind: str, *inputs: str | np.ndarray, **settings: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        self._nodes.append(helper.make_node(kind, names, [output := f"node{len(self._nodes)}"], **settings))
        return output

    def thirds(self, x: str) -> list[str]:
        outputs = [f"{x}.{part}" for part in range(3)]
        self._nodes.append(helper.make_node("Split", [x], outputs, axis=-1))
        return outputs

    def exact(self, x: str, layer: _Layer) -> str:
        return self.node("Add", self.node("MatMul", x, layer.kernel), layer.bias)

    def dense(self, x: str, layer: _Layer) -> str:
        """No image affects another: its input is rounded to the layer's range, or to its own in this one image.

        Without VNNI, two products of a weight and a byte are added in 16 bits, so weights end at 64.
        """
        steps = np.abs(layer.kernel).max(axis=0) / (127 if self.is_for_openvino else 64) + 1e-20
        whole = np.rint(layer.kernel / steps).astype(np.int8)
        if not self.is_for_openvino:
            return self.node("DynamicQuantizeMatMul", x, whole, steps, "", layer.bias, domain=_MICROSOFT)
        step = np.array((layer.high - layer.low) / 255)
        zero = np.array(round(-layer.low / step), np.uint8)
        x = self.node("DequantizeLinear", self.node("QuantizeLinear", x, step, zero), step, zero)
        return self.node(
            "Add", self.node("MatMul", x, self.node("DequantizeLinear", whole, steps)), layer.bias
        )

    def finished(self, output: str, shape: tuple[int, ...]) -> bytes:
        ends = (
            [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, shape)] for name in (TOKENS, output)
        )
        graph = helper.make_graph(self._nodes, "blocks", next(ends), next(ends), self._constants)
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(_MICROSOFT, 1)]
        return bytes(helper.make_model(graph, opset_imports=versions, ir_version=8).SerializeToString())

    def _constant(self, array: np.ndarray) -> str:
        array = array.astype(np.float32) if array.dtype.kind == "f" else array
        self._constants.append(numpy_helper.from_array(array, name := f"constant{len(self._constants)}"))
        return name
