"""The ways to make more examples out of an episode that the LaSO paper's Table 5 compares."""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from laso_tf.data import pairs
from laso_tf.data.labels import OPERATIONS, PRESENT, UNKNOWN, combine
from laso_tf.experiments.fewshot.task import Task
from laso_tf.operators import forms

VIEWS = 8
MIXUP_ALPHA = 1.0


@dataclasses.dataclass(frozen=True)
class Samples:
    """(n, d) features with (n, labels) targets from 0 to 1, or NaN where the label is unknown."""

    features: np.ndarray
    targets: np.ndarray

    @classmethod
    def of(cls, features: np.ndarray, labels: np.ndarray) -> "Samples":
        return cls(features, np.where(labels == UNKNOWN, np.nan, labels == PRESENT).astype(np.float32))

    def take(self, rows: np.ndarray) -> "Samples":
        return Samples(self.features[rows], self.targets[rows])


Augmentation = Callable[[Task, np.ndarray, int, np.random.Generator], Samples]
"""Makes a number of samples from the episode with the given rows."""


def originals(task: Task, rows: np.ndarray) -> Samples:
    return Samples.of(task.run.heads.embed(task.training_vectors[rows]), task.training.labels[rows])


def repeats(task: Task, rows: np.ndarray, count: int, rng: np.random.Generator) -> Samples:
    """The episode's own images again, so that no augmentation does not also mean fewer steps."""
    return originals(task, rows).take(rng.integers(len(rows), size=count))


def image_views(task: Task, rows: np.ndarray, count: int, rng: np.random.Generator) -> Samples:
    """Crops, turns and flips of the images, passed through the backbone."""
    episode = task.training.take(rows)
    vectors = np.concatenate(
        [task.extractor.augmented(view).vectors(episode.images) for view in range(VIEWS)]
    )
    views = Samples.of(task.run.heads.embed(vectors), np.tile(episode.labels, (VIEWS, 1)))
    return views.take(rng.integers(len(vectors), size=count))


def mixup(task: Task, rows: np.ndarray, count: int, rng: np.random.Generator) -> Samples:
    """Blends of two examples' features and labels (Zhang et al., 2018)."""
    real = originals(task, rows)
    a, b = (real.take(side) for side in _pairs(len(rows), count, rng).T)
    share = rng.beta(MIXUP_ALPHA, MIXUP_ALPHA, (count, 1)).astype(np.float32)
    return Samples(share * a.features + (1 - share) * b.features, share * a.targets + (1 - share) * b.targets)


def set_operation(
    operation: str, learned: bool, task: Task, rows: np.ndarray, count: int, rng: np.random.Generator
) -> Samples:
    distinct, order = np.unique(_pairs(len(rows), count, rng), axis=0, return_inverse=True)
    (a, b), (a_labels, b_labels) = (
        originals(task, rows).features[distinct.T],
        task.training.labels[rows][distinct.T],
    )
    results = (
        task.run.heads.apply(operation, a, b) if learned else forms.apply(task.run.analytic[operation], a, b)
    )
    return Samples.of(results, combine(operation, a_labels, b_labels)).take(order.ravel())


def _pairs(images: int, count: int, rng: np.random.Generator) -> np.ndarray:
    return pairs.uniform(images, count, rng) if images > 1 else np.zeros((count, 2), int)


AUGMENTATIONS: dict[str, Augmentation] = {
    "none": repeats,
    "basic": image_views,
    "mixup": mixup,
    **{
        f"{kind}_{operation}": functools.partial(set_operation, operation, kind == "learned")
        for kind in ("analytic", "learned")
        for operation in OPERATIONS
    },
}
