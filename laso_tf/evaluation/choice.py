"""Chooses the analytic baseline on training images."""

import functools

import numpy as np

from laso_tf.data import pairs
from laso_tf.data.labels import OPERATIONS
from laso_tf.evaluation import logistic
from laso_tf.evaluation.precision import mean_average_precision
from laso_tf.evaluation.scoring import Pool
from laso_tf.operators import forms

_PAIRS, _QUERIES, _ENOUGH_IMAGES = 30_000, 1000, 40


def best_forms(features: np.ndarray, labels: np.ndarray, signed: bool) -> dict[str, str]:
    """Each operation's form with the highest `plain` mAP, under a classifier that has not seen the images.

    Forms that differ only in scale tie on mAP, and retrieval then decides.
    """
    if len(features) < _ENOUGH_IMAGES:
        return forms.usual(signed)
    check = logistic.held_out_quarter(len(features))
    classifier = logistic.fit(features[~check], labels[~check])
    pool = Pool(features[check], labels[check])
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
