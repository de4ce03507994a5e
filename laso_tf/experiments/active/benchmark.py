"""The active-learning benchmark: every method learns each unseen label from the same simulated person."""

import dataclasses
import time
from collections.abc import Sequence
from typing import Any

import numpy as np

from laso_tf import progress
from laso_tf.data.labels import PRESENT, UNKNOWN
from laso_tf.errors import UserError
from laso_tf.evaluation.precision import average_precision
from laso_tf.experiments.active import methods, simulation
from laso_tf.experiments.active.learner import Learner
from laso_tf.experiments.active.setting import Setting
from laso_tf.experiments.active.strategies.default import Default, Taught
from laso_tf.experiments.active.svm import Svm
from laso_tf.learning.detectors import Detectors
from laso_tf.runs.results import Estimate, Row

FILE = "active.json"
QUERIES = (0, 10, 25, 50, 100, 150, 200, 250, 300)
MAX_QUERIES = 2000
STRIP = 20


@dataclasses.dataclass(frozen=True)
class Plan:
    """`batch` is the poster's B, the answers in a round."""

    methods: Sequence[str] = methods.NAMES
    queries: Sequence[int] = QUERIES
    batch: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        if unknown := [method for method in self.methods if method not in methods.NAMES]:
            raise UserError(f"There is no method {unknown[0]!r}. Choose from {', '.join(methods.NAMES)}.")
        if max(self.queries) > MAX_QUERIES:
            raise UserError(f"--queries goes past the limit of {MAX_QUERIES:,} answers. Give fewer.")
        object.__setattr__(self, "queries", sorted(set(self.queries)))


@dataclasses.dataclass(frozen=True)
class Curve:
    """One run of one label: its AP at each stop, and the rows that were asked with their answers."""

    precisions: np.ndarray
    rows: list[int]
    yes: np.ndarray


def benchmark(setting: Setting, plan: Plan) -> dict[str, Any]:
    """The content of `active.json`. Intervals are across labels, and differences are paired by label."""
    curves: dict[tuple[str, str], list[list[Curve]]] = {}
    jobs = [(method, prior) for method in dict.fromkeys(plan.methods) for prior in _priors(setting, method)]
    seconds, labels = [], range(len(setting.names))
    with progress.bar(None, "Simulating", len(jobs) * len(labels), unit="label") as bar:
        for method, prior in jobs:
            bar.set_postfix_str(f"{method}, {prior}", refresh=False)
            start, repeats = (
                time.process_time(),
                methods.POSTER[method].repeats if method in methods.POSTER else 1,
            )
            for label in labels:
                rngs = [np.random.default_rng([plan.seed, label, repeat]) for repeat in range(repeats)]
                runs = [_run(setting, plan, method, prior, label, rng) for rng in rngs]
                curves.setdefault((method, prior), []).append(runs)
                bar.update()
            seconds.append(
                {"method": method, "prior": prior, "cpu_seconds": round(time.process_time() - start, 1)}
            )
    return {**_sections(setting, plan, curves), "times": seconds}


def _priors(setting: Setting, method: str) -> Sequence[str]:
    if method in methods.POSTER:
        return methods.POSTER[method].priors or setting.prior_names
    if method == "all_labels_svm":
        return ["none"]
    name = methods.DEFAULTS.get(method, methods.Trial()).name
    if not setting.inputs.downloads:
        return ["none"] if name == "own" else []
    if name == "another" and len(setting.names) < 2:
        return []
    return ["none" if name == "none" else "siglip_name"]


