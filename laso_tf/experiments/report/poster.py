"""Our results beside those of MCLE's poster (Gavves et al., ICCV 2015), and its claims put to the test."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from laso_tf.experiments.report import published
from laso_tf.experiments.report.tables import PAPER, cell, pivot, verdict
from laso_tf.runs.results import Estimate, Row, select
from laso_tf.text_table import Table

_MCLE = ("mcle", "costa")
_CEILING = ("all_labels_svm", "none")
BASELINES = ("random", "gp_mean", "gp_variance", "gp_impact", "gp_emoc", "hierarchical", "bbal")
_RIVALS = {
    "schedules": {("mcle_vanilla", "costa"): "the vanilla schedule"},
    "zones": {("f_plus", "costa"): "F+ alone", ("f_zero", "costa"): "F0 alone"},
    "priors": {
        ("mcle", "none"): "no prior",
        ("mcle", "attribute"): "the attribute prior",
        ("mcle", "examples"): "the examples prior",
        ("mcle", "imagenet_name"): "ImageNet's prior",
        ("mcle", "external_costa"): "the other run's prior",
    },
    "baselines, no prior": {(method, "none"): method for method in BASELINES},
    "baselines, same prior": {(method, "costa"): method for method in BASELINES},
    "ceiling": {_CEILING: "the SVM of all labels"},
}
_ANSWERS = 100  # The conclusion compares the methods here, well before their curves meet.


def tables(content: dict[str, Any]) -> list[Table]:
    title = "MCLE with the costa prior minus each alternative, paired by label"
    made = [_beside_published(content), pivot(title, _leads(content), ["compares", "minus"], ["queries"])]
    return [table for table in made if any(PAPER not in line for line in table.lines)]


def sentences(content: dict[str, Any]) -> Iterator[str]:
    """One for each of the poster's comparisons that was run."""
    leads = [row for row in _leads(content) if row["queries"]]
    for kind in _RIVALS:
        if not (rows := select(leads, compares=kind)):
            continue
        counts = [row["queries"] for row in rows]
        answers = max(counts) if kind == "ceiling" else min(counts, key=lambda count: abs(count - _ANSWERS))
        by_verdict: dict[str, list[str]] = {}
        for row in select(rows, queries=answers):
            by_verdict.setdefault(verdict(row), []).append(f"{row['minus']} ({cell(row)})")
        joins = {"ahead": "of", "behind": "", "not clearly different": "from"}
        parts = [
            " ".join(filter(None, [said, join, ", ".join(by_verdict[said])]))
            for said, join in joins.items()
            if said in by_verdict
        ]
        yield f"{kind}: after {answers} answers, MCLE with the costa prior is {'; '.join(parts)}"


def _beside_published(content: dict[str, Any]) -> Table:
    """As on the poster, only MCLE has a prior."""
    rows, lines = content["results"], []
    ceiling = next((cell(row) for row in select(rows, method=_CEILING[0])), "")
    for (name, method, priors), figures in published.ACTIVE.items():
        lines.append([name, PAPER, *figures.split(), published.ACTIVE_ALL_LABELS])
        for prior in priors:
            if ours := {row["queries"]: cell(row) for row in select(rows, method=method, prior=prior)}:
                cells = [ours.get(count, "") for count in published.ACTIVE_ANSWERS]
                lines.append([name, f"here, prior {prior}", *cells, ceiling])
    title = "mAP by the number of answers, beside the poster's on HSUN: other images, so compare the order"
    return Table(title, ["method", "source", *map(str, published.ACTIVE_ANSWERS), "all labels"], lines, 2)


def _leads(content: dict[str, Any]) -> list[Row]:
    curves = {
        (entry["method"], entry["prior"]): dict(
            zip(entry["queries"], np.array(list(entry["AP"].values())).T, strict=True)
        )
        for entry in content["per_label"]
        if "queries" in entry
    }
    ours = curves.get(_MCLE, {})
    if _CEILING in curves:
        curves[_CEILING] = dict.fromkeys(ours, *curves[_CEILING].values())
    return [
        Estimate.of_samples(ours[count] - theirs).row("mAP", "mcle", compares=kind, minus=name, queries=count)
        for kind, rivals in _RIVALS.items()
        for job, name in rivals.items()
        for count, theirs in curves.get(job, {}).items()
        if count in ours
    ]
