"""A titled table of text, which prints itself for the terminal."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import tabulate

SCREEN_LINES = 20
_MAX_CELL = 40


@dataclasses.dataclass(frozen=True)
class Table:
    """The first `keys` columns name a line; the rest hold figures."""

    title: str
    header: list[str]
    lines: list[list[str]]
    keys: int = 1

    def for_a_screen(self, weights: Sequence[Any]) -> "Table":
        """With long names shortened and, if there are too many lines, only the heaviest, in that order."""
        rows = list(range(len(self.lines)))
        if len(rows) > SCREEN_LINES:
            rows = sorted(rows, key=weights.__getitem__, reverse=True)[:SCREEN_LINES]
        return dataclasses.replace(self, lines=[[*map(shortened, self.lines[row])] for row in rows])

    def __str__(self) -> str:
        align = ["left"] * self.keys + ["right"] * (len(self.header) - self.keys)
        body = tabulate.tabulate(self.lines, self.header, colalign=align, disable_numparse=True)
        return f"{self.title}\n{body}\n" if self.lines else ""


def shortened(text: str) -> str:
    """A path such as `Animals|Birds|Owl` loses its first levels, and other text its end."""
    if len(text) <= _MAX_CELL:
        return text
    if (level := text.find("|", -_MAX_CELL + 1)) > 0:
        return f"…{text[level:]}"
    leaf = text.rpartition("|")[2]
    return leaf if len(leaf) <= _MAX_CELL else f"{leaf[: _MAX_CELL - 1]}…"
