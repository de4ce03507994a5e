"""An analytic path for what training never sees, and a shared encoder-decoder that corrects it."""

from collections.abc import Mapping
from typing import Any

import keras
from keras import layers, ops

from laso_tf.data.labels import OPERATIONS
from laso_tf.operators import forms as analytic_forms
from laso_tf.operators.base import Operators


@keras.saving.register_keras_serializable("laso_tf")
class HybridOperators(Operators):
    symmetric = True

    def __init__(self, forms: Mapping[str, str], width: int = 2048, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.forms = dict(forms)
        self.width = width

    def build(self, a_shape: Any, b_shape: Any) -> None:
        self.encoder = layers.Dense(self.width, activation="relu", dtype=self.dtype_policy)
        self.decoder = layers.Dense(a_shape[-1], kernel_initializer="zeros", dtype=self.dtype_policy)
        self.encoder.build(a_shape)
        self.decoder.build((None, self.width))

    def call(self, a: Any, b: Any, operation: str) -> Any:
        form = analytic_forms.usual(signed=False)[operation]
        code = analytic_forms.apply(form, self.encoder(a), self.encoder(b), ops)
        return analytic_forms.apply(self.forms[operation], a, b, ops) + self.decoder(code)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "forms": dict(self.forms), "width": self.width}
