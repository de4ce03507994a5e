"""The keywords that can be suggested, and their text embeddings."""

import importlib.resources
from collections.abc import Sequence

import numpy as np

from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.text import TextEncoder
from laso_tf.embeddings.store import FeatureStore

WORDS = importlib.resources.files(__package__) / "words"


def keywords() -> list[str]:
    lines = (line.split(": ") for line in WORDS.joinpath("taxonomy.txt").read_text("utf-8").splitlines())
    return [f"{parent}|{word.capitalize()}" for parent, words in lines for word in words.split(", ")]


def embeddings(names: Sequence[str], backbone: Backbone, store: FeatureStore) -> np.ndarray:
    return np.array(TextEncoder(backbone, store).embed_labels([(name, "") for name in names]), np.float32)
