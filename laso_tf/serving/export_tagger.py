"""A tagger as a SavedModel that needs only TensorFlow. It holds none of the tagger's examples."""

import keras
import tensorflow as tf

from laso_tf.serving import saved_model
from laso_tf.serving.saved_model import DEFAULT_SIGNATURE, Head, Tensors
from laso_tf.tagging.tagger import DECIMALS, Tagger


def export_tagger(tagger: Tagger, folder: str) -> str:
    """Writes the next version in `folder`, and gives its path."""

    def tags(outputs: Tensors) -> Tensors:
        logits = tagger.detectors.formula(outputs["vector"], outputs.get("patches"), keras.ops)
        scores = tf.round(tf.sigmoid(logits) * 10**DECIMALS) / 10**DECIMALS
        return {"scores": scores, "present": scores >= tagger.thresholds.astype("float32")}

    return saved_model.export(folder, tagger.backbone, {DEFAULT_SIGNATURE: Head(tags, tagger.labels)})
