"""The active-learning benchmark: every method learns each unseen label from the same simulated person."""

import dataclasses
import functools
import time
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from laso_tf import progress
from laso_tf.data.labels import PRESENT, UNKNOWN
from laso_tf.errors import UserError
from laso_tf.evaluation.precision import average_precision
from laso_tf.experiments.active import strategies
from laso_tf.experiments.active.default import Default, Taught
from laso_tf.experiments.active.learners import Gp, Learner, Prior, Svm, Vectors
from laso_tf.experiments.active.strategies import (
    Bbal,
    GpEmoc,
    GpImpact,
    GpVariance,
    Hierarchical,
    MarginZone,
    Mcle,
    McleLikelihood,
    PositiveZone,
    Strategy,
    Uniform,
)
from laso_tf.experiments.active.task import ActiveTask
from laso_tf.learning.detectors import Detectors
from laso_tf.runs.results import Estimate, Row

QUERIES = (0, 10, 25, 50, 100, 150, 200, 250, 300)
MAX_QUERIES = 2000
STRIP = 20


@dataclasses.dataclass(frozen=True)
class Method:
    """`priors` is empty for one that is run with them all. Cheap, random ones are run `repeats` times."""

    learner: Callable[[Vectors, Prior], Svm | Gp]
    strategy: type[Strategy[Any]]
    priors: Sequence[str] = ("costa", "none")
    repeats: int = 1


@dataclasses.dataclass(frozen=True)
class Trial:
    """How `default` is run: with the label's `own` name, `another` label's or `none`, and a share of wrong answers."""

    name: str = "own"
    wrong: float = 0.0


POSTER = {
    "mcle": Method(Svm, Mcle, priors=()),
    "mcle_vanilla": Method(functools.partial(Svm, vanilla=True), Mcle, ("costa",)),
    "mcle_likelihood": Method(Svm, McleLikelihood),
    "f_plus": Method(Svm, PositiveZone),
    "f_zero": Method(Svm, MarginZone),
    "random": Method(Svm, Uniform, repeats=5),
    "gp_mean": Method(Gp, MarginZone),
    "gp_variance": Method(Gp, GpVariance),
    "gp_impact": Method(Gp, GpImpact),
    "gp_emoc": Method(Gp, GpEmoc),
    "hierarchical": Method(Svm, Hierarchical),
    "bbal": Method(Svm, Bbal),
}
DEFAULTS = {
    "default": Trial(),
    "default_no_name": Trial(name="none"),
    "default_wrong_name": Trial(name="another"),
    "default_noisy": Trial(wrong=0.1),
}
CEILINGS = ("all_labels", "all_labels_svm")
NAMES = (*CEILINGS, *DEFAULTS, *POSTER)


@dataclasses.dataclass(frozen=True)
class ActivePlan:
    """`batch` is the poster's B, the answers in a round."""

    methods: Sequence[str] = NAMES
    queries: Sequence[int] = QUERIES
    batch: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        if unknown := [method for method in self.methods if method not in NAMES]:
            raise UserError(f"There is no method {unknown[0]!r}. Choose from {', '.join(NAMES)}.")
        if max(self.queries) > MAX_QUERIES:
            raise UserError(f"--queries goes past the limit of {MAX_QUERIES:,} answers. Give fewer.")
        object.__setattr__(self, "queries", sorted(set(self.queries)))


@dataclasses.dataclass(frozen=True)
class Curve:
    """One run of one label: its AP at each stop, and the rows that were asked with their answers."""

    precisions: np.ndarray
    rows: list[int]
    yes: np.ndarray


