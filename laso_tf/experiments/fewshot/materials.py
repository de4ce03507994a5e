"""What the benchmark's learners are given, and what they give back."""

import dataclasses
from collections.abc import Callable

import numpy as np

from laso_tf.experiments.fewshot.task import Task
from laso_tf.features import Features


@dataclasses.dataclass(frozen=True)
class Prediction:
    """(test images, labels) scores, and which labels the learner would give, if it has thresholds."""

    scores: np.ndarray
    tagged: np.ndarray | None = None


@dataclasses.dataclass(frozen=True)
class Materials:
    """A task, with what its episodes share. The unlabelled images are its training images."""

    task: Task

    def episode(self, rows: np.ndarray) -> tuple[Features, np.ndarray]:
        """The only labels that a learner may read."""
        chosen = self.task.training.take(rows)
        return Features.of_vectors(self.task.extractor.vectors(chosen.images)), chosen.labels


Learner = Callable[[Materials, np.ndarray], Prediction]
"""Learns the task's labels from the episode with the given rows, and predicts them on its test images."""
