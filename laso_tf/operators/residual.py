"""The paper's MLPs as corrections to the analytic forms."""

from collections.abc import Mapping
from typing import Any

import keras

from laso_tf.operators import forms as analytic_forms
from laso_tf.operators.mlp import MlpOperators


@keras.saving.register_keras_serializable("laso_tf")
class ResidualOperators(MlpOperators):
    """`form(a, b) + mlp(a, b)`. Untrained, it equals the form, so what training never sees passes through.

    Args:
        forms: the analytic form of each operation.
        **kwargs: those of `MlpOperators`.
    """

    output_initializer = "zeros"

    def __init__(self, forms: Mapping[str, str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.forms = dict(forms)

    def call(self, a: Any, b: Any, operation: str, training: bool = False) -> Any:
        correction = super().call(a, b, operation, training)
        return analytic_forms.apply(self.forms[operation], a, b, keras.ops) + correction

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "forms": dict(self.forms)}
