"""From a label's annotations to the learner's input."""

from collections.abc import Mapping

import numpy as np

from laso_tf.features import Features
from laso_tf.learning.annotations import TrainingSet
from laso_tf.learning.classifiers import Classifiers
from laso_tf.tagger.labels import Annotation, Answer


def training_set(
    annotations: Mapping[str, Annotation],
    features: Features,
    zero_shot: Classifiers | None = None,
    trust_zero_shot: bool = False,
) -> TrainingSet:
    """`features` are those of the annotated images, in the same order."""
    return TrainingSet(
        features,
        positive=np.array([each.answer == Answer.YES for each in annotations.values()], bool),
        origins=np.array([each.origin for each in annotations.values()], str),
        zero_shot=zero_shot,
        trust_zero_shot=trust_zero_shot,
    )
