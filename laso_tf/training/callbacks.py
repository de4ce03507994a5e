"""Keras callbacks: learning rates, scores on held-out images, logs and checkpoints."""

import functools
import math
import time
from collections.abc import Callable, Sequence
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from laso_tf import progress
from laso_tf.data import pairs
from laso_tf.data.labels import OPERATIONS
from laso_tf.data.split import Split
from laso_tf.evaluation import examples
from laso_tf.evaluation.precision import mean_average_precision
from laso_tf.evaluation.protocols import ScoredImages
from laso_tf.runs.config import RunConfig
from laso_tf.runs.heads import Heads
from laso_tf.training import loop
from laso_tf.training.loop import Position, Timetable

PLATEAU_FACTOR = 0.3
_PAIRS, _QUERIES, _PANEL_ROWS = 2000, 300, 4
_CHECKPOINT_SECONDS = 300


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


class Monitor(keras.callbacks.Callback):
    """Adds mAP and retrieval IoU on held-out images to the logs, and draws what is retrieved.

    Nothing that it measures steers the training.

    Args:
        heads: the classifier and the operators being trained.
        split: the images, with the columns of the labels `names`.
        features: gives their current standardised features.
        writer: the TensorBoard writer for the panels.
    """

    def __init__(
        self,
        heads: Heads,
        split: Split,
        names: Sequence[str],
        features: Callable[[], np.ndarray],
        writer: Any,
    ) -> None:
        super().__init__()
        self._heads, self._split, self._names = heads, split, names
        self._features, self._writer = features, writer
        self._sources = pairs.uniform(len(split), _PAIRS, np.random.default_rng(0))

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        pool, classifier = ScoredImages(self._features(), self._split.labels), self._heads.classifier
        measured = {"mAP/real": mean_average_precision(classifier.logits(pool.features), pool.labels)}
        for operation in OPERATIONS if "loss/operators" in logs else ():
            operator = functools.partial(self._heads.apply, operation)
            logits = pool.logits(operator, self._sources, classifier)
            measured[f"mAP/{operation}"] = mean_average_precision(
                logits, pool.expected(operation, self._sources)
            )
            if len(queries := pool.queries("plain", operation, self._sources, _QUERIES)):
                measured[f"iou@1/{operation}"] = float(pool.ious(operator, operation, queries)[:, 0].mean())
                shown = queries[:_PANEL_ROWS]
                rows = [
                    (operation, row) for row in np.column_stack([shown, pool.retrieve(operator, shown, 1)])
                ]
                with self._writer.as_default():
                    picture = np.asarray(examples.draw(self._split, self._names, rows))
                    tf.summary.image(f"retrieval/{operation}", picture[None], step=epoch + 1)
        logs.update({name: value for name, value in measured.items() if np.isfinite(value)})


class Logger(keras.callbacks.Callback):
    """Writes an epoch's logs to TensorBoard, to the run's history and, in short, to standard error."""

    def __init__(self, position: Position, writer: Any) -> None:
        super().__init__()
        self._position, self._writer = position, writer

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._position.history.append({"epoch": epoch + 1, **logs})
        with self._writer.as_default():
            for name, value in logs.items():
                tf.summary.scalar(name, value, step=epoch + 1)
        self._writer.flush()
        shown = [
            name for name in logs if name in ("loss/classifier", "loss/operators") or name.startswith("mAP")
        ]
        progress.note(f"epoch {epoch + 1}: " + "  ".join(f"{name} {logs[name]:.3f}" for name in shown))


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
        loop.save_checkpoint(self._path, self.model, self._position)
        self._saved = time.monotonic()
