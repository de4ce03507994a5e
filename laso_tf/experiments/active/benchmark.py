"""The active-learning benchmark: every method learns each unseen label from the same simulated person."""

import dataclasses
import functools
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from laso_tf import blas, progress, storage
from laso_tf.data.labels import PRESENT, UNKNOWN
from laso_tf.errors import UserError
from laso_tf.evaluation.precision import average_precision
from laso_tf.experiments import user_methods
from laso_tf.experiments.active import strategies
from laso_tf.experiments.active.default import Default, Taught
from laso_tf.experiments.active.learners import Gp, Learner, Prior, Svm, Vectors
from laso_tf.experiments.active.task import ActiveTask
from laso_tf.learning.classifiers import Classifiers
from laso_tf.runs import results, summaries
from laso_tf.runs.results import Estimate, Row

QUERIES = (0, 10, 25, 50, 100, 150, 200, 250, 300)
MAX_QUERIES = 2000
MAX_POOL_WITH_REGIONS = 10_000  # The product's learner holds every image's regions: up to 150 kB each.
STRIP = 20

Job = tuple[str, str]
"""A method and its prior."""


@dataclasses.dataclass(frozen=True)
class Method:
    """`priors` is empty for one that is run with them all. Cheap, random ones are run `repeats` times."""

    learner: Callable[[Vectors, Prior], Svm | Gp]
    strategy: Callable[[Any, np.random.Generator], strategies.Strategy[Any]]
    priors: Sequence[str] = ("costa", "none")
    repeats: int = 1


@dataclasses.dataclass(frozen=True)
class Trial:
    """How `default` is run: with the label's `own` name, `another` label's or `none`, and a share of wrong answers."""

    name: str = "own"
    wrong: float = 0.0


POSTER = {
    "mcle": Method(Svm, strategies.Mcle, priors=()),
    "mcle_vanilla": Method(functools.partial(Svm, vanilla=True), strategies.Mcle, ("costa",)),
    "mcle_likelihood": Method(Svm, strategies.McleLikelihood),
    "f_plus": Method(Svm, strategies.PositiveZone),
    "f_zero": Method(Svm, strategies.MarginZone),
    "random": Method(Svm, strategies.Uniform, repeats=5),
    "gp_mean": Method(Gp, strategies.MarginZone),
    "gp_variance": Method(Gp, strategies.GpVariance),
    "gp_impact": Method(Gp, strategies.GpImpact),
    "gp_emoc": Method(Gp, strategies.GpEmoc),
    "hierarchical": Method(Svm, strategies.Hierarchical),
    "bbal": Method(Svm, strategies.Bbal),
}
DEFAULTS = {
    "default": Trial(),
    "default_no_name": Trial(name="none"),
    "default_wrong_name": Trial(name="another"),
    "default_noisy": Trial(wrong=0.1),
}
CEILINGS = ("all_labels", "all_labels_svm")
NAMES = (*CEILINGS, *DEFAULTS, *POSTER)
POSTER_NAMES = ("all_labels_svm", *POSTER)


@dataclasses.dataclass(frozen=True)
class ActivePlan:
    """With no `methods`, all that suit the task. `batch` is the poster's B, the answers in a round."""

    methods: Sequence[str] = ()
    queries: Sequence[int] = QUERIES
    batch: int = 1
    seed: int = 0

    def __post_init__(self) -> None:
        if max(self.queries) > MAX_QUERIES:
            raise UserError(f"--queries goes past the limit of {MAX_QUERIES:,} answers. Give fewer.")
        object.__setattr__(self, "queries", sorted(set(self.queries)))


@dataclasses.dataclass(frozen=True)
class Curve:
    """One run of one label: its AP at each stop, and the rows that were asked with their answers."""

    precisions: np.ndarray
    rows: list[int]
    yes: np.ndarray


def benchmark(task: ActiveTask, plan: ActivePlan, output: str) -> dict[str, Any]:
    """Adds the results to the file `output`, and gives all that it then holds. Intervals are across labels."""
    rules, jobs = _jobs(task, plan)
    setting = _setting(task, plan)
    with storage.locked(output):
        kept = results.earlier(
            output,
            lambda row: (row["method"], row["prior"]) in jobs,
            lambda content, _: content["setting"].items() <= setting.items(),
        )
        curves, seconds = _simulate(task, plan, rules, jobs)
        content = results.joined(kept, {**_sections(task, plan, curves), "times": seconds})
        content["differences"] = results.latest(
            [*kept.get("differences", ()), *_differences(content["per_label"])]
        )
        content["setting"] = setting
        results.write(output, content)
        summaries.log_results(task.run, output, _as_curves(content))
    return content


