"""Keyword lists: Lightroom's two exports, which Bridge and darktable share, `A|B` lines, and plain lists.

    Animals             # A parent is a label too.
        Cow
            {cattle}    # A synonym.
    [Sports]            # A heading is none, and is left out of a photo's flat keywords.
        Bat
    Food|Cake           # A parent with no line of its own is no label.
    # strictness: 1.5

Lightroom's CSV has the same lines in its last column, after four of options.
"""

import csv
import dataclasses
import io
import os
import re
from collections.abc import Callable, Iterable, Iterator, Sequence

from laso_tf import paths
from laso_tf.data import listing
from laso_tf.data.readers.document import Document
from laso_tf.data.sources import Path
from laso_tf.errors import UserError
from laso_tf.tagger import labels, proper_names
from laso_tf.tagger.proper_names import Reason
from laso_tf.tagger.relations import SEPARATOR

MAX_BYTES = 20_000_000
_CSV_HEADER = re.compile(r'^[" ]*Include On Export[" ]*([,;\t])', re.IGNORECASE | re.MULTILINE)
# `#sunset`, `C#` and `Track # 5` are keywords.
_COMMENT = re.compile(r"(?:^|\t| {2})\s*#+(?:\s.*)?$|\s# (?!\d+$).+")
_STRICTNESS = re.compile(r"^[ \t]*# +strictness *[:=] *([-+]?\d*[.,]?\d+)", re.IGNORECASE | re.MULTILINE)
_BULLET = re.compile(r"^[-*•] +")
_LEVELS = re.compile(r"\|| > ")
_LEFT_OUT = {
    Reason.PERSON: "people",
    Reason.PLACE: "places",
    Reason.DATE: "dates",
    Reason.WORKFLOW: "workflow marks",
    Reason.HEADING: "headings",
}


@dataclasses.dataclass(frozen=True)
class Keyword:
    """`name` is a whole path, such as `Animals|Cow`. `unexported` are those of its levels that are headings."""

    name: str
    synonyms: tuple[str, ...] = ()
    unexported: tuple[str, ...] = ()


@dataclasses.dataclass(frozen=True)
class KeywordList:
    """The keywords that are to be labels, in the list's order, and what its author should know of the reading.

    `strictness` is for a new tagger, unless the lesson gives another.
    """

    keywords: Sequence[Keyword] = ()
    notes: Sequence[str] = ()
    strictness: float | None = None


Keywords = Path | KeywordList | Iterable[str | Keyword]
"""A file, its lines, or keywords that are already parsed."""
Screen = Callable[[Sequence[str]], dict[str, Reason]]
"""Finds the paths that cannot be learned from their names."""


@dataclasses.dataclass(frozen=True)
class _Line:
    """`text` has its indentation. The options are those of Lightroom's CSV."""

    number: int
    text: str
    is_exported: bool = True
    exports_parents: bool = True
    is_person: bool = False


@dataclasses.dataclass
class _Node:
    levels: tuple["_Node", ...]  # Its parents, and then itself.
    name: str
    line: _Line | None = None  # None while it has only been named as a parent.
    is_heading: bool = False
    synonyms: list[str] = dataclasses.field(default_factory=list)
    children: dict[str, "_Node"] = dataclasses.field(default_factory=dict)

    @property
    def path(self) -> str:
        return SEPARATOR.join(level.name for level in self.levels)

    def child(self, name: str) -> "_Node":
        """The first spelling of a name stands for all."""
        if (key := labels.folded(name)) not in self.children:
            node = self.children[key] = _Node((), name)
            node.levels = (*self.levels, node)
        return self.children[key]


