"""The Keras model that follows the backbone: standardisation, the classifier and the operators."""

import functools
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from laso_tf import user_code
from laso_tf.data.labels import OPERATIONS
from laso_tf.errors import UserError
from laso_tf.operators import (
    forms,
    traced,  # noqa: F401 - Keras must know the layer, to load a run that has it.
)
from laso_tf.operators.dictionary import DictionaryOperators
from laso_tf.operators.layers import (
    EncoderDecoderOperators,
    HybridOperators,
    MlpOperators,
    Operators,
    ResidualOperators,
)
from laso_tf.runs.config import RunConfig
from laso_tf.runs.linear import Linear

_BATCH = 4096


@keras.saving.register_keras_serializable("laso_tf")
class Standardize(keras.layers.Layer):
    """`(x − centre) / scale`, with one scale for all features. It is the identity until `adapt` is called."""

    def build(self, input_shape: Any) -> None:
        self.centre = self.add_weight((input_shape[-1],), "zeros", trainable=False, name="centre")
        self.scale = self.add_weight((), "ones", trainable=False, name="scale")

    def adapt(self, vectors: np.ndarray, signed: bool) -> None:
        """Gives the features a mean square of 1. Only signed ones are centred: the rest stay non-negative."""
        centre = vectors.mean(axis=0) if signed else np.zeros(vectors.shape[1], np.float32)
        self.centre.assign(centre)
        self.scale.assign(np.sqrt(np.square(vectors - centre).mean()) or 1.0)

    def call(self, vectors: Any) -> Any:
        return (vectors - self.centre) / self.scale


def make_operators(config: RunConfig) -> Operators:
    if config.has_own_operators:
        path, _, name = config.operator.rpartition(":")
        if not isinstance(own := user_code.load(path, name, "--operator=FILE.py:CLASS")(), Operators):
            raise UserError(f"{name} must be, or return, a subclass of laso_tf.operators.layers.Operators.")
        return own
    usual = forms.usual(config.signed)
    mlp: dict[str, Any] = {
        key: getattr(config, key) for key in ("width", "subtraction_width", "depth", "dropout")
    }
    families = {
        "mlp": functools.partial(MlpOperators, rectify=not config.signed, **mlp),
        "residual": functools.partial(ResidualOperators, usual, **mlp),
        "encoder_decoder": functools.partial(EncoderDecoderOperators, config.width),
        "dictionary": functools.partial(DictionaryOperators, config.width),
        "hybrid": functools.partial(HybridOperators, usual, config.width),
    }
    return families[config.operator](name="operators")


def _build_and_check(operators: Operators, length: int) -> None:
    """A symbolic call would not run the layer's code, and would leave its inner layers unbuilt."""
    blank = tf.zeros((1, length))
    for operation in OPERATIONS:
        if (shape := tuple(operators(blank, blank, operation=operation).shape)) != blank.shape:
            raise UserError(
                f"The {operation} of {type(operators).__name__} gave the shape {shape}. "
                f"It must give that of its inputs, {(1, length)}."
            )


class Heads:
    """The model, with NumPy access to its parts. All but `embed` work on standardised features."""

    def __init__(self, model: keras.Model) -> None:
        self.model = model
        self.standardize = model.get_layer("standardize")
        self.dense = model.get_layer("classifier")
        self.operators = next(layer for layer in model.layers if isinstance(layer, Operators))
        self.length = self.dense.kernel.shape[0]
        self._traced: dict[str, Any] = {}

    @classmethod
    def create(cls, operators: Operators, length: int, labels: int) -> "Heads":
        """Untrained heads, as a functional model from two backbone vectors to the operations' results."""
        _build_and_check(operators, length)
        inputs = {name: keras.Input((length,), name=name) for name in ("a", "b")}
        standardize = Standardize(name="standardize", dtype="float32")
        a, b = standardize(inputs["a"]), standardize(inputs["b"])
        outputs = {operation: operators(a, b, operation=operation) for operation in OPERATIONS}
        outputs["logits"] = keras.layers.Dense(labels, name="classifier", dtype="float32")(a)
        return cls(keras.Model(inputs, outputs, name="laso"))

    @property
    def classifier(self) -> Linear:
        """The seen labels' classifier."""
        return Linear(*self.dense.get_weights())

    def embed(self, vectors: np.ndarray) -> np.ndarray:
        """Backbone vectors (n, d) to the features that the classifier and the operators take."""
        centre, scale = self.standardize.get_weights()
        return (vectors - centre) / scale

    def apply(self, operation: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        """A learned operation on (n, d) features."""
        if operation not in self._traced:
            spec = tf.TensorSpec((None, self.length))
            self._traced[operation] = tf.function(
                lambda a, b: tf.cast(self.operators(a, b, operation=operation), tf.float32),
                input_signature=[spec, spec],
                autograph=False,
            ).get_concrete_function()
        result = np.empty(a.shape, np.float32)
        for start in range(0, len(a), _BATCH):
            rows = slice(start, start + _BATCH)
            result[rows] = self._traced[operation](*(tf.constant(x[rows], tf.float32) for x in (a, b)))
        return result
