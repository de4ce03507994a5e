"""The LaSO paper's best method, run to convergence: logistic regression on an episode and its unions."""

import numpy as np

from laso_tf.data.labels import UNKNOWN
from laso_tf.evaluation import logistic
from laso_tf.experiments.fewshot import augmentations
from laso_tf.experiments.fewshot.materials import Materials, Prediction

UNIONS_PER_EXAMPLE = 4


def learn(materials: Materials, rows: np.ndarray) -> Prediction:
    task = materials.task
    real = augmentations.originals(task, rows)
    made = augmentations.AUGMENTATIONS["learned_union"](
        task, rows, UNIONS_PER_EXAMPLE * len(rows), np.random.default_rng(0)
    )
    labels = np.nan_to_num(np.concatenate([real.targets, made.targets]), nan=UNKNOWN).astype(np.int8)
    classifier = logistic.fit(np.concatenate([real.features, made.features]), labels)
    logits = classifier.logits(task.run.heads.embed(task.test_vectors))
    return Prediction(logits, logits >= 0)
