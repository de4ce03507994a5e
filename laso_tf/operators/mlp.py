"""The LaSO paper's operators (Alfassy et al., 2019): one MLP for each operation."""

from typing import Any

import keras
from keras import layers, ops

from laso_tf.data.labels import OPERATIONS
from laso_tf.operators.base import Operators


@keras.saving.register_keras_serializable("laso_tf")
class MlpOperators(Operators):
    """Each MLP maps `concat(a, b)` through blocks of dense, batch norm, leaky ReLU and dropout.

    Args:
        width: units in a hidden block.
        subtraction_width: the same for subtraction; 0 takes `width`.
        depth: hidden blocks, before the dense layer that gives the result.
        dropout: the rate after each hidden block.
        rectify: whether the result passes through a ReLU, to be non-negative as the features are.
    """

    output_initializer = "glorot_uniform"

    def __init__(
        self,
        width: int = 2048,
        subtraction_width: int = 0,
        depth: int = 2,
        dropout: float = 0.5,
        rectify: bool = False,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.width = width
        self.subtraction_width = subtraction_width
        self.depth = depth
        self.dropout = dropout
        self.rectify = rectify

    def build(self, a_shape: Any, b_shape: Any) -> None:
        self.networks = {operation: self._network(operation, a_shape[-1]) for operation in OPERATIONS}

    def _network(self, operation: str, features: int) -> keras.Sequential:
        width = (operation == "subtraction" and self.subtraction_width) or self.width
        policy = {"dtype": self.dtype_policy}
        stack = [keras.Input((2 * features,), dtype=self.compute_dtype)]
        for _ in range(self.depth):
            stack += [
                layers.Dense(width, use_bias=False, **policy),
                layers.BatchNormalization(momentum=0.9, **policy),
                layers.LeakyReLU(0.2, **policy),
                layers.Dropout(self.dropout, **policy),
            ]
        stack.append(layers.Dense(features, kernel_initializer=self.output_initializer, **policy))
        return keras.Sequential(stack, name=operation)

    def call(self, a: Any, b: Any, operation: str, training: bool = False) -> Any:
        result = self.networks[operation](ops.concatenate([a, b], axis=-1), training=training)
        return ops.relu(result) if self.rectify else result

    def get_config(self) -> dict[str, Any]:
        settings = ("width", "subtraction_width", "depth", "dropout", "rectify")
        return {**super().get_config(), **{name: getattr(self, name) for name in settings}}
