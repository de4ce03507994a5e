"""The benchmark's learners by name. To add one, write a `materials.Learner` and list it here."""

import numpy as np
import scipy.special

from laso_tf.experiments.fewshot import laso_augmented, logistic_regression, prototypes
from laso_tf.experiments.fewshot.materials import Learner, Materials, Prediction
from laso_tf.learning import names, teaching
from laso_tf.learning.background import Background
from laso_tf.learning.features import ImageFeatures
from laso_tf.learning.prior import Names
from laso_tf.learning.space import Space


def as_teach(
    materials: Materials, rows: np.ndarray, background: Background | None, checked: bool = True
) -> Prediction:
    """What `teach` and then `tag` compute."""
    task, (examples, labels) = materials.task, materials.episode(rows)
    space = background.space if background else Space.plain(examples.vectors.shape[1])
    named = Names(names.encode(task.names), checked) if background and background.concepts else None
    signed = task.extractor.backbone.architecture.signed
    asked = np.zeros(labels.shape, bool)
    taught = teaching.teach(teaching.Lesson(space.embed(examples), labels, asked, signed, background, named))
    test = materials.embedded_test if background else space.embed(ImageFeatures.of_vectors(task.test_vectors))
    logits = taught.detectors.logits(test)
    return Prediction(logits, scipy.special.expit(logits) >= taught.thresholds)


LEARNERS: dict[str, Learner] = {
    "logistic": logistic_regression.learn,
    "prototypes": prototypes.learn,
    "laso_augmented": laso_augmented.learn,
    "default_examples_only": lambda materials, rows: as_teach(materials, rows, None),
    "default_offline": lambda materials, rows: as_teach(materials, rows, materials.unlabelled),
    "default_no_run": lambda materials, rows: as_teach(materials, rows, materials.with_imagenet),
    "default": lambda materials, rows: as_teach(materials, rows, materials.with_run),
    "default_trusted_names": lambda materials, rows: as_teach(
        materials, rows, materials.with_run, checked=False
    ),
}
