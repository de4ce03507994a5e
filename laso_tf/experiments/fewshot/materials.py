"""What the benchmark's learners are given, and what they give back."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from laso_tf.experiments.fewshot.task import Task
from laso_tf.learning import background, known
from laso_tf.learning.background import Background
from laso_tf.learning.features import ImageFeatures


@dataclasses.dataclass(frozen=True)
class Prediction:
    """(test images, labels) scores, and which labels the learner would give, if it has thresholds."""

    scores: np.ndarray
    tagged: np.ndarray | None = None


@dataclasses.dataclass(frozen=True)
class Materials:
    """A task, with what its episodes share. The unlabelled images are its training images."""

    task: Task

    def episode(self, rows: np.ndarray) -> tuple[ImageFeatures, np.ndarray]:
        """The only labels that a learner may read."""
        chosen = self.task.training.take(rows)
        return ImageFeatures.extract(self.task.extractor, chosen.images), chosen.labels

    @functools.cached_property
    def unlabelled(self) -> Background | None:
        """As `teach` makes it with --noknown_classifiers."""
        if len(self.task.training) < background.MIN_IMAGES:
            return None
        return Background.of(
            ImageFeatures.extract(self.task.extractor, background.sample(self.task.training.images))
        )

    @functools.cached_property
    def with_imagenet(self) -> Background | None:
        return self._knowing(with_run=False)

    @functools.cached_property
    def with_run(self) -> Background | None:
        """Where seen labels play the new ones, the run's classifiers for them are left out."""
        return self._knowing(with_run=True)

    @functools.cached_property
    def embedded_test(self) -> ImageFeatures:
        """In the space of the three backgrounds."""
        assert self.unlabelled
        return self.unlabelled.space.embed(ImageFeatures.extract(self.task.extractor, self.task.test.images))

    def _knowing(self, with_run: bool) -> Background | None:
        task, images = self.task, background.sample(self.task.training.images)
        return self.unlabelled and self.unlabelled.knowing(
            known.available(images, task.extractor.store, task.run if with_run else None, task.names)
        )


Learner = Callable[[Materials, np.ndarray], Prediction]
"""Learns the task's labels from the episode with the given rows, and predicts them on its test images."""
