"""A tagger as a Keras model. It runs the same `Model.forward` and `decide` as `tag`, on `keras.ops`."""

import dataclasses
import hashlib
import json
import os
import zipfile
from collections.abc import Mapping, Sequence
from typing import Any, TypeGuard

import keras
import numpy as np
from keras import ops

from laso_tf import paths, storage
from laso_tf.backbones.backbone import Backbone
from laso_tf.data.sources import Path
from laso_tf.errors import UserError
from laso_tf.features import Features
from laso_tf.learning import decisions
from laso_tf.learning.model import Model
from laso_tf.networks import OWN, siglip  # noqa: F401  (It registers the layers that a saved model needs.)
from laso_tf.tagger.prediction import Predictor
from laso_tf.tagger.tagger import Tagger, opened

IMAGE = "image"
"""An optional input of the head, for rows that include pieces: the number of each one's image, whose whole is first."""
BACKBONE_SCOPE = "backbone"
"""It is in the names of the backbone's operations, which tells them from the head's in a converted graph."""
_TRAINABLE = ("classifiers.image_weights", "classifiers.region_weights", "classifiers.bias")


def keras_model(tagger: Tagger | Path) -> keras.Model:
    """From (n, size, size, 3) RGB in 0–255 to `TaggerHead`'s outputs. Only the head trains.

    Args:
        tagger: a tagger, its folder, or a `.keras` file in which such a model was saved.
    """
    if is_keras_file(tagger):
        return _loaded(paths.expanded(tagger))
    predictor = opened(tagger).predictor
    network = predictor.backbone.build()
    network.trainable = False
    origin = {
        "backbone": described(predictor.backbone),
        "with_pieces": predictor.backbone.reads_pieces,
        "weights_digest": _digest(network),
    }
    pixels = keras.Input(network.input.shape[1:], name="pixels")
    return keras.Model(pixels, TaggerHead.of(predictor, origin)(network(pixels)), name="tagger")


def is_keras_file(source: object) -> TypeGuard[Path]:
    is_named_so = isinstance(source, str | os.PathLike) and os.fspath(source).endswith(".keras")
    return is_named_so and not os.path.isdir(str(source))


def described(backbone: Backbone) -> dict[str, Any]:
    """What `laso serve` needs to know of a backbone, to choose an engine for it and to cache its conversion."""
    return {
        key: getattr(backbone, key) for key in ("name", "image_size", "identity", "is_from_hub", "version")
    }


@dataclasses.dataclass(frozen=True)
class KerasTagger:
    """The two halves of a `keras_model`, which may have been trained since. Every export is made from one."""

    network: keras.Model
    head: "TaggerHead"

    @classmethod
    def of(cls, source: Tagger | Path | keras.Model) -> "KerasTagger":
        model = source if isinstance(source, keras.Model) else keras_model(source)
        network, head = _halves(model, "This model")
        if not head.labels:
            raise UserError("This tagger has no labels to export. Teach it some first.")
        if not all(np.isfinite(weight.numpy()).all() for weight in model.weights):
            raise UserError(
                "This model has weights that are not finite, so its training diverged. "
                "Train it again with a lower learning rate."
            )
        return cls(_in_float32(network), head)

    @property
    def image_size(self) -> int:
        return int(self.network.input.shape[1])

    def backbone(self) -> dict[str, Any]:
        """As `described`. One that was trained gets a new identity, or the original's cached engine would run."""
        original, digest = self.head.origin.get("backbone"), _digest(self.network)
        if original and digest == self.head.origin["weights_digest"]:
            return dict(original)
        name, size = original["name"] if original else OWN, self.image_size
        return {
            "name": name,
            "image_size": size,
            "identity": f"{name}-{size}-{digest[:16]}",
            "is_from_hub": False,
        }

    def tags(self, features: Mapping[str, Any]) -> dict[str, Any]:
        """An export's outputs, from the network's."""
        return {name: value for name, value in self.head(features).items() if name != "logits"}

    def from_pixels(self, pixels: Any) -> dict[str, Any]:
        with keras.name_scope(BACKBONE_SCOPE):
            features = self.network(ops.cast(pixels, "float32"), training=False)
        return self.tags(features)


