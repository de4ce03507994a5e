"""What the report opens with: paired differences between runs, and what all the figures come to, in words."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from laso_tf.experiments.active.benchmark import CEILINGS
from laso_tf.experiments.report import collapse, poster
from laso_tf.experiments.report.experiment import Experiment
from laso_tf.experiments.report.fewshot_tables import has_met_labels
from laso_tf.experiments.report.paper_tables import principal
from laso_tf.experiments.report.tables import cell, pivot, share_of_gap, verdict
from laso_tf.runs import results
from laso_tf.runs.results import Estimate, Row, select
from laso_tf.text_table import Table

_GROUPS = ("seen", "unseen")


def between_runs(experiments: Sequence[Experiment]) -> list[Row]:
    """Each experiment minus the first one that was scored on the same images and labels."""
    firsts: dict[Any, Experiment] = {}
    rows = []
    for experiment in (each for each in experiments if each.evaluations):
        run = experiment.runs[0]
        split = (run.config.eval_split, run.config.develop, run.config.validation_fraction)
        first = firsts.setdefault(
            (run.data["fingerprint"], split, tuple(run.seen), frozenset(run.unseen)), experiment
        )
        if first is not experiment:
            differences = [
                *_operator_differences(experiment, first),
                *_fewshot_differences(experiment, first),
            ]
            rows += [row | {"run": experiment.name, "minus": first.name} for row in differences]
    return rows


def tables(between: Sequence[Row]) -> list[Table]:
    down = ["run", "minus", "method"]
    made = [
        pivot(
            "Between runs, paired by image (learned: the mean of the three operations)",
            [row for row in between if "shots" not in row],
            [*down, "metric"],
            ["labels", "protocol"],
        ),
        pivot(
            "Between runs, few-shot mAP, paired by episode",
            [row for row in between if "shots" in row],
            down,
            ["protocol", "shots"],
        ),
    ]
    return [table for table in made if table.lines]


def sentences(experiments: Sequence[Experiment], between: Sequence[Row]) -> list[str]:
    """All by `plain` mAP. One side is called ahead only if the 95% interval of the difference leaves out 0."""
    said = []
    for experiment in principal(experiments):
        keys = {"metric": "mAP", "protocol": "plain", "method": "learned"}
        by_seed = [
            row for content in experiment.evaluations for row in select(content["differences"], **keys)
        ]
        gains = [_over_seeds(rows) for group in _GROUPS if (rows := select(by_seed, labels=group))]
        if gains:
            said.append(
                f"{experiment.name}: against the best analytic forms, the learned operators {_verdicts(gains)}."
            )
        closed = [row for content in experiment.evaluations for row in content.get("gap_closed", ())]
        shares = [
            f"{_closed(_over_seeds(rows))} on {group} labels"
            for group in _GROUPS
            if (rows := select(closed, labels=group))
        ]
        if shares:
            said.append(
                f"{experiment.name}: of the gap from analytic to label_space, they close {', and '.join(shares)}."
            )
        said += [f"{experiment.name}: {text}." for text in (*_fewshot(experiment), *_active(experiment))]
        for content in experiment.files(results.ACTIVE)[:1]:
            said += [f"{experiment.name}, {text}." for text in poster.sentences(content)]
    for experiment in experiments:
        if rows := select(between, run=experiment.name, metric="mAP", protocol="plain", method="learned"):
            said.append(
                f"Against those of {rows[0]['minus']}, the operators of {experiment.name} {_verdicts(rows)}."
            )
    return said


def warnings(experiments: Sequence[Experiment]) -> list[str]:
    """One for each experiment whose operators have collapsed, as they did with the first such seed."""
    said = []
    for experiment in experiments:
        by_seed = [collapse.findings(content) for content in experiment.evaluations]
        if found := [clauses for clauses in by_seed if clauses]:
            seeds = f", with {len(found)} of the seeds" if len(found) < len(by_seed) else ""
            said.append(collapse.warning(f"{experiment.name}{seeds}", found[0]))
    return said


def _closed(row: Row) -> str:
    text = share_of_gap(row)
    return {"unclear": "a share too uncertain to give"}.get(text, text.replace(" ", "% ", 1))


def _verdicts(rows: Sequence[Row]) -> str:
    return "are " + ", and ".join(f"{verdict(row)} on {row['labels']} labels ({cell(row)})" for row in rows)


def _over_seeds(rows: Sequence[Row]) -> Row:
    """The mean, with the images' interval widened by that of the seeds."""
    seeds = Estimate.of_samples([row["value"] for row in rows])
    return rows[0] | {
        "value": seeds.value,
        "ci95": math.hypot(np.mean([r["ci95"] for r in rows]), seeds.ci95 or 0),
    }


