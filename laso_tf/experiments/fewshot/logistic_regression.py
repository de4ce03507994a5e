"""The simplest baseline: logistic regression on the episode's vectors, solved to convergence."""

import numpy as np

from laso_tf.evaluation import logistic
from laso_tf.experiments.fewshot.materials import Materials, Prediction


def learn(materials: Materials, rows: np.ndarray) -> Prediction:
    examples, labels = materials.episode(rows)
    logits = logistic.fit(examples.vectors, labels).logits(materials.task.test_vectors)
    return Prediction(logits, logits >= 0)
