"""Our results laid out as the LaSO paper's tables, with its figures beside them where they apply."""

import dataclasses
import itertools
from collections.abc import Iterator, Mapping, Sequence

from laso_tf.data.labels import OPERATIONS
from laso_tf.evaluation.protocols import PROTOCOLS, RANKS
from laso_tf.experiments.report import fewshot_tables, published
from laso_tf.experiments.report.experiment import Experiment
from laso_tf.experiments.report.tables import PAPER, cell, pivot, with_interval
from laso_tf.runs.results import Estimate, Row, select
from laso_tf.text_table import Table

_COLUMNS = (*OPERATIONS, "none")
_HEADER = [*OPERATIONS, "real image"]
_CASES = list(itertools.product(("seen", "unseen"), PROTOCOLS))


def principal(experiments: Sequence[Experiment]) -> list[Experiment]:
    """Without those that only lack a loss, which belong in Table 4 alone."""
    lesser = [experiment for group in _ablations(experiments) for experiment in group[1:]]
    return [experiment for experiment in experiments if experiment not in lesser]


def all_tables(experiments: Sequence[Experiment]) -> list[Table]:
    ablations, main = _ablations(experiments), principal(experiments)
    tables = [
        _classification(main),
        _retrieval(main),
        *(_analytic(experiment) for experiment in main),
        *(table for group in ablations for table in (_losses(group), _diversity(group))),
        *fewshot_tables.tables(main),
    ]
    if not ablations:
        tables.append(_diversity(main))
    tables.append(_collapse(main))
    return [table for table in tables if any(PAPER not in line for line in table.lines)]


def _cells(rows: Sequence[Row], columns: Sequence[str]) -> list[str]:
    return [next((cell(row) for row in select(rows, operation=column)), "") for column in columns]


def _paper(
    figures: Mapping[str, Mapping[str, published.Cells]],
    experiments: Sequence[Experiment],
    columns: Sequence[str],
) -> Iterator[tuple[str, str, list[str]]]:
    """The benchmark, the line's name and its cells, for each benchmark that the experiments are on."""
    for name in dict.fromkeys(published.benchmark_of(experiment.runs[0]) for experiment in experiments):
        for line, cells in figures.get(name, {}).items():
            yield name, line, [cells.get(column, "") for column in columns]


def _classification(experiments: Sequence[Experiment]) -> Table:
    lines = [
        [labels, name, PAPER, "learned", *cells]
        for name, labels, cells in _paper(published.CLASSIFICATION, experiments, _COLUMNS)
    ]
    for experiment, (labels, protocol) in itertools.product(experiments, _CASES):
        rows = select(experiment.rows, metric="mAP", labels=labels, protocol=protocol)
        for method in ("learned", "analytic", "label_space"):
            if chosen := select(rows, method=method):
                real = select(rows, method="real") if method == "learned" else []
                lines.append([labels, experiment.name, protocol, method, *_cells(chosen + real, _COLUMNS)])
    benchmarks = " ".join({published.benchmark_of(experiment.runs[0]) for experiment in experiments})
    number = {"coco": "Table 1", "celeba": "Table 6"}.get(benchmarks, "Tables 1 and 6")
    title = f"{number}: mAP of a classifier on the results"
    return Table(
        title, ["labels", "run", "protocol", "method", *_HEADER], sorted(lines, key=lambda line: line[0]), 4
    )


def _retrieval(experiments: Sequence[Experiment]) -> Table:
    lines = [
        [labels, name, PAPER, "learned", *cells]
        for name, labels, cells in _paper(published.RETRIEVAL, experiments, _COLUMNS)
    ]
    for experiment, (labels, protocol), method in itertools.product(
        experiments, _CASES, ("learned", "analytic")
    ):
        cells = []
        for column in _COLUMNS:
            keys = {"labels": labels, "protocol": protocol, "operation": column}
            rows = select(
                experiment.rows, method="real" if (column, method) == ("none", "learned") else method, **keys
            )
            ranks = [row for rank in RANKS for row in select(rows, metric=f"iou@{rank}")]
            cells.append(
                " / ".join([*map(cell, ranks[:1]), *(f"{100 * row['value']:.1f}" for row in ranks[1:])])
            )
        if any(cells):
            lines.append([labels, experiment.name, protocol, method, *cells])
    title = "Table 2: best IoU of the labels among the nearest 1 / 3 / 5 images"
    return Table(
        title, ["labels", "run", "protocol", "method", *_HEADER], sorted(lines, key=lambda line: line[0]), 4
    )


