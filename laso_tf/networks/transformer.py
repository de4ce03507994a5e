"""The pre-norm transformer (Dosovitskiy et al., 2021) that DINOv2 and both towers of SigLIP are made of."""

from collections.abc import Mapping
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from laso_tf.networks import EPSILON


@keras.saving.register_keras_serializable("laso_tf")
class TokenEmbedding(layers.Layer):
    """Adds each one's position to (batch, tokens, width) tokens, and may put a class token before them."""

    def __init__(self, class_token: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.has_class_token = class_token

    def build(self, input_shape: tuple[int, ...]) -> None:
        _, tokens, width = input_shape
        initializer = keras.initializers.TruncatedNormal(stddev=0.02)
        if self.has_class_token:
            self.class_token = self.add_weight((1, 1, width), initializer, name="class_token")
        self.positions = self.add_weight((1, tokens, width), initializer, name="positions")

    def call(self, tokens: Any) -> Any:
        if not self.has_class_token:
            return tokens + self.positions
        class_token = ops.zeros_like(tokens[:, :1]) + self.class_token
        return ops.concatenate([class_token, tokens + self.positions], axis=1)

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "class_token": self.has_class_token}


@keras.saving.register_keras_serializable("laso_tf")
class Attention(layers.Layer):
    """Softmax attention on projected queries, keys and values, each (batch, tokens, width).

    The queries come already scaled. Keras's own layer is written in einsums, which OpenVINO cannot fuse.
    """

    def __init__(self, heads: int, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.heads = heads

    def call(self, query: Any, key: Any, value: Any) -> Any:
        _, tokens, width = query.shape
        query, key, value = (
            ops.reshape(x, (-1, tokens, self.heads, width // self.heads)) for x in (query, key, value)
        )
        scores = ops.matmul(ops.transpose(query, (0, 2, 1, 3)), ops.transpose(key, (0, 2, 3, 1)))
        mixed = ops.matmul(ops.softmax(scores), ops.transpose(value, (0, 2, 1, 3)))
        return ops.reshape(ops.transpose(mixed, (0, 2, 1, 3)), (-1, tokens, width))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "heads": self.heads}


@keras.saving.register_keras_serializable("laso_tf")
def tanh_gelu(x: Any) -> Any:
    """GELU's approximation by tanh, as a sigmoid.

    OpenVINO would fold the usual form into the dense layer's kernel, which takes a tenth more time with AVX2.
    """
    return x * ops.sigmoid(x * (1.5957691216057308 + 0.07135481627260025 * x * x))


def encoder(x: Any, depth: int, heads: int, activation: Any) -> Any:
    """`depth` blocks and a last norm, on (batch, tokens, width). A block's layers are named `BLOCK.PART`."""
    width = x.shape[-1]
    for block in range(depth):
        y = layers.LayerNormalization(epsilon=EPSILON, name=f"{block}.norm1")(x)
        parts = [layers.Dense(width, name=f"{block}.{part}")(y) for part in ("query", "key", "value")]
        x = x + layers.Dense(width, name=f"{block}.output")(Attention(heads)(*parts))
        x = x + feed_forward(x, activation, str(block))
    return layers.LayerNormalization(epsilon=EPSILON, name="norm")(x)


def feed_forward(x: Any, activation: Any, name: str) -> Any:
    y = layers.LayerNormalization(epsilon=EPSILON, name=f"{name}.norm2")(x)
    y = layers.Dense(4 * x.shape[-1], activation=activation, name=f"{name}.fc1")(y)
    return layers.Dense(x.shape[-1], name=f"{name}.fc2")(y)


def assign(
    model: keras.Model, layer: str, tensors: Mapping[str, np.ndarray], source: str, scale: Any = 1.0
) -> None:
    """Gives a layer the weight and bias of a PyTorch module, with a scale of its output folded in."""
    model.get_layer(layer).set_weights([tensors[f"{source}.{part}"] * scale for part in ("weight", "bias")])
