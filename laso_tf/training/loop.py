"""The training loop. Keras's `fit` cannot resume within an epoch, and fails on several workers."""

import math
from collections.abc import Callable, Sequence

import keras
import tensorflow as tf

from laso_tf import progress
from laso_tf.cluster import Cluster
from laso_tf.training.batches import Batches
from laso_tf.training.checkpoints import NotFinite, Position
from laso_tf.training.model import LasoModel, Tensors
from laso_tf.training.schedule import Timetable


def run(
    model: LasoModel,
    cluster: Cluster,
    batches: Batches,
    timetable: Timetable,
    position: Position,
    callbacks: Sequence[keras.callbacks.Callback],
) -> None:
    """Trains from `position`, which it keeps up to date, to the end of the timetable."""
    for callback in callbacks:
        callback.set_model(model)

    step = traced_step(model, cluster)
    remaining = iter(batches.distribute(cluster, position.step, timetable.total))
    steps = range(position.step, timetable.total)
    for number in progress.bar(steps, "Training", timetable.total, initial=position.step, unit="step"):
        for callback in callbacks:
            callback.on_train_batch_begin(number)
        losses = {k: float(v) for k, v in step(next(remaining), number >= timetable.operators_start).items()}
        position.step += 1
        if not all(map(math.isfinite, losses.values())):
            raise NotFinite("the loss is", position.step)
        position.sums = {name: position.sums.get(name, 0.0) + value for name, value in losses.items()}
        if position.step % timetable.epoch == 0:
            logs = {f"loss/{name}": total / timetable.epoch for name, total in position.sums.items()}
            position.sums = {}
            for callback in callbacks:
                callback.on_epoch_end(position.step // timetable.epoch - 1, logs)


def traced_step(model: LasoModel, cluster: Cluster) -> Callable[[Tensors, bool], Tensors]:
    """`train_step` on every replica, as one graph: from a distributed batch to the mean losses."""

    def step(batch: Tensors, train_operators: bool) -> Tensors:
        losses = cluster.strategy.run(lambda data: model.train_step(data, train_operators), (batch,))
        return cluster.strategy.experimental_local_results(losses)[0]

    return tf.function(step, autograph=False)
