"""A user's own operators as a TensorFlow graph, so that a run opens without the Python class that made it."""

import functools
from collections.abc import Sequence
from typing import Any

import keras
import tensorflow as tf

from laso_tf.data.labels import OPERATIONS
from laso_tf.operators.layers import Operators


@keras.saving.register_keras_serializable("laso_tf")
class TracedOperators(Operators):
    """What another `Operators` layer computes at inference, with the same weights in the same order.

    The graph is a SavedModel among the assets of the `.keras` file. It takes the weights as arguments.

    Args:
        weight_specs: each weight's shape and type.
    """

    def __init__(self, weight_specs: Sequence[tuple[Sequence[int], str]], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.weight_specs = [(list(shape), dtype) for shape, dtype in weight_specs]
        for shape, dtype in weight_specs:
            self.add_weight(tuple(shape), "zeros", dtype=dtype, trainable=False)
        self.graph: Any = None
        self.built = True

    @classmethod
    def of(cls, operators: Operators, length: int) -> "TracedOperators":
        """Of a built layer, on features of that length."""

        def compute(operation: str, weights: list[Any], a: Any, b: Any) -> Any:
            with keras.StatelessScope(list(zip(operators.weights, weights, strict=True))):
                return tf.cast(operators(a, b, operation=operation, training=False), tf.float32)

        specs = [(weight.shape, weight.dtype) for weight in operators.weights]
        signature = [[tf.TensorSpec(*spec) for spec in specs], *[tf.TensorSpec((None, length))] * 2]
        traced = cls(specs, name="operators")
        traced.set_weights(operators.get_weights())
        traced.graph = tf.Module()
        for operation in OPERATIONS:
            function = tf.function(functools.partial(compute, operation), input_signature=signature)
            setattr(traced.graph, operation, function)
        return traced

    def call(self, a: Any, b: Any, operation: str) -> Any:
        return getattr(self.graph, operation)([tf.convert_to_tensor(each) for each in self.weights], a, b)

    def save_assets(self, folder: str) -> None:
        tf.saved_model.save(self.graph, folder)

    def load_assets(self, folder: str) -> None:
        self.graph = tf.saved_model.load(folder)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "weight_specs": self.weight_specs}
