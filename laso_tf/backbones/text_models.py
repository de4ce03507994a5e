"""Text towers. Each belongs to one checkpoint, with that checkpoint's tokenizer and precomputed word embeddings."""

import dataclasses
import functools
import importlib.resources
from collections.abc import Hashable, Sequence
from typing import Any, Protocol

import numpy as np

from laso_tf.backbones.downloads import download
from laso_tf.embeddings import codec
from laso_tf.networks import siglip_weights

WORDS = importlib.resources.files(__package__) / "words"
_TOKEN_TABLE = "text_model.embeddings.token_embedding.weight"


@dataclasses.dataclass(frozen=True)
class WordScoring:
    """How a vocabulary's words are scored, which depends on the spread of the model's cosines.

    Attributes:
        image_weight, region_weight: of a word's cosines with the whole image and with its best region.
        midpoint, slope: the logistic curve from that score to a probability.
        hub_penalty: the midpoint's rise for each standard deviation that a word lies nearer to all the others.
        synonym_cosine, synonym_slope: the logistic curve from two texts' cosine to their being synonyms.
    """

    image_weight: float = 1.6
    region_weight: float = 2.5
    midpoint: float = 1.25
    slope: float = 9.0
    hub_penalty: float = 0.06
    synonym_cosine: float = 0.7
    synonym_slope: float = 20.0


class TextModel(Hashable, Protocol):
    @property
    def input_shape(self) -> tuple[int, ...]: ...
    @property
    def word_scoring(self) -> WordScoring: ...

    def inputs(self, texts: Sequence[str]) -> np.ndarray:
        """(texts, *input_shape) float32."""

    def build(self) -> Any:
        """A Keras model from those inputs to `{"vector": (d,)}`, of unit length."""

    def tower(self) -> siglip_weights.Tower | None:
        """Its weights, if it has SigLIP's architecture."""

    def word_embeddings(self, words: str) -> np.ndarray:
        """(words, d), for the list `everyday` or `vocabulary`."""


@dataclasses.dataclass(frozen=True)
class SiglipText:
    """`name` is in the names of its word embeddings' files, which benchmarks/word_embeddings.py makes."""

    name: str
    repository: str
    input_shape: tuple[int, int] = (64, 768)
    word_scoring: WordScoring = WordScoring()

    def inputs(self, texts: Sequence[str]) -> np.ndarray:
        """The tokens' embeddings. Their table takes 790 MB, so only the rows in use are read."""
        import safetensors

        tokenizer, length = _tokenizer(self.repository), self.input_shape[0]
        ids = np.zeros((len(texts), length), int)  # A text ends with the end token, and is padded with 0.
        for row, text in zip(ids, texts, strict=True):
            tokens = tokenizer.encode(text.encode(errors="replace").decode())[: length - 1]
            row[: len(tokens) + 1] = [*tokens, tokenizer.eos_id()]
        distinct, positions = np.unique(ids, return_inverse=True)
        with safetensors.safe_open(_weights(self.repository), "numpy") as file:
            table = file.get_slice(_TOKEN_TABLE)
            return np.concatenate([table[token : token + 1] for token in distinct.tolist()])[positions]

    def build(self) -> Any:
        from laso_tf.networks import siglip

        return siglip.build_text(_weights(self.repository), self.input_shape[0], _TOKEN_TABLE)

    def tower(self) -> siglip_weights.Tower:
        return siglip_weights.Tower(siglip_weights.text_layers(_weights(self.repository), _TOKEN_TABLE))

    def word_embeddings(self, words: str) -> np.ndarray:
        with (WORDS / f"{words}.{self.name}.npy").open("rb") as file:
            return codec.decode(np.load(file))


_weights = functools.cache(download)


@functools.cache
def _tokenizer(repository: str) -> Any:
    """It gives the tokens of the repository's tokenizer.json, which takes twenty times as long to load."""
    import sentencepiece

    return sentencepiece.SentencePieceProcessor(model_file=download(repository, "tokenizer.model"))