@keras.saving.register_keras_serializable("laso_tf")
class TaggerHead(keras.layers.Layer):
    """From a backbone's outputs to (batch, labels) `logits`, `scores` and `present`, and (batch,) `unfamiliar`.

    `logits` are log-odds, also for the members of a group.

    Args:
        labels: their names.
        shapes, structure: of its `Model`'s arrays, and of that model.
        origin: the backbone that `keras_model` put it on.
    """

    def __init__(
        self,
        labels: Sequence[str],
        shapes: Mapping[str, Sequence[int]],
        structure: Mapping[str, Any],
        origin: Mapping[str, Any] | None = None,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.labels = list(labels)
        # As text, since Keras would track lists and dictionaries, and rebuild them.
        self._structure, self._origin = json.dumps(structure), json.dumps(origin or {})
        self.arrays = {
            name: self.add_weight(
                tuple(shape), "zeros", trainable=name in _TRAINABLE and all(shape), name=name
            )
            for name, shape in sorted(shapes.items())
        }
        self.built = True

    @property
    def origin(self) -> dict[str, Any]:
        return dict(json.loads(self._origin))

    @classmethod
    def of(cls, predictor: Predictor, origin: Mapping[str, Any] | None = None) -> "TaggerHead":
        model = predictor.model
        arrays = model.arrays()
        shapes = {name: array.shape for name, array in arrays.items()}
        head = cls(predictor.labels, shapes, model.structure(), origin, name="head", dtype="float32")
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
        outputs = {"logits": logits, "scores": scores, "present": model.decide(scores, xp=ops)}
        return {name: value[:, : len(self.labels)] for name, value in outputs.items()} | {
            "unfamiliar": unfamiliar
        }

    def get_config(self) -> dict[str, Any]:
        shapes = {name: list(array.shape) for name, array in self.arrays.items()}
        own = {"labels": self.labels, "shapes": shapes, "structure": json.loads(self._structure)}
        return super().get_config() | own | {"origin": self.origin}


def _loaded(path: str) -> keras.Model:
    """Keras's safe mode refuses a file that holds code. A loss of the user's own would need it, so none is loaded."""
    if not storage.exists(path):
        raise UserError(f"There is no file {path}.")
    with storage.local_copy(path) as local:
        if not zipfile.is_zipfile(local):
            raise UserError(f"{path} is not a whole Keras model. Save it again with `model.save`.")
        try:
            model = keras.saving.load_model(local, compile=False)
        except (KeyError, OSError, TypeError, ValueError, zipfile.BadZipFile) as error:
            cause = str(error).splitlines()[0]
            raise UserError(f"{path} cannot be loaded as a tagger's Keras model: {cause}") from error
    _halves(model, path)
    return model


def _halves(model: keras.Model, called: str) -> tuple[keras.Model, TaggerHead]:
    """Refuses a model with any other step, which an export would leave out."""
    match getattr(model, "operations", None):
        case [keras.layers.InputLayer(), keras.Model() as network, TaggerHead() as head]:
            return network, head
    raise UserError(
        f"{called} is not one that `laso_tf.keras_model` made, or layers were added to it. "
        "If you train that model inside another, the two share their weights: save or export the inner one."
    )


def _in_float32(network: keras.Model) -> keras.Model:
    """A copy, if it was trained in mixed precision."""
    if all(layer.compute_dtype == "float32" for layer in _layers(network)):
        return network
    copy = type(network).from_config(network.get_config())
    for layer in _layers(copy):
        layer.dtype_policy = "float32"
    copy.set_weights(network.get_weights())
    return copy


def _layers(layer: keras.Layer) -> list[keras.Layer]:
    return [layer, *(each for inner in getattr(layer, "layers", ()) for each in _layers(inner))]


def _digest(network: keras.Model) -> str:
    digest = hashlib.sha256()
    for weight in network.weights:
        digest.update(weight.numpy().tobytes())
    return digest.hexdigest()