def read(source: Keywords, encoding: str | None = None, screen: Screen = proper_names.reasons) -> KeywordList:
    if isinstance(source, KeywordList):
        return source
    if isinstance(source, str | os.PathLike):
        path = paths.expanded(source)
        return parse(_text_of(path, encoding), path, screen)
    given = list(source)
    if given and all(isinstance(each, Keyword) for each in given):
        return KeywordList([each for each in given if isinstance(each, Keyword)])
    if not all(isinstance(each, str) for each in given):
        raise UserError("Give keywords as the path of a file, or as a list of its lines.")
    return parse("\n".join(str(line).rstrip("\r\n") for line in given), screen=screen)


def parse(text: str, source: str = "The keyword list", screen: Screen = proper_names.reasons) -> KeywordList:
    """`source` names the text in messages."""
    header = _CSV_HEADER.search(text)
    lines = list(_csv_lines(text, header[1], source) if header else _plain_lines(text))
    if not header:
        lines = _parted_at_commas(lines, source)
    nodes, notes = _learnable(_tree(lines, source), screen)
    if not nodes:
        raise UserError(
            " ".join([f"{source} has no keyword to learn.", *(notes or ["Write one on each line."])])
        )
    if wordy := [repr(node.name) for node in nodes if len(node.synonyms) > labels.MAX_SYNONYMS]:
        notes.append(f"Kept only the first {labels.MAX_SYNONYMS} synonyms of {listing.some(wordy, 3)}.")
    if not header and (joined := [repr(node.name) for node in nodes if re.search("[,;]", node.name)]):
        notes.append(
            f"A line is one keyword, commas and all: {listing.some(joined, 3)}. For several, give each a line."
        )
    setting = _STRICTNESS.search(text)
    strictness = float(setting[1].replace(",", ".")) if setting else None
    return KeywordList([_keyword(node) for node in nodes], notes, strictness)


def _learnable(nodes: Sequence[_Node], screen: Screen) -> tuple[list[_Node], list[str]]:
    """Also gives a note on those that a person might miss."""
    reasons = screen([node.path for node in nodes])
    reasons |= {node.path: Reason.PERSON for node in nodes if node.line and node.line.is_person}
    nodes = [node for node in nodes if not node.is_heading]
    notes = []
    for reason, what in _LEFT_OUT.items():
        if names := [repr(node.name) for node in nodes if reasons.get(node.path) == reason]:
            notes.append(f"Left out as {what}: {listing.some(names, 3)}.")
    if notes:
        notes.append("Their names do not say what they look like. Give --examples, or insist with --name.")
    return [node for node in nodes if node.path not in reasons], notes


def _text_of(path: str, encoding: str | None) -> str:
    """Windows PowerShell's `>` writes UTF-16, which begins with a byte order mark."""
    if os.path.isdir(path) or not os.path.exists(path):
        raise UserError(f"{path} is not a file. Give --keywords a text file, with a keyword on each line.")
    if not encoding and os.path.isfile(path):
        with open(path, "rb") as file:
            encoding = "utf-16" if file.read(2) in (b"\xff\xfe", b"\xfe\xff") else None
    return Document("", path, encoding).text(MAX_BYTES)


def _plain_lines(text: str) -> Iterator[_Line]:
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        line = _COMMENT.sub("", line.replace("\xa0", " ")).rstrip("\t ,;\x1a")
        if line.strip():
            yield _Line(number, line)


def _csv_lines(text: str, delimiter: str, source: str) -> Iterator[_Line]:
    reader = csv.reader(io.StringIO(text), delimiter=delimiter)
    try:
        rows = [(reader.line_num, row) for row in reader if any(map(str.strip, row))]
    except csv.Error as error:
        raise UserError(f"{source}, line {reader.line_num}: {error}. Export it again.") from error
    start = next((at for at, (_, row) in enumerate(rows) if "include on export" in row[0].lower()), 0)
    has_more_columns = (
        len(rows[start][1]) > 5
    )  # Otherwise further cells are of a keyword that lacks its quotes.
    for number, row in rows[start + 1 :]:
        options = [cell.strip().upper() for cell in row[:4]]
        keyword = delimiter.join(row[4 : 5 if has_more_columns else None]).rstrip(f"{delimiter} ")
        if not keyword.strip() or not set(options) <= {"Y", "N", ""}:
            raise UserError(
                f"{source}, line {number}: expected four options, each Y or N, and a keyword. Export it again."
            )
        yield _Line(number, keyword, options[0] != "N", options[1] != "N", options[3] == "Y")


