"""Networks in the formats of the faster engines, made once and kept beside the feature store."""

import importlib
import os
import pathlib
import sys
import tempfile
import threading
from collections.abc import Callable, Mapping
from typing import Any

import google_crc32c
import numpy as np

from laso_tf import progress, storage

WHOLE, ONNX = "model.xml", "model.onnx"
RESIDUAL = "residual"
"""An output of a tower's graph, (batch, tokens), that is there only for its effect on OpenVINO."""
_CHECKSUM = "crc32c"
_CONVERTER_TOOL = "openvino.tools.ovc"
_import_lock = threading.Lock()
_cores: dict[int, Any] = {}  # By process, since a forked one can neither use nor free its parent's.


def import_openvino() -> Any:
    """OpenVINO without its converter tool, which sends usage statistics as soon as it is imported.

    For the host program, `openvino.convert_model` then imports that tool when it is first used.
    """
    with _import_lock:
        if "openvino" not in sys.modules:
            sys.modules[_CONVERTER_TOOL] = None  # type: ignore[assignment]
            try:
                importlib.import_module("openvino").__dict__.setdefault("__getattr__", _converter_tool)
            finally:
                del sys.modules[_CONVERTER_TOOL]
        return importlib.import_module("openvino")


def core() -> Any:
    """The process's one `openvino.Core`, which is never freed. It computes in bfloat16 or float32.

    A core gives the thread that first uses it a stack for signals. If another thread frees the core, that stack is
    unmapped while still in force, and the next SIGTERM or Ctrl+C is a segmentation fault.
    """
    ov = import_openvino()
    with _import_lock:
        if os.getpid() not in _cores:
            _cores[os.getpid()] = new = ov.Core()
            # The default on ARM. Its sums can overflow, and it moves text embeddings three times as far as bfloat16.
            if new.get_property("CPU", "INFERENCE_PRECISION_HINT") == ov.Type.f16:
                new.set_property("CPU", {"INFERENCE_PRECISION_HINT": ov.Type.f32})
        return _cores[os.getpid()]


def _converter_tool(name: str) -> Any:
    if name != "convert_model":
        raise AttributeError(f"module 'openvino' has no attribute {name!r}")
    return importlib.import_module(_CONVERTER_TOOL).convert_model


def import_onnxruntime() -> Any:
    """ONNX Runtime with its usage statistics off. They are sent by default, from its first import on."""
    os.environ["ORT_DISABLE_TELEMETRY"] = "1"
    import onnxruntime

    return onnxruntime


def traced(model: Any, blank: np.ndarray, batch: int | None) -> Any:
    """The model as a concrete function of a batch of inputs like `blank`."""
    import tensorflow as tf

    def forward(pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        return model(tf.cast(pixels, tf.float32))

    spec = tf.TensorSpec([batch, *blank.shape], blank.dtype)
    return tf.function(forward, autograph=False).get_concrete_function(spec)


def prepared(name: str, stem: str, write: Callable[[str], None]) -> str:
    """A folder whose path begins with `stem`. `write` fills it if it is missing or fails its checksum."""
    folder = f"{stem}-{import_openvino().__version__.split('-')[0]}"
    if not _is_whole(folder):
        with storage.locked(folder, wait=True):
            if not _is_whole(folder):
                why = "its earlier form was damaged" if os.path.exists(folder) else "this is done once"
                progress.note(f"Preparing {name} for this machine; {why}.")
                with storage.replacing_folder(folder, marker=_CHECKSUM) as new:
                    write(new)
                    storage.write_bytes(os.path.join(new, _CHECKSUM), _checksum(new))
    return folder


def with_constants(model: Any, weights: Mapping[str, np.ndarray]) -> Any:
    """Puts the weights in the place of the inputs that have their names."""
    for parameter in model.get_parameters():
        if (weight := weights.get(parameter.friendly_name)) is not None:
            constant = import_openvino().op.Constant(np.asarray(weight), shared_memory=True)
            parameter.output(0).replace(constant.output(0))
            model.remove_parameter(parameter)
    model.validate_nodes_and_infer_types()
    return model


def _is_whole(folder: str) -> bool:
    try:
        return storage.read_bytes(os.path.join(folder, _CHECKSUM)) == _checksum(folder)
    except FileNotFoundError:
        return False


def _checksum(folder: str) -> bytes:
    checksum = google_crc32c.Checksum()
    for path in sorted(pathlib.Path(folder).glob("[!.]*.*"), reverse=True):
        with path.open("rb") as file:
            while block := file.read(1 << 16):
                checksum.update(block)
    return bytes(checksum.hexdigest())


def write_whole(network: Any, blank: np.ndarray, folder: str, batch_size: int = 1) -> None:
    """Converts a Keras model. OpenVINO reads the graph with its weights as inputs, and constants then take their place.

    Freezing the weights into TensorFlow's graph instead would copy them several times over.
    """
    import tensorflow as tf

    ov, function = import_openvino(), traced(network, blank, batch_size)
    variables = {variable.handle.ref(): variable for variable in function.variables}
    weights = {
        inner.name: variables[outer.ref()].numpy() if outer.dtype == tf.resource else outer.numpy()
        for outer, inner in function.graph.captures
    }
    graph = function.graph.as_graph_def()
    for node in graph.node:
        if (weight := weights.get(f"{node.name}:0")) is not None:
            node.attr["dtype"].type = tf.as_dtype(weight.dtype).as_datatype_enum
            node.attr["shape"].shape.CopyFrom(tf.TensorShape(weight.shape).as_proto())
    with tempfile.TemporaryDirectory() as scratch:
        path = pathlib.Path(scratch, "graph.pb")
        path.write_bytes(graph.SerializeToString())
        model = with_constants(core().read_model(path), weights)
    names = dict(zip((t.name for t in function.outputs), sorted(function.structured_outputs), strict=True))
    for port in model.outputs:
        port.get_tensor().set_names({names[name] for name in port.names if name in names})
    ov.save_model(model, os.path.join(folder, WHOLE), False)
