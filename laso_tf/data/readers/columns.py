"""Decides what each column of a table is for."""

import collections
import dataclasses
import re
from collections.abc import Collection, Sequence

from laso_tf.data.locator import looks_like_image
from laso_tf.data.options import ReadOptions
from laso_tf.data.readers import headers
from laso_tf.data.readers.annotations import Source
from laso_tf.data.readers.cells import NO, OPEN, YES, is_date, truth
from laso_tf.data.readers.grid import Grid
from laso_tf.data.readers.headers import word
from laso_tf.data.split import PARTITIONS, UNASSIGNED, split_named

SCORE_PREFIX = "score:"
STATUS_COLUMNS = ("unfamiliar", "error")  # `laso tag` writes them after the scores.
TIMES_COLUMN = "times"  # And then this one, which is filled for videos.

_NUMBER = re.compile(r"[-+.\de]*")

# For each column but that of the images, how often each of its cells occurs.
_Values = dict[int, collections.Counter[str]]


@dataclasses.dataclass
class Columns:
    """Column indices by role. At most one of `lists` and `flags` has any.

    Attributes:
        lists: columns of label names.
        flags: columns that are each one label, with a yes or no per image.
        verdict: says whether the label on the row applies, as in Open Images.
        folders: columns that give the image's folder, the outermost first.
        boxes: whether each row is one box.
    """

    lists: list[int] = dataclasses.field(default_factory=list)
    flags: list[int] = dataclasses.field(default_factory=list)
    split: int | None = None
    verdict: int | None = None
    folders: list[int] = dataclasses.field(default_factory=list)
    boxes: bool = False


def split_of(cell: str, header: str) -> str | None:
    if word(header) == "isvalid":
        return "validation" if truth(cell) in YES else "train"
    return split_named(cell) or (PARTITIONS.get(cell) if word(header) == "partition" else None)


def is_tag_output(grid: Grid) -> bool:
    """Whether `laso tag` wrote the table. A person may since have added, moved or removed columns."""
    has_scores = any(name.startswith(SCORE_PREFIX) for name in grid.header)
    names = {name.lower() for name in grid.header}
    has_status = names.issuperset(STATUS_COLUMNS)
    return (has_scores and has_status) or ("labels" in names and (has_scores or has_status))


def assign(grid: Grid, source: Source, has_names: bool = False) -> Columns:
    """`has_names` if a lone column such as `label` is known to hold names, even if they are 0 and 1."""
    options = source.options
    values = {index: collections.Counter(grid.column(index)) for index in range(len(grid.header))}
    del values[grid.layout.image_column]
    chosen = [index for name in options.label_columns for index in grid.indices_of(name)]
    if grid.layout.image_column in chosen:
        raise grid.file.error("--label_columns names the column of images. Name the columns of labels.")
    split = _split_column(grid, values, chosen)

    if is_tag_output(grid) and all(word(grid.header[index]) == "labels" for index in chosen):
        return Columns(lists=[grid.index_of("labels")], split=split)
    has_names = has_names or bool(options.label_separator)
    if not has_names and (answers := _answer_columns(grid, values, split)):
        return Columns(flags=chosen or answers, split=None if split in answers else split)

    columns = Columns(split=split, boxes=sum(map(headers.is_box, grid.header)) > 1)
    others = [index for index in values if index != split]
    # The folders that --image_column names are also the labels only if nothing else is left.
    folders = grid.folder_indices(options)
    others = [i for i in others if i not in folders or headers.promises_names(grid.header[i])] or others
    if chosen:
        columns.lists, columns.flags = _sort_chosen(grid, chosen, values, has_names)
    elif grid.layout.header_line:
        candidates = [index for index in others if _may_hold_labels(grid, index, values[index])]
        columns.lists, columns.flags = _choose(grid, candidates, values, columns.boxes, options)
    else:
        columns.lists = _without_header(grid, others, values)
    if len(columns.lists) == 1:
        rest = (index for index in others if index not in columns.lists)
        columns.verdict = next((i for i in rest if _is_verdict(grid.header[i], values[i])), None)
    return columns


def _split_column(grid: Grid, values: _Values, chosen: Collection[int]) -> int | None:
    layout = grid.layout
    for index in reversed(values):
        # With no header, AutoML's splits come before the image, and its labels after.
        leads = not layout.header_line and index < layout.image_column < len(grid.header) - 1
        if index not in chosen and _is_split("split" if leads else grid.header[index], set(values[index])):
            return index
    return None


