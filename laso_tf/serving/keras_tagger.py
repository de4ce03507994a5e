"""A tagger as a Keras model. It computes `Detectors.formula`, as `Tagger.probabilities` does in NumPy."""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import ops

from laso_tf.learning.detectors import Detectors, Projection
from laso_tf.tagging.tagger import DECIMALS, Tagger

_PARTS = ("vector", "patch")


def keras_model(tagger: Tagger) -> keras.Model:
    """From (n, size, size, 3) RGB in 0–255 to (n, labels) `logits`, `scores` and `present`. Only the head trains."""
    network = tagger.backbone.build()
    network.trainable = False
    pixels = keras.Input(network.input.shape[1:], name="pixels")
    return keras.Model(pixels, TaggerHead.of(tagger)(network(pixels)), name="tagger")


@keras.saving.register_keras_serializable("laso_tf")
class TaggerHead(keras.layers.Layer):
    """From a backbone's outputs to (batch, labels) `logits`, rounded `scores`, and `present` after the thresholds.

    Args:
        labels: their names.
        shapes: of its weights, by name.
        projected: for `vector` or `patch`, which labels measure it through a `Projection`.
    """

    def __init__(
        self,
        labels: Sequence[str],
        shapes: Mapping[str, Sequence[int]],
        projected: Mapping[str, Sequence[bool]],
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.labels, self.projected = list(labels), {part: list(each) for part, each in projected.items()}
        self.arrays = {
            name: _Array(
                "zeros",
                tuple(shape),
                self.variable_dtype,
                name in (*_PARTS, "bias") and all(shape),
                name=name,
            )
            for name, shape in sorted(shapes.items())
        }
        self.built = True

    @classmethod
    def of(cls, tagger: Tagger) -> "TaggerHead":
        detectors, projected = tagger.detectors, {}
        arrays = {"vector": detectors.vector, "patch": detectors.patch, "bias": detectors.bias}
        arrays["thresholds"] = tagger.thresholds
        for part, each in zip(_PARTS, (detectors.vector_projection, detectors.patch_projection), strict=True):
            if each:
                arrays |= {f"{part}_centre": each.centre, f"{part}_matrix": each.matrix}
                projected[part] = each.columns.tolist()
        head = cls(
            tagger.labels, {name: array.shape for name, array in arrays.items()}, projected, name="head"
        )
        for name, array in arrays.items():
            head.arrays[name].assign(array)
        return head

    def call(self, features: Mapping[str, Any]) -> dict[str, Any]:
        arrays = self.arrays
        projections = (
            Projection(arrays[f"{part}_centre"], arrays[f"{part}_matrix"], np.array(self.projected[part]))
            if part in self.projected
            else None
            for part in _PARTS
        )
        detectors = Detectors(arrays["vector"], arrays["patch"], arrays["bias"], *projections)
        logits = detectors.formula(features["vector"], features.get("patches"), ops)
        # Compared as whole numbers: in float32, a score that equals its threshold may come out below it.
        steps = ops.round(ops.sigmoid(logits) * 10**DECIMALS)
        present = steps >= arrays["thresholds"] * 10**DECIMALS - 0.01
        scores = ops.cast(
            ops.cast(steps, "float64") / 10**DECIMALS, "float32"
        )  # Or 0.549 is served as 0.54899997.
        return {"logits": logits, "scores": scores, "present": present}

    def get_config(self) -> dict[str, Any]:
        shapes = {name: list(array.shape) for name, array in self.arrays.items()}
        return {**super().get_config(), "labels": self.labels, "shapes": shapes, "projected": self.projected}


class _Array(keras.Variable):
    """A weight that has a length, as the NumPy array that it stands for has."""

    def __len__(self) -> int:
        return int(self.shape[0])
