"""Table 5 of the LaSO paper: for one run, or for several side by side."""

from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from laso_tf.experiments.fewshot.learners import WITH_SIGLIP
from laso_tf.experiments.report import published
from laso_tf.experiments.report.experiment import Experiment
from laso_tf.experiments.report.tables import PAPER, pivot
from laso_tf.runs import results
from laso_tf.runs.results import Row, select
from laso_tf.text_table import Table

_ACROSS = ["protocol", "shots"]
_Figures = Mapping[str, published.Cells]


def has_met_labels(row: Row) -> bool:
    """Whether a figure draws on SigLIP, whose pretraining covers the labels that the papers call unseen."""
    # In older results, whose rows name no episodes, those methods were on the run's backbone alone.
    is_recent = "episodes" in row or "minus" in row
    return (
        (row["method"] in WITH_SIGLIP and is_recent) if "shots" in row else row.get("prior") == "siglip_name"
    )


def tables(experiments: Sequence[Experiment]) -> Iterator[Table]:
    """Experiments on the same data and unseen labels share a table. Each one's first run stands for it."""
    groups: dict[object, list[tuple[Experiment, dict[str, Any]]]] = {}
    for experiment in experiments:
        run = experiment.runs[0]
        for content in experiment.files(results.FEWSHOT)[:1]:
            groups.setdefault((run.data["fingerprint"], frozenset(run.unseen)), []).append(
                (experiment, content)
            )
    for group in groups.values():
        paper = published.FEWSHOT.get(published.benchmark_of(group[0][0].runs[0]), {})
        yield from _side_by_side(group, paper) if group[1:] else _alone(*group[0], paper)
        for experiment, content in group:
            met = [row for row in select(content["results"], metric="mAP") if has_met_labels(row)]
            title = f"Few-shot mAP with SigLIP, to which no label is unseen, {experiment.name}"
            yield pivot(title, met, ["method"], _ACROSS)


def _rows(content: dict[str, Any], section: str) -> list[Row]:
    return [row for row in select(content[section], metric="mAP") if not has_met_labels(row)]


def _alone(experiment: Experiment, content: dict[str, Any], paper: _Figures) -> Iterator[Table]:
    title = f"Table 5: few-shot mAP on unseen labels, {experiment.name}"
    table = pivot(title, _rows(content, "results"), ["method"], _ACROSS)
    if paper:
        table.header.extend(["paper 1-shot", "paper 5-shot"])
        for line in table.lines:
            line.extend(paper.get(line[0], {}).get(shots, "") for shots in ("1", "5"))
    yield table
    title = f"Paired differences in few-shot mAP, {experiment.name}"
    yield pivot(title, _rows(content, "differences"), ["method", "minus"], _ACROSS)


def _side_by_side(group: Sequence[tuple[Experiment, dict[str, Any]]], paper: _Figures) -> Iterator[Table]:
    """A column for each experiment, headed by its name and by how its backbone was trained."""
    episodes = {(row["shots"], row.get("episodes")) for _, content in group for row in content["results"]}
    is_paired = len(episodes) == len({shots for shots, _ in episodes})
    where = f"on {'the same' if is_paired else 'different'} episodes"
    gains = {
        method: {
            shots: f"{float(value) - float(paper['none'][shots]):+.1f}" for shots, value in cells.items()
        }
        for method, cells in paper.items()
    }
    for title, section, extra, figures in (
        (f"Table 5: few-shot mAP on unseen labels, by run, {where}", "results", [], paper),
        ("Paired differences in few-shot mAP, by run", "differences", ["minus"], gains),
    ):
        rows = [
            row | {"run": "\n".join([experiment.name, *experiment.backbone.split(", ")])}
            for experiment, content in group
            for row in _rows(content, section)
        ]
        rows.sort(key=lambda row: (row["protocol"] != "plain", row["shots"]))
        table = pivot(title, rows, ["protocol", "shots", "method", *extra], ["run"])
        if paper:
            table.header.append(PAPER)
            for line in table.lines:
                protocol, shots, method = line[:3]
                line.append(figures.get(method, {}).get(shots, "") if protocol == "authors" else "")
        yield table
