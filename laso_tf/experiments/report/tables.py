"""Results as tables, for the terminal and for the report."""

from collections.abc import Sequence

from laso_tf.runs.results import Row
from laso_tf.table import Table

PAPER = "paper"
"""The cell that marks a line of published figures."""

_HEADINGS = {"none": "real image"}


def cell(row: Row) -> str:
    """A value in percent, with the half-width of its 95% interval. A difference shows its sign."""
    value = f"{100 * row['value']:{'+' if 'minus' in row else ''}.1f}"
    return value if row["ci95"] is None else f"{value} ±{100 * row['ci95']:.1f}"


def pivot(title: str, rows: Sequence[Row], down: Sequence[str], across: Sequence[str]) -> Table:
    """One line for each value of the keys `down`, and one column for each value of the keys `across`."""
    cells = {(tuple(row[key] for key in down), tuple(row[key] for key in across)): cell(row) for row in rows}
    lines, columns = (list(dict.fromkeys(place[side] for place in cells)) for side in (0, 1))
    header = [
        " ".join(_heading(key, value) for key, value in zip(across, column, strict=True))
        for column in columns
    ]
    body = [[*map(str, line), *(cells.get((line, column), "") for column in columns)] for line in lines]
    return Table(title, [*down, *header], body, len(down))


def _heading(key: str, value: str) -> str:
    return f"{value}-shot" if key == "shots" else _HEADINGS.get(value, str(value))
