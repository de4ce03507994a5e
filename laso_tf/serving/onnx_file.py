"""A tagger as one ONNX file of standard operators, converted from its Keras model by tf2onnx."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
import onnx
import tensorflow as tf
import tf2onnx
from onnx import helper, numpy_helper

from laso_tf import storage
from laso_tf.errors import UserError
from laso_tf.serving import quantization
from laso_tf.serving.keras_tagger import KerasTagger

OPSET = 17
_PRODUCER = "laso_tf"
_INPUT, _OUTPUTS = "pixels", ("scores", "present", "unfamiliar")
_FLOAT = onnx.TensorProto.FLOAT


def is_ours(path: str) -> bool:
    """The producer's name is a model's second field."""
    with storage.open_file(path) as file:
        return onnx.ModelProto(producer_name=_PRODUCER).SerializeToString() in file.read(16)


def convert(tagger: KerasTagger, kind: str) -> bytes:
    """`kind` is `quantization.WEIGHTS` or `NONE`."""
    variables = [*tagger.network.weights, *tagger.head.weights]
    large = {
        f"weight{number}": variable
        for number, variable in enumerate(variables)
        if np.prod(variable.shape) >= quantization.LARGE
    }
    model = _with_weights_as_inputs(tagger, variables, large)
    del model.graph.input[1:]
    weights = [quantization.Weight(each.numpy(), each.name == "kernel") for each in large.values()]
    nodes = []
    for name, weight, stored in zip(large, weights, quantization.storage_types(weights, kind), strict=True):
        nodes += _store(model.graph, name, weight.values, stored)
    nodes += model.graph.node
    del model.graph.node[:]
    model.graph.node.extend(nodes)
    _describe(model, tagger.head.labels)
    return bytes(model.SerializeToString())


def _with_weights_as_inputs(tagger: KerasTagger, variables: Sequence[Any], large: Mapping[str, Any]) -> Any:
    """tf2onnx copies its graph many times over, so it is given one that lacks the `large` weights."""
    given = {id(variable) for variable in large.values()}
    small = [(variable, variable.numpy()) for variable in variables if id(variable) not in given]

    def forward(pixels: tf.Tensor, *weights: tf.Tensor) -> dict[str, tf.Tensor]:
        with keras.StatelessScope([*small, *zip(large.values(), weights, strict=True)]):
            return tagger.from_pixels(pixels)

    size = tagger.image_size
    inputs = [tf.TensorSpec((None, size, size, 3), tf.uint8, _INPUT)]
    inputs += [tf.TensorSpec(variable.shape, name=name) for name, variable in large.items()]
    model, _ = tf2onnx.convert.from_function(
        tf.function(forward, autograph=False), inputs, OPSET, custom_op_handlers={"Erfc": (_erfc, [])}
    )
    if unknown := sorted({node.op_type for node in model.graph.node if not onnx.defs.has(node.op_type)}):
        raise UserError(
            f"This backbone uses {', '.join(unknown)}, which tf2onnx cannot convert. Use --format=saved_model."
        )
    try:
        onnx.checker.check_model(model)
    except onnx.checker.ValidationError as error:  # tf2onnx logs a step that fails, and goes on.
        cause = str(error).splitlines()[0]
        raise UserError(
            f"tf2onnx cannot convert this backbone ({cause}). Use --format=saved_model."
        ) from error
    return model


def _erfc(graph: Any, node: Any, *_: Any) -> None:
    """As 1 − erf. TensorFlow's exact GELU uses it, and tf2onnx does not know it."""
    one = graph.make_const(tf2onnx.utils.make_name("one"), np.ones((), np.float32))
    erf = graph.make_node("Erf", list(node.input))
    node.type = "Sub"
    graph.replace_inputs(node, [one.output[0], erf.output[0]])


def _describe(model: Any, labels: Sequence[str]) -> None:
    """Names the batch's axis and the labels, and puts the outputs in the documented order."""
    outputs = {output.name: output for output in model.graph.output}
    ordered = [outputs[name] for name in _OUTPUTS]
    del model.graph.output[:], model.graph.value_info[:], model.opset_import[:]
    model.graph.output.extend(ordered)
    for tensor in (*model.graph.input, *model.graph.output):
        tensor.type.tensor_type.shape.dim[0].dim_param = "batch"
    model.opset_import.append(helper.make_opsetid("", OPSET))
    model.producer_name, model.producer_version = _PRODUCER, ""
    helper.set_model_props(model, {"labels": json.dumps(list(labels), ensure_ascii=False)})


def _store(graph: Any, name: str, values: np.ndarray, stored: type) -> list[Any]:
    """Adds a weight as constants of that type, and gives the nodes that restore it under its `name`.

    A runtime folds `Cast` and `Mul` as it loads. Given `DequantizeLinear`, ONNX Runtime rounds the activations too.
    """
    kept, scales_name, unscaled = f"{name}/stored", f"{name}/scales", f"{name}/unscaled"
    if stored is not np.int8:
        graph.initializer.append(numpy_helper.from_array(values.astype(stored), kept))
        return [helper.make_node("Cast", [kept], [name], to=_FLOAT)]
    whole, scales = quantization.in_eight_bits(values, output_axis=-1)
    graph.initializer.extend(
        [numpy_helper.from_array(whole, kept), numpy_helper.from_array(scales, scales_name)]
    )
    return [
        helper.make_node("Cast", [kept], [unscaled], to=_FLOAT),
        helper.make_node("Mul", [unscaled, scales_name], [name]),
    ]
