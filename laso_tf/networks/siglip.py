"""SigLIP 2 B/16 (Tschannen et al., 2025): an image tower with region vectors, and a text tower, in one space.

A region's vector is the model's own attention pooling, kept to a window of the last layer's tokens.
"""

from collections.abc import Mapping, Sequence
from typing import Any

import keras
import numpy as np
from keras import layers, ops

from laso_tf.networks import pytorch_weights, transformer

_PATCH, _WIDTH, _HEADS, _DEPTH = 16, 768, 12, 12
_QUERY_SCALE = (_WIDTH // _HEADS) ** -0.5
_POSITIONS = "embeddings.position_embedding.weight"
_SOURCES = (
    "layer_norm1",
    *(f"self_attn.{part}_proj" for part in ("q", "k", "v", "out")),
    "layer_norm2",
    "mlp.fc1",
    "mlp.fc2",
)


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
        side = round(tokens**0.5)
        outside = np.full((len(self.windows), side, side), -1e4, np.float32)
        for mask, (top, left, size) in zip(outside, self.windows, strict=True):
            mask[top : top + size, left : left + size] = 0
        logits = ops.expand_dims(ops.transpose(logits, (0, 2, 1)), 2)
        weights = ops.softmax(logits + ops.cast(outside.reshape(-1, tokens), logits.dtype))
        values = ops.transpose(ops.reshape(values, (-1, tokens, heads, width // heads)), (0, 2, 1, 3))
        mixed = ops.transpose(ops.matmul(weights, values), (0, 2, 1, 3))
        return ops.reshape(mixed, (-1, len(self.windows), width))

    def get_config(self) -> dict[str, Any]:
        return {**super().get_config(), "windows": self.windows}


def build(name: str, image_size: int, weights: str | None, region_side: int) -> keras.Model:
    side = image_size // _PATCH
    images = keras.Input((image_size, image_size, 3))
    x = layers.Conv2D(_WIDTH, _PATCH, _PATCH, name="projection")(layers.Rescaling(1 / 127.5, -1)(images))
    x = _tower(layers.Reshape((side * side, _WIDTH))(x))
    corners = range(0, side, region_side)
    windows = [(0, 0, side), *((top, left, region_side) for top in corners for left in corners)]
    logits, values = layers.Dense(_HEADS, name="head.logits")(x), layers.Dense(_WIDTH, name="head.value")(x)
    x = layers.Dense(_WIDTH, name="head.output")(WindowPooling(windows)(logits, values))
    x = layers.UnitNormalization()(x + transformer.feed_forward(x, transformer.tanh_gelu, "head"))
    model = keras.Model(images, {"vector": x[:, 0], "patches": x[:, 1:]}, name=name)
    if weights:
        tensors = pytorch_weights.read(weights, "vision_model.")
        if tensors[_POSITIONS].shape[1] > side * side:
            tensors[_POSITIONS] = transformer.resized(tensors[_POSITIONS].T, side, align_corners=True).T
        _load_image_tower(model, tensors)
    return model


def build_text(weights: str, length: int, token_table: str) -> keras.Model:
    """From the (length, 768) embeddings of a text's tokens to `{"vector": (768,)}`. It leaves out `token_table`."""
    tokens = keras.Input((length, _WIDTH))
    vector = layers.UnitNormalization()(layers.Dense(_WIDTH, name="head")(_tower(tokens)[:, -1]))
    model = keras.Model(tokens, {"vector": vector}, name="siglip_text")
    tensors = pytorch_weights.read(weights, "text_model.", without=token_table)
    _load_tower(model, tensors, "final_layer_norm")
    transformer.assign(model, "head", tensors, "head")
    return model


def _tower(tokens: Any) -> Any:
    x = transformer.TokenEmbedding(class_token=False, name="embedding")(tokens)
    return transformer.encoder(x, _DEPTH, _HEADS, transformer.tanh_gelu)


def _load_tower(model: keras.Model, tensors: Mapping[str, np.ndarray], norm: str) -> None:
    model.get_layer("embedding").set_weights([tensors[_POSITIONS].T[None]])
    transformer.assign(model, "norm", tensors, norm)
    for block in range(_DEPTH):
        for part, source in zip(transformer.PARTS, _SOURCES, strict=True):
            scale = _QUERY_SCALE if part == "query" else 1.0
            transformer.assign(model, f"{block}.{part}", tensors, f"encoder.layers.{block}.{source}", scale)


def _load_image_tower(model: keras.Model, tensors: Mapping[str, np.ndarray]) -> None:
    """The head has one learned query, so its attention logits are a dense layer of the tokens."""
    _load_tower(model, tensors, "post_layernorm")
    for layer, source in {
        "projection": "embeddings.patch_embedding",
        "head.output": "head.attention.out_proj",
        "head.norm2": "head.layernorm",
        "head.fc1": "head.mlp.fc1",
        "head.fc2": "head.mlp.fc2",
    }.items():
        transformer.assign(model, layer, tensors, source)
    kernels = np.split(tensors["head.attention.in_proj_weight"], 3, axis=1)
    biases = np.split(tensors["head.attention.in_proj_bias"], 3)
    query = (tensors["head.probe"].ravel() @ kernels[0] + biases[0]) * _QUERY_SCALE
    model.get_layer("head.logits").set_weights(
        [(key * query).reshape(*key.shape[:-1], _HEADS, -1).sum(axis=-1) for key in (kernels[1], biases[1])]
    )
    model.get_layer("head.value").set_weights([kernels[2], biases[2]])
