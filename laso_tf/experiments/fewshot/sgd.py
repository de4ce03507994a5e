"""The LaSO paper's few-shot classifier: linear, trained for 40 epochs of SGD on an augmented episode."""

from collections.abc import Iterator, Sequence

import numpy as np
import scipy.special

from laso_tf import blas
from laso_tf.experiments.fewshot.augmentations import AUGMENTATIONS, Samples, originals
from laso_tf.experiments.fewshot.task import Task

EPOCHS = 40
SYNTHESIZED = 64  # In each epoch, beside the episode's own images.
BATCH = 16
RATES = (0.1, 0.3, 1.0, 3.0, 10.0, 30.0, 100.0)
BIAS = -4.0  # Fixed: a label is rare, and a learned bias did worse on practice tasks.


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
