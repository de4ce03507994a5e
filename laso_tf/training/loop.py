"""The training loop, with its timetable and its checkpoint.

Keras's `fit` cannot resume within an epoch, and fails on several workers.
"""

import dataclasses
import json
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from laso_tf import progress, storage
from laso_tf.cluster import Cluster
from laso_tf.errors import UserError
from laso_tf.runs.config import RunConfig
from laso_tf.training.batches import Batches
from laso_tf.training.model import LasoModel, Tensors

CHECKPOINT = "checkpoints/latest.npz"
FORMAT_VERSION = 1
STEP_LOSS = "step_loss/"
"""Starts the names of one step's losses in a batch's logs. Those that start with `loss/` are the epoch's means."""
_CHECKPOINT_SECONDS = 300


@dataclasses.dataclass(frozen=True)
class Timetable:
    """In steps: an epoch's length, when the operators join in, and the end."""

    epoch: int
    operators_start: int
    total: int

    @classmethod
    def of(cls, config: RunConfig, images: int) -> "Timetable":
        epoch = config.steps_per_epoch or math.ceil(images / (2 * config.batch_size))
        return cls(
            epoch, epoch * config.classifier_epochs, epoch * (config.classifier_epochs + config.epochs)
        )


@dataclasses.dataclass
class Position:
    """What a run has to remember besides its variables.

    Attributes:
        step: steps done, which is also the position in the data.
        sums: each loss, summed over the current epoch's steps.
        plateaus: for each optimizer, its `best` epoch loss, the epochs it has `waited`, and its rate's `cuts`.
        history: what each finished epoch logged.
    """

    step: int = 0
    sums: dict[str, float] = dataclasses.field(default_factory=dict)
    plateaus: dict[str, dict[str, float]] = dataclasses.field(default_factory=dict)
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)


class NotFinite(UserError):
    def __init__(self, what: str, step: int) -> None:
        super().__init__(
            f"Training stopped at step {step}: {what} not finite. The last good checkpoint is kept. "
            "Train again into a new --output, with lower learning rates or --precision=float32."
        )


def save_checkpoint(path: str, model: LasoModel, position: Position) -> None:
    arrays = {str(number): variable.numpy() for number, variable in enumerate(_variables(model))}
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise NotFinite("some weights are", position.step)
    state = json.dumps(
        {
            "format_version": FORMAT_VERSION,
            "step": position.step,
            "sums": position.sums,
            "plateaus": position.plateaus,
            "history": position.history,
        }
    )
    storage.write_arrays(path, {"position": np.array(state), **arrays})


def restore_checkpoint(path: str, model: LasoModel) -> Position:
    """Loads the checkpoint into a compiled model. With no checkpoint, the position is the start."""
    if not storage.exists(path):
        return Position()
    arrays, variables = storage.read_arrays(path), _variables(model)
    state = json.loads(arrays.pop("position").item())
    shapes = [array.shape for array in arrays.values()]
    if state["format_version"] > FORMAT_VERSION or shapes != [tuple(v.shape) for v in variables]:
        raise UserError(f"{path} was written by another version of laso. Resume with that, or train again.")
    for variable, array in zip(variables, arrays.values(), strict=True):
        variable.assign(array)
    return Position(state["step"], state["sums"], state["plateaus"], state["history"])


def _variables(model: LasoModel) -> list:
    """In the stored order. `variables` include the state of dropout's random numbers, which `weights` leave out."""
    return [variable for owner in (model, *model.optimizers.values()) for variable in owner.variables]


class Checkpointer(keras.callbacks.Callback):
    """Saves after every epoch, and every five minutes within a long one."""

    def __init__(self, path: str, position: Position) -> None:
        super().__init__()
        self._path, self._position, self._saved = path, position, time.monotonic()

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        if time.monotonic() - self._saved > _CHECKPOINT_SECONDS:
            self._save()

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._save()

    def _save(self) -> None:
        save_checkpoint(self._path, self.model, self._position)
        self._saved = time.monotonic()


def run(
    model: LasoModel,
    cluster: Cluster,
    batches: Batches,
    timetable: Timetable,
    position: Position,
    callbacks: Sequence[keras.callbacks.Callback],
) -> None:
    """Trains from `position`, which it keeps up to date, calling the callbacks as `fit` would."""
    epochs, length = timetable.total // timetable.epoch, timetable.epoch
    hooks = keras.callbacks.CallbackList(list(callbacks), model=model, epochs=epochs, steps=length, verbose=0)
    step, remaining = (
        traced_step(model, cluster),
        iter(batches.distribute(cluster, position.step, timetable.total)),
    )
    model.stop_training, logs = False, {}
    hooks.on_train_begin()
    with progress.bar(None, "Training", timetable.total, initial=position.step, unit="step") as bar:
        for epoch in range(position.step // length, epochs):
            model.reset_metrics()
            hooks.on_epoch_begin(epoch)
            for batch in range(position.step % length, length):
                hooks.on_train_batch_begin(batch)
                losses = _count(position, step(next(remaining), position.step >= timetable.operators_start))
                logs = {f"loss/{name}": total / (batch + 1) for name, total in position.sums.items()}
                logs["loss"] = logs["loss/classifier"] + logs.get("loss/operators", 0.0)
                hooks.on_train_batch_end(batch, logs | {STEP_LOSS + name: x for name, x in losses.items()})
                bar.update()
                if model.stop_training:
                    break
            position.sums = {}
            hooks.on_epoch_end(epoch, logs)
            if model.stop_training:
                break
    hooks.on_train_end(logs)


def _count(position: Position, losses: Tensors) -> dict[str, float]:
    """Adds a step's losses to the epoch's sums, and gives them by name.

    The model's own trackers could not be resumed, nor read by one worker.
    """
    position.step += 1
    if not math.isfinite(losses.pop("loss")):
        raise NotFinite("the loss is", position.step)
    by_name = {key.removeprefix("loss/"): float(value) for key, value in losses.items()}
    for name, value in by_name.items():
        position.sums[name] = position.sums.get(name, 0.0) + value
    return by_name


def traced_step(model: LasoModel, cluster: Cluster) -> Callable[[Any, bool], Tensors]:
    """`train_step` on every replica, as one graph: from a distributed batch to the mean losses."""

    def step(batch: Any, train_operators: bool) -> Tensors:
        losses = cluster.strategy.run(lambda data: model.train_step(data, train_operators), (batch,))
        return cluster.strategy.experimental_local_results(losses)[0]

    traced, ready = tf.function(step, autograph=False), set()

    def with_progress(batch: Any, train_operators: bool) -> Tensors:
        if train_operators in ready:
            return traced(batch, train_operators)
        ready.add(train_operators)
        with progress.elapsed("Tracing the training step"):
            traced.get_concrete_function(batch, train_operators)
        with progress.elapsed("Optimising its graph, and running it for the first time"):
            return traced(batch, train_operators)

    return with_progress
