"""What happens at the end of an epoch: measuring, logging to TensorBoard, and checkpoints."""

import functools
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
from laso_tf.runs.heads import Heads
from laso_tf.training import checkpoints
from laso_tf.training.checkpoints import Position

_PAIRS, _QUERIES, _PANEL_ROWS = 2000, 300, 4
_CHECKPOINT_SECONDS = 300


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
        checkpoints.save(self._path, self.model, self._position)
        self._saved = time.monotonic()
