"""A run as a SavedModel that needs only TensorFlow."""

from typing import Any

import tensorflow as tf

from laso_tf.data.labels import OPERATIONS
from laso_tf.runs.run import Run
from laso_tf.serving import saved_model
from laso_tf.serving.saved_model import DEFAULT_SIGNATURE, Head, Tensors


def export_run(run: Run, folder: str) -> str:
    """Writes the next version in `folder`, and gives its path."""
    heads = run.heads

    def features(outputs: Tensors) -> Tensors:
        return {"features": heads.standardize(outputs["vector"])}

    def scores(outputs: Tensors) -> Tensors:
        return {"scores": tf.sigmoid(heads.dense(features(outputs)["features"]))}

    def operation_signature(operation: str) -> Any:
        return tf.function(
            lambda a, b: {"features": heads.operators(a, b, operation=operation)},
            input_signature=[tf.TensorSpec((None, heads.length), name=name) for name in ("a", "b")],
            autograph=False,
        )

    on_images = {DEFAULT_SIGNATURE: Head(scores, run.seen), "features": Head(features)}
    on_features = {operation: operation_signature(operation) for operation in OPERATIONS}
    return saved_model.export(folder, run.backbone, on_images, on_features, [heads.model])
