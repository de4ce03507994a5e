"""SigLIP 2's checkpoint, mapped onto the layers of `siglip`. It needs no Keras, so an engine can read it directly."""

import dataclasses
import importlib.resources
from collections.abc import Mapping, Sequence

import numpy as np

from laso_tf.networks import pytorch_weights

PATCH, WIDTH, HEADS, DEPTH = 16, 768, 12, 12
_QUERY_SCALE = (WIDTH // HEADS) ** -0.5
_REDUCED_SIZE = 160  # It has no checkpoint of its own, and takes that of 224.
_REGIONS_ACROSS = {160: 7, 384: 9}  # By image size, where the regions overlap.
_POSITIONS = "embeddings.position_embedding.weight"
_BLOCK_SOURCES = {
    "norm1": "layer_norm1",
    "query": "self_attn.q_proj",
    "key": "self_attn.k_proj",
    "value": "self_attn.v_proj",
    "output": "self_attn.out_proj",
    "norm2": "layer_norm2",
    "fc1": "mlp.fc1",
    "fc2": "mlp.fc2",
}
_HEAD_SOURCES = {
    "projection": "embeddings.patch_embedding",
    "head.output": "head.attention.out_proj",
    "head.norm2": "head.layernorm",
    "head.fc1": "head.mlp.fc1",
    "head.fc2": "head.mlp.fc2",
}
Layers = dict[str, list[np.ndarray]]
"""Each Keras layer's weights, by the layer's name."""


@dataclasses.dataclass(frozen=True)
class Tower:
    """All that defines the image tower, which has `windows`, or the text tower, which has none."""

    layers: Layers
    windows: Sequence[Sequence[int]] = ()
    heads: int = HEADS

    @property
    def depth(self) -> int:
        return sum(name.endswith(".query") for name in self.layers)


def windows(image_size: int, region_side: int) -> list[tuple[int, int, int]]:
    """The top, left and side, in tokens, of the whole image and then of each region."""
    side = image_size // PATCH
    count = _REGIONS_ACROSS.get(image_size, side // region_side)
    corners = np.linspace(0, side - region_side, count).round().astype(int).tolist()
    return [(0, 0, side), *((top, left, region_side) for top in corners for left in corners)]


def window_masks(windows: Sequence[Sequence[int]], tokens: int) -> np.ndarray:
    """(windows, tokens), to add to attention logits: 0 within a window, and far below that outside it."""
    side = round(tokens**0.5)
    masks = np.full((len(windows), side, side), -1e4, np.float32)
    for mask, (top, left, size) in zip(masks, windows, strict=True):
        mask[top : top + size, left : left + size] = 0
    return masks.reshape(-1, tokens)


def image_layers(path: str, image_size: int) -> Layers:
    """The head has one learned query, so its attention logits are a dense layer of the tokens."""
    tensors = pytorch_weights.read(path, "vision_model.")
    if image_size == _REDUCED_SIZE:
        table = tensors[_POSITIONS].T
        tensors[_POSITIONS] = pytorch_weights.resized(table, image_size // PATCH, align_corners=True).T
    layers = _encoder(tensors, "post_layernorm")
    layers |= {layer: _module(tensors, source) for layer, source in _HEAD_SOURCES.items()}
    kernels = np.split(tensors["head.attention.in_proj_weight"], 3, axis=1)
    biases = np.split(tensors["head.attention.in_proj_bias"], 3)
    query = (tensors["head.probe"].ravel() @ kernels[0] + biases[0]) * _QUERY_SCALE
    layers["head.logits"] = [
        (key * query).reshape(*key.shape[:-1], HEADS, -1).sum(axis=-1) for key in (kernels[1], biases[1])
    ]
    layers["head.value"] = [kernels[2], biases[2]]
    if image_size == _REDUCED_SIZE:
        for name, correction in corrections().items():
            layers[name][-1] = layers[name][-1] + correction
    return layers


def corrections() -> dict[str, np.ndarray]:
    """By layer, what is added at 160 pixels to its bias or position table. benchmarks/distil_fast_tier.py learns it."""
    with importlib.resources.files(__package__).joinpath("siglip_160.npz").open("rb") as file:
        return dict(np.load(file))


def text_layers(path: str, token_table: str) -> Layers:
    """All but the tensor named `token_table`."""
    tensors = pytorch_weights.read(path, "text_model.", without=token_table)
    return _encoder(tensors, "final_layer_norm") | {"head": _module(tensors, "head")}


def _encoder(tensors: Mapping[str, np.ndarray], norm: str) -> Layers:
    layers = {"embedding": [tensors[_POSITIONS].T[None]], "norm": _module(tensors, norm)}
    for block in range(DEPTH):
        for part, source in _BLOCK_SOURCES.items():
            layers[f"{block}.{part}"] = _module(tensors, f"encoder.layers.{block}.{source}")
        layers[f"{block}.query"] = [weight * _QUERY_SCALE for weight in layers[f"{block}.query"]]
    return layers


def _module(tensors: Mapping[str, np.ndarray], source: str) -> list[np.ndarray]:
    return [tensors[f"{source}.weight"], tensors[f"{source}.bias"]]
