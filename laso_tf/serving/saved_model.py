"""What the SavedModels of runs and of taggers share: image signatures, and TensorFlow Serving's layout."""

import os
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import keras
import tensorflow as tf

from laso_tf.errors import UserError
from laso_tf.serving import decoding

Tensors = dict[str, tf.Tensor]
DEFAULT_SIGNATURE = "serving_default"


def image_signature(size: int, compute: Callable[[tf.Tensor], Tensors], names: Sequence[str] = ()) -> Any:
    """A signature from a batch of encoded `images` to `compute(pixels)`, `error` and, if given, `names`.

    An unreadable image has zeros for results, and the only `error` that is not empty.
    """

    @tf.function(input_signature=[tf.TensorSpec((None,), tf.string, "images")], autograph=False)
    def signature(images: tf.Tensor) -> Tensors:
        count = tf.shape(images, out_type=tf.int64)[0]
        pixels, positions = decoding.decode_batch(images, size)
        # Not every kernel takes an empty batch, so with no readable image one blank is computed and dropped.
        filler = tf.zeros((1 - tf.minimum(tf.size(positions), 1), size, size, 3))
        outputs = {}
        for name, values in compute(tf.concat([pixels, filler], axis=0)).items():
            zeros = tf.zeros([count, *values.shape[1:]], values.dtype)
            outputs[name] = tf.tensor_scatter_nd_update(
                zeros, positions[:, None], values[: tf.size(positions)]
            )
        readable = tf.scatter_nd(positions[:, None], tf.ones_like(positions), [count]) > 0
        outputs["error"] = tf.where(readable, "", decoding.UNREADABLE)
        if names:
            outputs["names"] = tf.repeat(tf.constant([list(names)]), count, axis=0)
        return outputs

    return signature


def next_version(folder: str) -> str:
    """Where a new export goes: `folder/1`, or the number after the last version that is there."""
    names = [name.strip("/") for name in tf.io.gfile.listdir(folder)] if tf.io.gfile.isdir(folder) else []
    foreign = [name for name in names if not name.isdecimal() and not name.startswith(".")]
    if foreign or (tf.io.gfile.exists(folder) and not tf.io.gfile.isdir(folder)):
        raise UserError(
            f"{folder} holds something other than exports. Choose a new or empty folder as --output."
        )
    return os.path.join(folder, str(max((int(name) for name in names if name.isdecimal()), default=0) + 1))


def save(path: str, models: Sequence[keras.Model], signatures: Mapping[str, Any]) -> None:
    """Writes a SavedModel that appears whole, so that a server watching its folder never loads a part."""
    root = tf.Module()
    root.weights = [variable.value for model in models for variable in model.variables]
    partial = os.path.join(os.path.dirname(path), f".partial-{uuid.uuid4().hex[:8]}")
    try:
        options = tf.saved_model.SaveOptions(experimental_custom_gradients=False)
        tf.saved_model.save(root, partial, dict(signatures), options)
        tf.io.gfile.rename(partial, path)
    finally:
        if tf.io.gfile.exists(partial):
            tf.io.gfile.rmtree(partial)
