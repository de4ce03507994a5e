"""The versions of an exported model, loaded to answer requests."""

import contextlib
import dataclasses
import gc
import os
import pathlib
import tempfile
import threading
import time
from collections.abc import Iterator, Mapping
from typing import Any, Self

import numpy as np
import tensorflow as tf
from google.protobuf import json_format, message
from tensorflow.core.protobuf import saved_model_pb2

from laso_tf import progress, storage
from laso_tf.backbones.backbone import SCRATCH, Backbone
from laso_tf.backbones.presets import PRESETS
from laso_tf.budget import Budget
from laso_tf.data import images
from laso_tf.embeddings.store import FeatureStore
from laso_tf.engines import runtime
from laso_tf.errors import UserError
from laso_tf.networks import siglip_weights
from laso_tf.serving import exports
from laso_tf.serving.keras_tagger import IMAGE, is_keras_file
from laso_tf.serving.limits import Batcher, Limits

POLL_SECONDS, RETRY_SECONDS = 1, 60  # As in TensorFlow Serving.
Row = dict[str, Any]
"""One instance's outputs by name, as JSON values."""


@dataclasses.dataclass(frozen=True)
class _ExportedBackbone:
    """The model's own backbone as an `engines.Network`, so that serving downloads nothing."""

    saved: Any
    name: str
    image_size: int
    identity: str
    is_from_hub: bool
    version: int = 1

    @property
    def blank(self) -> np.ndarray:
        return np.zeros((self.image_size, self.image_size, 3), np.uint8)

    @property
    def has_eight_bits(self) -> bool:
        known = PRESETS.get(self.name)
        return bool(known and known.has_eight_bits and known.version == self.version and self.is_from_hub)

    def tower(self) -> siglip_weights.Tower | None:
        if not self.has_eight_bits:
            return None
        model = Backbone(self.name, SCRATCH, self.image_size).build()
        model.set_weights([weight.numpy() for weight in self.saved.weights[: len(model.weights)]])
        windows = siglip_weights.windows(self.image_size, PRESETS[self.name].region_side)
        return siglip_weights.Tower({layer.name: layer.get_weights() for layer in model.layers}, windows)

    def build(self) -> Any:
        return self.saved.backbone


@contextlib.contextmanager
def saved_models(path: str) -> Iterator[str]:
    """The folder of SavedModels to serve for `path`. A `.keras` file is exported into a temporary one."""
    if is_keras_file(path):
        with tempfile.TemporaryDirectory() as scratch:
            folder = os.path.join(scratch, pathlib.PurePath(path).stem)
            exports.export_tagger(path, folder)
            yield folder
    elif os.path.isfile(path):
        raise UserError(
            f"{path} is neither a SavedModel's folder nor a .keras file. "
            "Make one to serve with `laso export --format=saved_model`."
        )
    else:
        yield path


class Versions:
    """The latest version in a model's folder and those that have labels, or the version that `folder` itself is."""

    def __init__(
        self, folder: str, store: FeatureStore, limits: Limits, labels: Mapping[str, int] | None = None
    ):
        self._folder, self._store, self._limits = storage.absolute(folder), store, limits
        self.labels = dict(labels or {})
        self.loaded: dict[int, Servable] = {}
        self._failed: dict[str, tuple[float, Any]] = {}
        parent, self.name = os.path.split(self._folder)
        self._only: dict[int, str] = {}
        if storage.exists(os.path.join(self._folder, exports.MANIFEST)):
            self._only = {int(self.name) if self.name.isdecimal() else 1: self._folder}
            self.name = os.path.basename(parent) if self.name.isdecimal() else self.name
        if not (paths := self._paths()):
            raise UserError(f"{folder} is not an exported model. Make one with `laso export`.")
        if missing := set(self.labels.values()) - set(paths):
            raise UserError(f"{folder} has no version {min(missing)}. Mend --version_labels.")
        for number in sorted({max(paths), *self.labels.values()}):
            self.loaded[number] = Servable(paths[number], number, store, limits)

    @contextlib.contextmanager
    def watched(self) -> Iterator[Self]:
        """Refreshes in a thread until the block ends."""
        stopping = threading.Event()

        def watch() -> None:
            while not stopping.wait(POLL_SECONDS):
                self.refresh()

        (thread := threading.Thread(target=watch)).start()
        try:
            yield self
        finally:
            stopping.set()
            thread.join()

    def refresh(self) -> None:
        """Turns to the folder's latest version once that has loaded. Requests under way finish on the old one."""
        path, state = self._folder, None
        try:
            paths = self._paths()
            if (latest := max(paths, default=None)) in (None, max(self.loaded)):
                return
            assert latest is not None
            path, state = paths[latest], _sizes(paths[latest])
            when, failed_state = self._failed.get(path, (-RETRY_SECONDS, None))
            if state == failed_state and time.monotonic() < when + RETRY_SECONDS:
                return
            model = self.loaded.get(latest) or Servable(path, latest, self._store, self._limits)
        except Exception as error:  # Whatever is wrong with a new version, the old one goes on.
            if path not in self._failed:
                progress.note(f"Version {max(self.loaded)} is still served: {error}")
            self._failed[path] = time.monotonic(), state
            return
        kept = {number: self.loaded[number] for number in self.labels.values() if number in self.loaded}
        self.loaded = {number: each for number, each in kept.items() if number < latest} | {latest: model}
        progress.note(f"Serving version {latest}.")
        gc.collect()

    def _paths(self) -> dict[int, str]:
        return self._only or exports.versions(self._folder)


