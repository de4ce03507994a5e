"""Tells the names of people, places and cameras from common words by their text embeddings, in any language.

It is for keywords such as a bare `Zermatt`, whose path says nothing to `proper_names`. A text is compared with its
nearest neighbours among the vocabulary, and among the model-written examples in words/proper_names.txt.
"""

from collections.abc import Sequence

import numpy as np

from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.text import LabelText, TextEncoder, vocabulary_embeddings
from laso_tf.backbones.text_models import WORDS
from laso_tf.embeddings.store import FeatureStore
from laso_tf.tagger.proper_names import Reason, Translate
from laso_tf.tagger.relations import SEPARATOR

_NEIGHBOURS = 3
_MIN_LEAD = -0.05  # Of the examples' mean cosine over the vocabulary's, which has thirty times the words.


def reasons(
    paths: Sequence[str], backbone: Backbone, store: FeatureStore, translate: Translate | None = None
) -> dict[str, Reason]:
    """For those keywords that read as such a name. The backbone must read text.

    Short words of other languages read much like names, so those that `translate` knows are none.
    """
    if not paths:
        return {}
    encoder = TextEncoder(backbone, store)

    def embedded(names: Sequence[str]) -> np.ndarray:
        return np.array(encoder.embed_labels(list(map(LabelText, names))))

    lines = WORDS.joinpath("proper_names.txt").read_text("utf-8").splitlines()
    examples = {Reason(kind): names.split(", ") for kind, names in (line.split(": ") for line in lines)}
    texts = embedded(paths)
    likeness = np.column_stack([_likeness(texts, embedded(names)) for names in examples.values()])
    is_name = likeness.max(axis=1) - _likeness(texts, vocabulary_embeddings(backbone)) > _MIN_LEAD
    kinds = list(examples)
    found = {paths[row]: kinds[likeness[row].argmax()] for row in np.flatnonzero(is_name).tolist()}
    if not (translate and found):
        return found
    words = translate([path.rpartition(SEPARATOR)[2] for path in found])
    return {path: reason for (path, reason), word in zip(found.items(), words, strict=True) if not word}


def _likeness(texts: np.ndarray, others: np.ndarray) -> np.ndarray:
    """(texts,): the mean cosine with the nearest of the others."""
    return np.partition(texts @ others.T, -_NEIGHBOURS, axis=1)[:, -_NEIGHBOURS:].mean(axis=1)
