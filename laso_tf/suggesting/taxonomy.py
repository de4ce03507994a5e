"""The keywords that can be suggested, and their text embeddings.

words/taxonomy.txt is model-written. benchmarks/taxonomy_embeddings.py embeds it, so that `suggest` need not.
"""

import importlib.resources
from collections.abc import Iterator, Sequence

import numpy as np

from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.text import TextEncoder
from laso_tf.embeddings import codec
from laso_tf.embeddings.store import FeatureStore
from laso_tf.features import unit

WORDS = importlib.resources.files(__package__) / "words"
ACTIVITIES = ("Sports", "Activities", "Events")
"""The headings of what people do, as against things and places."""


def keywords() -> list[str]:
    """Paths such as `Animals|Dog|Poodle`, in the order of the file."""
    return [entry.removesuffix("*") for entry in _entries()]


def commonplace() -> set[str]:
    """Those that are in very many photos, and seldom their subject."""
    return {entry.removesuffix("*") for entry in _entries() if entry.endswith("*")}


def _entries() -> Iterator[str]:
    for line in WORDS.joinpath("taxonomy.txt").read_text("utf-8").splitlines():
        if line and not line.startswith("#"):
            parent, children = line.split(": ")
            yield from (f"{parent}|{child.capitalize()}" for child in children.split(", "))


def shipped(backbone: Backbone) -> dict[str, np.ndarray]:
    """The embeddings that come with laso, by keyword. Not every text tower has them."""
    path = WORDS / f"taxonomy.{backbone.text_source.name}.npz"
    if not path.is_file():
        return {}
    with path.open("rb") as file, np.load(file) as arrays:
        return dict(zip(arrays["keywords"].tolist(), unit(codec.decode(arrays["codes"])), strict=True))


def embeddings(names: Sequence[str], backbone: Backbone, store: FeatureStore) -> np.ndarray:
    """(names, d), as a tagger reads those names. What is not shipped is computed once, and kept in the store."""
    known = shipped(backbone)
    if missing := [name for name in names if name not in known]:
        computed = TextEncoder(backbone, store).embed_labels([(name, "") for name in missing])
        known.update(zip(missing, computed, strict=True))
    return np.array([known[name] for name in names], np.float32)
