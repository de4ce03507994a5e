"""A tagger as one LiteRT (TensorFlow Lite) file of builtin operators, converted from its Keras model.

As with LiteRT's own associated files, the labels are in a zip archive that is appended to the model.
"""

import io
import json
import re
import zipfile
from typing import Any

import numpy as np
import tensorflow as tf
from tensorflow.lite.python import schema_py_generated as schema
from tensorflow.lite.python.convert_phase import ConverterError
from tensorflow.lite.tools import flatbuffer_utils

from laso_tf import storage
from laso_tf.errors import UserError
from laso_tf.serving import quantization
from laso_tf.serving.keras_tagger import BACKBONE_SCOPE, KerasTagger

LABELS = "labels.json"
_COMMENT = b"Exported by laso_tf"
_WITH_KERNELS = (schema.BuiltinOperator.FULLY_CONNECTED, schema.BuiltinOperator.CONV_2D)
_TYPES: dict[type, int] = {np.float16: schema.TensorType.FLOAT16, np.int8: schema.TensorType.INT8}
# The first versions of these operators that take a scale for each output.
_DEQUANTIZE_VERSION, _HYBRID_VERSION = 5, 12


def is_ours(path: str) -> bool:
    """An archive's comment ends the file."""
    return storage.read_bytes(path).endswith(_COMMENT)


def convert(tagger: KerasTagger, kind: str) -> bytes:
    """`kind` is one of `quantization.KINDS`."""
    model = flatbuffer_utils.read_model_from_bytearray(bytearray(_in_float32(tagger)))
    _compress(model, kind)
    file = io.BytesIO(flatbuffer_utils.convert_object_to_bytearray(model))
    with zipfile.ZipFile(file, "a") as archive:
        archive.writestr(zipfile.ZipInfo(LABELS), json.dumps(list(tagger.head.labels), ensure_ascii=False))
        archive.comment = _COMMENT
    return file.getvalue()


def _in_float32(tagger: KerasTagger) -> bytes:
    """For one image at a time: delegates take only fixed shapes."""
    size = tagger.image_size
    forward = tf.function(lambda pixels: tagger.from_pixels(pixels), autograph=False)
    function = forward.get_concrete_function(tf.TensorSpec((1, size, size, 3), tf.uint8, "pixels"))
    root = tf.Module()
    root.weights = list(function.variables)
    try:
        return bytes(tf.lite.TFLiteConverter.from_concrete_functions([function], root).convert())
    except ConverterError as error:
        unknown = sorted(set(re.findall(r"'tf\.(\w+)' op", str(error)))) or ["an operation"]
        raise UserError(
            f"This backbone uses {', '.join(unknown)}, which LiteRT has no builtin operator for. "
            "Use --format=saved_model."
        ) from error


def _compress(model: Any, kind: str) -> None:
    """The converter itself gives all weights one type, and cannot leave the activations of 8-bit ones in float."""
    graph = model.subgraphs[0]
    products = [operator for operator in graph.operators if _has_large_kernel(model, operator)]
    weights = [_kernel(model, product) for product in products]
    restoring = []
    for product, weight, stored in zip(
        products, weights, quantization.storage_types(weights, kind), strict=True
    ):
        if stored is np.float32:
            continue
        name = graph.tensors[product.inputs[1]].name
        kernel = _add_constant(model, name + b"/stored", weight.values, stored)
        if kind == quantization.DYNAMIC and stored is np.int8 and weight.values.ndim == 2:
            product.opcodeIndex = _operator_code(
                model, schema.BuiltinOperator.FULLY_CONNECTED, _HYBRID_VERSION
            )
            product.builtinOptions.asymmetricQuantizeInputs = True
        else:
            restored = _add_tensor(model, name=name + b"/restored", shape=weight.values.shape)
            code = _operator_code(model, schema.BuiltinOperator.DEQUANTIZE, _DEQUANTIZE_VERSION)
            restoring.append(schema.OperatorT(opcodeIndex=code, inputs=[kernel], outputs=[restored]))
            kernel = restored
        product.inputs = [product.inputs[0], kernel, *product.inputs[2:]]
    graph.operators = [*restoring, *graph.operators]
    _drop_unread_constants(model)


def _has_large_kernel(model: Any, operator: Any) -> bool:
    if model.operatorCodes[operator.opcodeIndex].builtinCode not in _WITH_KERNELS:
        return False
    tensor = model.subgraphs[0].tensors[operator.inputs[1]]
    return model.buffers[tensor.buffer].data is not None and np.prod(tensor.shape) >= quantization.LARGE


def _kernel(model: Any, product: Any) -> quantization.Weight:
    tensors = model.subgraphs[0].tensors
    kernel, output = tensors[product.inputs[1]], tensors[product.outputs[0]]
    values = np.frombuffer(model.buffers[kernel.buffer].data, np.float32).reshape(kernel.shape)
    return quantization.Weight(values, BACKBONE_SCOPE.encode() in output.name)


def _add_constant(model: Any, name: bytes, kernel: np.ndarray, stored: type) -> int:
    parameters = None
    if stored is np.int8:
        kernel, scales = quantization.in_eight_bits(kernel, output_axis=0)
        parameters = schema.QuantizationParametersT(scale=scales, zeroPoint=np.zeros(len(scales), np.int64))
    model.buffers.append(schema.BufferT(data=np.frombuffer(kernel.astype(stored).tobytes(), np.uint8)))
    buffer = len(model.buffers) - 1
    return _add_tensor(
        model, name=name, shape=kernel.shape, type=_TYPES[stored], buffer=buffer, quantization=parameters
    )


def _add_tensor(model: Any, **fields: Any) -> int:
    tensors = model.subgraphs[0].tensors
    tensors.append(schema.TensorT(**fields))
    return len(tensors) - 1


def _operator_code(model: Any, builtin: int, version: int) -> int:
    """Its index in the model's list, to which it is added if need be."""
    listed = [(code.builtinCode, code.version) for code in model.operatorCodes]
    if (builtin, version) in listed:
        return listed.index((builtin, version))
    code = schema.OperatorCodeT(deprecatedBuiltinCode=builtin, builtinCode=builtin, version=version)
    model.operatorCodes.append(code)
    return len(listed)


def _drop_unread_constants(model: Any) -> None:
    """Equal constants share a buffer, so one is emptied only if no tensor is left that needs it."""
    unread, needed = set[int](), set[int]()
    for graph in model.subgraphs:
        read = {*graph.outputs, *(index for operator in graph.operators for index in operator.inputs)}
        for index, tensor in enumerate(graph.tensors):
            (needed if index in read else unread).add(tensor.buffer)
            tensor.buffer = tensor.buffer if index in read else 0
    for buffer in unread - needed:
        model.buffers[buffer].data = None