def _in_words(method: str) -> str:
    return "training with no augmentation" if method == "none" else method


def _best(rows: Sequence[Row], differences: Sequence[Row]) -> str:
    best = max(rows, key=lambda row: row["value"])
    keys = {
        key: best[key] for key in ("metric", "method", "protocol", "shots", "prior", "queries") if key in best
    }
    against = "".join(
        f"; against {_in_words(row['minus'].split()[0])} it is {verdict(row)} ({cell(row)})"
        for row in select(differences, **keys)[:1]
    )
    prior = f" with the prior {best['prior']}" if best.get("prior", "none") != "none" else ""
    return f"{_in_words(best['method'])}{prior} scores highest ({cell(best)}){against}"


def _fewshot(experiment: Experiment) -> Iterator[str]:
    for content in experiment.files(results.FEWSHOT)[:1]:
        rows = [
            r for r in select(content["results"], metric="mAP", protocol="plain") if not has_met_labels(r)
        ]
        for shots in dict.fromkeys(row["shots"] for row in rows):
            yield f"in {shots}-shot learning, {_best(select(rows, shots=shots), content['differences'])}"


def _active(experiment: Experiment) -> Iterator[str]:
    for content in experiment.files(results.ACTIVE)[:1]:
        if rows := [r for r in content["results"] if r["method"] not in CEILINGS and not has_met_labels(r)]:
            last = max(row["queries"] for row in rows)
            yield f"after {last} answers, {_best(select(rows, queries=last), content['differences'])}"


def _operator_differences(ours: Experiment, theirs: Experiment) -> Iterator[Row]:
    for method, metric in (("real", "mAP"), ("learned", "mAP"), ("learned", "iou@1")):
        for labels, protocol in dict.fromkeys((row["labels"], row["protocol"]) for row in ours.rows):
            keys = {"metric": metric, "method": method, "labels": labels, "protocol": protocol}
            a, b = (_jackknives(experiment, keys) for experiment in (ours, theirs))
            if a and b:
                by_image = Estimate.of_jackknife(np.mean(a, axis=0) - np.mean(b, axis=0))
                by_seed = (Estimate.of_samples([values[0] for values in side]).ci95 or 0 for side in (a, b))
                yield Estimate(by_image.value, math.hypot(by_image.ci95 or 0, *by_seed)).row(**keys)


def _jackknives(experiment: Experiment, keys: dict[str, str]) -> list[np.ndarray]:
    """For each seed whose results have them, the value and its jackknife values, as means over the operations."""
    return [
        np.mean([[row["value"], *row["jackknife"]] for row in rows], axis=0)
        for content in experiment.evaluations
        if (rows := select(content["results"], **keys)) and "jackknife" in rows[0]
    ]


def _fewshot_differences(ours: Experiment, theirs: Experiment) -> Iterator[Row]:
    for a, b in zip(ours.files(results.FEWSHOT)[:1], theirs.files(results.FEWSHOT)[:1], strict=False):
        for row in (row for row in a["results"] if "by_episode" in row):
            keys = results.keys_of(row)
            for other in select(b["results"], **keys):  # The keys include the episodes' fingerprint.
                yield Estimate.of_samples(np.subtract(row["by_episode"], other["by_episode"])).row(**keys)
