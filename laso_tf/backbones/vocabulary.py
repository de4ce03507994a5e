"""Words for what images show, in SigLIP's space: what an intersection keeps, and what an explanation says.

vocabulary.txt is model-written. A line is a handicap, a topic and its words; the handicap puts common words
before rare ones, and things before places, actions and looks. benchmarks/vocabulary.py makes the words' vectors.
synonyms.txt, model-written too, says which of the words mean one of COCO's labels, and which are kinds of it.
"""

import csv
import dataclasses
import functools
import importlib.resources
from collections.abc import Sequence

import numpy as np
import scipy.special

from laso_tf.backbones import quantization, text
from laso_tf.features import Features, unit

_WHOLE, _REGION = 1.6, 2.5  # A word's score: its products with the image and with the best region.
_BAR, _SLOPE = 1.25, 9.0  # From that score to how plainly the image shows it.
_VAGUENESS = 0.06  # The bar's rise, for each standard deviation that a word lies nearer to all the others.
_SAME, _SAME_SLOPE = 0.7, 20.0  # From the cosine of two texts to how nearly they mean the same.
_MIXED = 20  # Words in one direction.
_FAINT, _FAINT_BESIDE = 0.003, 0.05  # Too faint to tell: in itself, and against the strongest word.
_FILES = importlib.resources.files(__package__)


@dataclasses.dataclass(frozen=True)
class Vocabulary:
    """Each word has a unit direction, (words, 768), and a score from which an image shows it plainly."""

    words: Sequence[str]
    directions: np.ndarray
    bars: np.ndarray

    def only(self, kept: Sequence[bool] | np.ndarray) -> "Vocabulary":
        places = np.flatnonzero(kept).tolist()
        return Vocabulary([self.words[at] for at in places], self.directions[places], self.bars[places])

    def without(self, labels: Sequence[str]) -> "Vocabulary":
        """Less these labels, their synonyms and kinds, and every phrase that holds a name or a synonym."""
        names = {name for label in labels for name in words_for(label, kinds=False)}
        gone = {word for label in labels for word in words_for(label, kinds=True)}
        return self.only([w not in gone and not any(f" {n} " in f" {w} " for n in names) for w in self.words])

    def scores(self, images: Features) -> np.ndarray:
        """(images, words)."""
        regions = np.array([(unit(patches) @ self.directions.T).max(axis=0) for patches in images.patches])
        return _WHOLE * (unit(images.vectors) @ self.directions.T) + _REGION * regions

    def shown(self, image: Features) -> np.ndarray:
        """(words,) from 0 to 1: how plainly one image shows each."""
        return scipy.special.expit(_SLOPE * (self.scores(image)[0] - self.bars).astype(np.float64))

    def meant(self, direction: np.ndarray) -> np.ndarray:
        """(words,) from 0 to 1: how nearly each means the same as a text's direction."""
        return scipy.special.expit(_SAME_SLOPE * (self.directions @ direction - _SAME).astype(np.float64))

    def direction(self, things: np.ndarray) -> np.ndarray:
        """One unit direction for the strongest of (words,) weights."""
        best = np.argsort(-things)[:_MIXED]
        weights = (things[best] / (things[best[0]] + 1e-300)) ** 2
        return unit(weights.astype(np.float32) @ self.directions[best])

    def told(self, things: np.ndarray, count: int) -> list[str]:
        """The strongest words of (words,) weights, without the faint ones."""
        best = np.argsort(-things)[:count]
        return [
            self.words[word] for word in best if things[word] > max(_FAINT, _FAINT_BESIDE * things[best[0]])
        ]


def words_for(label: str, kinds: bool) -> set[str]:
    """The label as plain words, its synonyms, and perhaps the kinds of it."""
    name = text.prompts(label)[0].lower()
    row = _synonyms().get(name, {})
    listed = [row.get("synonyms", ""), row.get("kinds", "") if kinds else ""]
    return {name, *(word for words in listed if words for word in words.split(", "))}


@functools.cache
def _synonyms() -> dict[str, dict[str, str]]:
    lines = _FILES.joinpath("synonyms.txt").read_text("utf-8").splitlines()
    return {row["label"]: row for row in csv.DictReader(lines, delimiter="\t")}


def listed() -> dict[str, float]:
    """Each word, with its topic's handicap."""
    lines = (line.split(": ") for line in _FILES.joinpath("vocabulary.txt").read_text("utf-8").splitlines())
    return {word: float(head.split()[0]) for head, words in lines for word in words.split(", ")}


def vectors() -> np.ndarray:
    """(words, 768): the text "a photo of a WORD." for each."""
    with _FILES.joinpath("vocabulary.npy").open("rb") as file:
        return quantization.decode(np.load(file))


@functools.cache
def load() -> Vocabulary:
    """A word that lies near all the others, such as `posing`, scores high on any image, so its bar is higher."""
    handicaps, texts = listed(), vectors()
    directions = unit(texts - texts.mean(axis=0))
    vagueness = directions @ directions.mean(axis=0)
    bars = _BAR + _VAGUENESS * (vagueness - vagueness.mean()) / vagueness.std() + [*handicaps.values()]
    return Vocabulary(list(handicaps), directions, bars.astype(np.float32))
