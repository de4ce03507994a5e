"""Builds ONNX graphs. An operation is written in the form that is fastest in the runtime that the graph is for."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from laso_tf.networks import EPSILON

INPUT = "input"
MICROSOFT = "com.microsoft"
_LARGE = 1 << 14  # Values in a constant from which OpenVINO gets the array itself, and no copy in the graph.
# Φ(x) ≈ 1/2 + x·p(x²) within the limit, where it reaches 0 and 1. With it, GELU is within 0.0005 everywhere.
_GELU_LIMIT = 3.6
_GELU_POLYNOMIAL = (
    *(-5.609114938639512e-07, 2.9523297621231125e-05, -0.000653013296947421),
    *(0.008054427099758716, -0.06303573490941994, 0.3966588155660355),
)

Dense = Sequence[np.ndarray]
"""An (inputs, outputs) kernel and a bias."""


class Graph:
    """A graph of a batch of inputs like `blank`. A tensor is its name, and an array or a number becomes a constant.

    Attributes:
        weights: for OpenVINO, the large constants, which the graph declares as inputs.
    """

    def __init__(self, blank: np.ndarray, for_openvino: bool) -> None:
        self.is_for_openvino = for_openvino
        self.weights: dict[str, np.ndarray] = {}
        self._inputs = [_declared(INPUT, blank, "batch")]
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[onnx.TensorProto] = []

    def node(self, kind: str, *inputs: str | np.ndarray | float, **settings: Any) -> str:
        names = [each if isinstance(each, str) else self._constant(np.asarray(each)) for each in inputs]
        self._nodes.append(helper.make_node(kind, names, [output := f"node{len(self._nodes)}"], **settings))
        return output

    def reshape(self, x: str, *shape: int) -> str:
        """To (batch, *shape)."""
        return self.node("Reshape", x, np.array([0, *shape]))

    def floats(self, x: str) -> str:
        return self.node("Cast", x, to=onnx.TensorProto.FLOAT)

    def norm(self, x: str, gain: np.ndarray, shift: np.ndarray) -> str:
        return self.node("LayerNormalization", x, gain, shift, epsilon=EPSILON)

    def product(self, x: str, transposed: str | np.ndarray) -> str:
        """`x @ transposed.T`, by the last two axes."""
        return self.node("FusedMatMul", x, transposed, transB=1, domain=MICROSOFT)

    def dense(self, x: str, layer: Dense) -> str:
        """Checkpoints and OpenVINO both keep a kernel transposed, so none is copied."""
        kernel, bias = layer
        return self.node("Add", self.product(x, kernel.T), bias)

    def gelu(self, x: str) -> str:
        """In OpenVINO a polynomial takes a third of the time of tanh."""
        if not self.is_for_openvino:
            return self.tanh_gelu(x)
        clipped = self.node("Clip", x, -_GELU_LIMIT, _GELU_LIMIT)
        square = self.node("Mul", clipped, clipped)
        value: str | float = _GELU_POLYNOMIAL[0]
        for coefficient in _GELU_POLYNOMIAL[1:]:
            value = self.node("Add", self.node("Mul", square, value), coefficient)
        return self.node("Mul", x, self.node("Add", self.node("Mul", clipped, value), 0.5))

    def tanh_gelu(self, x: str) -> str:
        return self.node("FastGelu", x, domain=MICROSOFT)

    def attention(self, query: str, key: str, value: str, heads: int, width: int) -> str:
        """Of (batch, tokens, width) tensors. The queries come already scaled."""
        if not self.is_for_openvino:
            return self.node(
                "MultiHeadAttention", query, key, value, num_heads=heads, scale=1.0, domain=MICROSOFT
            )
        # OpenVINO would run MultiHeadAttention with the keys transposed first, which takes a quarter more time.
        scores = self.product(self.by_head(query, heads, width), self.by_head(key, heads, width))
        return self.attended(scores, value, heads, width)

    def by_head(self, x: str, heads: int, width: int) -> str:
        """From (batch, tokens, width) to (batch, heads, tokens, width / heads)."""
        return self.node("Transpose", self.reshape(x, -1, heads, width // heads), perm=[0, 2, 1, 3])

    def attended(self, scores: str, value: str, heads: int, width: int) -> str:
        """(batch, queries, width), from (batch, heads, queries, tokens) scores and (batch, tokens, width) values."""
        mixed = self.node("MatMul", self.node("Softmax", scores, axis=3), self.by_head(value, heads, width))
        return self.reshape(self.node("Transpose", mixed, perm=[0, 2, 1, 3]), -1, width)

    def finished(self, outputs: Mapping[str, str]) -> bytes:
        """The model whose outputs are these tensors, under these names."""
        declared = [helper.make_tensor_value_info(name, onnx.TensorProto.FLOAT, None) for name in outputs]
        graph = helper.make_graph(self._nodes, "tower", self._inputs, declared, self._constants)
        renamed = {x: name for name, x in outputs.items()}
        for node in graph.node:
            node.input[:] = [renamed.get(x, x) for x in node.input]
            node.output[:] = [renamed.get(x, x) for x in node.output]
        versions = [helper.make_opsetid("", 17), helper.make_opsetid(MICROSOFT, 1)]
        return bytes(helper.make_model(graph, opset_imports=versions, ir_version=8).SerializeToString())

    def _constant(self, array: np.ndarray) -> str:
        array = np.asarray(array, np.float32 if array.dtype.kind == "f" else None, order="C")
        name = f"constant{len(self._constants) + len(self.weights)}"
        if self.is_for_openvino and array.size >= _LARGE:
            self.weights[name] = array
            self._inputs.append(_declared(name, array))
        else:
            self._constants.append(numpy_helper.from_array(array, name))
        return name


def _declared(name: str, array: np.ndarray, *leading: str) -> onnx.ValueInfoProto:
    return helper.make_tensor_value_info(
        name, helper.np_dtype_to_tensor_dtype(array.dtype), (*leading, *array.shape)
    )
