"""DINOv2-S (Oquab et al., 2023). Its vector is the class token joined to the mean patch."""

from typing import Any

import keras
from keras import layers

from laso_tf.errors import UserError
from laso_tf.networks import pytorch_weights, transformer

_PATCH, _WIDTH, _HEADS, _DEPTH = 14, 384, 6, 12


def build(name: str, image_size: int, weights: str | None, region_side: int) -> keras.Model:
    """A region is the mean of a square of `region_side` tokens."""
    if image_size % (_PATCH * region_side):
        raise UserError(
            f"{name} takes an --image_size that is a multiple of {_PATCH * region_side}, such as 224."
        )
    side = image_size // _PATCH
    images = keras.Input((image_size, image_size, 3))
    x = layers.Conv2D(_WIDTH, _PATCH, _PATCH, name="projection")(pytorch_weights.imagenet_scaling()(images))
    x = transformer.TokenEmbedding(name="embedding")(layers.Reshape((side * side, _WIDTH))(x))
    x = transformer.encoder(x, _DEPTH, _HEADS, "gelu")
    grid = layers.AveragePooling2D(region_side)(layers.Reshape((side, side, _WIDTH))(x[:, 1:]))
    patches = layers.Reshape(((side // region_side) ** 2, _WIDTH))(grid)
    vector = layers.Concatenate()([x[:, 0], layers.GlobalAveragePooling1D()(patches)])
    model = keras.Model(images, {"vector": vector, "patches": patches}, name=name)
    if weights:
        _load(model, weights, side)
    return model


def _load(model: keras.Model, path: str, side: int) -> None:
    """Loads Hugging Face's weights, folding the layer scales and the attention scale into dense layers."""
    tensors = pytorch_weights.read(path)

    def assign(layer: str, source: str, scale: Any = 1.0) -> None:
        transformer.assign(model, layer, tensors, source, scale)

    assign("projection", "embeddings.patch_embeddings.projection")
    assign("norm", "layernorm")
    positions = tensors["embeddings.position_embeddings"][0]
    model.get_layer("embedding").set_weights(
        [tensors["embeddings.cls_token"] + positions[0], pytorch_weights.resized(positions[1:], side)[None]]
    )
    for block in range(_DEPTH):
        source = f"encoder.layer.{block}"
        assign(f"{block}.norm1", f"{source}.norm1")
        assign(f"{block}.query", f"{source}.attention.attention.query", (_WIDTH // _HEADS) ** -0.5)
        assign(f"{block}.key", f"{source}.attention.attention.key")
        assign(f"{block}.value", f"{source}.attention.attention.value")
        assign(
            f"{block}.output", f"{source}.attention.output.dense", tensors[f"{source}.layer_scale1.lambda1"]
        )
        assign(f"{block}.norm2", f"{source}.norm2")
        assign(f"{block}.fc1", f"{source}.mlp.fc1")
        assign(f"{block}.fc2", f"{source}.mlp.fc2", tensors[f"{source}.layer_scale2.lambda1"])