def _parted_at_commas(lines: list[_Line], source: str) -> list[_Line]:
    """One line may list several keywords, as a keyword box does. Many such lines are a table."""
    if len(lines) == 1:
        parts = re.split("[,;]", lines[0].text)
        return [_Line(lines[0].number, part.strip()) for part in parts if part.strip()]
    listing_several = [line for line in lines if re.search("[,;]", line.text)]
    if 2 * len(listing_several) > len(lines):
        raise UserError(
            f"{source} looks like a table: most lines hold a comma or a semicolon, as line "
            f"{listing_several[0].number} does. Put one keyword on each line. Labels of images go to --examples."
        )
    return lines


def _tree(lines: Sequence[_Line], source: str) -> list[_Node]:
    """The nodes that have a line of their own, in the order of those lines."""
    uses_tabs = any(line.text.lstrip(" ").startswith("\t") for line in lines)
    root = _Node((), "")
    nodes: list[_Node] = []
    open_parents = [(-1, root)]  # Each with its indentation.
    for line in lines:
        try:
            indent, text = _indent(line.text, uses_tabs), _unquoted(_BULLET.sub("", line.text.strip()))
            if "\t" in text:
                raise UserError("a tab follows a keyword. Put each keyword on a line of its own.")
            if text.startswith("{") and text.endswith("}"):
                _add_synonym(open_parents, indent, text)
                continue
            while open_parents[-1][0] >= indent:
                open_parents.pop()
            node = _add(open_parents[-1][1], text)
        except UserError as error:
            raise UserError(f"{source}, line {line.number}: {error}") from error
        node.is_heading |= not line.is_exported
        if node.line is None:
            node.line = line
            nodes.append(node)
        open_parents.append((indent, node))
    return nodes


def _indent(line: str, uses_tabs: bool) -> int:
    """One stray space is no indentation."""
    margin = line[: len(line) - len(line.lstrip())]
    if not uses_tabs:
        return len(margin) // 2
    if "  " in margin:
        raise UserError("it is indented with spaces, and other lines with tabs. Use one or the other.")
    return margin.count("\t")


def _unquoted(text: str) -> str:
    """Spreadsheets put quotes around a cell that holds a comma or a quote."""
    return text[1:-1].replace('""', '"').strip() if re.fullmatch(r'"(?:[^"]|"")+"', text) else text


def _add(parent: _Node, text: str) -> _Node:
    node = parent
    for level in filter(None, map(str.strip, _LEVELS.split(text))):
        is_heading = level.startswith("[") and level.endswith("]")
        node = node.child(labels.clean_name(level[1:-1] if is_heading else level))
        node.is_heading |= is_heading
    if node is parent:
        raise UserError(f"{text!r} is no keyword. Delete the line.")
    labels.clean_name(node.path)
    return node


def _add_synonym(open_parents: Sequence[tuple[int, _Node]], indent: int, text: str) -> None:
    """It belongs to the keyword that it is indented under or, with no indentation, to the one before it."""
    owners = [node for depth, node in open_parents[1:] if depth < indent] or [open_parents[-1][1]]
    if not owners[-1].levels:
        raise UserError(f"the synonym {text} follows no keyword. Put it below one.")
    if text[1:-1].strip():
        owners[-1].synonyms.append(labels.clean_name(text[1:-1]))


def _keyword(node: _Node) -> Keyword:
    exports_parents = not node.line or node.line.exports_parents
    unexported = [parent.name for parent in node.levels[:-1] if parent.is_heading or not exports_parents]
    return Keyword(node.path, tuple(node.synonyms[: labels.MAX_SYNONYMS]), tuple(unexported))