def _analytic(experiment: Experiment) -> Table:
    rows = [
        row
        for row in select(experiment.rows, metric="mAP")
        if row["method"].startswith(("analytic_", "learned"))
    ]
    rows.sort(key=lambda row: (OPERATIONS.index(row["operation"]), row["method"] == "learned"))
    title = f"Table 3: mAP of every analytic form and of the learned operators, {experiment.name}"
    table = pivot(title, rows, ["operation", "method"], ["labels", "protocol"])
    if paper := published.ANALYTIC.get(published.benchmark_of(experiment.runs[0])):
        table.header.append("paper, seen")
        for line in table.lines:
            kind = "analytic" if line[1] in ("analytic_min", "analytic_max", "analytic_relu") else line[1]
            line.append(paper.get(kind, {}).get(line[0], ""))
    return table


def _losses_of(experiment: Experiment) -> str:
    config = experiment.runs[0].config
    return [["neither", "mode collapse"], ["symmetry", "both"]][config.symmetry_weight > 0][
        config.collapse_weight > 0
    ]


def _ablations(experiments: Sequence[Experiment]) -> list[list[Experiment]]:
    """Groups of experiments that differ only in the two reconstruction losses, the fullest first."""
    groups: dict[object, list[Experiment]] = {}
    for experiment in experiments:
        run = experiment.runs[0]
        rest = dataclasses.replace(run.config, seed=0, symmetry_weight=0.0, collapse_weight=0.0)
        groups.setdefault((rest, run.data["fingerprint"], run.fitted), []).append(experiment)
    order = ("both", "symmetry", "mode collapse", "neither")
    return [
        sorted(group, key=lambda experiment: order.index(_losses_of(experiment)))
        for group in groups.values()
        if len(group) == len(set(map(_losses_of, group))) > 1
    ]


def _losses(experiments: Sequence[Experiment]) -> Table:
    lines = [
        ["seen", PAPER, losses, *cells]
        for _, losses, cells in _paper(published.LOSSES, experiments, OPERATIONS)
    ]
    for (labels, protocol), experiment in itertools.product(_CASES, experiments[::-1]):
        if rows := select(experiment.rows, metric="mAP", method="learned", labels=labels, protocol=protocol):
            lines.append([labels, protocol, _losses_of(experiment), *_cells(rows, OPERATIONS)])
    title = "Table 4: mAP with and without the symmetry and mode-collapse losses"
    if published.benchmark_of(experiments[0].runs[0]) == "celeba":
        title += " (the paper removes them on COCO only)"
    return Table(title, ["labels", "protocol", "losses", *OPERATIONS], lines, 3)


def _diversity(experiments: Sequence[Experiment]) -> Table:
    def mean(rows: Sequence[Row], key: str, digits: int) -> str:
        estimate = Estimate.of_samples([row[key] for row in rows])
        return with_interval(estimate.value, estimate.ci95, 1, rows[0]["queries"], f".{digits}f")

    lines = []
    for labels, experiment in itertools.product(("seen", "unseen"), experiments):
        if rows := select(
            [row for content in experiment.evaluations for row in content["diversity"]], labels=labels
        ):
            figures = [str(rows[0]["queries"]), mean(rows, "distinct", 0), mean(rows, "repeats", 1)]
            lines.append([labels, experiment.name, _losses_of(experiment), *figures])
    header = ["labels", "run", "losses", "queries", "distinct images", "repeats per image"]
    return Table("Diversity of what the learned operators retrieve", header, lines, 3)


def _collapse(experiments: Sequence[Experiment]) -> Table:
    lines = []
    for experiment, operation, method in itertools.product(experiments, OPERATIONS, ("learned", "analytic")):
        for content in experiment.evaluations[:1]:
            for row in select(content.get("collapse", ()), operation=operation, method=method):
                counts = [f"{row['distinct']} in {row['queries']}", f"{100 * row['top_share']:.1f}"]
                moves = [f"{row[key]:.2f}" for key in ("sensitivity_a", "sensitivity_b")]
                lines.append([experiment.name, operation, method, *counts, *moves])
    header = ["distinct images in queries", "commonest image (%)", "sensitivity to A", "to B"]
    return Table("Signs of mode collapse, by operator", ["run", "operation", "method", *header], lines, 3)
