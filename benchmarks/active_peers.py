"""Compares `default` and `mcle` with scikit-activeml, for accuracy and for processor time per question.

python benchmarks/active_peers.py --run=best --pool=pool_ids.txt --cooccurrence=other_labels.tsv.gz

It needs scikit-activeml beside laso. The peers get the same vectors and a logistic regression. They take no prior, so
they are handed `default`'s questions until it has found a positive and a negative.
"""

import functools
import time
from collections.abc import Callable

import numpy as np
import skactiveml.pool
from absl import flags
from skactiveml.classifier import SklearnClassifier
from sklearn.linear_model import LogisticRegression

from laso_tf import cli, progress
from laso_tf.embeddings.store import FeatureStore
from laso_tf.evaluation.precision import mean_average_precision
from laso_tf.experiments.active.default import Default, Taught
from laso_tf.experiments.active.learners import Svm
from laso_tf.experiments.active.strategies import Mcle, simulate
from laso_tf.experiments.active.task import ActiveInputs, ActiveTask
from laso_tf.experiments.report.tables import cell
from laso_tf.runs.results import Estimate
from laso_tf.runs.run import Run
from laso_tf.text_table import Table

_RUN = flags.DEFINE_string("run", None, "A run with unseen labels.", required=True)
_POOL = flags.DEFINE_string("pool", None, "As for `laso active`.")
_COOCCURRENCE = flags.DEFINE_string("cooccurrence", None, "As for `laso active`.")
_PEERS = flags.DEFINE_list("peers", "UncertaintySampling,Falcun", "Strategies of skactiveml.pool.")
_QUERIES = flags.DEFINE_integer("queries", 50, "Answers for each label.", 2)
_C = flags.DEFINE_float("c", 10.0, "The peers' inverse penalty.")

Outcome = tuple[np.ndarray, float]
"""The test images' scores, and the seconds per question."""


def ours(task: ActiveTask, name: str, label: int, starts: dict[int, list[int]]) -> Outcome:
    rng = np.random.default_rng([0, label, 0])
    labels = task.pool.labels[:, label]
    if name == "mcle":
        svm = Svm(task.vectors, task.prior("costa", label, rng))
        seconds = timed(lambda: list(simulate(Mcle(svm, rng), labels, [_QUERIES.value])))
        return svm.test_scores(), seconds / _QUERIES.value
    taught = Taught(task.pool_features, task.sample, task.zero_shot(label))
    seconds = timed(lambda: list(simulate(Default(taught, rng), labels, [_QUERIES.value])))
    starts[label] = taught.rows[: max(taught.yes.argmax(), taught.yes.argmin()) + 1]
    return taught.classifier().logits(task.test_features)[:, 0], seconds / _QUERIES.value


def peer(task: ActiveTask, name: str, label: int, starts: dict[int, list[int]]) -> Outcome:
    x = task.vectors.pool
    hidden = task.pool.labels[:, label]
    start = starts[label]
    y = np.full(len(x), np.nan)
    y[start] = hidden[start]
    model = SklearnClassifier(
        LogisticRegression(C=_C.value, class_weight="balanced"), classes=[0, 1], random_state=0
    )
    strategy = getattr(skactiveml.pool, name)(random_state=0)

    def ask() -> None:
        for _ in range(_QUERIES.value - len(start)):
            rows = strategy.query(x, y, model)
            y[rows] = hidden[rows]

    seconds = timed(ask) / max(_QUERIES.value - len(start), 1)
    return model.fit(x, y).predict_proba(task.vectors.test)[:, 1], seconds


def timed(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def main() -> None:
    task = ActiveTask(
        Run.open(_RUN.value), FeatureStore(), ActiveInputs(pool=_POOL.value, cooccurrence=_COOCCURRENCE.value)
    )
    starts: dict[int, list[int]] = {}
    precisions = {}
    lines = []
    for name in ["default", "mcle", *_PEERS.value]:
        run = functools.partial(ours if name in ("default", "mcle") else peer, task, name, starts=starts)
        scores, seconds = zip(*map(run, progress.bar(range(len(task.names)), name)), strict=True)
        pairs = zip(scores, task.test.labels.T, strict=True)
        precisions[name] = np.array(
            [mean_average_precision(s[:, None], truth[:, None]) for s, truth in pairs]
        )
        own = Estimate.of_samples(precisions[name]).row("mAP", name)
        behind = Estimate.of_samples(precisions[name] - precisions["default"]).row(
            "mAP", name, minus="default"
        )
        lines.append([name, cell(own), cell(behind), f"{1000 * np.mean(seconds):.1f}"])
    print(
        Table(f"After {_QUERIES.value} answers", ["method", "mAP", "minus default", "ms per question"], lines)
    )


if __name__ == "__main__":
    cli.run(main)