def benchmark(task: ActiveTask, plan: ActivePlan) -> dict[str, Any]:
    """The content of `active.json`. Intervals are across labels, and differences are paired by label."""
    curves: dict[tuple[str, str], list[list[Curve]]] = {}
    jobs = [(method, prior) for method in dict.fromkeys(plan.methods) for prior in _priors(task, method)]
    seconds, labels = [], range(len(task.names))
    with progress.bar(None, "Simulating", len(jobs) * len(labels), unit="label") as bar:
        for method, prior in jobs:
            bar.set_postfix_str(f"{method}, {prior}", refresh=False)
            start, repeats = (
                time.process_time(),
                POSTER[method].repeats if method in POSTER else 1,
            )
            for label in labels:
                rngs = [np.random.default_rng([plan.seed, label, repeat]) for repeat in range(repeats)]
                runs = [_run(task, plan, method, prior, label, rng) for rng in rngs]
                curves.setdefault((method, prior), []).append(runs)
                bar.update()
            seconds.append(
                {"method": method, "prior": prior, "cpu_seconds": round(time.process_time() - start, 1)}
            )
    return {**_sections(task, plan, curves), "times": seconds}


def _priors(task: ActiveTask, method: str) -> Sequence[str]:
    if method in POSTER:
        return POSTER[method].priors or task.prior_names
    if method == "all_labels_svm":
        return ["none"]
    name = DEFAULTS.get(method, Trial()).name
    if not task.inputs.downloads:
        return ["none"] if name == "own" else []
    if name == "another" and len(task.names) < 2:
        return []
    return ["none" if name == "none" else "siglip_name"]


def _run(
    task: ActiveTask, plan: ActivePlan, method: str, prior: str, label: int, rng: np.random.Generator
) -> Curve:
    hidden = task.pool.labels[:, label]
    learner: Learner
    if method in POSTER:
        chosen = POSTER[method]
        learner = model = chosen.learner(task.vectors, task.prior(prior, label, rng))
        stops = strategies.simulate(chosen.strategy(model, rng), hidden, plan.queries, plan.batch)
        scores = np.column_stack([model.test_scores() for _ in stops])
    elif method == "all_labels_svm":
        learner = svm = Svm(task.vectors, task.prior(prior, label, rng))
        _tell_all(svm, hidden)
        scores = svm.test_scores()[:, None]
    else:
        trial = DEFAULTS.get(method, Trial())
        guess = None if prior == "none" else task.guess(_named(task.name_vectors, label, trial.name))
        learner = taught = Taught(task.pool_features, task.sample, guess)
        given = strategies.mistaken(hidden, trial.wrong, rng) if trial.wrong else hidden
        stops = strategies.simulate(Default(taught, rng), given, plan.queries, plan.batch)
        if method == "all_labels":
            stops = iter([_tell_all(taught, hidden)])
        scores = Detectors.joined([taught.detector() for _ in stops]).logits(task.test_features)
    truth = np.broadcast_to(task.test.labels[:, [label]], scores.shape)
    return Curve(average_precision(scores, truth), learner.rows, learner.yes)


def _tell_all(learner: Learner, labels: np.ndarray) -> int:
    rows = np.flatnonzero(labels != UNKNOWN)
    learner.tell(rows, labels[rows] == PRESENT)
    return len(rows)


def _named(vectors: np.ndarray, label: int, which: str) -> int:
    """The label whose name is used. `another` is the name least like the label's own."""
    return label if which == "own" else int((vectors @ vectors[label]).argmin())


def _sections(
    task: ActiveTask, plan: ActivePlan, curves: dict[tuple[str, str], list[list[Curve]]]
) -> dict[str, Any]:
    def rows(metric: str, key: tuple[str, str], values: np.ndarray, **extra: str) -> list[Row]:
        """`values` is (labels, stops)."""
        stops = [len(task.pool)] if key[0] in CEILINGS else plan.queries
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
    asking = [key for key in curves if key[0] not in CEILINGS]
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
                "AP": dict(zip(task.names, values.round(4).tolist(), strict=True)),
            }
            for (method, prior), values in precisions.items()
        ],
        "strips": [
            {
                "method": method,
                "prior": prior,
                "label": name,
                "images": [task.pool.ids[row] for row in runs[0].rows[:STRIP]],
                "yes": runs[0].yes[:STRIP].tolist(),
            }
            for method, prior in asking
            if method == "default" or (method, prior) == ("mcle", "costa")
            for name, runs in zip(task.names, curves[method, prior], strict=True)
        ],
        "setting": {
            "pool": len(task.pool),
            "test": len(task.test),
            "batch": plan.batch,
            "seed": plan.seed,
        },
    }
