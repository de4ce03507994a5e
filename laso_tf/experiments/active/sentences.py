"""Label names as vectors, by all-MiniLM-L6-v2 (Reimers and Gurevych, 2019), a six-layer BERT run in NumPy."""

import functools
import re
from collections.abc import Mapping, Sequence

import numpy as np
import safetensors.numpy
import scipy.special
import tokenizers

from laso_tf.backbones.downloads import download
from laso_tf.features import unit

REPOSITORY = "sentence-transformers/all-MiniLM-L6-v2"
_LAYERS, _HEADS, _WIDTH, _MAX_TOKENS = 6, 12, 384, 64


def encode(names: Sequence[str]) -> np.ndarray:
    """(names, 384) vectors of length 1. `Wearing_Hat` and `wearingHat` are read as `wearing hat`."""
    tokenizer, weights = _model()
    tokens = [tokenizer.encode(re.sub(r"_|(?<=[a-z])(?=[A-Z])", " ", name)).ids for name in names]
    vectors = np.empty((len(names), _WIDTH), np.float32)
    for length in set(map(len, tokens)):  # Names of one length go together, so nothing is padded.
        rows = [row for row, ids in enumerate(tokens) if len(ids) == length]
        vectors[rows] = _bert(np.array([tokens[row] for row in rows]), weights).mean(axis=1)
    return unit(vectors)


@functools.cache
def _model() -> tuple[tokenizers.CompiledTokenizer, dict[str, np.ndarray]]:
    tokenizer = tokenizers.Tokenizer.from_file(download(REPOSITORY, filename="tokenizer.json"))
    tokenizer.padding = None
    tokenizer.truncation = tokenizers.Truncation(_MAX_TOKENS)
    return tokenizer.compile(), safetensors.numpy.load_file(download(REPOSITORY))


def _bert(ids: np.ndarray, weights: Mapping[str, np.ndarray]) -> np.ndarray:
    """(names, tokens) ids to (names, tokens, width) states."""

    def dense(x: np.ndarray, layer: str) -> np.ndarray:
        return x @ weights[f"{layer}.weight"].T + weights[f"{layer}.bias"]

    def norm(x: np.ndarray, layer: str) -> np.ndarray:
        x = (x - x.mean(axis=1, keepdims=True)) / np.sqrt(x.var(axis=1, keepdims=True) + 1e-12)
        return x * weights[f"{layer}.LayerNorm.weight"] + weights[f"{layer}.LayerNorm.bias"]

    count, length = ids.shape
    words, positions, types = (
        weights[f"embeddings.{kind}_embeddings.weight"] for kind in ("word", "position", "token_type")
    )
    x = norm((words[ids] + positions[:length] + types[0]).reshape(-1, _WIDTH), "embeddings")
    for layer in (f"encoder.layer.{number}" for number in range(_LAYERS)):
        query, key, value = (
            dense(x, f"{layer}.attention.self.{part}").reshape(count, length, _HEADS, -1).swapaxes(1, 2)
            for part in ("query", "key", "value")
        )
        attention = scipy.special.softmax(query @ key.swapaxes(2, 3) * (_WIDTH / _HEADS) ** -0.5, axis=-1)
        mixed = (attention @ value).swapaxes(1, 2).reshape(-1, _WIDTH)
        x = norm(x + dense(mixed, f"{layer}.attention.output.dense"), f"{layer}.attention.output")
        hidden = dense(x, f"{layer}.intermediate.dense")
        x = norm(x + dense(hidden * scipy.special.ndtr(hidden), f"{layer}.output.dense"), f"{layer}.output")
    return x.reshape(count, length, _WIDTH)
