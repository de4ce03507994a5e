"""The length of a run, and both optimizers' learning rates along it."""

import dataclasses
import math
from typing import Any

import keras

from laso_tf.runs.config import RunConfig
from laso_tf.training.checkpoints import Position

PLATEAU_FACTOR = 0.3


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


class RateSchedule(keras.callbacks.Callback):
    """Sets both learning rates. Keras's `ReduceLROnPlateau` knows one optimizer, and cannot be resumed.

    Under `plateau`, each optimizer watches its own training loss.
    """

    def __init__(self, config: RunConfig, timetable: Timetable, position: Position) -> None:
        super().__init__()
        self._config, self._timetable, self._position = config, timetable, position

    def rate(self, part: str, step: int) -> float:
        initial = self._config.initial_rates[part]
        if self._config.schedule == "cosine":
            start = self._timetable.operators_start if part == "operators" else 0
            done = max(step - start, 0) / (self._timetable.total - start)
            return initial * (1 + math.cos(math.pi * done)) / 2
        return initial * PLATEAU_FACTOR ** self._position.plateaus.get(part, {}).get("cuts", 0)

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        for part, optimizer in self.model.optimizers.items():
            optimizer.learning_rate = self.rate(part, batch)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        for part in self._config.initial_rates:
            logs[f"learning_rate/{part}"] = self.rate(part, self._position.step - 1)
            if self._config.schedule == "plateau" and f"loss/{part}" in logs:
                self._watch(part, logs[f"loss/{part}"])

    def _watch(self, part: str, loss: float) -> None:
        state = self._position.plateaus.setdefault(part, {"best": math.inf, "waited": 0, "cuts": 0})
        if loss < state["best"]:
            state.update(best=loss, waited=0)
        elif state["waited"] + 1 < self._config.patience:
            state["waited"] += 1
        else:
            state.update(waited=0, cuts=state["cuts"] + 1)
