"""Ways to run a backbone on batches of pixels. An engine may be called from several threads at once."""

import functools
import importlib.util
import os
import queue
import sys
import threading
from collections.abc import Callable, Sequence
from typing import Any, Protocol, TypeVar

import numpy as np

from laso_tf import backend, cpus, progress
from laso_tf.data.images import BadImage
from laso_tf.embeddings.store import rounded
from laso_tf.engines import converter
from laso_tf.errors import UserError

Item = TypeVar("Item")
Result = dict[str, np.ndarray] | str
"""The backbone's outputs for one image, as the store keeps them, or the reason why there are none."""
_LARGEST = 60_000  # Float16 ends at 65,504.
_PACKAGES = {"int8": ("openvino", "onnx", "onnxruntime"), "openvino": ("openvino",)}  # The faster first.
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
    @property
    def has_eight_bits(self) -> bool:
        """Whether the engine `int8` has been measured on it. `build` then gives a Keras model."""

    def build(self) -> Any: ...


class Engine(Protocol):
    batch_size: int

    def __call__(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        """Maps up to `batch_size` inputs, such as (size, size, 3) uint8 images, to the outputs."""


_kept: dict[tuple[str, str], Engine] = {}
_kept_lock = threading.Lock()
_MOST_KEPT = 3
_inherited: list[Engine] = []


def _after_fork() -> None:
    """A forked process has its parent's engines without their threads. Using or freeing one would hang."""
    global _kept_lock
    _kept_lock = threading.Lock()
    _inherited.extend(_kept.values())
    _kept.clear()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


def cores() -> int:
    return cpus.count()


def callers() -> int:
    """Threads that should feed an engine: more than the cores, so that a decoded image is always waiting."""
    return cores() + 2


def choose(engine: str, backbone: Network) -> str:
    """Resolves `auto` to the fastest engine that is known to suit. With no 8-bit form, `int8` is `openvino`."""
    if engine == "auto":
        usable = [each for each in _PACKAGES if not _lacking(each)]
        engine = usable[0] if usable and backbone.is_from_hub and not has_gpu() else "tensorflow"
    if engine == "int8" and not backbone.has_eight_bits:
        engine = "openvino"
    if lacking := _lacking(engine):
        raise UserError(
            f"--engine={engine} needs {' and '.join(lacking)}. Install that, or pass --engine=tensorflow."
        )
    return engine


def _lacking(engine: str) -> list[str]:
    return [package for package in _PACKAGES.get(engine, ()) if not importlib.util.find_spec(package)]


def key(engine: str, backbone: Network) -> str:
    """What the store knows features by: the weights, the version of the network's code, and the engine."""
    return f"{backbone.identity}-v{backbone.version}-{engine}"


def load(engine: str, backbone: Network, cache_folder: str) -> Engine:
    if engine == "tensorflow":
        return TensorFlowEngine(backbone)
    folder = converted(engine, backbone, cache_folder)
    return (
        EightBitEngine(folder) if engine == "int8" else OpenVinoEngine(os.path.join(folder, converter.WHOLE))
    )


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
    backend.load_tensorflow()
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


def has_bfloat16() -> bool:
    """Whether OpenVINO uses it on this CPU. Every CPU that has it has VNNI too."""
    ov = converter.import_openvino()
    return bool(ov.Core().get_property("CPU", "INFERENCE_PRECISION_HINT") == ov.Type.bf16)


class TensorFlowEngine:
    """Float32, with one copy of the model on each GPU, or on the CPU."""

    batch_size = 32

    def __init__(self, backbone: Network) -> None:
        if any(isinstance(engine, TensorFlowEngine) for engine in _inherited):
            raise UserError(
                "TensorFlow cannot run in a process that was forked after its parent had used it. "
                'Start the pool with multiprocessing.get_context("spawn").'
            )
        backend.load_tensorflow()
        import tensorflow as tf

        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        has_gpu()  # For its note.
        for device in tf.config.list_logical_devices("GPU") or tf.config.list_logical_devices("CPU")[:1]:
            with tf.device(device.name):
                self._idle.put((device.name, converter.traced(backbone.build(), backbone.blank, None)))

    def __call__(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        import tensorflow as tf

        device, function = replica = self._idle.get()
        try:
            with tf.device(device):
                return {name: value.numpy() for name, value in function(pixels).items()}
        finally:
            self._idle.put(replica)


class OpenVinoEngine:
    """In bfloat16 where the CPU has it, unless `float32`. Each image has one core, or all if it is `wide`."""

    batch_size = 1

    def __init__(self, path: str, wide: bool = False, float32: bool = False) -> None:
        settings: dict[str, object] = {
            "NUM_STREAMS": 1 if wide else cores(),
            "INFERENCE_NUM_THREADS": cores(),
            "ENABLE_CPU_PINNING": False,
        }
        if float32:
            settings["INFERENCE_PRECISION_HINT"] = "f32"
        compiled = converter.import_openvino().Core().compile_model(path, "CPU", settings)
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for _ in range(callers()):
            self._idle.put(compiled.create_infer_request())
        # OpenVINO's bindings can deadlock when two threads make the process's first call at once.
        self(np.zeros(compiled.input().shape, compiled.input().element_type.to_dtype()))

    def __call__(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        request = self._idle.get()
        try:
            return {port.any_name: value for port, value in request.infer(pixels).items()}
        finally:
            self._idle.put(request)


class OnnxEngine:
    """Each image has one core, or all of them if the engine is `wide`."""

    batch_size = 1

    def __init__(self, path: str, wide: bool = False) -> None:
        onnxruntime = converter.import_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cores() if wide else 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def __call__(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        (given,), (made,) = self._session.get_inputs(), self._session.get_outputs()
        return {made.name: self._session.run(None, {given.name: pixels})[0]}


class EightBitEngine:
    """A transformer whose blocks multiply 8-bit integers.

    With bfloat16 they run in OpenVINO, which uses it between the products. With AVX2 alone its products are half
    as fast as ONNX Runtime's. An image that comes alone has all the cores, which would be slower for many.
    """

    batch_size = 1

    def __init__(self, folder: str) -> None:
        blocks, file = (
            (OpenVinoEngine, converter.BLOCKS) if has_bfloat16() else (OnnxEngine, converter.ONNX_BLOCKS)
        )
        path = os.path.join(folder, file)
        self._narrow, self._wide = blocks(path), blocks(path, wide=True)
        # Bfloat16 here would double the error on a thing before a plain background.
        self._before = OpenVinoEngine(os.path.join(folder, converter.BEFORE), float32=True)
        self._after = OpenVinoEngine(os.path.join(folder, converter.AFTER))
        self._cores, self._under_way = threading.Semaphore(cores()), list[None]()

    def __call__(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        self._under_way.append(None)
        try:
            with self._cores:
                (tokens,) = self._before(pixels).values()
                (tokens,) = (self._wide if len(self._under_way) == 1 else self._narrow)(tokens).values()
                return self._after(tokens)
        finally:
            self._under_way.pop()


def converted(engine: str, backbone: Network, cache_folder: str) -> str:
    """The folder that holds the network for `openvino` or `int8`."""
    stem, is_mixed = os.path.join(cache_folder, key(engine, backbone)), engine == "int8" and has_bfloat16()

    def fill(folder: str) -> None:
        if engine == "int8":
            converter.write_eight_bits(backbone.build(), backbone.blank, folder, for_openvino=is_mixed)
        else:
            converter.write_whole(backbone.build(), backbone.blank, folder)

    return converter.prepared(backbone.name, f"{stem}-bf16" if is_mixed else stem, fill)
