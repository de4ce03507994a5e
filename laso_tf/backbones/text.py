"""Text embeddings in a backbone's image space. They are cached in the feature store, so each is computed once."""

import functools
import itertools
import re
import unicodedata
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any, NamedTuple

import numpy as np

from laso_tf import cpus, progress
from laso_tf.backbones import presets
from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.text_models import TextModel
from laso_tf.backbones.word_lists import ENGLISH, languages, listed, look_up
from laso_tf.data.refs import digest_of
from laso_tf.embeddings.store import FeatureStore
from laso_tf.engines import runtime
from laso_tf.features import unit
from laso_tf.networks.siglip_weights import Tower

SIGLIP = Backbone(presets.DEFAULT)
"""The backbone of new taggers and of searches, unless another is asked for."""
_SAME_SENSE = 0.9  # The cosine from which a leaf means the same with and without its parents.
_CONTEXT_GAIN = 3.0  # The parents' weight, for each unit of cosine below that.
_MAX_CONTEXT_WEIGHT = 0.85
# A foreign name's cosine with an English word, as a share of that of a true translation, at which the word
# starts to count, and at which it has its full weight.
_TRANSLATION_RAMP = (0.8, 0.9)
_TRANSLATION_WEIGHT = 0.85
_MIN_NEAR_COSINE = 0.4
_CHUNK = 32


class LabelText(NamedTuple):
    """What a label is learned from."""

    name: str
    description: str = ""
    synonyms: tuple[str, ...] = ()
    language: str = ENGLISH

    def as_key(self) -> list[object]:
        """Stored fits and precision checks hold a digest of this, so the form of an English text must not change."""
        language = [] if self.language == ENGLISH else [{"language": self.language}]
        return [self.name, self.description, *self.synonyms, *language]


