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
from laso_tf.engines.cpu_engines import AdaptiveEngine, OpenVinoEngine
from laso_tf.engines.cpu_engines import Engine as Engine
from laso_tf.errors import UserError
from laso_tf.networks.siglip_weights import Tower

Item = TypeVar("Item")
Result = dict[str, np.ndarray] | str
"""The backbone's outputs for one image, as the store keeps them, or the reason why there are none."""
_LARGEST = 60_000  # Float16 ends at 65,504.
_PACKAGES = {"int8": ("openvino", "onnx", "onnxruntime"), "openvino": ("openvino", "onnx")}  # Faster first.
_EIGHT_BITS_VERSION = 2  # Raise it when `EightBitGraph` changes, so that stored graphs are written again.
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
        """Whether the engine `int8` has been measured on it. It then has a `tower`."""

    def tower(self) -> Tower | None:
        """Its weights, if it is one of SigLIP's towers. The faster engines then need no TensorFlow."""

    def build(self) -> Any: ...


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


def callers() -> int:
    """Threads that should feed an engine: more than the CPUs, so that a decoded image is always waiting."""
    return cpus.count() + 2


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
    return [package for package in _PACKAGES.get(engine, ()) if not _is_installed(package)]


def _is_installed(package: str) -> bool:
    return sys.modules[package] is not None if package in sys.modules else _is_on_the_path(package)


@functools.cache
def _is_on_the_path(package: str) -> bool:
    """A search of the path takes a millisecond, and each call of `tag` chooses its engine."""
    return importlib.util.find_spec(package) is not None


def key(engine: str, backbone: Network) -> str:
    """What the store knows features by: the weights, the version of the network's code, and the engine."""
    return f"{backbone.identity}-v{backbone.version}-{engine}"


def load(engine: str, backbone: Network, cache_folder: str) -> Engine:
    if engine == "tensorflow":
        return TensorFlowEngine(backbone)
    if engine == "int8":
        if not has_bfloat16():  # With AVX2 alone, OpenVINO's 8-bit products are half as fast.
            return AdaptiveEngine.on_onnx_runtime(in_eight_bits(backbone, cache_folder, for_openvino=False))
        path = in_eight_bits(backbone, cache_folder, for_openvino=True)
        return AdaptiveEngine.on_openvino(converter.core().read_model(path))
    if tower := backbone.tower():
        from laso_tf.engines.towers import TowerGraph

        return AdaptiveEngine.on_openvino(TowerGraph(tower, backbone.blank).for_openvino())
    return OpenVinoEngine(converted(backbone, cache_folder))


def kept(engine: str, backbone: Network, cache_folder: str) -> Engine:
    """`load`, which takes seconds, but only once in a process for each of the few networks that it used last."""
    with _kept_lock:
        name = key(engine, backbone), cache_folder
        _kept[name] = _kept.pop(name) if name in _kept else load(engine, backbone, cache_folder)
        for oldest in list(_kept)[:-_MOST_KEPT]:
            del _kept[oldest]
        return _kept[name]


def run_batch(engine: Engine, batch: Sequence[Item], load: Callable[[Item], np.ndarray]) -> list[Result]:
    """`load` gives an item's (views, size, size, 3). Each output is (rows, width), with one view after another."""
    results: list[Result] = [""] * len(batch)
    loaded = {}
    for position, item in enumerate(batch):
        try:
            loaded[position] = load(item)
        except (BadImage, OSError) as error:
            results[position] = str(error)
    if not loaded:
        return results
    pixels = np.concatenate(list(loaded.values()))
    parts = [engine(pixels[at : at + engine.batch_size]) for at in range(0, len(pixels), engine.batch_size)]
    outputs, start = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}, 0
    for position, views in loaded.items():
        rows = {name: np.vstack(list(value[start : start + len(views)])) for name, value in outputs.items()}
        start += len(views)
        if all(np.abs(value).max() < _LARGEST for value in rows.values()):
            results[position] = {name: rounded(name, value) for name, value in rows.items()}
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
    return bool(converter.core().get_property("CPU", "INFERENCE_PRECISION_HINT") == ov.Type.bf16)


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


def converted(backbone: Network, cache_folder: str) -> str:
    """The file that holds OpenVINO's conversion of the Keras model."""

    def fill(folder: str) -> None:
        converter.write_whole(backbone.build(), backbone.blank, folder)

    stem = os.path.join(cache_folder, key("openvino", backbone))
    return os.path.join(converter.prepared(backbone.name, stem, fill), converter.WHOLE)


def in_eight_bits(backbone: Network, cache_folder: str, for_openvino: bool) -> str:
    """The file that holds the 8-bit tower, for OpenVINO or for ONNX Runtime."""
    file = converter.WHOLE if for_openvino else converter.ONNX

    def fill(folder: str) -> None:
        from laso_tf.engines.eight_bits import EightBitGraph

        tower = backbone.tower()
        assert tower
        EightBitGraph(tower, backbone.blank, for_openvino).save(os.path.join(folder, file))

    form = f"graph{_EIGHT_BITS_VERSION}-{'bf16' if for_openvino else 'onnx'}"
    stem = os.path.join(cache_folder, f"{key('int8', backbone)}-{form}")
    return os.path.join(converter.prepared(backbone.name, stem, fill), file)
