"""Several labels in one table cell, and cells that a spreadsheet must not take for formulas."""

import ast
import collections
import json
import re
from collections.abc import Collection, Sequence
from typing import Any

from laso_tf.data.readers.annotations import scalar
from laso_tf.data.readers.label_studio import labels_in

SPACE, NONE = "space", "none"

_MARKS = ";|,\n"
_FORMULA = re.compile(r"'*[=+\-@\t\r]")
_QUOTED = r"'(?:[^'\\\n]|\\.)*'" + r'|"(?:[^"\\\n]|\\.)*"'
_QUOTED_LIST = re.compile(rf"[\[({{]\s*(?:(?:{_QUOTED})[\s,;]*)+[\])}}]")


class AmbiguousCells(Exception):
    """The cells allow two readings, and nothing speaks for either."""


def escape_cell(text: str) -> str:
    """Text for a CSV cell, with an apostrophe before what a spreadsheet would run as a formula."""
    return f"'{text}" if _FORMULA.match(text) else text


def unescape_cell(cell: str) -> str:
    return cell[1:] if cell.startswith("'") and _FORMULA.match(cell, 1) else cell


def join_labels(labels: Sequence[str]) -> str:
    """Labels for the `labels` cell of a table that has `score:` columns. Pass the result to `escape_cell`."""
    text = ";".join(labels)
    return text if split_labels(text, ";") == list(labels) else json.dumps(list(labels), ensure_ascii=False)


def split_labels(cell: str, separator: str) -> list[str]:
    """The labels in a cell: a bracketed list, or else parted at `SPACE`, `NONE` or any of some characters."""
    if (listed := bracketed(cell)) is not None:
        return listed
    if separator == SPACE:
        return cell.split()
    parts = [cell] if separator == NONE else re.split(f"[{re.escape(separator)}]", cell)
    return [part.strip() for part in parts if part.strip()]


def bracketed(cell: str) -> list[str] | None:
    """A list as JSON, Python, NumPy or a person writes it; None if the cell is not one."""
    if not cell.startswith(("[", "(", "{")):
        return None
    try:
        return labels_of_json(json.loads(cell, parse_int=str, parse_float=str))
    except (ValueError, TypeError, IndexError, RecursionError):
        pass
    if _QUOTED_LIST.fullmatch(cell):
        try:
            return [ast.literal_eval(item).strip() for item in re.findall(_QUOTED, cell)]
        except (ValueError, SyntaxError):
            return None
    if plain := re.fullmatch(r"\[([^\[\]]*)\]|\(\)", cell):
        inner = plain[1] or ""
        return inner.split() if re.fullmatch(r"[\d\s]*", inner) else split_labels(inner, _MARKS)
    return None


def labels_of_json(value: Any) -> list[str]:
    """A name, a list of names, or Label Studio's results in place of either."""
    items = value if isinstance(value, list) else [value]
    if any(isinstance(item, dict) and not labels_in(item) for item in items):
        raise TypeError("an object where a label belongs")
    return [
        name for item in items for name in (labels_in(item) if isinstance(item, dict) else [scalar(item)])
    ]


def choose_separator(cells: Collection[str], plural: bool, row_per_label: bool) -> str:
    """What parts the labels in a column.

    Args:
        cells: the column's distinct cells.
        plural: whether its header promises several labels, as `tags` does and `class` does not.
        row_per_label: whether images are given further labels on further rows.
    """
    cells = sorted(cell for cell in cells if bracketed(cell) is None)
    marks = [mark for mark in _MARKS if any(mark in cell for cell in cells)]
    if len(marks) > 1:
        examples = " and ".join(repr(next(cell for cell in cells if mark in cell)) for mark in marks[:2])
        raise AmbiguousCells(
            f"cells hold both {marks[0]!r} and {marks[1]!r}, as in {examples}. Say which part labels: "
            f"--label_separator={marks[0]!r}, or --label_separator={''.join(marks[:2])!r} for both."
        )
    if marks:
        return marks[0]
    phrases = [cell for cell in cells if len(cell.split()) > 1]
    if not phrases or row_per_label:
        return NONE
    # Labels recombine freely from cell to cell, and the words of `traffic light` do not.
    cells_with = collections.Counter(word for cell in cells for word in set(cell.split()))
    words = {word for phrase in phrases for word in phrase.split()}
    recurring = sum(cells_with[word] > 1 for word in words) / len(words)
    alone = set(cells)
    made_of_labels = sum(alone.issuperset(phrase.split()) for phrase in phrases) / len(phrases)
    if all(map(str.isdigit, words)) or made_of_labels >= 0.5 or (plural and recurring >= 0.5):
        return SPACE
    if recurring == 0 or (not plural and recurring <= 0.5):
        return NONE
    raise AmbiguousCells(
        f"{phrases[0]!r} may be one label or several. Say which: --label_separator=none for one, "
        "or --label_separator=space for several."
    )