class TextEncoder:
    """The text tower of a backbone that `reads_text`, as a `runtime.Network` in front of a feature store."""

    has_eight_bits = False

    def __init__(self, backbone: Backbone, store: FeatureStore) -> None:
        assert backbone.reads_text and backbone.preset.text
        self.model: TextModel = backbone.preset.text
        backbone = backbone.text_source
        self.name = f"the text tower of {backbone.name}"
        self.identity = f"{backbone.identity}-text"
        self.version = backbone.version
        self.is_from_hub = backbone.is_from_hub
        self.blank = np.zeros(self.model.input_shape, np.float32)
        self._store = store

    def build(self) -> Any:
        return self.model.build()

    def tower(self) -> Tower | None:
        return self.model.tower()

    def embed_labels(self, labels: Sequence[tuple[Any, ...]]) -> list[np.ndarray]:
        """The unit embedding of each `LabelText`, or of a tuple of its first fields.

        It is a prompt ensemble, centred on the mean of everyday words, so it depends on no other label. A name
        such as `Sports|Bat` is read as its leaf, moved towards `sports bat` as far as the two differ in meaning.
        """
        texts = [LabelText(*label) for label in labels]
        embeddings: dict[LabelText, np.ndarray] = {}
        for language in {text.language for text in texts}:
            own = [text for text in texts if text.language == language]
            embeddings.update(zip(own, self._embed_in(language, own), strict=True))
        return [embeddings[text] for text in texts]

    def translate(self, names: Sequence[str], language: str) -> list[str | None]:
        """The English word that each name clearly means, if there is one."""
        centre, _ = self._centre_of(language)
        embeddings = unit(self._ensembles([prompts(name, language=language) for name in names]) - centre)
        words, weights = self._translations(names, embeddings, language)
        return [
            word if weight >= _TRANSLATION_WEIGHT else None
            for word, weight in zip(words, weights, strict=True)
        ]

    def _embed_in(self, language: str, texts: Sequence[LabelText]) -> list[np.ndarray]:
        subjects = [
            subject for text in texts for subject in [text[:2], *((synonym, "") for synonym in text.synonyms)]
        ]
        ensembles = [prompts(name, description, language) for name, description in subjects]
        contexts = {
            text: found
            for text in texts
            if not text.description and (found := _prompts_in_context(text.name, language))
        }
        centre, _ = self._centre_of(language)
        centred = unit(self._ensembles([*ensembles, *contexts.values()]) - centre)
        plain = centred[: len(ensembles)]
        in_context = dict(zip(contexts, centred[len(ensembles) :], strict=True))
        translated = plain
        if language != ENGLISH:
            names = ["" if description else _levels(name)[-1] for name, description in subjects]
            words, weights = self._translations(names, plain, language)
            translated = unit(plain + weights[:, None].astype(np.float32) * (self._english(words) - plain))

        embeddings, row = [], 0
        for text in texts:
            embedding, *synonyms = translated[row : row + 1 + len(text.synonyms)]
            if text in in_context:
                # Where the tower does not know a word, what its parents add is noise.
                trust = max(float(embedding @ plain[row]), 0)
                embedding = unit(
                    embedding + trust * _change_of_sense(plain[row], in_context[text], self.model)
                )
            embeddings.append(unit(embedding + sum(synonyms)) if synonyms else embedding)
            row += 1 + len(synonyms)
        return embeddings

    def _ensembles(self, groups: Sequence[Sequence[str]]) -> np.ndarray:
        """(groups, d): the unit mean of each group of prompts."""
        vectors = iter(self.encode([prompt for group in groups for prompt in group]))
        return np.array([unit(np.mean([next(vectors) for _ in group], axis=0)) for group in groups])

    def _centre_of(self, language: str) -> tuple[np.ndarray, float]:
        """The mean of everyday words in a language, and the typical cosine of a word with its English translation.

        It is the English mean, plus the mean difference of a few translated words, so it needs no stored embeddings.
        """
        english_centre = _centre(self.model)
        if language == ENGLISH:
            return english_centre, 1.0
        own, english = (
            self._ensembles([prompts(word, language=code) for word in languages()[code].words])
            for code in (language, ENGLISH)
        )
        centre = english_centre + (own - english).mean(axis=0)
        return centre, float(np.median(np.vecdot(unit(own - centre), unit(english - english_centre))))

    def _translations(
        self, names: Sequence[str], embeddings: np.ndarray, language: str
    ) -> tuple[list[str], np.ndarray]:
        """An English word for each foreign name, and its weight, since thresholds are calibrated on English names.

        It is the vocabulary's nearest, as far as that is as near as a translation would be. A phrase, such as
        `rotes Auto`, is too far from any one word. Failing that it is the glossary's, since the tower misreads some
        words, such as `micro-ondes`, whatever the prompt.
        """
        _, typical_cosine = self._centre_of(language)
        words = [_vocabulary_words()[(_vocabulary(self.model) @ each).argmax()] for each in embeddings]
        closeness = np.vecdot(embeddings, self._english(words)) / max(typical_cosine, _MIN_NEAR_COSINE)
        weights = np.interp(closeness, _TRANSLATION_RAMP, (0, _TRANSLATION_WEIGHT))
        for row, name in enumerate(names):
            if weights[row] < _TRANSLATION_WEIGHT and (senses := look_up(name, language)):
                words[row], weights[row] = senses[(self._english(senses) @ embeddings[row]).argmax()], 1
        return words, weights

    def _english(self, words: Sequence[str]) -> np.ndarray:
        return np.array(self._embed_in(ENGLISH, [LabelText(word) for word in words]))

    def encode(self, texts: Sequence[str]) -> np.ndarray:
        """(texts, d) float32. Case does not count, nor does anything past the tower's context length."""
        plain = [" ".join(unicodedata.normalize("NFC", text).lower().split()) for text in texts]
        digests = {text: digest_of(text.encode(errors="replace")) for text in plain}
        engine = runtime.choose(self._store.engine, self)
        key = runtime.key(engine, self)
        found = self._store.get(key, digests.values(), ["vector"])
        missing = [text for text, digest in digests.items() if digest not in found]
        with progress.bar(None, "Reading words", len(missing), unit="text") as bar:
            for start in range(0, len(missing), _CHUNK):
                chunk = missing[start : start + _CHUNK]
                vectors = _run(runtime.kept(engine, self, self._store.folder), self.model.inputs(chunk))
                rows = zip(chunk, vectors.astype(np.float16), strict=True)
                new = {digests[text]: {"vector": vector[None]} for text, vector in rows}
                self._store.put(key, new)
                found |= new
                bar.update(len(chunk))
        return np.array([found[digests[text]]["vector"][0] for text in plain], np.float32)


