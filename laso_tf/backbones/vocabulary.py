"""A fixed vocabulary in a text tower's space, for intersections and explanations in search.

words/vocabulary.txt is model-written. A line is a penalty, a topic and its words. The penalty ranks common words
before rare ones, and objects before places, actions and attributes. benchmarks/word_embeddings.py embeds them.
words/synonyms.txt, model-written too, says which words are synonyms or hyponyms of COCO's labels.
"""

import csv
import dataclasses
import functools
from collections.abc import Sequence

import numpy as np
import scipy.special

from laso_tf.backbones import text
from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.text_models import WORDS, TextModel, WordScoring
from laso_tf.backbones.word_lists import listed
from laso_tf.features import Features, unit

_WORDS_IN_A_MIX = 20
_MIN_WEIGHT = 0.003  # Fainter words are left out of an explanation,
_MIN_RELATIVE_WEIGHT = 0.05  # and so are those below this share of the strongest.


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """Each word has a unit embedding, (words, d), and the score at which its probability is one half."""

    words: Sequence[str]
    embeddings: np.ndarray
    midpoints: np.ndarray
    scoring: WordScoring

    def only(self, kept: Sequence[bool] | np.ndarray) -> "Vocabulary":
        rows = np.flatnonzero(kept).tolist()
        words = [self.words[row] for row in rows]
        return Vocabulary(words, self.embeddings[rows], self.midpoints[rows], self.scoring)

    def without(self, labels: Sequence[str]) -> "Vocabulary":
        """Less these labels, their synonyms and kinds, and every phrase that holds a name or a synonym."""
        names = {name for label in labels for name in words_for(label, kinds=False)}
        gone = {word for label in labels for word in words_for(label, kinds=True)}
        return self.only([w not in gone and not any(f" {n} " in f" {w} " for n in names) for w in self.words])

    def scores(self, images: Features) -> np.ndarray:
        """(images, words): a weighted sum of the cosines with the whole image and with the best region."""
        whole = unit(images.vectors) @ self.embeddings.T
        regions = np.array([(unit(patches) @ self.embeddings.T).max(axis=0) for patches in images.patches])
        return self.scoring.image_weight * whole + self.scoring.region_weight * regions

    def in_image(self, image: Features) -> np.ndarray:
        """(words,) from 0 to 1: how clearly one image shows each."""
        margins = (self.scores(image)[0] - self.midpoints).astype(np.float64)
        return scipy.special.expit(self.scoring.slope * margins)

    def in_text(self, embedding: np.ndarray) -> np.ndarray:
        """(words,) from 0 to 1: how nearly each is a synonym of a text."""
        margins = (self.embeddings @ embedding - self.scoring.synonym_cosine).astype(np.float64)
        return scipy.special.expit(self.scoring.synonym_slope * margins)

    def mixed(self, weights: np.ndarray) -> np.ndarray:
        """One unit embedding for the strongest of (words,) weights."""
        best = np.argsort(-weights)[:_WORDS_IN_A_MIX]
        shares = (weights[best] / (weights[best[0]] + 1e-300)) ** 2
        return unit(shares.astype(np.float32) @ self.embeddings[best])

    def top_words(self, weights: np.ndarray, count: int) -> list[str]:
        best = np.argsort(-weights)[:count]
        minimum = max(_MIN_WEIGHT, _MIN_RELATIVE_WEIGHT * weights[best[0]])
        return [self.words[word] for word in best if weights[word] > minimum]


def words_for(label: str, kinds: bool) -> set[str]:
    """The label as plain words, its synonyms, and perhaps the kinds of it."""
    name = text.prompts(label)[0].lower()
    row = _synonyms().get(name, {})
    listed = [row.get("synonyms", ""), row.get("kinds", "") if kinds else ""]
    return {name, *(word for words in listed if words for word in words.split(", "))}


@functools.cache
def _synonyms() -> dict[str, dict[str, str]]:
    lines = WORDS.joinpath("synonyms.txt").read_text("utf-8").splitlines()
    return {row["label"]: row for row in csv.DictReader(lines, delimiter="\t")}


def of(backbone: Backbone) -> Vocabulary | None:
    """None if it has no text tower."""
    return _load(backbone.preset.text) if backbone.preset.text and backbone.reads_text else None


@functools.cache
def _load(model: TextModel) -> Vocabulary:
    """A hub, such as `posing`, lies near all other words and scores high on any image, so its midpoint is raised."""
    penalties, scoring = listed(), model.word_scoring
    texts = model.word_embeddings("vocabulary")
    embeddings = unit(texts - texts.mean(axis=0))
    hubness = embeddings @ embeddings.mean(axis=0)
    midpoints = scoring.midpoint + scoring.hub_penalty * (hubness - hubness.mean()) / hubness.std()
    midpoints = midpoints + np.array(list(penalties.values()))
    return Vocabulary(list(penalties), embeddings, midpoints.astype(np.float32), scoring)
