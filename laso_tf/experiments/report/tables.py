"""Results as tables, for the terminal and for the report."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from laso_tf.experiments.report import collapse
from laso_tf.runs.results import Row, select
from laso_tf.text_table import Table

PAPER = "paper"
"""The cell that marks a line of published figures."""

_ROUNDING = 0.05
_HEADINGS = {"none": "real image"}
_MAIN_METHODS = ("real", "analytic", "learned", "label_space")


def with_interval(value: float, half_width: float | None, low: float, high: float, form: str = ".1f") -> str:
    """`39.8 ±2.1`, or `39.8 [0, 100]` if the interval must be cut to what is possible: `low` to `high`."""
    if half_width is None:
        return f"{value:{form}}"
    start, end = value - half_width, value + half_width
    if low - _ROUNDING <= start and end <= high + _ROUNDING:
        return f"{value:{form}} ±{half_width:{form.lstrip('+')}}"
    return f"{value:{form}} [{math.floor(max(start, low))}, {math.ceil(min(end, high))}]"


def cell(row: Row) -> str:
    """A value in percent, with its 95% interval. A difference shows its sign."""
    half_width = None if row["ci95"] is None else 100 * row["ci95"]
    low, form = (-100, "+.1f") if "minus" in row else (0, ".1f")
    return with_interval(100 * row["value"], half_width, low, 100, form)


def share_of_gap(row: Row) -> str:
    """A ratio of two differences, which can take any value. Outside 0 to 1, or if very uncertain, it is a word."""
    value, half_width = row["value"], row["ci95"] or 0
    if value + half_width < 0:
        return "none"
    if value - half_width > 1:
        return "all"
    return cell(row) if 0 <= value <= 1 and half_width <= 0.5 else "unclear"


def verdict(row: Row) -> str:
    """Of a difference. One side is called ahead only if the 95% interval leaves out 0."""
    is_clear = row["ci95"] is not None and abs(row["value"]) > row["ci95"]
    return ("ahead" if row["value"] > 0 else "behind") if is_clear else "not clearly different"


def pivot(
    title: str,
    rows: Sequence[Row],
    down: Sequence[str],
    across: Sequence[str],
    text: Callable[[Row], str] = cell,
) -> Table:
    """One line for each value of the keys `down`, and one column for each value of the keys `across`."""
    cells = {(tuple(row[key] for key in down), tuple(row[key] for key in across)): text(row) for row in rows}
    lines, columns = (list(dict.fromkeys(place[side] for place in cells)) for side in (0, 1))
    header = [
        " ".join(_heading(key, value) for key, value in zip(across, column, strict=True))
        for column in columns
    ]
    body = [[*map(str, line), *(cells.get((line, column), "") for column in columns)] for line in lines]
    return Table(title, [*down, *header], body, len(down))


def _heading(key: str, value: str) -> str:
    return f"{value}-shot" if key == "shots" else _HEADINGS.get(value, str(value))


def of_evaluation(content: dict[str, Any]) -> str:
    rows = sorted(
        (row for row in content["results"] if row["method"] in _MAIN_METHODS),
        key=lambda row: (row["protocol"] != "plain", row["labels"], _MAIN_METHODS.index(row["method"])),
    )
    down = ("protocol", "labels", "method")
    differences = [row for row in content["differences"] if row["method"] == "learned"]
    tables = [
        pivot("mAP (%, with 95% intervals)", select(rows, metric="mAP"), down, ["operation"]),
        pivot("Retrieval, IoU@1 (%)", select(rows, metric="iou@1"), down, ["operation"]),
        pivot("learned minus analytic, mean of the operations", differences, down[:2], ["metric"]),
        pivot(
            "Share of the gap from analytic to label_space (%)",
            content["gap_closed"],
            down[:2],
            ["method"],
            share_of_gap,
        ),
    ]
    forms = ", ".join(f"{operation} {form}" for operation, form in content["analytic"].items())
    warning = collapse.warning("this run", collapse.findings(content))
    return "\n".join(filter(None, [*map(str, tables), f"analytic: {forms}", warning]))


def of_fewshot(content: dict[str, Any]) -> str:
    across = ["protocol", "shots"]
    metrics = dict.fromkeys(row["metric"] for row in content["results"])
    tables = [
        pivot(f"Few-shot {metric} on unseen labels (%, with 95% intervals)", rows, ["method"], across)
        for metric in metrics
        if (rows := select(content["results"], metric=metric))
    ]
    differences = select(content["differences"], metric="mAP")
    tables.append(pivot("Paired differences in mAP", differences, ["method", "minus"], across))
    return "\n".join(filter(None, map(str, tables)))
