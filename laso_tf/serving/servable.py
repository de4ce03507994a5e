"""One version of an exported model, loaded to answer requests."""

import dataclasses
import os
from collections.abc import Mapping
from typing import Any

import numpy as np
import tensorflow as tf
from google.protobuf import json_format
from tensorflow.core.protobuf import saved_model_pb2

from laso_tf import storage
from laso_tf.backbones import engines, running
from laso_tf.backbones.store import FeatureStore
from laso_tf.data import images
from laso_tf.errors import UserError
from laso_tf.serving import saved_model
from laso_tf.serving.batcher import Batcher

Row = dict[str, Any]
"""One instance's outputs by name, as JSON values."""


@dataclasses.dataclass(frozen=True)
class _ExportedBackbone:
    """The model's own backbone as an `engines.Network`, so that serving downloads nothing."""

    function: Any
    name: str
    image_size: int
    identity: str
    is_from_hub: bool
    version: int = 1

    @property
    def blank(self) -> np.ndarray:
        return np.zeros((self.image_size, self.image_size, 3), np.uint8)

    def build(self) -> Any:
        return self.function


class Servable:
    """The latest version in a model's folder, or the version that `folder` itself is."""

    def __init__(self, folder: str, store: FeatureStore, max_queue: int) -> None:
        path = storage.absolute(folder)
        if numbers := saved_model.versions(path):
            path = os.path.join(path, str(numbers[-1]))
        if not storage.exists(os.path.join(path, saved_model.MANIFEST)):
            raise UserError(f"{folder} is not an exported model. Make one with `laso export`.")
        manifest = storage.read_versioned(
            os.path.join(path, saved_model.MANIFEST), saved_model.FORMAT_VERSION
        )
        parent, last = os.path.split(path)
        self.name, self.version = (os.path.basename(parent), last) if last.isdecimal() else (last, "1")
        try:
            self._model = tf.saved_model.load(path)
        except (OSError, ValueError, IndexError, tf.errors.OpError) as error:
            raise UserError(f"{path} is damaged ({type(error).__name__}). Export it again.") from error
        graph = saved_model_pb2.SavedModel.FromString(
            storage.read_bytes(os.path.join(path, "saved_model.pb"))
        )
        self.signature_defs = {
            name: json_format.MessageToDict(
                definition, always_print_fields_with_no_presence=True, preserving_proto_field_name=True
            )
            for name, definition in graph.meta_graphs[0].signature_def.items()
        }
        self._names: dict[str, list[str]] = manifest["names"]
        backbone = _ExportedBackbone(self._model.backbone, **manifest["backbone"])
        self._size = backbone.image_size
        self._engine = engines.load(engines.choose(store.engine, backbone), backbone, store.folder)
        self._batcher = Batcher(self._process, self._engine.batch_size, engines.callers(), max_queue)

    def inputs(self, signature: str) -> Mapping[str, tf.TensorSpec] | None:
        function = self._model.signatures.get(signature)
        return function.structured_input_signature[1] if function else None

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
        features = running.run_batch(self._engine, batch, lambda item: images.load(item[1], self._size))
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
                (row,) = _rows(
                    head({name: value[None].astype(np.float32) for name, value in outputs.items()})
                )
            row["error"] = outputs if isinstance(outputs, str) else ""
            rows.append(row | {"names": self._names[signature]} if self._names[signature] else row)
        return rows


def _rows(outputs: Mapping[str, tf.Tensor]) -> list[Row]:
    # Through text, a float32 keeps its shortest form: 0.1 rather than 0.10000000149011612.
    arrays = [tensor.numpy() for tensor in outputs.values()]
    columns = [
        (array.astype(str).astype(float) if array.dtype == np.float32 else array).tolist() for array in arrays
    ]
    return [dict(zip(outputs, values, strict=True)) for values in zip(*columns, strict=True)]
