"""A tagger as a SavedModel that needs only TensorFlow. It holds none of the tagger's examples."""

import tensorflow as tf

from laso_tf.learning.space import Projection
from laso_tf.serving import saved_model
from laso_tf.serving.saved_model import DEFAULT_SIGNATURE, Head, Tensors
from laso_tf.tagging.tagger import DECIMALS, Tagger


def export_tagger(tagger: Tagger, folder: str) -> str:
    """Writes the next version in `folder`, and gives its path."""
    detectors = tagger.taught.detectors

    def tags(outputs: Tensors) -> Tensors:
        """`Tagger.probabilities`, in TensorFlow."""
        logits = _project(tagger.space.vector, outputs["vector"]) @ detectors.vector + detectors.bias
        if len(detectors.patch):
            logits += tf.reduce_max(
                _project(tagger.space.patch, outputs["patches"]) @ detectors.patch, axis=1
            )
        scores = tf.round(tf.sigmoid(logits) * 10**DECIMALS) / 10**DECIMALS
        return {"scores": scores, "present": scores >= tagger.thresholds.astype("float32")}

    return saved_model.export(folder, tagger.backbone, {DEFAULT_SIGNATURE: Head(tags, tagger.labels)})


def _project(projection: Projection, features: tf.Tensor) -> tf.Tensor:
    return tf.math.l2_normalize((features - projection.centre) @ projection.matrix, axis=-1)
