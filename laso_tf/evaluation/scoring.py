"""Scores one operation on pairs of images, for one group of labels."""

import dataclasses
from collections.abc import Callable

import numpy as np

from laso_tf.data.labels import combine
from laso_tf.evaluation import protocols, retrieval
from laso_tf.evaluation.precision import average_precision
from laso_tf.runs.linear import Linear

Operator = Callable[[np.ndarray, np.ndarray], np.ndarray]
RANKS = (1, 3, 5)
_BLOCK = 2048


@dataclasses.dataclass(frozen=True)
class Pool:
    """Images to pair and to retrieve from: (n, d) features, and (n, labels) labels of the scored group."""

    features: np.ndarray
    labels: np.ndarray

    def expected(self, operation: str, sources: np.ndarray) -> np.ndarray:
        """The labels that the result should have. `sources` is (items, 2), or (items, 1) for `none`."""
        if operation == "none":
            return self.labels[sources[:, 0]]
        return combine(operation, self.labels[sources[:, 0]], self.labels[sources[:, 1]])

    def synthesize(self, operator: Operator, sources: np.ndarray) -> np.ndarray:
        return operator(self.features[sources[:, 0]], self.features[sources[:, -1]])

    def logits(self, operator: Operator, sources: np.ndarray, classifier: Linear) -> np.ndarray:
        """The classifier's view of each result, without ever holding all the results."""
        blocks = (sources[start : start + _BLOCK] for start in range(0, len(sources), _BLOCK))
        return np.concatenate([classifier.logits(self.synthesize(operator, block)) for block in blocks])

    def queries(self, protocol: str, operation: str, sources: np.ndarray, count: int) -> np.ndarray:
        """The first `count` of `sources` that are retrieval queries."""
        return sources[protocols.is_query(protocol, self.expected(operation, sources), self.labels)][:count]

    def retrieve(self, operator: Operator, sources: np.ndarray, k: int) -> np.ndarray:
        blocks = (sources[start : start + _BLOCK] for start in range(0, len(sources), _BLOCK))
        return np.concatenate(
            [retrieval.nearest(self.synthesize(operator, block), self.features, block, k) for block in blocks]
        )

    def ious(self, operator: Operator, operation: str, sources: np.ndarray) -> np.ndarray:
        """(queries, len(RANKS)): the best IoU among the nearest 1, 3 and 5 images."""
        neighbours = self.retrieve(operator, sources, max(RANKS))
        best = retrieval.best_iou(self.expected(operation, sources), neighbours, self.labels)
        return best[:, np.minimum(RANKS, best.shape[1]) - 1]


def first(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """The operator of `none`: a real image's own features."""
    return a


def jackknife_ap(scores: np.ndarray, expected: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """(labels, 1 + groups) AP. Where leaving a group out takes a label's only positives, it keeps its value."""
    values = average_precision(scores, expected, weights)
    return np.where(np.isnan(values), values[:, :1], values)


def jackknife_mean(values: np.ndarray, weights: np.ndarray) -> np.ndarray:
    totals = weights.sum(axis=0, dtype=np.float64)
    means = values @ weights / np.maximum(totals, 1e-12)
    return np.where(totals > 0, means, means[0])
