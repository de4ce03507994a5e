"""Ways to run a backbone on batches of pixels. An engine may be called from several threads at once."""

import importlib.util
import os
import queue
import sys
import tempfile
from typing import Any, Protocol

import numpy as np

from laso_tf import progress, quiet, storage
from laso_tf.errors import UserError


class Network(Protocol):
    """What an engine runs: a `Backbone`, the one inside an exported model, or the text tower."""

    @property
    def name(self) -> str: ...
    @property
    def blank(self) -> np.ndarray:
        """One input, for its shape and type."""

    @property
    def identity(self) -> str: ...
    @property
    def is_from_hub(self) -> bool: ...
    def build(self) -> Any: ...


class Engine(Protocol):
    batch_size: int

    def __call__(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        """Maps up to `batch_size` inputs, such as (size, size, 3) uint8 images, to the outputs."""


def cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


def callers() -> int:
    """Threads that should feed an engine: more than the cores, so that a decoded image is always waiting."""
    return cores() + 2


def choose(engine: str, backbone: Network) -> str:
    """Resolves `auto`: OpenVINO for the hub's weights, which it is measured on, unless there is a GPU."""
    installed = importlib.util.find_spec("openvino") is not None
    if engine == "openvino" and not installed:
        raise UserError("OpenVINO is not installed. Install it, or pass --engine=tensorflow.")
    if engine != "auto":
        return engine
    return "openvino" if installed and backbone.is_from_hub and not _has_gpu() else "tensorflow"


def load(engine: str, backbone: Network, cache_folder: str) -> Engine:
    return OpenVinoEngine(backbone, cache_folder) if engine == "openvino" else TensorFlowEngine(backbone)


def _has_gpu() -> bool:
    # Asking TensorFlow takes seconds, so it is asked only where a driver is present.
    if not any(os.path.exists(device) for device in ("/dev/nvidiactl", "/dev/dxg", "/dev/kfd")):
        return False
    quiet.load_tensorflow()
    import tensorflow as tf

    return bool(tf.config.list_logical_devices("GPU"))


class TensorFlowEngine:
    """Float32, with one copy of the model on each GPU, or on the CPU."""

    batch_size = 32

    def __init__(self, backbone: Network) -> None:
        quiet.load_tensorflow()
        import tensorflow as tf

        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for device in tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")[:1]:
            with tf.device(device.name):
                self._idle.put((device.name, _trace(backbone, None)))

    def __call__(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        import tensorflow as tf

        device, function = replica = self._idle.get()
        try:
            with tf.device(device):
                return {name: value.numpy() for name, value in function(pixels).items()}
        finally:
            self._idle.put(replica)


class OpenVinoEngine:
    """One image at a time on each core, in bfloat16 where the CPU has it."""

    batch_size = 1

    def __init__(self, backbone: Network, cache_folder: str) -> None:
        ov = import_openvino()
        path = os.path.join(cache_folder, f"{backbone.identity}-{ov.__version__.split('-')[0]}.xml")
        if not os.path.exists(path):
            progress.note(f"Preparing {backbone.name} for this machine; this is done once.")
            _convert(backbone, path)
        settings = {"NUM_STREAMS": cores(), "INFERENCE_NUM_THREADS": cores(), "ENABLE_CPU_PINNING": False}
        compiled = ov.Core().compile_model(path, "CPU", settings)
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for _ in range(callers()):
            self._idle.put(compiled.create_infer_request())
        # OpenVINO's bindings can deadlock when two threads make the process's first call at once.
        self(backbone.blank[None])

    def __call__(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        request = self._idle.get()
        try:
            return {port.any_name: value for port, value in request.infer(pixels).items()}
        finally:
            self._idle.put(request)


def import_openvino() -> Any:
    """OpenVINO without its converter tool, which sends usage statistics as soon as it is imported."""
    sys.modules.setdefault("openvino.tools.ovc", None)  # type: ignore[arg-type]
    import openvino

    return openvino


def _trace(backbone: Network, batch: int | None) -> Any:
    import tensorflow as tf

    model, spec = backbone.build(), tf.TensorSpec([batch, *backbone.blank.shape], backbone.blank.dtype)

    def forward(pixels: tf.Tensor) -> dict[str, tf.Tensor]:
        return model(tf.cast(pixels, tf.float32))

    return tf.function(forward, autograph=False).get_concrete_function(spec)


def _convert(backbone: Network, path: str) -> None:
    """Writes the backbone in OpenVINO's format: `path`, and its weights beside it."""
    quiet.load_tensorflow()
    from tensorflow.python.framework.convert_to_constants import convert_variables_to_constants_v2

    ov = import_openvino()
    function = _trace(backbone, 1)
    frozen = convert_variables_to_constants_v2(function)
    names = dict(zip((t.name for t in frozen.outputs), sorted(function.structured_outputs), strict=True))
    with tempfile.TemporaryDirectory() as folder:
        graph, converted = os.path.join(folder, "graph.pb"), os.path.join(folder, "model.xml")
        storage.write_bytes(graph, frozen.graph.as_graph_def().SerializeToString())
        model = ov.Core().read_model(graph)
        for port in model.outputs:
            port.get_tensor().set_names({names[name] for name in port.names if name in names})
        ov.save_model(model, converted, compress_to_fp16=False)
        for extension in (".bin", ".xml"):  # The .xml marks the pair as whole, so it comes last.
            storage.write_bytes(path[:-4] + extension, storage.read_bytes(converted[:-4] + extension))
