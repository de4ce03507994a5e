"""Keras callbacks for a `LasoModel`, in `fit` or in our loop: learning rates, held-out scores and logs."""

import math
from collections.abc import Mapping
from typing import Any

import keras
import tensorflow as tf

from laso_tf import progress
from laso_tf.training.loop import STEP_LOSS
from laso_tf.training.monitor import ANALYTIC
from laso_tf.training.monitor import Monitor as Monitor

PLATEAU_FACTOR = 0.3
_LOGGED_STEPS = 2000  # At most, spread over the run.


class RateSchedule(keras.callbacks.Callback):
    """Sets both optimizers' rates. Keras's `ReduceLROnPlateau` knows one optimizer, and cannot be resumed.

    Args:
        rates: the first rate of `classifier` and of `operators`.
        kind: `cosine`, `constant`, or `plateau`, under which each optimizer watches its own training loss.
        patience: epochs with no lower loss before `plateau` cuts a rate.
        operators_start: the step at which the operators join in.
        plateaus: the state of `plateau`, which is kept up to date in this dictionary.
    """

    def __init__(
        self,
        rates: Mapping[str, float],
        kind: str = "cosine",
        patience: int = 2,
        operators_start: int = 0,
        plateaus: dict[str, dict[str, float]] | None = None,
    ) -> None:
        super().__init__()
        if kind not in ("cosine", "constant", "plateau"):
            raise ValueError(f"There is no schedule {kind!r}. Choose cosine, constant or plateau.")
        self._rates, self._kind, self._patience, self._operators_start = (
            rates,
            kind,
            patience,
            operators_start,
        )
        self._plateaus = {} if plateaus is None else plateaus
        self._epoch = self._batch = 0

    def rate(self, part: str) -> float:
        if self._kind != "cosine":
            return self._rates[part] * PLATEAU_FACTOR ** self._plateaus.get(part, {}).get("cuts", 0)
        if not (steps := self.params["steps"]):
            raise ValueError(
                "A cosine schedule needs the length of an epoch: give `fit` a `steps_per_epoch`."
            )
        start = self._operators_start if part == "operators" else 0
        length = max(self.params["epochs"] * steps - start, 1)
        done = max(self._epoch * steps + self._batch - start, 0) / length
        return self._rates[part] * (1 + math.cos(math.pi * done)) / 2

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch = epoch

    def on_train_batch_begin(self, batch: int, logs: Any = None) -> None:
        self._batch = batch
        for part in self._rates:
            self.model.optimizers[part].learning_rate = self.rate(part)

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        for part in self._rates:
            logs[f"learning_rate/{part}"] = self.rate(part)
            if self._kind == "plateau" and f"loss/{part}" in logs:
                self._watch(part, logs[f"loss/{part}"])

    def _watch(self, part: str, loss: float) -> None:
        state = self._plateaus.setdefault(part, {"best": math.inf, "waited": 0, "cuts": 0})
        if loss < state["best"]:
            state.update(best=loss, waited=0)
        elif state["waited"] + 1 < self._patience:
            state["waited"] += 1
        else:
            state.update(waited=0, cuts=state["cuts"] + 1)


class Logger(keras.callbacks.Callback):
    """Writes the logs to TensorBoard, each epoch's also to the list `history` and, in short, to standard error.

    The analytic baseline has its own writer and the learned operators' tags, so that the two share their charts.
    """

    def __init__(self, history: list[dict[str, float]], writer: Any, analytic_writer: Any) -> None:
        super().__init__()
        self._history, self._writer, self._analytic_writer = history, writer, analytic_writer
        self._epoch = 0

    def on_epoch_begin(self, epoch: int, logs: Any = None) -> None:
        self._epoch = epoch

    def on_train_batch_end(self, batch: int, logs: Any = None) -> None:
        step = self._epoch * self.params["steps"] + batch + 1
        total = self.params["epochs"] * self.params["steps"]
        if step % math.ceil(total / _LOGGED_STEPS) == 0:
            with self._writer.as_default(step):
                for name in (name for name in logs if name.startswith(STEP_LOSS)):
                    tf.summary.scalar(name, logs[name])

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._history.append({"epoch": epoch + 1, **{name: float(value) for name, value in logs.items()}})
        for name, value in logs.items():
            with (self._analytic_writer if name.startswith(ANALYTIC) else self._writer).as_default(epoch + 1):
                tf.summary.scalar(name.removeprefix(ANALYTIC), value)
        self._writer.flush()
        self._analytic_writer.flush()
        shown = [name for name in logs if name.startswith(("loss/classifier", "loss/operators", "mAP"))]
        progress.note(f"epoch {epoch + 1}: " + "  ".join(f"{name} {logs[name]:.3f}" for name in shown))
