"""`active.json` as tables, and as the poster shows it: curves, the balance of answers, and the first questions."""

from collections.abc import Sequence
from typing import Any

from laso_tf import progress, storage
from laso_tf.data.pages import thumbnail_url
from laso_tf.errors import UserError
from laso_tf.experiments.active.benchmark import CEILINGS, DEFAULTS
from laso_tf.experiments.report import charts, poster
from laso_tf.experiments.report.fewshot_tables import has_met_labels
from laso_tf.experiments.report.tables import cell, pivot
from laso_tf.runs import results
from laso_tf.runs.results import Row, select
from laso_tf.runs.run import Run
from laso_tf.text_table import Table

_SIZE, _SIDE = (4.8, 3.9), 96
_STRIP_LABELS, _STRIP_IMAGES = 6, 14
_RULES = ("mcle", "mcle_likelihood", "mcle_vanilla", "f_plus", "f_zero", "random")
_BASELINES = ("mcle", *poster.BASELINES)


def tables(content: dict[str, Any]) -> list[Table]:
    rows, down = content["results"], ["method", "prior"]
    asking = [row for row in rows if row["method"] not in CEILINGS]
    ceilings = [[row["method"], cell(row)] for row in rows if row["method"] in CEILINGS]
    made = [
        pivot(
            "mAP by the number of answers (%, with 95% intervals across labels)", asking, down, ["queries"]
        ),
        Table(f"With all {content['setting']['pool']:,} labels of the pool", ["method", "mAP"], ceilings),
        pivot("Minus random, paired by label", content["differences"], [*down, "minus"], ["queries"]),
    ]
    for ceiling in select(rows, method="all_labels"):
        shares = [
            row | {"value": row["value"] / ceiling["value"], "ci95": None}
            for row in asking
            if row["method"] in DEFAULTS
        ]
        made.append(pivot("As a share of all_labels (%)", shares, ["method"], ["queries"]))
    return [table for table in made if table.lines]


def section(run: Run) -> dict[str, Any] | None:
    """What the report shows of a run's `active.json`, if it has one."""
    if not storage.exists(run.file(results.ACTIVE)):
        return None
    content = results.read(run.file(results.ACTIVE))
    try:
        strips = _strips(run, content["strips"])
    except UserError as error:
        progress.note(f"The report leaves out the questions of {run.path}: {error}")
        strips = []
    shown = {
        "tables": [*poster.tables(content), *tables(content)],
        "charts": _charts(content),
        "strips": strips,
    }
    return shown | {"setting": content["setting"], "has_siglip": any(map(has_met_labels, content["results"]))}


def _charts(content: dict[str, Any]) -> dict[str, str]:
    rows = content["results"]
    costa, last = select(rows, prior="costa"), max(row["queries"] for row in content["balance"] or rows)
    ceilings = {row["method"]: ([0, last], [row["value"]] * 2) for row in rows if row["method"] in CEILINGS}
    defaults, with_costa = _curves(rows, list(DEFAULTS)), _curves(costa, _BASELINES)
    rivals = {f"{method}, costa": curve for method, curve in _curves(costa, _BASELINES[:2]).items()}
    priors = dict.fromkeys(row["prior"] for row in select(rows, method="mcle"))
    balance = [row for row in content["balance"] if row["prior"] == "costa" or row["method"] == "default"]
    curves = {
        "mAP: default": defaults and defaults | rivals | ceilings,
        "mAP: strategies, COSTA prior": with_costa and with_costa | ceilings,
        "mAP: strategies, no prior": _curves(select(rows, prior="none"), _BASELINES),
        "mAP: MCLE's zones and schedules": _curves(costa, _RULES),
        "mAP: MCLE's priors": {
            prior: _curves(select(rows, prior=prior), ["mcle"])["mcle"] for prior in priors
        },
        "Share of yes among the answers": _curves(balance, [*_RULES, "default"]),
    }
    return {
        title: charts.line_chart(title, "answers", lines, size=_SIZE)
        for title, lines in curves.items()
        if lines
    }


def _curves(rows: Sequence[Row], methods: Sequence[str]) -> dict[str, tuple[list[Any], list[Any]]]:
    return {
        method: ([row["queries"] for row in own], [row["value"] for row in own])
        for method in methods
        if (own := select(rows, method=method))
    }


def _strips(run: Run, strips: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    """For the first few labels, each method's questions as (name, thumbnail, answer)."""
    training = run.partition().training
    image_of, shown = dict(zip(training.ids, training.images, strict=True)), []
    for label in list(dict.fromkeys(strip["label"] for strip in strips))[:_STRIP_LABELS]:
        for strip in select(strips, label=label):
            asked = [image_of[image_id] for image_id in strip["images"][:_STRIP_IMAGES]]
            urls = [thumbnail_url(image, _SIDE) for image in asked]
            shown.append(
                strip | {"questions": list(zip([i.name for i in asked], urls, strip["yes"], strict=False))}
            )
    return shown
