"""Scores on held-out images after each epoch, for the logs. They steer nothing."""

import dataclasses
import functools
from collections.abc import Callable, Iterator
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from laso_tf.data import pairs
from laso_tf.data.labels import OPERATIONS
from laso_tf.evaluation import logistic
from laso_tf.evaluation.precision import mean_average_precision
from laso_tf.evaluation.protocols import RANKS, Operator, ScoredImages, first
from laso_tf.operators import forms
from laso_tf.runs.linear import Linear

ANALYTIC = "analytic/"
_PAIRS, _QUERIES, _SHOWN, _BATCH = 2000, 300, 4, 50


@dataclasses.dataclass(frozen=True)
class UnseenLabels:
    """Labels that the model is not trained on. A linear classifier for them is fitted anew after each epoch.

    Attributes:
        labels: those of the monitored images.
        probe_inputs, probe_labels: other images with such labels, to fit that classifier on.
    """

    labels: np.ndarray
    probe_inputs: np.ndarray
    probe_labels: np.ndarray


class Monitor(keras.callbacks.Callback):
    """Adds mAP and retrieval IoU on held-out images to an epoch's logs, under the `plain` protocol.

    The names are `mAP/union`, `iou@1/union`, `iou@3/union` and `iou@5/union`, and the same for the other
    operations and for `real` features. Those of unseen labels start with `unseen_`. With `analytic/` before it,
    a name is that of the formula with the best mAP on these images' seen labels.

    Args:
        inputs, labels: what the model is trained on, for other images. Probabilities are rounded.
        show: is given the epoch, an operation, and a few of its retrievals as rows of (a, b, nearest).
        unseen: further labels of the same images.
    """

    def __init__(
        self,
        inputs: np.ndarray,
        labels: np.ndarray,
        show: Callable[[int, str, np.ndarray], None] | None = None,
        unseen: UnseenLabels | None = None,
    ) -> None:
        super().__init__()
        self._inputs, self._labels = inputs, labels.round().astype(np.int8)
        self._show, self._unseen = show, unseen
        self._pairs = pairs.uniform(len(labels), _PAIRS, np.random.default_rng(0))

    def set_model(self, model: keras.Model) -> None:
        super().set_model(model)
        spec = tf.TensorSpec((None, *self._inputs.shape[1:]), self._inputs.dtype)
        traced = tf.function(lambda batch: model(batch)["features"], input_signature=[spec], autograph=False)
        self._embed = model.heads.embed if model.backbone is None else traced

    def on_epoch_end(self, epoch: int, logs: Any = None) -> None:
        seen = _Scorer(ScoredImages(self._features(self._inputs), self._labels), self.model.heads.classifier)
        scorers = {"": seen}
        if unseen := self._unseen:
            probe = logistic.fit(self._features(unseen.probe_inputs), unseen.probe_labels)
            scorers["unseen_"] = _Scorer(ScoredImages(seen.pool.features, unseen.labels), probe)
        each_image = np.arange(len(self._labels))[:, None]
        cases: list[tuple[str, str, Operator, np.ndarray]] = [("", "none", first, each_image)]
        for operation in OPERATIONS if "loss/operators" in logs else ():
            learned = functools.partial(self.model.heads.apply, operation)
            cases.append(("", operation, learned, self._pairs))
            cases.append((ANALYTIC, operation, seen.best_form(operation, self._pairs), self._pairs))
            if self._show and len(shown := seen.pool.queries("plain", operation, self._pairs, _SHOWN)):
                self._show(epoch, operation, np.column_stack([shown, seen.pool.retrieve(learned, shown, 1)]))
        for method, operation, operator, sources in cases:
            for group, scorer in scorers.items():
                for metric, value in scorer.scores(operation, operator, sources):
                    if np.isfinite(value):
                        logs[f"{method}{group}{metric}/{operation.replace('none', 'real')}"] = value

    def _features(self, inputs: np.ndarray) -> np.ndarray:
        batches = (inputs[start : start + _BATCH] for start in range(0, len(inputs), _BATCH))
        return np.concatenate([self._embed(batch) for batch in batches])


@dataclasses.dataclass(frozen=True)
class _Scorer:
    """One group of labels, seen or unseen, with its classifier."""

    pool: ScoredImages
    classifier: Linear

    def mean_ap(self, operation: str, operator: Operator, sources: np.ndarray) -> float:
        logits = self.pool.logits(operator, sources, self.classifier)
        return mean_average_precision(logits, self.pool.expected(operation, sources))

    def scores(self, operation: str, operator: Operator, sources: np.ndarray) -> Iterator[tuple[str, float]]:
        yield "mAP", self.mean_ap(operation, operator, sources)
        if len(queries := self.pool.queries("plain", operation, sources, _QUERIES)):
            ious = self.pool.ious(operator, operation, queries).mean(axis=0)
            yield from ((f"iou@{rank}", float(iou)) for rank, iou in zip(RANKS, ious, strict=True))

    def best_form(self, operation: str, sources: np.ndarray) -> Operator:
        names = forms.candidates(operation, signed=bool((self.pool.features < 0).any()))
        formulas = [functools.partial(forms.apply, name) for name in names]
        return max(formulas, key=lambda formula: self.mean_ap(operation, formula, sources))