def prompts(name: str, description: str = "", language: str = ENGLISH) -> list[str]:
    """`Wearing_Hat` and `wearingHat` are read as `wearing hat`, and `Animals|Cow` as `cow`."""
    leaf = _levels(name)[-1]
    subjects = [description, f"{leaf}, {description}"] if description else [leaf]
    return [template.format(subject) for subject in subjects for template in languages()[language].templates]


def _levels(name: str) -> list[str]:
    """A path's parents and its leaf, as plain words."""
    name = re.sub(r"_|(?<=[a-z]{2})(?=[A-Z][a-z])", " ", name)
    return [level.strip() for level in name.split("|") if level.strip()] or [name]


def _prompts_in_context(name: str, language: str) -> list[str]:
    """The leaf after its nearest parents, except those that it repeats, as in `Apple|Gala apple`.

    The parents take turns in the templates, so a deep path costs no more than a short one.
    """
    *parents, leaf = _levels(name)
    new = [parent for parent in parents if f" {parent.lower()} " not in f" {leaf.lower()} "]
    turns = zip(languages()[language].templates, itertools.cycle(reversed(new)))
    return [template.format(f"{parent} {leaf}") for template, parent in turns]


def _change_of_sense(leaf: np.ndarray, in_context: np.ndarray, model: TextModel) -> np.ndarray:
    """A phrase is a worse prompt than a plain word, so it counts only as far as it changes the word's sense.

    Any phrase also lies nearer to the vocabulary's mean, which would calibrate it as a rarer name. That is left out.
    """
    weight = np.clip(_CONTEXT_GAIN * (_SAME_SENSE - leaf @ in_context), 0, _MAX_CONTEXT_WEIGHT)
    change = in_context - leaf
    axis = _vocabulary_axis(model)
    return weight * (change - (change @ axis) * axis)


def nearest_words(backbone: Backbone, embedding: np.ndarray, text: LabelText, count: int = 2) -> list[str]:
    """How a label's text was understood: the English words that lie nearest.

    An English name that is among them says nothing of its sense, so it does not go into the `count`.
    """
    cosines = vocabulary_embeddings(backbone) @ embedding
    itself = _levels(text.name)[-1].lower() if text.language == ENGLISH else ""
    best = sorted(np.argpartition(-cosines, count)[: count + 1], key=lambda row: -cosines[row])
    words = [_vocabulary_words()[row] for row in best if cosines[row] >= _MIN_NEAR_COSINE]
    return words if itself in words else words[:count]


def vocabulary_embeddings(backbone: Backbone) -> np.ndarray:
    """(words, d): the vocabulary in the backbone's text tower, centred as labels are, so that their scores compare."""
    assert backbone.preset.text
    return _vocabulary(backbone.preset.text)


@functools.cache
def _vocabulary(model: TextModel) -> np.ndarray:
    return unit(unit(model.word_embeddings("vocabulary")) - _centre(model))


@functools.cache
def _vocabulary_axis(model: TextModel) -> np.ndarray:
    return unit(_vocabulary(model).mean(axis=0))


@functools.cache
def _vocabulary_words() -> list[str]:
    return list(listed())


@functools.cache
def _centre(model: TextModel) -> np.ndarray:
    return model.word_embeddings("everyday").mean(axis=0)


def _run(engine: runtime.Engine, inputs: np.ndarray) -> np.ndarray:
    batches = [inputs[at : at + engine.batch_size] for at in range(0, len(inputs), engine.batch_size)]
    with ThreadPoolExecutor(cpus.count()) as pool:
        return np.concatenate([outputs["vector"] for outputs in pool.map(engine, batches)])
