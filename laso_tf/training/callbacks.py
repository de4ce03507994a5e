"""Keras callbacks for a `LasoModel`, in `fit` or in our loop: learning rates, held-out scores and logs."""

import functools
import math
from collections.abc import Callable, Mapping
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from laso_tf import progress
from laso_tf.data import pairs
from laso_tf.data.labels import OPERATIONS
from laso_tf.evaluation.precision import mean_average_precision
from laso_tf.evaluation.protocols import ScoredImages

PLATEAU_FACTOR = 0.3
_PAIRS, _QUERIES, _SHOWN, _BATCH = 2000, 300, 4, 50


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
        done = max(self._epoch * steps + self._batch - start, 0) / (self.params["epochs"] * steps - start)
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


class Monitor(keras.callbacks.Callback):
    """Adds `mAP/real`, and each operation's `mAP/…` and `iou@1/…` on held-out images, to an epoch's logs.

    Args:
        inputs, labels: what the model is trained on, for other images. Probabilities are rounded.
        show: is given the epoch, an operation, and a few of its retrievals as rows of (a, b, nearest).
    """

    def __init__(
        self,
        inputs: np.ndarray,
        labels: np.ndarray,
        show: Callable[[int, str, np.ndarray], None] | None = None,
    ) -> None:
        super().__init__()
        self._inputs, self._labels, self._show = inputs, labels.round().astype(np.int8), show
        self._sources = pairs.uniform(len(labels), _PAIRS, np.random.default_rng(0))

    def set_model(self, model: keras.Model) -> None:
        super().set_model(model)
        spec = tf.TensorSpec((None, *self._inputs.shape[1:]), self._inputs.dtype)
        traced = tf.function(lambda batch: model(batch)["features"], input_signature=[spec], autograph=False)
        self._embed = model.heads.embed if model.backbone is None else traced

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        batches = (self._inputs[start : start + _BATCH] for start in range(0, len(self._inputs), _BATCH))
        pool = ScoredImages(np.concatenate([self._embed(batch) for batch in batches]), self._labels)
        classifier = self.model.heads.classifier
        measured = {"mAP/real": mean_average_precision(classifier.logits(pool.features), pool.labels)}
        for operation in OPERATIONS if "loss/operators" in logs else ():
            operator = functools.partial(self.model.heads.apply, operation)
            logits = pool.logits(operator, self._sources, classifier)
            measured[f"mAP/{operation}"] = mean_average_precision(
                logits, pool.expected(operation, self._sources)
            )
            if len(queries := pool.queries("plain", operation, self._sources, _QUERIES)):
                measured[f"iou@1/{operation}"] = float(pool.ious(operator, operation, queries)[:, 0].mean())
                if self._show:
                    shown = queries[:_SHOWN]
                    self._show(epoch, operation, np.column_stack([shown, pool.retrieve(operator, shown, 1)]))
        logs.update({name: value for name, value in measured.items() if np.isfinite(value)})


class Logger(keras.callbacks.Callback):
    """Writes an epoch's logs to a TensorBoard `writer`, to the list `history` and, in short, to standard error."""

    def __init__(self, history: list[dict[str, float]], writer: Any) -> None:
        super().__init__()
        self._history, self._writer = history, writer

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        self._history.append({"epoch": epoch + 1, **{name: float(value) for name, value in logs.items()}})
        with self._writer.as_default():
            for name, value in logs.items():
                tf.summary.scalar(name, value, step=epoch + 1)
        self._writer.flush()
        shown = [name for name in logs if name.startswith(("loss/classifier", "loss/operators", "mAP"))]
        progress.note(f"epoch {epoch + 1}: " + "  ".join(f"{name} {logs[name]:.3f}" for name in shown))
