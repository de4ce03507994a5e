"""Results as tables, for the terminal and for the report."""

import dataclasses
from collections.abc import Sequence

import tabulate

from laso_tf.runs.results import Row

PAPER = "paper"
"""The cell that marks a line of published figures."""

_HEADINGS = {"none": "real image"}


@dataclasses.dataclass(frozen=True)
class Table:
    """The first `keys` columns name a line; the rest hold figures."""

    title: str
    header: list[str]
    lines: list[list[str]]
    keys: int = 1

    def __str__(self) -> str:
        align = ["left"] * self.keys + ["right"] * (len(self.header) - self.keys)
        body = tabulate.tabulate(self.lines, self.header, colalign=align, disable_numparse=True)
        return f"{self.title}\n{body}\n" if self.lines else ""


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
