"""Training batches. Each depends only on the seed and the step, so a run can resume from any step."""

from typing import Any

import numpy as np
import tensorflow as tf

from laso_tf.cluster import Cluster
from laso_tf.data import images, pairs
from laso_tf.data.images import load_augmented
from laso_tf.data.split import Split
from laso_tf.errors import UserError
from laso_tf.runs.config import RunConfig


class Batches:
    """Pairs of the images of `split`, as pixels or, where `vectors` are given, as those.

    With several `groups`, each fills its own part of every batch from its own shards. A worker builds only
    its part, so with one group for each worker, no two workers read the same images.
    """

    def __init__(self, split: Split, vectors: np.ndarray | None, config: RunConfig, groups: int = 1) -> None:
        self._split, self._vectors, self._config = split, vectors, config
        self._size = config.initial_backbone().image_size
        _, shard = np.unique([image.path for image in split.images], return_inverse=True)
        owner = (shard if shard.max() + 1 >= groups else np.arange(len(split))) % groups
        self._groups = [np.flatnonzero(owner == group) for group in range(groups)]
        if min(map(len, self._groups)) < 2:
            raise UserError(f"There are too few training images ({len(split)}) to make pairs. Add images.")
        self._sharing = [pairs.SharingPairs(split.labels[rows]) for rows in self._groups]

    def rows(self, step: int) -> np.ndarray:
        """The (batch_size, 2) rows of a step's global batch."""
        config, parts = self._config, []
        rng = np.random.default_rng([config.seed, step])
        count = config.batch_size // len(self._groups)
        for rows, sharing in zip(self._groups, self._sharing, strict=True):
            chosen = pairs.uniform(len(rows), count, rng)
            if sharing and config.annotation:
                shares = rng.random(count) < config.sharing
                chosen[shares] = sharing.draw(shares.sum(), rng)
            parts.append(rows[chosen])
        return np.concatenate(parts)

    def part(self, step: int, replica: int, replicas: int) -> tuple[np.ndarray, np.ndarray]:
        """One replica's inputs and labels, with each pair in two rows that follow one another."""
        share = self._config.batch_size // replicas
        rows = self.rows(step)[replica * share : (replica + 1) * share].ravel()
        labels = self._split.labels[rows].astype(np.float32)
        if self._vectors is not None:
            return self._vectors[rows], labels
        pixels = np.empty((len(rows), self._size, self._size, 3), np.uint8)
        for place, row in enumerate(rows):
            content = self._split.images[row].read()
            if self._config.augment:
                rng = np.random.default_rng(
                    [self._config.seed, step, place % 2, replica * share + place // 2]
                )
                pixels[place] = load_augmented(content, self._size, rng)
            else:
                pixels[place] = images.load(content, self._size)
        return pixels, labels

    def distribute(self, cluster: Cluster, start: int, stop: int) -> Any:
        """The batches of steps `start` to `stop`, as a distributed dataset."""
        replicas, local = cluster.replicas, cluster.replicas // cluster.workers
        lead = (2 * (self._config.batch_size // replicas),)
        dtype = tf.uint8 if self._vectors is None else tf.float32
        shape = lead + ((self._size, self._size, 3) if self._vectors is None else self._vectors.shape[1:])

        def dataset(context: tf.distribute.InputContext) -> tf.data.Dataset:
            def build(index: int) -> tuple[np.ndarray, np.ndarray]:
                return self.part(
                    int(index // local), context.input_pipeline_id * local + index % local, replicas
                )

            def batch(index: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
                inputs, labels = tf.numpy_function(build, [index], [dtype, tf.float32], stateful=False)
                inputs.set_shape(shape)
                labels.set_shape((*lead, self._split.labels.shape[1]))
                return inputs, labels

            indices = tf.data.Dataset.range(start * local, stop * local)
            return indices.map(batch, tf.data.AUTOTUNE, deterministic=True).prefetch(2 * local)

        return cluster.strategy.distribute_datasets_from_function(dataset)