def _as_curves(content: dict[str, Any]) -> list[Row]:
    """For TensorBoard. A ceiling is a level line across the others, rather than a point far to their right."""
    asking = [row for row in content["results"] if row["method"] not in CEILINGS]
    ends = sorted({0, max((row["queries"] for row in asking), default=0)})
    ceilings = [
        row | {"queries": end} for row in content["results"] if row["method"] in CEILINGS for end in ends
    ]
    return [*asking, *ceilings, *content["balance"]]


def unfinished(task: ActiveTask, plan: ActivePlan, output: str) -> list[str]:
    """Those of the plan's methods whose results, measured in just this way, are not all in `output` yet.

    A user's own method is never finished, as its file may have changed.
    """
    _, jobs = _jobs(task, plan)
    results.check_output(output)
    content = results.read(output) if storage.exists(output) else {}
    entries = content["per_label"] if content.get("setting") == _setting(task, plan) else []
    lacking = {
        method
        for method, prior in jobs
        if not results.select(entries, **_description(task, plan, (method, prior)))
    }
    return [method for method in plan.methods if method in lacking or method not in NAMES]


def _jobs(task: ActiveTask, plan: ActivePlan) -> tuple[dict[str, Method], list[Job]]:
    """The rules by name, the user's own among them, and each chosen method with each prior that it can have."""
    chosen = user_methods.resolve(plan.methods or NAMES, NAMES)
    rules = POSTER | {
        name: Method(Svm, functools.partial(strategies.ByFunction, own))
        for name, own in chosen.items()
        if own
    }
    jobs = [(method, prior) for method in chosen for prior in _priors(task, rules, method)]
    with_regions = dict.fromkeys(method for method, _ in jobs if method in (*DEFAULTS, "all_labels"))
    if with_regions and len(task.pool) > MAX_POOL_WITH_REGIONS:
        limit = f"{', '.join(with_regions)}: the product's learner takes a pool of {MAX_POOL_WITH_REGIONS:,} at most."
        if plan.methods:
            raise UserError(f"{limit} Choose other --methods, or a smaller pool.")
        progress.note(f"Leaving out {limit}")
        jobs = [job for job in jobs if job[0] not in with_regions]
    if not jobs:
        raise UserError(
            f"{', '.join(chosen)} cannot run with this run and these flags. Choose other --methods."
        )
    return rules, jobs


def _setting(task: ActiveTask, plan: ActivePlan) -> dict[str, Any]:
    """What all the results in one file share."""
    return {
        "pool": len(task.pool),
        "test": len(task.test),
        "batch": plan.batch,
        "seed": plan.seed,
        "inputs": task.fingerprint,
    }


def _description(task: ActiveTask, plan: ActivePlan, job: Job) -> Row:
    """With the file's setting, all that a job's results depend on."""
    method, prior = job
    queries = [len(task.pool)] if method in CEILINGS else list(plan.queries)
    return {"method": method, "prior": prior, "queries": queries, "inputs": task.prior_fingerprint(prior)}


def _simulate(
    task: ActiveTask, plan: ActivePlan, rules: Mapping[str, Method], jobs: Sequence[Job]
) -> tuple[dict[Job, list[list[Curve]]], list[Row]]:
    """Each job's curves, by label and repeat, and its processor time."""
    curves: dict[Job, list[list[Curve]]] = {job: [] for job in jobs}
    seconds, labels = [], range(len(task.names))
    with blas.one_thread(), progress.bar(None, "Simulating", len(jobs) * len(labels), unit="label") as bar:
        for method, prior in jobs:
            bar.set_postfix_str(f"{method}, {prior}", refresh=False)
            start, rule = time.process_time(), rules.get(method)
            for label in labels:
                rngs = [
                    np.random.default_rng([plan.seed, label, n]) for n in range(rule.repeats if rule else 1)
                ]
                curves[method, prior].append(
                    [_run(task, plan, rule, method, prior, label, rng) for rng in rngs]
                )
                bar.update()
            seconds.append(
                {"method": method, "prior": prior, "cpu_seconds": round(time.process_time() - start, 1)}
            )
    return curves, seconds


def _priors(task: ActiveTask, rules: Mapping[str, Method], method: str) -> Sequence[str]:
    if method in rules:
        return rules[method].priors or task.prior_names
    if method == "all_labels_svm":
        return ["none"]
    name = DEFAULTS.get(method, Trial()).name
    if task.run.config.features or (name == "another" and len(task.names) < 2):
        return []
    if not task.reads_text:
        return ["none"] if name == "own" else []
    return ["none" if name == "none" else "siglip_name"]


