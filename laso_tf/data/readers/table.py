"""Tables: 0/1 columns, a list of labels in a cell, or one row per label or box."""

import collections
import functools
import re
from collections.abc import Iterator, Sequence

from laso_tf.data import listing
from laso_tf.data.readers import cells, columns, headers, paths
from laso_tf.data.readers.annotations import Annotations, Entry, Source
from laso_tf.data.readers.cells import NO, OPEN, YES, truth
from laso_tf.data.readers.columns import SCORE_PREFIX, Columns
from laso_tf.data.readers.document import Document
from laso_tf.data.readers.grid import Grid, find_layout, read_grid
from laso_tf.data.split import UNASSIGNED

SUFFIXES: tuple[str, ...] = (".csv", ".tsv", ".txt")

_SUBMISSION = re.compile(r"sample[-_ ]?submission", re.IGNORECASE)  # Kaggle fills it with made-up labels.


def recognises(file: Document, source: Source) -> bool:
    if "\0" in file.head():  # Probably a spreadsheet's UTF-16, which reading will report.
        return True
    layout = find_layout(file, source)
    if layout is None or not layout.is_convincing or _SUBMISSION.match(file.stem):
        return False
    return file.suffix != ".txt" or layout.delimiter in file.head()


def read(files: Sequence[Document], source: Source) -> Annotations:
    return read_grids([read_grid(file, source) for file in files], source)


def read_grids(grids: Sequence[Grid], source: Source) -> Annotations:
    for grid in grids:
        _drop_failures(grid, source)
    tables = [(grid, columns.assign(grid, source)) for grid in grids]
    named = {grid.header[index] for grid, roles in tables for index in roles.lists}
    for number, (grid, roles) in enumerate(tables):
        # A small file may show only the classes 0 and 1 of another's column of names.
        if any(grid.header[index] in named for index in roles.flags):
            tables[number] = grid, columns.assign(grid, source, has_names=True)
    for grid, roles in tables:
        roles.folders = paths.folder_columns(grid, roles, source)
        grid.check_quotes(_used(grid, roles))
        _fit_rows(grid, roles)
        _note_columns(grid, roles, source)
    # One choice for all files, because a small validation file may show too little to choose by.
    separator = _separator([(grid, roles) for grid, roles in tables if roles.lists], source)
    annotations = Annotations("a table", has_columns=True)
    for grid, roles in tables:
        annotations.declared += _scored_labels(grid) + [grid.header[index] for index in roles.flags]
        entries = list(_entries(grid, roles))
        if roles.flags:
            _add_flags(entries, grid, roles, source)
        elif roles.lists:
            annotations.declared += _add_lists(entries, grid, roles, separator, source)
        annotations.entries += entries
    return annotations


def _drop_failures(grid: Grid, source: Source) -> None:
    """Removes the rows that `laso tag` wrote for files that it could not read."""
    if not (columns.is_tag_output(grid) and "error" in map(str.lower, grid.header)):
        return
    errors = grid.column(grid.index_of("error"))
    images = grid.column(grid.layout.image_column)
    source.note_failures(grid.file, [image for image, error in zip(images, errors, strict=True) if error])
    grid.rows = [row for row, error in zip(grid.rows, errors, strict=True) if not error]


def _used(grid: Grid, roles: Columns) -> set[int | None]:
    return {grid.layout.image_column, roles.split, roles.verdict, *roles.folders, *roles.lists, *roles.flags}


def _scored_labels(grid: Grid) -> list[str]:
    return [name.removeprefix(SCORE_PREFIX).strip() for name in grid.header if name.startswith(SCORE_PREFIX)]


def _fit_rows(grid: Grid, roles: Columns) -> None:
    """Cells past the header are further labels if the labels come last, and otherwise a sign of a shift."""
    width = len(grid.header)
    delimiter = grid.layout.delimiter
    for line, row in grid.rows:
        if len(row) > width and roles.lists == [width - 1] and delimiter != "\t":
            row[width - 1 :] = [delimiter.join(row[width - 1 :])]
        elif len(row) > width or (len(row) < width and delimiter == " " and roles.flags):
            cure = f"Give each column a header, and put quotes around cells that hold {delimiter!r}."
            raise grid.file.error(f"{len(row)} cells where the header has {width}. {cure}", line)


def _note_columns(grid: Grid, roles: Columns, source: Source) -> None:
    def names(indices: Sequence[int]) -> str:
        return listing.some([repr(grid.header[i]) if grid.header[i] else f"column {i + 1}" for i in indices])

    parts = [f"images in {names([grid.layout.image_column])}"]
    if roles.folders:
        parts.append(f"their folders in {names(roles.folders)}")
    if roles.flags:
        parts.append(f"a yes-or-no column for each of {names(roles.flags)}")
    else:
        parts.append(f"label names in {names(roles.lists)}" if roles.lists else "no labels")
    if roles.verdict is not None:
        parts.append(f"whether each applies in {names([roles.verdict])}")
    if roles.split is not None:
        parts.append(f"splits in {names([roles.split])}")
    source.note(f"{grid.file.name}: {'; '.join(parts)}.")
    if len(roles.flags) == 1 and headers.promises_names(grid.header[roles.flags[0]]):
        source.note("If its 0 and 1 are two classes instead, pass --label_separator=none.")
    used = _used(grid, roles)
    if columns.is_tag_output(grid):
        own = (*columns.STATUS_COLUMNS, columns.TIMES_COLUMN)
        used.update(index for index, name in enumerate(grid.header) if name.lower() in own)
    rest = [i for i, name in enumerate(grid.header) if i not in used and not name.startswith(SCORE_PREFIX)]
    if rest:
        source.note(f"Not read as labels: {names(rest)}. --label_columns chooses other columns.")


