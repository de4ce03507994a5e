"""The analytic forms as a Keras layer."""

from collections.abc import Mapping
from typing import Any

import keras

from laso_tf.operators import forms as analytic_forms
from laso_tf.operators.base import Operators


@keras.saving.register_keras_serializable("laso_tf")
class AnalyticOperators(Operators):
    """Operators with no weights.

    Args:
        forms: for each operation, a key of `forms.FORMS`, such as `{"union": "max", ...}`.
    """

    def __init__(self, forms: Mapping[str, str], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.forms = dict(forms)

    def call(self, a: Any, b: Any, operation: str) -> Any:
        return analytic_forms.apply(self.forms[operation], a, b, keras.ops)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "forms": dict(self.forms)}
