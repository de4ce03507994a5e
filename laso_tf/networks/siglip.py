"""SigLIP 2 B/16 (Tschannen et al., 2025): an image tower with region vectors, and a text tower, in one space.

A region's vector is the model's own attention pooling, kept to a window of the last layer's tokens.
"""

from collections.abc import Sequence
from typing import Any

import keras
from keras import layers, ops

from laso_tf.networks import siglip_weights, transformer
from laso_tf.networks.siglip_weights import DEPTH, HEADS, PATCH, WIDTH


@keras.saving.register_keras_serializable("laso_tf")
class WindowPooling(layers.Layer):
    """Attention pooling within windows of a square grid of tokens.

    Args:
        windows: each one's top, left and side, in tokens.

    Call args:
        logits, values: (batch, tokens, heads) and (batch, tokens, width). It gives (batch, windows, width).
    """

    def __init__(self, windows: Sequence[Sequence[int]], **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.windows = [list(window) for window in windows]

    def call(self, logits: Any, values: Any) -> Any:
        (_, tokens, heads), width = logits.shape, values.shape[-1]
        masks = siglip_weights.window_masks(self.windows, tokens)
        logits = ops.expand_dims(ops.transpose(logits, (0, 2, 1)), 2)
        weights = ops.softmax(logits + ops.cast(masks, logits.dtype))
        values = ops.transpose(ops.reshape(values, (-1, tokens, heads, width // heads)), (0, 2, 1, 3))
        mixed = ops.transpose(ops.matmul(weights, values), (0, 2, 1, 3))
        return ops.reshape(mixed, (-1, len(self.windows), width))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "windows": self.windows}


def build(name: str, image_size: int, weights: str | None, region_side: int) -> keras.Model:
    side = image_size // PATCH
    images = keras.Input((image_size, image_size, 3))
    x = layers.Conv2D(WIDTH, PATCH, PATCH, name="projection")(layers.Rescaling(1 / 127.5, -1)(images))
    x = _tower(layers.Reshape((side * side, WIDTH))(x))
    windows = siglip_weights.windows(image_size, region_side)
    logits, values = layers.Dense(HEADS, name="head.logits")(x), layers.Dense(WIDTH, name="head.value")(x)
    x = layers.Dense(WIDTH, name="head.output")(WindowPooling(windows)(logits, values))
    x = layers.UnitNormalization()(x + transformer.feed_forward(x, transformer.tanh_gelu, "head"))
    model = keras.Model(images, {"vector": x[:, 0], "patches": x[:, 1:]}, name=name)
    if weights:
        _load(model, siglip_weights.image_layers(weights, image_size))
    return model


def build_text(weights: str, length: int, token_table: str) -> keras.Model:
    """From the (length, 768) embeddings of a text's tokens to `{"vector": (768,)}`. It leaves out `token_table`."""
    tokens = keras.Input((length, WIDTH))
    vector = layers.UnitNormalization()(layers.Dense(WIDTH, name="head")(_tower(tokens)[:, -1]))
    model = keras.Model(tokens, {"vector": vector}, name="siglip_text")
    _load(model, siglip_weights.text_layers(weights, token_table))
    return model


def _tower(tokens: Any) -> Any:
    x = transformer.TokenEmbedding(class_token=False, name="embedding")(tokens)
    return transformer.encoder(x, DEPTH, HEADS, transformer.tanh_gelu)


def _load(model: keras.Model, weights: siglip_weights.Layers) -> None:
    for name, arrays in weights.items():
        model.get_layer(name).set_weights(arrays)
