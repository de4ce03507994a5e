"""The LaSO paper's Table 5: ways to make more examples out of an episode, and the SGD that learns from them."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np
import scipy.special

from laso_tf import blas
from laso_tf.data import pairs
from laso_tf.data.labels import OPERATIONS, PRESENT, UNKNOWN, combine
from laso_tf.experiments.fewshot.task import Task
from laso_tf.operators import forms
from laso_tf.runs.feature_array import backbone_of

VIEWS = 8
MIXUP_ALPHA = 1.0
EPOCHS = 40
SYNTHESIZED = 64  # In each epoch, beside the episode's own images.
BATCH = 16
RATES = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
BIAS = -4.0  # Fixed: a label is rare, and a learned bias did worse on practice tasks.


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
        [backbone_of(task.extractor).augmented(view).vectors(episode.images) for view in range(VIEWS)]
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


def best_rate(practice: Task, method: str, shots: int) -> float:
    """The learning rate with the highest mAP on the practice task, over both protocols."""
    results = [
        [practice.score(one).mean() for one in each] for each in scores(practice, method, shots, RATES)
    ]
    return RATES[np.mean(results, axis=0).argmax()]


def scores(task: Task, method: str, shots: int, rates: Sequence[float]) -> Iterator[np.ndarray]:
    """For each episode, the (rates, test images, labels) scores."""
    for number, rows in enumerate(task.episodes[shots]):
        real = originals(task, rows)
        made = AUGMENTATIONS[method](task, rows, EPOCHS * SYNTHESIZED, np.random.default_rng([shots, number]))
        features = task.directions(np.concatenate([real.features, made.features]))
        samples = Samples(features, np.concatenate([real.targets, made.targets]))
        with blas.one_thread():
            weights = train(samples, _batches(len(rows), np.random.default_rng(number)), rates)
            logits = task.test_directions @ weights
        yield logits.reshape(len(logits), len(rates), -1).transpose(1, 0, 2)


def train(samples: Samples, batches: Iterator[np.ndarray], rates: Sequence[float]) -> np.ndarray:
    """(d, rates × labels) weights: one classifier for each rate, all trained on the same batches at once."""
    targets = np.tile(samples.targets, len(rates))
    steps = np.repeat(np.array(rates, np.float32), samples.targets.shape[1]) / BATCH
    weights = np.zeros((samples.features.shape[1], targets.shape[1]), np.float32)
    for rows in batches:
        x = samples.features[rows]
        error = scipy.special.expit(x @ weights + BIAS) - targets[rows]
        error[np.isnan(error)] = 0
        weights -= x.T @ (error * steps)
    return weights


def _batches(real: int, rng: np.random.Generator) -> Iterator[np.ndarray]:
    for epoch in range(EPOCHS):
        rows = rng.permutation(np.r_[:real, real + epoch * SYNTHESIZED + np.arange(SYNTHESIZED)])
        yield from np.array_split(rows, -(-len(rows) // BATCH))
