"""How an operator is scored on pairs of images, and the choice of the analytic baseline.

There are two protocols: `plain`, from the LaSO paper's text, and `authors`, from its released code.
"""

import dataclasses
import functools
from collections.abc import Callable

import numpy as np

from laso_tf.data import pairs
from laso_tf.data.labels import OPERATIONS, PRESENT, combine
from laso_tf.evaluation import logistic, retrieval
from laso_tf.evaluation.precision import average_precision, mean_average_precision
from laso_tf.operators import forms
from laso_tf.runs.linear import Linear

PROTOCOLS = ("plain", "authors")
JACKKNIFE_GROUPS = 10
Operator = Callable[[np.ndarray, np.ndarray], np.ndarray]
RANKS = (1, 3, 5)
_BLOCK = 2048
_PAIRS, _QUERIES, _ENOUGH_IMAGES = 30_000, 1000, 40


def draw_pairs(protocol: str, labels: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`plain` pairs any two images; `authors` pairs two that share one of `labels`, if any do."""
    if protocol == "plain":
        return pairs.uniform(len(labels), count, rng)
    sharing = pairs.SharingPairs(labels)
    return sharing.draw(count, rng) if sharing else np.empty((0, 2), int)


def image_weights(protocol: str, labels: np.ndarray) -> np.ndarray:
    """How much each single image counts: under `authors`, as if each label's images were drawn equally."""
    if protocol == "plain":
        return np.ones(len(labels))
    present = labels == PRESENT
    return present @ (1 / np.maximum(present.sum(axis=0), 1))


def is_query(protocol: str, expected: np.ndarray, pool_labels: np.ndarray) -> np.ndarray:
    """Which expected sets are retrieval queries: the non-empty, and under `authors` only those in the pool."""
    wanted = expected == PRESENT
    usable = np.asarray(wanted.any(axis=1))
    if protocol == "authors":
        in_pool = {row.tobytes() for row in np.packbits(pool_labels == PRESENT, axis=1)}
        usable &= np.array([row.tobytes() in in_pool for row in np.packbits(wanted, axis=1)], bool)
    return usable


def jackknife_weights(sources: np.ndarray) -> np.ndarray:
    """(items, 1 + groups): all ones, then without the items that use an image of each group in turn.

    Pairs that share an image are not independent, so intervals leave out images rather than pairs.
    """
    groups = sources[:, :, None] % JACKKNIFE_GROUPS == np.arange(JACKKNIFE_GROUPS)
    return np.column_stack([np.ones(len(sources)), ~groups.any(axis=1)]).astype(np.float32)


@dataclasses.dataclass(frozen=True)
class ScoredImages:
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
        return sources[is_query(protocol, self.expected(operation, sources), self.labels)][:count]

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


def best_forms(features: np.ndarray, labels: np.ndarray, signed: bool) -> dict[str, str]:
    """Each operation's form with the highest `plain` mAP, under a classifier that has not seen the images.

    Forms that differ only in scale tie on mAP, and retrieval then decides.
    """
    if len(features) < _ENOUGH_IMAGES:
        return forms.usual(signed)
    check = logistic.held_out_quarter(len(features))
    classifier = logistic.fit(features[~check], labels[~check])
    pool = ScoredImages(features[check], labels[check])
    sources = pairs.uniform(
        len(pool.features), min(_PAIRS, len(pool.features) ** 2), np.random.default_rng(0)
    )

    def merit(operation: str, form: str) -> float:
        operator = functools.partial(forms.apply, form)
        queries = pool.queries("plain", operation, sources, _QUERIES)
        if not len(queries):
            return float(form == forms.usual(signed)[operation])
        logits = pool.logits(operator, sources, classifier)
        tie_break = 1e-3 * pool.ious(operator, operation, queries)[:, 0].mean()
        return mean_average_precision(logits, pool.expected(operation, sources)) + tie_break

    return {
        operation: max(forms.candidates(operation, signed), key=functools.partial(merit, operation))
        for operation in OPERATIONS
    }
