"""Texts as unit vectors in SigLIP's space. They are kept in the feature store, so each is computed once."""

import functools
import importlib.resources
import re
import unicodedata
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
import safetensors
import sentencepiece

from laso_tf import progress
from laso_tf.backbones import engines, quantization
from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.downloads import download
from laso_tf.backbones.store import FeatureStore
from laso_tf.data.refs import digest_of
from laso_tf.features import unit

SIGLIP = Backbone("siglip2_base")
TOKENS, WIDTH = 64, 768
TOKEN_TABLE = "text_model.embeddings.token_embedding.weight"
_PROMPTS = ("{}", "a photo of a {}.", "there is a {} in the scene.")
_CHUNK = 32


class _Tower:
    """The text tower as an `engines.Network`."""

    name, identity, is_from_hub = "SigLIP's text tower", f"{SIGLIP.identity}-text", True
    has_eight_bits = False
    version, blank = SIGLIP.version, np.zeros((TOKENS, WIDTH), np.float32)

    def build(self) -> Any:
        from laso_tf.backbones import siglip

        return siglip.build_text(_weights())


def directions(names: Sequence[tuple[str, str]], store: FeatureStore) -> np.ndarray:
    """(names, 768): the unit direction of each name and its description, which may be empty.

    It is the mean of a few prompts, less that of everyday words, and so depends on no other name.
    """
    groups = [prompts(name, description) for name, description in names]
    vectors = iter(encode([prompt for group in groups for prompt in group], store))
    means = np.array([np.mean([next(vectors) for _ in group], axis=0) for group in groups], np.float32)
    return unit(unit(means.reshape(-1, WIDTH)) - everyday().mean(axis=0))


def prompts(name: str, description: str = "") -> list[str]:
    """`Wearing_Hat` and `wearingHat` are read as `wearing hat`."""
    name = re.sub(r"_|(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name)
    subjects = [description, f"{name}, {description}"] if description else [name]
    return [prompt.format(subject) for subject in subjects for prompt in _PROMPTS]


@functools.cache
def everyday() -> np.ndarray:
    """(words, 768): the mean prompt of each word of everyday.txt. benchmarks/everyday_words.py makes them."""
    with importlib.resources.files(__package__).joinpath("everyday.npy").open("rb") as file:
        return quantization.decode(np.load(file))


def encode(texts: Sequence[str], store: FeatureStore) -> np.ndarray:
    """(texts, 768) float32. Case does not count, nor does anything after a text's first 63 tokens."""
    plain = [" ".join(unicodedata.normalize("NFC", text).lower().split()) for text in texts]
    digests = {text: digest_of(text.encode(errors="replace")) for text in plain}
    name = engines.choose(store.engine, _Tower())
    key = engines.key(name, _Tower())
    found = {d: each["vector"] for d, each in store.get(key, digests.values(), ["vector"]).items()}
    missing = [text for text, digest in digests.items() if digest not in found]
    with progress.bar(None, "Reading words", len(missing), unit="text") as bar:
        for start in range(0, len(missing), _CHUNK):
            chunk = missing[start : start + _CHUNK]
            vectors = _run(engines.kept(name, _Tower(), store.folder), _token_rows(chunk)).astype(np.float16)
            new = {digests[text]: vector[None] for text, vector in zip(chunk, vectors, strict=True)}
            store.put(key, {digest: {"vector": vector} for digest, vector in new.items()})
            found |= new
            bar.update(len(chunk))
    return np.array([found[digests[text]][0] for text in plain], np.float32).reshape(-1, WIDTH)


def _run(engine: engines.Engine, rows: np.ndarray) -> np.ndarray:
    batches = [rows[at : at + engine.batch_size] for at in range(0, len(rows), engine.batch_size)]
    with ThreadPoolExecutor(engines.cores()) as pool:
        return np.concatenate([outputs["vector"] for outputs in pool.map(engine, batches)])


def _token_rows(texts: Sequence[str]) -> np.ndarray:
    """(texts, 64, 768). The table takes 790 MB, and only the rows of these tokens are read."""
    ids = np.zeros((len(texts), TOKENS), int)  # A text ends with the end token, and is padded with 0.
    for row, text in zip(ids, texts, strict=True):
        tokens = _tokenizer().encode(text.encode(errors="replace").decode())[: TOKENS - 1]
        row[: len(tokens) + 1] = [*tokens, _tokenizer().eos_id()]
    distinct, places = np.unique(ids, return_inverse=True)
    with safetensors.safe_open(_weights(), "numpy") as file:
        table = file.get_slice(TOKEN_TABLE)
        return np.concatenate([table[token : token + 1] for token in distinct.tolist()])[places]


@functools.cache
def _weights() -> str:
    assert SIGLIP.architecture.hub
    return download(*SIGLIP.architecture.hub)


@functools.cache
def _tokenizer() -> sentencepiece.SentencePieceProcessor:
    """It gives the tokens of the repository's tokenizer.json, which takes twenty times as long to load."""
    assert SIGLIP.architecture.hub
    return sentencepiece.SentencePieceProcessor(
        model_file=download(SIGLIP.architecture.hub[0], "tokenizer.model")
    )
