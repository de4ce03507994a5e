"""One encoder and one decoder for all three operations, as the LaSO paper's future work proposes."""

from typing import Any

import keras
from keras import layers

from laso_tf.operators import forms
from laso_tf.operators.base import Operators


@keras.saving.register_keras_serializable("laso_tf")
class EncoderDecoderOperators(Operators):
    """Encodes both features as non-negative codes, applies min, max or relu(a − b), and decodes.

    Args:
        width: the length of a code.
    """

    def __init__(self, width: int = 2048, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.width = width

    def build(self, a_shape: Any, b_shape: Any) -> None:
        self.encoder = layers.Dense(self.width, activation="relu", dtype=self.dtype_policy)
        self.decoder = layers.Dense(a_shape[-1], dtype=self.dtype_policy)
        self.encoder.build(a_shape)
        self.decoder.build((None, self.width))

    def call(self, a: Any, b: Any, operation: str) -> Any:
        form = forms.usual(signed=False)[operation]
        return self.decoder(forms.apply(form, self.encoder(a), self.encoder(b), keras.ops))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "width": self.width}
