"""A tagger as a Keras model. It runs the same `Model.forward` and `decide` as `tag`, on `keras.ops`."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import keras
from keras import ops

from laso_tf.data.sources import Path
from laso_tf.features import Features
from laso_tf.learning import decisions
from laso_tf.learning.model import Model
from laso_tf.networks import siglip  # noqa: F401  (It registers the layers that a saved model needs to load.)
from laso_tf.tagger.prediction import Predictor
from laso_tf.tagger.tagger import Tagger, opened

IMAGE = "image"
"""An optional input of the head, for rows that include pieces: the number of each one's image, whose whole is first."""
_TRAINABLE = ("classifiers.image_weights", "classifiers.region_weights", "classifiers.bias")


def keras_model(tagger: Tagger | Path) -> keras.Model:
    """From (n, size, size, 3) RGB in 0–255 to `TaggerHead`'s outputs. Only the head trains."""
    predictor = opened(tagger).predictor
    network = predictor.backbone.build()
    network.trainable = False
    pixels = keras.Input(network.input.shape[1:], name="pixels")
    return keras.Model(pixels, TaggerHead.of(predictor)(network(pixels)), name="tagger")


@keras.saving.register_keras_serializable("laso_tf")
class TaggerHead(keras.layers.Layer):
    """From a backbone's outputs to (batch, labels) `logits`, `scores` and `present`, and (batch,) `unfamiliar`.

    `logits` are log-odds, also for the members of a group.

    Args:
        labels: their names.
        shapes, structure: of its `Model`'s arrays, and of that model.
    """

    def __init__(
        self,
        labels: Sequence[str],
        shapes: Mapping[str, Sequence[int]],
        structure: Mapping[str, Any],
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.labels = list(labels)
        self._structure = json.dumps(structure)  # As text, since Keras would track lists and rebuild them.
        self.arrays = {
            name: self.add_weight(
                tuple(shape), "zeros", trainable=name in _TRAINABLE and all(shape), name=name
            )
            for name, shape in sorted(shapes.items())
        }
        self.built = True

    @classmethod
    def of(cls, predictor: Predictor) -> "TaggerHead":
        model = predictor.model
        arrays = model.arrays()
        shapes = {name: array.shape for name, array in arrays.items()}
        head = cls(predictor.labels, shapes, model.structure(), name="head")
        for name, array in arrays.items():
            head.arrays[name].assign(array)
        return head

    def call(self, features: Mapping[str, Any]) -> dict[str, Any]:
        model = Model.of(json.loads(self._structure), self.arrays)
        logits, unfamiliar = model.forward(Features(features["vector"], features.get("patches")), ops)  # type: ignore[arg-type]
        if IMAGE in features:
            logits = ops.segment_max(logits, features[IMAGE], sorted=True)
            is_whole = features[IMAGE] > ops.pad(features[IMAGE], [[1, 0]], constant_values=-1)[:-1]
            unfamiliar = unfamiliar[is_whole]
        scores = decisions.probabilities(logits, ops)
        outputs = {
            "logits": logits,
            "scores": ops.cast(scores, "float32"),
            "present": model.decide(scores, xp=ops),
        }
        return {name: value[:, : len(self.labels)] for name, value in outputs.items()} | {
            "unfamiliar": unfamiliar
        }

    def get_config(self) -> dict[str, Any]:
        shapes = {name: list(array.shape) for name, array in self.arrays.items()}
        own = {"labels": self.labels, "shapes": shapes, "structure": json.loads(self._structure)}
        return super().get_config() | own
