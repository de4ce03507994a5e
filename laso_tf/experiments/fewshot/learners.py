"""The benchmark's learners by name. To add one, write a `materials.Learner` and list it here."""

import functools

import numpy as np

from laso_tf.data.labels import PRESENT, UNKNOWN
from laso_tf.experiments.fewshot import laso_augmented, logistic_regression, prototypes
from laso_tf.experiments.fewshot.materials import Learner, Materials, Prediction
from laso_tf.tagging import stream, teaching


def as_teach(
    materials: Materials, rows: np.ndarray, names: str = "check", unlabelled: bool = True, run: bool = True
) -> Prediction:
    """`teach` and then `tag`. With `run` it is on the run's backbone, and otherwise on the default one."""
    task = materials.task
    episode, store = task.training.take(rows), task.extractor.store
    examples = {
        name: {
            image: value == PRESENT
            for image, value in zip(episode.images, column, strict=True)
            if value != UNKNOWN
        }
        if (episode.labels == UNKNOWN).any()
        else [episode.images[row] for row in np.flatnonzero(column == PRESENT)]
        for name, column in zip(task.names, episode.labels.T, strict=True)
    }
    tagger = teaching.teach(
        examples,
        unlabelled=task.training.images if unlabelled else None,
        backbone=task.extractor.backbone if run else None,
        names=names,
        store=store,
    )
    scores = np.array(
        [list(tags.scores.values()) for tags in stream.tag(tagger, task.test.images, store=store)]
    )
    return Prediction(scores, scores >= tagger.thresholds)


LEARNERS: dict[str, Learner] = {
    "logistic": logistic_regression.learn,
    "prototypes": prototypes.learn,
    "laso_augmented": laso_augmented.learn,
    "default_examples_only": functools.partial(as_teach, names="ignore", unlabelled=False),
    "default_offline": functools.partial(as_teach, names="ignore"),
    "default_no_run": functools.partial(as_teach, run=False),
    "default": as_teach,
    "default_trusted_names": functools.partial(as_teach, names="trust"),
}
WITH_SIGLIP = ("default_no_run", "default", "default_trusted_names")
"""SigLIP has met every concept, so no label is unseen to these. They run only when they are named."""
