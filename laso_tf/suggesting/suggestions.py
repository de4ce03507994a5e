"""`laso suggest`: from a folder, or from embeddings that are at hand, to suggested keywords."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.text import vocabulary_embeddings
from laso_tf.embeddings.store import FeatureStore
from laso_tf.features import Features
from laso_tf.learning import zero_shot
from laso_tf.learning.sample import MIN_SAMPLE, UnlabelledSample
from laso_tf.suggesting import taxonomy


@dataclasses.dataclass(frozen=True)
class Suggestion:
    """A keyword, such as `Animals|Dog`, and the `rows` of the images that it would tag, the clearest first."""

    name: str
    rows: tuple[int, ...]


def from_features(
    features: Features, backbone: Backbone, store: FeatureStore, candidates: Sequence[str] | None = None
) -> list[Suggestion]:
    """None for too few images, or if the backbone has no text tower. It normalises `features.patches` in place."""
    if len(features) < MIN_SAMPLE or not backbone.reads_text:
        return []
    names = taxonomy.keywords() if candidates is None else candidates
    sample = UnlabelledSample.normalising(features, backbone.preset.learner)
    found = []
    for name, text in zip(names, taxonomy.embeddings(names, backbone, store), strict=True):
        classifier = zero_shot.classifier(text, sample, sample.config, vocabulary_embeddings(backbone))
        logits = sample.logits(classifier)[:, 0]
        if (count := int((logits > 0).sum())) >= 2:
            found.append(Suggestion(name, tuple(np.argsort(-logits)[:count].tolist())))
    return found
