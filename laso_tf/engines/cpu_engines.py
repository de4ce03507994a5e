"""Engines on OpenVINO and ONNX Runtime. Each call has one CPU, or all of them if the engine is `wide`."""

import collections
import functools
import queue
import threading
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

import numpy as np

from laso_tf import cpus
from laso_tf.engines import converter

_TOKENS_IN_A_BATCH = 800  # With fewer, the products wait for their weights to come from memory.
_BATCH_SIZES = (1, 2, 4, 8)  # They divide the chunks that callers work in.
_PATIENCE = 8  # Compiling takes about a second, which a few calls in a slower form do not lose.


class Engine(Protocol):
    batch_size: int

    def __call__(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        """Maps up to `batch_size` inputs, such as (size, size, 3) uint8 images, to the outputs."""


class Form(NamedTuple):
    """What a network is compiled for."""

    batch_size: int
    wide: bool


class OpenVinoEngine:
    """In bfloat16 where the CPU has it. `model` is OpenVINO's, for batches of one size, or the path of one."""

    def __init__(self, model: Any, wide: bool = False) -> None:
        settings = {
            "PERFORMANCE_HINT": "LATENCY" if wide else "THROUGHPUT",
            "NUM_STREAMS": 1 if wide else cpus.count(),
            "INFERENCE_NUM_THREADS": cpus.count(),
            "ENABLE_HYPER_THREADING": not wide,
            "ENABLE_CPU_PINNING": False,
        }
        compiled = converter.core().compile_model(model, "CPU", settings)
        self.batch_size: int = compiled.input().shape[0]
        self._idle: queue.SimpleQueue[Any] = queue.SimpleQueue()
        for _ in range(1 if wide else cpus.count() + 1):
            self._idle.put(compiled.create_infer_request())
        _prepare_bindings()

    def __call__(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        count = len(pixels)
        if count < self.batch_size:
            pixels = np.resize(pixels, (self.batch_size, *pixels.shape[1:]))
        request = self._idle.get()
        try:
            outputs = {port.any_name: value[:count] for port, value in request.infer(pixels).items()}
        finally:
            self._idle.put(request)
        outputs.pop(converter.RESIDUAL, None)
        return outputs


@functools.cache
def _prepare_bindings() -> None:
    """OpenVINO's bindings can deadlock when two threads make the process's first call at once."""
    ov = converter.import_openvino()
    nothing = ov.opset13.parameter([1], np.float32)
    converter.core().compile_model(ov.Model([ov.opset13.relu(nothing)], [nothing]), "CPU")(
        np.zeros(1, np.float32)
    )


class OnnxEngine:
    batch_size = 1  # It rounds to the range of a whole batch, so images would affect one another.

    def __init__(self, path: str, wide: bool = False) -> None:
        onnxruntime = converter.import_onnxruntime()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = cpus.count() if wide else 1
        options.add_session_config_entry("session.intra_op.allow_spinning", "0")
        self._session = onnxruntime.InferenceSession(path, options, ["CPUExecutionProvider"])

    def __call__(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        (given,), names = self._session.get_inputs(), [each.name for each in self._session.get_outputs()]
        return dict(zip(names, self._session.run(names, {given.name: pixels}), strict=True))


class AdaptiveEngine:
    """One network in the form that suits each call. All forms give the same results.

    A full batch has one CPU, and so has an input among other calls. An input that comes alone has all the CPUs.
    A form is compiled once it has been wanted a few times, and until then the first one stands in for it.
    """

    def __init__(self, compile: Callable[[Form], Engine], batch_size: int) -> None:
        self.batch_size, self._compile = batch_size, compile
        self._compiled: dict[Form, Engine] = {}
        self._wanted, self._lock = collections.Counter[Form](), threading.Lock()
        self._cpus, self._under_way = threading.Semaphore(cpus.count()), list[None]()

    @classmethod
    def on_openvino(cls, model: Any) -> "AdaptiveEngine":
        """`model` is a tower's, for batches of any size. It runs a tenth faster on a fixed size."""
        tokens = model.output(converter.RESIDUAL).partial_shape[1].get_length()

        def compile(form: Form) -> Engine:
            fixed = model.clone()
            fixed.reshape([form.batch_size, *list(model.input().partial_shape)[1:]])
            return OpenVinoEngine(fixed, form.wide)

        return cls(
            compile, max((size for size in _BATCH_SIZES if size * tokens <= _TOKENS_IN_A_BATCH), default=1)
        )

    @classmethod
    def on_onnx_runtime(cls, path: str) -> "AdaptiveEngine":
        """Both forms are loaded at once, since the file may be deleted."""
        engines = {wide: OnnxEngine(path, wide) for wide in (False, True)}
        return cls(lambda form: engines[form.wide], OnnxEngine.batch_size)

    def __call__(self, pixels: np.ndarray) -> dict[str, np.ndarray]:
        self._under_way.append(None)
        try:
            with self._cpus:
                is_full, is_alone = len(pixels) == self.batch_size > 1, len(self._under_way) == 1
                engine = self._engine(Form(self.batch_size, False) if is_full else Form(1, is_alone))
                size = engine.batch_size
                parts = [engine(pixels[start : start + size]) for start in range(0, len(pixels), size)]
        finally:
            self._under_way.pop()
        return {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}

    def _engine(self, form: Form) -> Engine:
        with self._lock:
            if not self._compiled:
                self._compiled[form] = self._compile(form)
            self._wanted[form] += 1
            is_due = self._wanted[form] == _PATIENCE and form not in self._compiled
        if is_due:  # Outside the lock, so that other calls go on meanwhile.
            self._compiled[form] = self._compile(form)
        return self._compiled.get(form) or next(iter(self._compiled.values()))