def _run(
    task: ActiveTask,
    plan: ActivePlan,
    rule: Method | None,
    method: str,
    prior: str,
    label: int,
    rng: np.random.Generator,
) -> Curve:
    hidden = task.pool.labels[:, label]
    learner: Learner
    if rule:
        learner = model = rule.learner(task.vectors, task.prior(prior, label, rng))
        stops = strategies.simulate(rule.strategy(model, rng), hidden, plan.queries, plan.batch)
        scores = np.column_stack([model.test_scores() for _ in stops])
    elif method == "all_labels_svm":
        learner = svm = Svm(task.vectors, task.prior(prior, label, rng))
        _tell_all(svm, hidden)
        scores = svm.test_scores()[:, None]
    else:
        trial = DEFAULTS.get(method, Trial())
        zero_shot = None if prior == "none" else task.zero_shot(_named(task.name_vectors, label, trial.name))
        learner = taught = Taught(task.pool_features, task.sample, zero_shot)
        given = strategies.mistaken(hidden, trial.wrong, rng) if trial.wrong else hidden
        stops = strategies.simulate(Default(taught, rng), given, plan.queries, plan.batch)
        if method == "all_labels":
            stops = iter([_tell_all(taught, hidden)])
        scores = Classifiers.concatenate([taught.classifier() for _ in stops]).logits(task.test_features)
    truth = np.broadcast_to(task.test.labels[:, [label]], scores.shape)
    return Curve(average_precision(scores, truth), learner.rows, learner.yes)


def _tell_all(learner: Learner, labels: np.ndarray) -> int:
    rows = np.flatnonzero(labels != UNKNOWN)
    learner.tell(rows, labels[rows] == PRESENT)
    return len(rows)


def _named(vectors: np.ndarray, label: int, which: str) -> int:
    """The label whose name is used. `another` is the name least like the label's own."""
    return label if which == "own" else int((vectors @ vectors[label]).argmin())


def _sections(task: ActiveTask, plan: ActivePlan, curves: dict[Job, list[list[Curve]]]) -> dict[str, Any]:
    def stops(key: Job) -> Sequence[int]:
        return list(_description(task, plan, key)["queries"])

    def by_label(key: Job, measure: Any) -> np.ndarray:
        return np.array([np.mean([measure(curve) for curve in runs], axis=0) for runs in curves[key]])

    def yes_shares(curve: Curve) -> list[float]:
        return [curve.yes[:stop].sum() / max(len(curve.yes[:stop]), 1) for stop in plan.queries]

    precisions = {key: by_label(key, lambda curve: curve.precisions) for key in curves}
    asking = [key for key in curves if key[0] not in CEILINGS]
    return {
        "results": [row for key in curves for row in _rows("mAP", key, stops(key), precisions[key])],
        "balance": [
            r
            for key in asking
            for r in _rows("yes_share", key, stops(key), by_label(key, yes_shares))
            if r["queries"]
        ],
        "per_label": [
            _description(task, plan, key)
            | {"AP": dict(zip(task.names, values.round(6).tolist(), strict=True))}
            for key, values in precisions.items()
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
    }


def _differences(per_label: Sequence[Row]) -> Iterator[Row]:
    """From `random`, paired by label, at the counts of answers that both were scored at."""
    entries = {(entry["method"], entry["prior"]): entry for entry in per_label if "queries" in entry}
    for (method, prior), entry in entries.items():
        baseline = ("random", "none" if prior == "none" else "costa")
        if method not in ("random", *CEILINGS) and (other := entries.get(baseline)):
            stops, *columns = np.intersect1d(entry["queries"], other["queries"], return_indices=True)
            ours, theirs = (
                np.array(list(e["AP"].values()))[:, c] for e, c in zip((entry, other), columns, strict=True)
            )
            yield from _rows("mAP", (method, prior), stops.tolist(), ours - theirs, minus=" ".join(baseline))


def _rows(metric: str, job: Job, stops: Sequence[int], values: np.ndarray, **extra: str) -> list[Row]:
    """`values` is (labels, stops)."""
    keys = {"protocol": "plain", "labels": "unseen", "prior": job[1], **extra}
    return [
        Estimate.of_samples(column).row(metric, job[0], **keys, queries=stop)
        for stop, column in zip(stops, values.T, strict=True)
    ]