def _run(
    setting: Setting, plan: Plan, method: str, prior: str, label: int, rng: np.random.Generator
) -> Curve:
    hidden = setting.pool.labels[:, label]
    learner: Learner
    if method in methods.POSTER:
        chosen = methods.POSTER[method]
        learner = model = chosen.learner(setting.vectors, setting.prior(prior, label, rng))
        stops = simulation.simulate(chosen.strategy(model, rng), hidden, plan.queries, plan.batch)
        scores = np.column_stack([model.test_scores() for _ in stops])
    elif method == "all_labels_svm":
        learner = svm = Svm(setting.vectors, setting.prior(prior, label, rng))
        _tell_all(svm, hidden)
        scores = svm.test_scores()[:, None]
    else:
        trial = methods.DEFAULTS.get(method, methods.Trial())
        guess = None if prior == "none" else setting.guess(_named(setting.name_vectors, label, trial.name))
        learner = taught = Taught(setting.pool_features, setting.sample, guess)
        given = simulation.mistaken(hidden, trial.wrong, rng) if trial.wrong else hidden
        stops = simulation.simulate(Default(taught, rng), given, plan.queries, plan.batch)
        if method == "all_labels":
            stops = iter([_tell_all(taught, hidden)])
        scores = Detectors.joined([taught.detector() for _ in stops]).logits(setting.test_features)
    truth = np.broadcast_to(setting.test.labels[:, [label]], scores.shape)
    return Curve(average_precision(scores, truth), learner.rows, learner.yes)


def _tell_all(learner: Learner, labels: np.ndarray) -> int:
    rows = np.flatnonzero(labels != UNKNOWN)
    learner.tell(rows, labels[rows] == PRESENT)
    return len(rows)


def _named(vectors: np.ndarray, label: int, which: str) -> int:
    """The label whose name is used. `another` is the name least like the label's own."""
    return label if which == "own" else int((vectors @ vectors[label]).argmin())


def _sections(
    setting: Setting, plan: Plan, curves: dict[tuple[str, str], list[list[Curve]]]
) -> dict[str, Any]:
    def rows(metric: str, key: tuple[str, str], values: np.ndarray, **extra: str) -> list[Row]:
        """`values` is (labels, stops)."""
        stops = [len(setting.pool)] if key[0] in methods.CEILINGS else plan.queries
        keys = {"protocol": "plain", "labels": "unseen", "prior": key[1], **extra}
        return [
            Estimate.of_samples(column).row(metric, key[0], **keys, queries=stop)
            for stop, column in zip(stops, values.T, strict=True)
        ]

    def by_label(key: tuple[str, str], measure: Any) -> np.ndarray:
        return np.array([np.mean([measure(curve) for curve in runs], axis=0) for runs in curves[key]])

    def yes_shares(curve: Curve) -> list[float]:
        return [curve.yes[:stop].sum() / max(len(curve.yes[:stop]), 1) for stop in plan.queries]

    precisions = {key: by_label(key, lambda curve: curve.precisions) for key in curves}
    asking = [key for key in curves if key[0] not in methods.CEILINGS]
    baselines = {
        key: ("random", "none" if key[1] == "none" else "costa") for key in asking if key[0] != "random"
    }
    return {
        "results": [row for key in curves for row in rows("mAP", key, precisions[key])],
        "differences": [
            row
            for key, baseline in baselines.items()
            if baseline in curves
            for row in rows("mAP", key, precisions[key] - precisions[baseline], minus=" ".join(baseline))
        ],
        "balance": [
            r for key in asking for r in rows("yes_share", key, by_label(key, yes_shares)) if r["queries"]
        ],
        "per_label": [
            {
                "method": method,
                "prior": prior,
                "AP": dict(zip(setting.names, values.round(4).tolist(), strict=True)),
            }
            for (method, prior), values in precisions.items()
        ],
        "strips": [
            {
                "method": method,
                "prior": prior,
                "label": name,
                "images": [setting.pool.ids[row] for row in runs[0].rows[:STRIP]],
                "yes": runs[0].yes[:STRIP].tolist(),
            }
            for method, prior in asking
            if method == "default" or (method, prior) == ("mcle", "costa")
            for name, runs in zip(setting.names, curves[method, prior], strict=True)
        ],
        "setting": {
            "pool": len(setting.pool),
            "test": len(setting.test),
            "batch": plan.batch,
            "seed": plan.seed,
        },
    }