def _is_split(header: str, cells: set[str]) -> bool:
    splits = {split_of(cell, header) for cell in cells if cell.lower() not in UNASSIGNED}
    if headers.is_split(header):
        return bool(splits - {None}) or "unassigned" in map(str.lower, cells)
    return len(splits) > 1 and None not in splits and not headers.promises_names(header)


def _answer_columns(grid: Grid, values: _Values, split: int | None) -> list[int]:
    """The columns of a table in laso's own form, `image` and then only 0, 1 and `?`, whatever they are called."""
    if word(grid.header[grid.layout.image_column]) != "image":
        return []
    binary = []
    for index, cells in values.items():
        header = grid.header[index]
        is_label = header and not header.startswith(SCORE_PREFIX) and word(header) != "isvalid"
        if is_label and any(cells) and set(map(truth, cells)) <= {"0", "1", "?", ""}:
            binary.append(index)
        elif index != split:
            return []
    if len(binary) == 1 and headers.promises_names(grid.header[binary[0]]):
        images = grid.column(grid.layout.image_column)
        if len(set(images)) < len(images):  # Several rows for an image list its classes.
            return []
    return binary


def _is_verdict(header: str, cells: collections.Counter[str]) -> bool:
    if word(header) == "score":  # It may as well be a rating.
        return any(cells) and all(re.fullmatch(r"[01]?|0?[.,]\d+", truth(cell)) for cell in cells)
    if headers.is_confidence(header) and any(re.search(r"\d", cell) for cell in cells):
        return True
    return headers.is_verdict(header) and _is_flag(cells)


def _may_hold_labels(grid: Grid, index: int, cells: collections.Counter[str]) -> bool:
    header = grid.header[index]
    if headers.promises_names(header):
        return True
    if not header or header.startswith(SCORE_PREFIX) or headers.is_box(header) or headers.is_status(header):
        return False
    if headers.is_metadata(header):  # But `date` and `note` may be what the pictures show.
        is_row_number = len(cells) == len(grid.rows)
        return not is_row_number and set(map(truth, cells)) - OPEN in ({"0", "1"}, {"-1", "1"})
    filled = [cell for cell in cells if truth(cell) not in OPEN]
    if not filled or _is_flag(cells):
        return True
    has_decimal_commas = grid.layout.delimiter != ","
    if _is_measure([cell.replace(",", ".") for cell in filled] if has_decimal_commas else filled):
        return False
    return not (all(map(looks_like_image, filled)) or all(map(is_date, filled)))


def _is_measure(cells: Sequence[str]) -> bool:
    """Whether most are numbers, and not all of those whole."""
    numbers = list(filter(_NUMBER.fullmatch, map(truth, cells)))
    return len(numbers) > len(cells) / 2 and any("." in number for number in numbers)


def _is_flag(cells: collections.Counter[str]) -> bool:
    """By majority, so that a slip in a 0/1 column is reported instead of costing the column."""
    answers = sum(count for cell, count in cells.items() if truth(cell) in YES | NO)
    others = sum(count for cell, count in cells.items() if truth(cell) not in YES | NO | OPEN)
    is_sex = {"m", "f"} <= set(map(truth, cells))
    return (answers > others or ("?" in cells and not others)) and not is_sex


def _flags_among(grid: Grid, indices: Sequence[int], values: _Values) -> list[int]:
    flags = [index for index in indices if _is_flag(values[index])]
    if len(flags) == 1 and headers.promises_names(grid.header[flags[0]]) and "?" not in values[flags[0]]:
        return []  # `label`, with classes called 0 and 1.
    return flags


def _sort_chosen(
    grid: Grid, chosen: list[int], values: _Values, has_names: bool
) -> tuple[list[int], list[int]]:
    """The columns that the user named, as (columns of names, yes-or-no columns)."""
    flags = _flags_among(grid, chosen, values)
    if not flags or (len(chosen) == 1 and (has_names or not grid.header[chosen[0]])):
        return chosen, []
    if not all(grid.header[index] for index in flags):
        raise grid.file.error("has yes-or-no columns with no name. Add a header that names their labels.")
    if any(index not in flags and any(values[index]) for index in chosen):
        raise grid.file.error("--label_columns mixes 0/1 columns and label names. Name one kind.")
    return [], chosen


