"""A simulated person, who answers a strategy's questions from the pool's hidden labels."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from laso_tf.data.labels import PRESENT, UNKNOWN
from laso_tf.experiments.active.strategies.base import Strategy


def simulate(
    strategy: Strategy[Any], labels: np.ndarray, stops: Sequence[int], batch: int = 1
) -> Iterator[int]:
    """Yields each of the rising `stops` once that many answers are given, or the pool is used up.

    A round has `batch` questions, or fewer to end on a stop. Images whose label is unknown are not asked.
    """
    learner = strategy.learner
    learner.closed |= labels == UNKNOWN
    for stop in stops:
        while (wanted := min(batch, stop - len(learner.rows))) > 0 and len(rows := strategy.ask(wanted)):
            learner.tell(rows, labels[rows] == PRESENT)
        yield stop


def mistaken(labels: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """The labels as a person gives them who is wrong, at random, that share of the time."""
    return np.where((rng.random(len(labels)) < share) & (labels != UNKNOWN), 1 - labels, labels)
