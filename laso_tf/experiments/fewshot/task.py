"""A few-shot task: new labels, episodes of training images that hold them, and images to test on."""

import dataclasses
import functools
from collections.abc import Sequence

import numpy as np

from laso_tf.data import episodes as episode_files
from laso_tf.data.episodes import Episodes
from laso_tf.data.split import Split, hold_out
from laso_tf.evaluation import protocols
from laso_tf.evaluation.precision import Counts, average_precision
from laso_tf.features import unit
from laso_tf.runs.feature_array import Source
from laso_tf.runs.partition import Partition, stand_in_labels
from laso_tf.runs.run import Run


@dataclasses.dataclass(frozen=True)
class Task:
    """A method may read `training`'s images, but its labels only in the rows of the episode at hand.

    Attributes:
        run, extractor: the run, and the source of its vectors.
        names: the new labels, which are the label columns of `training` and `test`.
        episodes: rows of `training`.
    """

    run: Run
    extractor: Source
    names: list[str]
    training: Split
    test: Split
    episodes: Episodes

    @functools.cached_property
    def training_vectors(self) -> np.ndarray:
        return self.extractor.vectors(self.training.images)

    @functools.cached_property
    def test_vectors(self) -> np.ndarray:
        return self.extractor.vectors(self.test.images)

    @functools.cached_property
    def test_directions(self) -> np.ndarray:
        return self.directions(self.run.heads.embed(self.test_vectors))

    def episode(self, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """An episode's vectors, and the only labels that a learner may read."""
        chosen = self.training.take(rows)
        return self.extractor.vectors(chosen.images), chosen.labels

    def directions(self, features: np.ndarray) -> np.ndarray:
        """The run's features at length 1. Non-negative ones are first evened out by a square root."""
        return unit(features if self.run.config.signed else np.sqrt(np.maximum(features, 0)))

    def score(self, scores: np.ndarray) -> np.ndarray:
        """The mAP of (test images, labels) scores under each of `PROTOCOLS`."""
        return np.nanmean(average_precision(scores, self.test.labels, self._weights), axis=0)

    def macro_f1(self, tagged: np.ndarray) -> float:
        """Of (test images, labels) decisions, over the labels that some test image has."""
        return float(np.nanmean(Counts.of(tagged, self.test.labels).f1))

    @functools.cached_property
    def _weights(self) -> np.ndarray:
        return np.column_stack([protocols.image_weights(p, self.test.labels) for p in protocols.PROTOCOLS])


def unseen_task(run: Run, parts: Partition, extractor: Source, episodes: Episodes) -> Task:
    """The benchmark itself: the unseen labels, tested on the evaluation images."""
    training, test = (split.with_labels(parts.unseen) for split in (parts.training, parts.evaluation))
    return Task(run, extractor, run.unseen, training, test, episodes)


def practice_task(run: Run, parts: Partition, extractor: Source, shots: Sequence[int], count: int) -> Task:
    """A task to choose settings on: some seen labels play new ones, and it has training images only."""
    labels = stand_in_labels(parts.seen_training.labels)
    training, test = hold_out(parts.seen_training.with_labels(labels), 0.5, seed=0)
    episodes = episode_files.draw_many(training.labels, shots, count, seed=1)
    return Task(run, extractor, [run.seen[label] for label in labels], training, test, episodes)