def _choose(
    grid: Grid, candidates: list[int], values: _Values, boxes: bool, options: ReadOptions
) -> tuple[list[int], list[int]]:
    """(columns of names, yes-or-no columns), of which one is empty. Refuses a table with two readings."""
    flags = _flags_among(grid, candidates, values)
    flag_names = [grid.header[index] for index in flags]
    filled = [index for index in candidates if index not in flags and any(values[index])]
    texts = [index for index in filled if not _repeats_flags(values[index], flag_names)]
    titled = [index for index in candidates if headers.promises_names(grid.header[index])]

    def undecided(names: Sequence[int], flags: Collection[str] = ()) -> Exception:
        return grid.file.error(headers.undecided({grid.header[i]: values[i] for i in sorted(names)}, flags))

    if lists := _best_titled(grid, [index for index in titled if index in texts]):
        if rivals := _rivals(grid, lists, texts, values):
            raise undecided(lists + rivals)
        if len(flags) > 1 and not boxes and not headers.says_labels(grid.header[lists[0]]):
            raise undecided(lists, flag_names)
        stem = _stem(grid.header[lists[0]])
        return [index for index in titled if index not in flags and _stem(grid.header[index]) == stem], []
    empty = [index for index in candidates if not any(values[index])]
    unfilled = [index for index in empty if index in titled or headers.is_subject(grid.header[index])]
    if flags:
        rivals = unfilled + [index for index in texts if set(map(truth, values[index])) - OPEN]
        rivals += [index for index in values if index not in candidates and _hides_names(grid, index)]
        # To say which of 0 and -1 means unknown is to say that the labels are yes-or-no columns.
        if rivals and truth(options.unknown_value or "") not in ("0", "-1"):
            raise undecided(rivals, flag_names)
        # A column that is still empty is a label not yet judged.
        return [], sorted(flags + [index for index in empty if index not in unfilled])
    if own := [index for index in unfilled if grid.header[index] == "labels"]:
        return own, []
    if not texts:
        return unfilled, []
    if len(unfilled + texts) > 1:
        raise undecided(unfilled + texts)
    return texts, []


def _repeats_flags(cells: Collection[str], flag_names: Collection[str]) -> bool:
    """Whether a column lists exactly the labels that also have a yes-or-no column each."""
    if len(flag_names) < 2:
        return False
    names = re.compile("|".join(map(re.escape, sorted(flag_names, key=len, reverse=True))))
    text = "\n".join(cells)
    return set(names.findall(text)) == set(flag_names) and not re.search(r"\w", names.sub("", text))


def _best_titled(grid: Grid, titled: list[int]) -> list[int]:
    """Of the columns whose headers promise labels, laso's own comes first, and names come before ids."""
    if own := [index for index in titled if grid.header[index] == "labels"]:
        return own
    return [index for index in titled if not headers.is_class_id(grid.header[index])] or titled


def _rivals(grid: Grid, lists: list[int], texts: list[int], values: _Values) -> list[int]:
    """The columns that are as likely to hold the labels as the first of `lists`."""
    first = grid.header[lists[0]]
    is_binary = all(truth(cell) in YES | NO | OPEN for cell in values[lists[0]])
    rivals = []
    for index in texts:
        header = grid.header[index]
        if index in lists:
            is_rival = _stem(header) != _stem(first)
        else:
            has_words = any(map(headers.has_letters, values[index]))
            is_rival = (is_binary and has_words) or (first != "labels" and headers.is_subject(header))
        if is_rival:
            rivals.append(index)
    return rivals


def _stem(header: str) -> str:
    """The same for `label1` and `label2`."""
    return word(header).rstrip("0123456789")


def _hides_names(grid: Grid, index: int) -> bool:
    images = grid.column(grid.layout.image_column)
    return headers.hides_names(grid.header[index], zip(images, grid.column(index), strict=True))


def _without_header(grid: Grid, indices: list[int], values: _Values) -> list[int]:
    filled = [index for index in indices if any(values[index])]
    has_other_kinds = any(all(map(_NUMBER.fullmatch, values[i])) or _is_flag(values[i]) for i in filled)
    if len(filled) > 1 and (has_other_kinds or filled[0] < grid.layout.image_column):
        raise grid.file.error(
            "has columns that may be no labels, and no header to name them. Add a header row, or give the "
            "number of the column of label names with --label_columns."
        )
    return indices
