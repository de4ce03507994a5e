"""Compares `default` and `mcle` with scikit-activeml, for accuracy and for processor time per question.

python benchmarks/active_peers.py --run=best --pool=pool_ids.txt --cooccurrence=other_labels.tsv.gz

It needs scikit-activeml beside laso. The peers get the same vectors and a logistic regression. They take no prior, so
they are handed `default`'s questions until it has found a yes and a no.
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
from laso_tf.backbones.store import FeatureStore
from laso_tf.evaluation.precision import mean_average_precision
from laso_tf.experiments.active.setting import Inputs, Setting
from laso_tf.experiments.active.simulation import simulate
from laso_tf.experiments.active.strategies.default import Default
from laso_tf.experiments.active.strategies.mcle import Mcle
from laso_tf.experiments.active.svm import Svm
from laso_tf.experiments.report.tables import cell
from laso_tf.learning.prior import Names
from laso_tf.learning.refiner import Refiner
from laso_tf.runs.results import Estimate
from laso_tf.runs.run import Run
from laso_tf.table import Table

_RUN = flags.DEFINE_string("run", None, "A run with unseen labels.", required=True)
_POOL = flags.DEFINE_string("pool", None, "As for `laso active`.")
_COOCCURRENCE = flags.DEFINE_string("cooccurrence", None, "As for `laso active`.")
_PEERS = flags.DEFINE_list("peers", "UncertaintySampling,Falcun", "Strategies of skactiveml.pool.")
_QUERIES = flags.DEFINE_integer("queries", 50, "Answers for each label.", 2)
_C = flags.DEFINE_float("c", 10.0, "The peers' inverse penalty.")

Outcome = tuple[np.ndarray, float]
"""The test images' scores, and the seconds per question."""


def ours(setting: Setting, name: str, label: int, starts: dict[int, list[int]]) -> Outcome:
    rng, labels = np.random.default_rng([0, label, 0]), setting.pool.labels[:, label]
    if name == "mcle":
        svm = Svm(setting.vectors, setting.prior("costa", label, rng))
        seconds = timed(lambda: list(simulate(Mcle(svm, rng), labels, [_QUERIES.value])))
        return svm.test_scores(), seconds / _QUERIES.value
    refiner = Refiner(setting.embedded, setting.background, Names(setting.name_vectors[[label]]))
    seconds = timed(lambda: list(simulate(Default(refiner, rng), labels, [_QUERIES.value])))
    starts[label] = refiner.rows[: max(refiner.yes.argmax(), refiner.yes.argmin()) + 1]
    detectors = refiner.detectors(np.array(refiner.rows), refiner.yes)
    return detectors.logits(setting.embedded_test)[:, 0], seconds / _QUERIES.value


def peer(setting: Setting, name: str, label: int, starts: dict[int, list[int]]) -> Outcome:
    x, hidden, start = setting.vectors.pool, setting.pool.labels[:, label], starts[label]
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
    return model.fit(x, y).predict_proba(setting.vectors.test)[:, 1], seconds


def timed(work: Callable[[], object]) -> float:
    start = time.process_time()
    work()
    return time.process_time() - start


def main() -> None:
    setting = Setting(
        Run.open(_RUN.value), FeatureStore(), Inputs(pool=_POOL.value, cooccurrence=_COOCCURRENCE.value)
    )
    setting.vectors.gram  # noqa: B018
    starts, precisions, lines = dict[int, list[int]](), {}, []
    for name in ["default", "mcle", *_PEERS.value]:
        run = functools.partial(ours if name in ("default", "mcle") else peer, setting, name, starts=starts)
        scores, seconds = zip(*map(run, progress.bar(range(len(setting.names)), name)), strict=True)
        pairs = zip(scores, setting.test.labels.T, strict=True)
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