class Servable:
    """One version."""

    def __init__(self, path: str, version: int, store: FeatureStore, limits: Limits) -> None:
        if not storage.exists(manifest_path := os.path.join(path, exports.MANIFEST)):
            raise UserError(f"{path} is not an exported model. Make one with `laso export`.")
        manifest = storage.read_versioned(manifest_path, exports.FORMAT_VERSION)
        try:
            self._model = tf.saved_model.load(path)
            graph = saved_model_pb2.SavedModel.FromString(
                storage.read_bytes(os.path.join(path, exports.GRAPH))
            )
        except (OSError, ValueError, IndexError, message.DecodeError, tf.errors.OpError) as error:
            raise UserError(f"{path} is damaged ({type(error).__name__}). Export it again.") from error
        self.version = version
        self.inputs: dict[str, Mapping[str, tf.TensorSpec]] = {
            name: function.structured_input_signature[1] for name, function in self._model.signatures.items()
        }
        self.most_numbers = max(
            sum(spec.shape[1:].num_elements() for spec in specs.values()) for specs in self.inputs.values()
        )
        self.signature_defs = {
            name: json_format.MessageToDict(
                definition, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
            )
            for name, definition in graph.meta_graphs[0].signature_def.items()
        }
        self._names: dict[str, list[str]] = manifest["names"]
        self.network = backbone = _ExportedBackbone(self._model, **manifest["backbone"])
        self._with_pieces: bool = manifest.get("with_pieces", False)
        self._size = backbone.image_size
        self._engine = runtime.load(runtime.choose(store.engine, backbone), backbone, store.folder)
        self._engine(backbone.blank[None])  # It compiles on its first call, which no request should wait for.
        self._batcher = Batcher(self._process, self._engine.batch_size, runtime.callers(), limits.queue)
        self._max_pixels, self._pixels = limits.pixels, Budget(limits.pixels)

    @property
    def waiting(self) -> int:
        """Images in its queue."""
        return self._batcher.waiting

    def outputs(self, signature: str) -> list[str]:
        return sorted(self._model.signatures[signature].structured_outputs)

    def predict(self, signature: str, inputs: Mapping[str, Any]) -> list[Row]:
        """Takes a list of bytes for `images`, and otherwise float32 arrays of the right shapes."""
        if signature not in self._names:
            return _rows(self._model.signatures[signature](**inputs))
        futures = self._batcher.submit([(signature, content) for content in inputs["images"]])
        return [future.result() for future in futures]

    def _process(self, batch: list[tuple[str, bytes]]) -> list[Row]:
        """Does what the signatures do, with the decoder and the engine that `laso tag` uses."""
        features = runtime.run_batch(self._engine, batch, lambda item: self._load(item[1]))
        rows = []
        for (signature, _), outputs in zip(batch, features, strict=True):
            head = self._model.heads[signature]
            if isinstance(outputs, str):
                specs = head.concrete_functions[0].structured_outputs
                row = {
                    name: np.zeros(spec.shape[1:], spec.dtype.as_numpy_dtype).tolist()
                    for name, spec in specs.items()
                }
            else:
                (row,) = _rows(head(self._head_inputs(outputs)))
            row["error"] = outputs if isinstance(outputs, str) else ""
            rows.append(row | {"names": self._names[signature]} if self._names[signature] else row)
        return rows

    def _head_inputs(self, outputs: Mapping[str, np.ndarray]) -> dict[str, np.ndarray]:
        """One image's rows as a batch: the whole, and then any pieces."""
        inputs = {name: rows.astype(np.float32) for name, rows in outputs.items()}
        views = len(inputs["vector"])
        if "patches" in inputs:
            inputs["patches"] = np.stack(np.split(inputs["patches"], views))
        return inputs | {IMAGE: np.zeros(views, np.int32)} if self._with_pieces else inputs

    def _load(self, content: bytes) -> np.ndarray:
        """A small file can hold a vast image, so those being decoded share one budget."""
        pixels = images.decoded_pixels(content, self._size)
        if pixels > self._max_pixels:
            raise images.BadImage(
                f"more than this server's limit of {self._max_pixels / 1e6:g} megapixels; shrink it"
            )
        with self._pixels.holding(pixels):
            return images.load_views(content, self._size, self._with_pieces)


def _sizes(folder: str) -> list[tuple[str, int]]:
    """They show whether a version that failed to load was still being copied."""
    paths = [os.path.join(parent, name) for parent, _, names in tf.io.gfile.walk(folder) for name in names]
    return [(path, tf.io.gfile.stat(path).length) for path in sorted(paths)]


def _rows(outputs: Mapping[str, tf.Tensor]) -> list[Row]:
    # Through text, a float32 keeps its shortest form: 0.1 rather than 0.10000000149011612.
    arrays = [tensor.numpy() for tensor in outputs.values()]
    columns = [
        (array.astype(str).astype(float) if array.dtype == np.float32 else array).tolist() for array in arrays
    ]
    return [dict(zip(outputs, values, strict=True)) for values in zip(*columns, strict=True)]
