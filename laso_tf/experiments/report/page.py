"""The report: one HTML page that loads nothing else."""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from laso_tf import progress, storage
from laso_tf.data import pages
from laso_tf.data.labels import PRESENT
from laso_tf.data.pages import thumbnail_url
from laso_tf.errors import UserError
from laso_tf.evaluation.evaluator import evaluation_images
from laso_tf.evaluation.examples import COMPOUND, SYMBOLS
from laso_tf.experiments.report import active, charts, conclusion, paper_tables, published
from laso_tf.experiments.report.experiment import Experiment, group
from laso_tf.experiments.report.tables import PAPER
from laso_tf.runs import results
from laso_tf.runs.run import Run

_MARK = b'<meta name="generator" content="laso report">'
_SIDE = 180


def check_output(path: str) -> None:
    storage.check_output(path, lambda found: _MARK in storage.read_bytes(found), "a report", is_folder=False)


def write(runs: Sequence[Run], path: str) -> None:
    check_output(path)
    for run in runs:
        if not any(
            storage.exists(run.file(name)) for name in (results.EVALUATE, results.FEWSHOT, results.ACTIVE)
        ):
            progress.note(f"{run.path} has no scores yet. `laso evaluate --run={run.path}` adds them.")
    grouped = group(runs)
    between, tables = conclusion.between_runs(grouped), paper_tables.all_tables(grouped)
    html = pages.template("experiments.report", "report.html").render(
        conclusion=conclusion.sentences(grouped, between),
        warnings=conclusion.warnings(grouped),
        tables=[*conclusion.tables(between), *tables],
        is_unpaired=len(grouped) > 1 and not between,
        has_published=any(published.benchmark_of(run) for run in runs),
        sections=list(map(_section, grouped)),
        paper=PAPER,
    )
    storage.write_bytes(path, html.encode(errors="replace"))


def _section(experiment: Experiment) -> dict[str, Any]:
    """What is shown of one experiment alone; its first run stands for it."""
    run = experiment.runs[0]
    section = {
        "name": experiment.name,
        "backbone": experiment.backbone,
        "weights": experiment.weights,
        "run": run,
        "flags": dataclasses.asdict(run.config),
        "curves": charts.training_curves(run.history) if run.history[1:] else {},
        "evaluation": None,
        "active": active.section(run),
    }
    if not storage.exists(run.file(results.EVALUATE)):
        return section
    content = results.read(run.file(results.EVALUATE))
    try:
        pictures = _galleries(run, content["examples"])
    except UserError as error:
        progress.note(f"The report leaves out the galleries of {run.path}: {error}")
        pictures = {}
    return section | {
        "evaluation": content,
        "per_label": _per_label(content["per_label"]),
        "galleries": pictures,
    }


def _per_label(entries: Sequence[dict[str, Any]]) -> dict[str, dict[str, dict[str, float]]]:
    """`{group: {label: {"method operation": AP}}}`, with the labels that are easiest on real images first."""
    groups: dict[str, dict[str, dict[str, float]]] = {}
    for entry in entries:
        for label, value in sorted(entry["AP"].items(), key=lambda item: -item[1]):
            groups.setdefault(entry["labels"], {}).setdefault(label, {})[
                f"{entry['method']} {entry['operation']}"
            ] = value
    return groups


@dataclasses.dataclass(frozen=True)
class Picture:
    """An image with its labels of the scored group, its other labels, and the sign that follows it."""

    name: str
    url: str
    labels: list[str]
    others: list[str]
    sign: str


def _galleries(run: Run, examples: Sequence[Mapping[str, Any]]) -> dict[str, list[dict[str, Any]]]:
    """The examples by title, each with its `pictures`: the sources and then the retrieved image."""
    split = evaluation_images(run).split
    row_of, names = {image_id: row for row, image_id in enumerate(split.ids)}, np.array(run.seen + run.unseen)
    galleries: dict[str, list[dict[str, Any]]] = {}
    for example in examples:
        operation, scored_names = example["operation"], getattr(run, example["labels"])
        signs = ["− (", "∩", ") →", ""] if operation == COMPOUND else [SYMBOLS[operation], "→", ""]
        pictures = []
        for image_id, sign in zip([*example["sources"], example["retrieved"]], signs, strict=True):
            image, held = split.images[row_of[image_id]], names[split.labels[row_of[image_id]] == PRESENT]
            url = thumbnail_url(image, _SIDE)
            scored, others = (
                [str(name) for name in held if (name in scored_names) == wanted] for wanted in (True, False)
            )
            pictures.append(Picture(image.name, url, scored, others, sign))
        formula = "A \\ (B ∩ C)" if operation == COMPOUND else operation.capitalize()
        galleries.setdefault(f"{formula}, {example['labels']} labels", []).append(
            {**example, "pictures": pictures}
        )
    return galleries
