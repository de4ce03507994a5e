"""Ways to run a backbone on batches of pixels. An engine may be called from several threads at once."""

import functools
import importlib.util
import os
import pathlib
import queue
import sys
import tempfile
import threading
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import google_crc32c
import numpy as np

from laso_tf import progress, quiet, storage
from laso_tf.backbones.store import rounded
from laso_tf.data.images import BadImage
from laso_tf.errors import UserError

Item = TypeVar("Item")
Result = dict[str, np.ndarray] | str
"""The backbone's outputs for one image, as the store keeps them, or the reason why there are none."""
_LARGEST = 60_000  # Float16 ends at 65,504.
_XML, _BIN, _CHECKSUM = "model.xml", "model.bin", "crc32c"
_NVIDIA_DRIVERS = ("/dev/nvidiactl", "/usr/lib/wsl/lib/libcuda.so.1")
_OTHER_DRIVERS = ("/dev/dxg", "/dev/kfd")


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
    def version(self) -> int: ...
    @property
    def is_from_hub(self) -> bool: ...
    def build(self) -> Any: ...


class Engine(Protocol):
    batch_size: int

    def __call__(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        """Maps up to `batch_size` inputs, such as (size, size, 3) uint8 images, to the outputs."""


_kept: dict[tuple[str, str], Engine] = {}
_kept_lock, _MOST_KEPT = threading.Lock(), 3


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
    return "openvino" if installed and backbone.is_from_hub and not has_gpu() else "tensorflow"


def key(engine: str, backbone: Network) -> str:
    """What the store knows features by: the weights, the version of the network's code, and the engine."""
    return f"{backbone.identity}-v{backbone.version}-{engine}"


def load(engine: str, backbone: Network, cache_folder: str) -> Engine:
    return OpenVinoEngine(backbone, cache_folder) if engine == "openvino" else TensorFlowEngine(backbone)


def kept(engine: str, backbone: Network, cache_folder: str) -> Engine:
    """`load`, which takes seconds, but only once in a process for each of the few networks that it used last."""
    with _kept_lock:
        name = key(engine, backbone), cache_folder
        _kept[name] = _kept.pop(name) if name in _kept else load(engine, backbone, cache_folder)
        for oldest in list(_kept)[:-_MOST_KEPT]:
            del _kept[oldest]
        return _kept[name]


def run_batch(engine: Engine, batch: Sequence[Item], load: Callable[[Item], np.ndarray]) -> list[Result]:
    results: list[Result] = [""] * len(batch)
    loaded = {}
    for position, item in enumerate(batch):
        try:
            loaded[position] = load(item)
        except (BadImage, OSError) as error:
            results[position] = str(error)
    if loaded:
        outputs = engine(np.stack(list(loaded.values())))
        for row, position in enumerate(loaded):
            if all(np.abs(value[row]).max() < _LARGEST for value in outputs.values()):
                results[position] = {name: rounded(name, value[row]) for name, value in outputs.items()}
            else:
                results[position] = "the backbone's features for it are not finite"
    return results


@functools.cache
def has_gpu() -> bool:
    """Whether TensorFlow has one. Asking it takes seconds, so it is asked only where a driver is present."""
    if "tensorflow" not in sys.modules and not any(map(os.path.exists, (*_NVIDIA_DRIVERS, *_OTHER_DRIVERS))):
        return False
    quiet.load_tensorflow()
    import tensorflow as tf

    if tf.config.get_visible_devices("GPU"):
        return True
    is_wanted = os.environ.get("CUDA_VISIBLE_DEVICES") not in (
        "",
        "-1",
    ) and not tf.config.list_physical_devices("GPU")
    if is_wanted and any(map(os.path.exists, _NVIDIA_DRIVERS)):
        progress.note(
            "This machine has an NVIDIA driver, but TensorFlow finds no GPU that it can use, so the CPU is used. "
            "Install laso with its `gpu` extra for CUDA's libraries, or set CUDA_VISIBLE_DEVICES=-1 to hide this note."
        )
    return False


class TensorFlowEngine:
    """Float32, with one copy of the model on each GPU, or on the CPU."""

    batch_size = 32

    def __init__(self, backbone: Network) -> None:
        quiet.load_tensorflow()
        import tensorflow as tf

        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        has_gpu()  # For its note.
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
        path = converted(backbone, cache_folder)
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


def converted(backbone: Network, cache_folder: str) -> str:
    """The path of the backbone in OpenVINO's format, which is made if it is missing or fails its checksum."""
    release = import_openvino().__version__.split("-")[0]
    folder = os.path.join(cache_folder, f"{key('openvino', backbone)}-{release}")
    if not _is_whole(folder):
        with storage.locked(folder, wait=True):
            if not _is_whole(folder):
                why = "its earlier form was damaged" if os.path.exists(folder) else "this is done once"
                progress.note(f"Preparing {backbone.name} for this machine; {why}.")
                with storage.replacing_folder(folder, marker=_CHECKSUM) as new:
                    import_openvino().save_model(_convert(backbone), os.path.join(new, _XML), False)
                    storage.write_bytes(os.path.join(new, _CHECKSUM), _checksum(new))
                # The first release kept a model as a pair of loose files.
                for old in pathlib.Path(cache_folder).glob(f"{backbone.identity}-20??.*.[xb][mi][ln]"):
                    old.unlink(missing_ok=True)
    return os.path.join(folder, _XML)


def _is_whole(folder: str) -> bool:
    try:
        return storage.read_bytes(os.path.join(folder, _CHECKSUM)) == _checksum(folder)
    except FileNotFoundError:
        return False


def _checksum(folder: str) -> bytes:
    checksum = google_crc32c.Checksum()
    for name in (_XML, _BIN):
        with open(os.path.join(folder, name), "rb") as file:
            while block := file.read(1 << 16):
                checksum.update(block)
    return bytes(checksum.hexdigest())


def _convert(backbone: Network) -> Any:
    """OpenVINO reads the graph with its weights as inputs, and constants then take their place.

    Freezing the weights into TensorFlow's graph instead would copy them several times over.
    """
    quiet.load_tensorflow()
    import tensorflow as tf

    ov, function = import_openvino(), _trace(backbone, 1)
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
    with tempfile.TemporaryDirectory() as folder:
        path = pathlib.Path(folder, "graph.pb")
        path.write_bytes(graph.SerializeToString())
        model = ov.Core().read_model(path)
    for parameter in model.get_parameters():
        if (weight := weights.get(parameter.friendly_name)) is not None:
            parameter.output(0).replace(ov.op.Constant(np.asarray(weight), shared_memory=True).output(0))
            model.remove_parameter(parameter)
    names = dict(zip((t.name for t in function.outputs), sorted(function.structured_outputs), strict=True))
    for port in model.outputs:
        port.get_tensor().set_names({names[name] for name in port.names if name in names})
    model.validate_nodes_and_infer_types()
    return model
