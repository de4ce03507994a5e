"""A run as a SavedModel that needs only TensorFlow."""

from typing import Any

import tensorflow as tf

from laso_tf.data.labels import OPERATIONS
from laso_tf.runs.run import Run
from laso_tf.serving import saved_model
from laso_tf.serving.saved_model import Tensors


def export_run(run: Run, folder: str) -> str:
    """Writes the next version in `folder`, and gives its path."""
    path = saved_model.next_version(folder)
    backbone, heads, size = run.backbone.build(), run.heads, run.backbone.image_size

    def features(pixels: tf.Tensor) -> Tensors:
        return {"features": heads.standardize(backbone(pixels)["vector"])}

    def scores(pixels: tf.Tensor) -> Tensors:
        return {"scores": tf.sigmoid(heads.dense(features(pixels)["features"]))}

    def operation_signature(operation: str) -> Any:
        return tf.function(
            lambda a, b: {"features": heads.operators(a, b, operation=operation)},
            input_signature=[tf.TensorSpec((None, heads.length), name=name) for name in ("a", "b")],
            autograph=False,
        )

    classify = saved_model.image_signature(size, scores, run.seen)
    signatures = {
        saved_model.DEFAULT_SIGNATURE: classify,
        "scores": classify,
        "features": saved_model.image_signature(size, features),
        **{operation: operation_signature(operation) for operation in OPERATIONS},
    }
    saved_model.save(path, [backbone, heads.model], signatures)
    return path
