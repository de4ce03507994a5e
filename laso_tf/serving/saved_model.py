"""Writes SavedModels in TensorFlow Serving's layout, for runs and taggers alike.

Besides its signatures, a model keeps its `backbone` and each image signature's `heads` as separate functions.
`laso serve` calls those, with its own decoder and a faster engine.
"""

import dataclasses
import os
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from laso_tf import storage
from laso_tf.backbones.backbone import Backbone
from laso_tf.errors import UserError
from laso_tf.serving import decoding

Tensors = dict[str, tf.Tensor]
DEFAULT_SIGNATURE = "serving_default"
MANIFEST = "assets.extra/laso.json"
FORMAT_VERSION = 1


@dataclasses.dataclass(frozen=True)
class Head:
    """An image signature: what it computes from the backbone's outputs, and the `names` that it adds."""

    compute: Callable[[Tensors], Tensors]
    names: Sequence[str] = ()


def versions(folder: str) -> list[int]:
    names = storage.list_folder(folder) if tf.io.gfile.isdir(folder) else []
    return sorted(int(name) for name in names if name.isdecimal())


def next_version(folder: str) -> str:
    """Where a new export goes: `folder/1`, or the number after the last version that is there."""
    if tf.io.gfile.exists(folder):
        names = storage.list_folder(folder) if tf.io.gfile.isdir(folder) else ["a file"]
        if not all(name.isdecimal() or name.startswith(".") for name in names):
            raise UserError(
                f"{folder} holds something other than exports. Choose a new or empty folder as --output."
            )
    return os.path.join(folder, str(max(versions(folder), default=0) + 1))


def export(
    folder: str,
    backbone: Backbone,
    heads: Mapping[str, Head],
    other_signatures: Mapping[str, Any] | None = None,
    models: Sequence[keras.Model] = (),
) -> str:
    """Writes the next version, which appears whole, and gives its path. `models` hold the heads' weights."""
    path, network, size = next_version(folder), backbone.build(), backbone.image_size
    root = tf.Module()
    root.weights = [variable.value for model in (network, *models) for variable in model.weights]
    root.backbone = _function(lambda pixels: network(pixels), tf.TensorSpec((None, size, size, 3)))
    outputs = {name: tf.TensorSpec(output.shape) for name, output in network.output.items()}
    root.heads = {name: _function(head.compute, outputs) for name, head in heads.items()}
    signatures = {
        name: _image_signature(root.backbone, root.heads[name], size, head.names)
        for name, head in heads.items()
    }
    manifest = {
        "format_version": FORMAT_VERSION,
        "backbone": {
            key: getattr(backbone, key)
            for key in ("name", "image_size", "identity", "is_from_hub", "version")
        },
        "names": {name: list(head.names) for name, head in heads.items()},
    }
    partial = os.path.join(folder, f".partial-{uuid.uuid4().hex[:8]}")
    try:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(root, partial, {**signatures, **(other_signatures or {})}, options)
        storage.write_json(os.path.join(partial, MANIFEST), manifest)
        tf.io.gfile.rename(partial, path)
    finally:
        if tf.io.gfile.exists(partial):
            tf.io.gfile.rmtree(partial)
    return path


def _function(body: Callable[[Any], Tensors], spec: Any) -> Any:
    return tf.function(body, input_signature=[spec], autograph=False)


def _image_signature(backbone: Any, head: Any, size: int, names: Sequence[str]) -> Any:
    """An unreadable image has zeros for results, and the only `error` that is not empty."""

    def signature(images: tf.Tensor) -> Tensors:
        count = tf.shape(images, out_type=tf.int64)[0]
        pixels, positions = decoding.decode_batch(images, size)
        # Not every kernel takes an empty batch, so with no readable image one blank is computed and dropped.
        filler = tf.zeros((1 - tf.minimum(tf.size(positions), 1), size, size, 3))
        outputs = {}
        for name, values in head(backbone(tf.concat([pixels, filler], axis=0))).items():
            zeros = tf.zeros([count, *values.shape[1:]], values.dtype)
            outputs[name] = tf.tensor_scatter_nd_update(
                zeros, positions[:, None], values[: tf.size(positions)]
            )
        readable = tf.scatter_nd(positions[:, None], tf.ones_like(positions), [count]) > 0
        outputs["error"] = tf.where(readable, "", decoding.UNREADABLE)
        if names:
            outputs["names"] = tf.repeat(tf.constant([list(names)]), count, axis=0)
        return outputs

    return _function(signature, tf.TensorSpec((None,), tf.string, "images"))