def _entries(grid: Grid, roles: Columns) -> Iterator[Entry]:
    """An entry for each row, with every label still unknown."""
    names = paths.image_names(grid, roles.folders)
    splits = [""] * len(names) if roles.split is None else grid.column(roles.split)
    for (line, _), name, cell in zip(grid.rows, names, splits, strict=True):
        if not name:
            raise grid.file.error("the row names no image. Fill in the name, or remove the row.", line)
        split = columns.split_of(cell, grid.header[roles.split]) if roles.split is not None else None
        if not split and cell.lower() not in UNASSIGNED:
            raise grid.file.error(f"{cell!r} is no split. Write train, validation or test.", line)
        yield Entry([name], grid.file, is_list=False, split=split)


def _add_flags(entries: Sequence[Entry], grid: Grid, roles: Columns, source: Source) -> None:
    names = [grid.header[index] for index in roles.flags]
    if repeated := [name for name, count in collections.Counter(names).items() if count > 1]:
        raise grid.file.error(f"two columns are called {repeated[0]!r}. Rename or remove one.")
    unknown = OPEN | {truth(source.options.unknown_value or "")}
    spelling = functools.cache(truth)
    seen: set[str] = set()
    for entry, (line, row) in zip(entries, grid.rows, strict=True):
        said: dict[str, list[str]] = {"yes": [], "no": [], "withdrawn": [], "blank": []}
        for index, name in zip(roles.flags, names, strict=True):
            value = spelling(row[index]) if index < len(row) else ""
            seen.add(value)
            if value == "?":
                said["withdrawn"].append(name)
            elif not value:
                said["blank"].append(name)
            elif value in unknown:
                continue
            elif value in YES:
                said["yes"].append(name)
            elif value in NO:
                said["no"].append(name)
            else:
                raise grid.file.error(
                    f"{row[index]!r} in the column {name!r} is neither yes nor no. If it is a slip, mend it. If "
                    "it means unknown, declare it with --unknown_value. If the column holds label names, pass "
                    f"--label_columns={grid.flag_value([index])} --label_separator=none. If it holds no "
                    "labels, name the other columns with --label_columns.",
                    line,
                )
        entry.present = said["yes"]
        entry.absent = said["no"]
        entry.withdrawn = said["withdrawn"]
        entry.blank = said["blank"]
    if {"0", "-1"} <= seen - unknown:
        raise grid.file.error(cells.BOTH_NOES)
    if "" in seen and seen <= YES | {""}:
        source.note("The table has only ticks, so an empty cell is a no; --absent=unknown leaves it open.")
    elif source.options.absent != "negative":
        for entry in entries:
            entry.blank = ()


def _separator(tables: Sequence[tuple[Grid, Columns]], source: Source) -> str:
    if source.options.label_separator:
        return source.options.label_separator
    if all(roles.boxes for _, roles in tables):
        return cells.NONE
    if any(_scored_labels(grid) or columns.is_tag_output(grid) for grid, _ in tables):
        return ";"
    by_image = collections.defaultdict(set)
    for grid, roles in tables:
        images = paths.image_names(grid, roles.folders)
        for index in roles.lists:
            for name, cell in zip(images, grid.column(index), strict=True):
                if cell:
                    by_image[grid.file, name].add(cell)
    distinct = set().union(*by_image.values())
    if {cell.casefold() for cell in distinct} <= {name.casefold() for name in source.options.known_labels}:
        return cells.NONE
    row_per_label = sum(len(found) > 1 for found in by_image.values()) > len(by_image) / 20
    header = max((grid.header[i] for grid, roles in tables for i in roles.lists), key=headers.is_plural)
    try:
        separator = cells.choose_separator(distinct, header, row_per_label)
    except cells.AmbiguousCells as error:
        raise tables[0][0].file.error(str(error)) from error
    plain = sorted(cell for cell in distinct if cells.bracketed(cell) is None)
    parted = next((cell for cell in plain if len(cells.split_labels(cell, separator)) > 1), None)
    if parted:
        source.note(
            f"{parted!r} is read as several labels, parted by {separator!r}; "
            "--label_separator=none reads it as one."
        )
    elif headers.is_plural(header) and (phrase := next((cell for cell in plain if " " in cell), None)):
        source.note(f"{phrase!r} is read as one label; --label_separator=space reads it as several.")
    return separator


def _add_lists(
    entries: Sequence[Entry], grid: Grid, roles: Columns, separator: str, source: Source
) -> list[str]:
    """Gives the labels in their order, if the lists turn out to be vectors."""
    split_labels = functools.cache(cells.split_labels)
    for entry, (_, row) in zip(entries, grid.rows, strict=True):
        found = [row[index] for index in roles.lists if index < len(row)]
        entry.present = [name for cell in found for name in split_labels(cell, separator)]
        entry.is_list = True
    is_plain = len(roles.lists) == 1 and not (_scored_labels(grid) or columns.is_tag_output(grid))
    places = cells.read_vectors(entries, grid.file, source) if is_plain else []
    for entry in entries:
        if "?" in entry.present:
            entry.present = [name for name in entry.present if name != "?"]
            entry.is_list = False
    if roles.verdict is not None:
        verdicts = []
        for (line, _), cell in zip(grid.rows, grid.column(roles.verdict), strict=True):
            try:
                verdicts.append(cells.verdict(cell, source.options))
            except cells.AmbiguousCells as error:
                raise grid.file.error(str(error), line) from error
        cells.apply_verdicts(entries, verdicts, source)
    return places
