"""Retrievals to look at: for each kind of query, the best and the worst of a random sample."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from laso_tf.data import pairs
from laso_tf.data.labels import OPERATIONS, PRESENT, combine
from laso_tf.evaluation import retrieval
from laso_tf.evaluation.scoring import Pool

COMPOUND = "compound"
"""The paper's `A \\\\ (B ∩ C)`: A without what B and C have in common."""

_SAMPLE, _SHOWN = 400, 3

Apply = Callable[[str, np.ndarray, np.ndarray], np.ndarray]


def choose(pool: Pool, apply: Apply, ids: Sequence[str], names: Sequence[str]) -> Iterator[dict[str, Any]]:
    """Rows with `operation`, `outcome`, the `sources` and `retrieved` ids, the `expected` labels and the `iou`."""
    sharing, rng = pairs.SharingPairs(pool.labels), np.random.default_rng(0)
    if not sharing or len(pool.labels) < 4:
        return
    for operation in (*OPERATIONS, COMPOUND):
        sources = np.unique(
            _triples(pool, sharing, rng) if operation == COMPOUND else sharing.draw(_SAMPLE, rng), axis=0
        )
        sources = rng.permutation(sources)
        expected = _evaluate(combine, operation, pool.labels, sources)
        # A result that is empty, or is simply A's own labels, would show nothing about the operator.
        telling = (expected == PRESENT).any(axis=1) & (expected != pool.labels[sources[:, 0]]).any(axis=1)
        sources, expected = sources[telling], expected[telling]
        if not len(sources):
            continue
        found = retrieval.nearest(
            _evaluate(apply, operation, pool.features, sources), pool.features, sources, 1
        )[:, 0]
        ious = retrieval.iou(expected, pool.labels[found])
        order = np.argsort(-ious, kind="stable")
        successes, failures = order[ious[order] > 0.5][:_SHOWN], order[ious[order] <= 0.5][::-1][: _SHOWN - 1]
        for outcome, chosen in (("success", successes), ("failure", failures)):
            for query in chosen:
                yield {
                    "operation": operation,
                    "outcome": outcome,
                    "sources": [ids[row] for row in sources[query]],
                    "retrieved": ids[found[query]],
                    "expected": [
                        names[label] for label in np.flatnonzero(expected[query] == PRESENT).tolist()
                    ],
                    "iou": float(ious[query]),
                }


def _evaluate(apply: Apply, operation: str, values: np.ndarray, sources: np.ndarray) -> np.ndarray:
    a, *others = values[sources.T]
    if operation == COMPOUND:
        return apply("subtraction", a, apply("intersection", *others))
    return apply(operation, a, *others)


def _triples(pool: Pool, sharing: pairs.SharingPairs, rng: np.random.Generator) -> np.ndarray:
    """Three different images, where A holds a label that B and C share."""
    triples = []
    for b, c in sharing.draw(_SAMPLE, rng):
        shared = rng.choice(np.flatnonzero((pool.labels[b] == PRESENT) & (pool.labels[c] == PRESENT)))
        if (a := rng.choice(np.flatnonzero(pool.labels[:, shared] == PRESENT))) not in (b, c):
            triples.append((a, b, c))
    return np.array(triples, int).reshape(-1, 3)
