"""Set expressions over names and words, such as `a.jpg - (b.jpg & c.jpg) + {snow}`.

`&` binds tighter than `|`, `+` and `-`, which go from left to right. A `-` or `+` inside a name belongs to it.
"""

import dataclasses
import re
from collections.abc import Callable, Iterator
from typing import NoReturn, TypeVar

from laso_tf.errors import UserError

MAX_TOKENS = 400
SIGNS = {
    "|": "union",
    "∪": "union",
    "+": "union",
    "&": "intersection",
    "∩": "intersection",
    "-": "subtraction",
    "−": "subtraction",
}

_TOKEN = re.compile(
    r"""(?P<sign>[-−+|∪&∩()])
    | \{(?P<words>[^{}]*)\}(?![^-−+|∪&∩()\s{])
    | "(?P<double>(?:[^"]|"")*)"(?!") | '(?P<single>(?:[^']|'')*)'(?!')
    | (?P<bare>(?!\{[^}]*$)[^\s"'|∪&∩−()][^\s|∪&∩−()]*)
    | (?P<unclosed>\S)""",
    re.VERBOSE,
)

Value = TypeVar("Value")


@dataclasses.dataclass(frozen=True)
class Words:
    """What stood between braces."""

    text: str


@dataclasses.dataclass(frozen=True)
class Operation:
    """`operation` is one of `labels.OPERATIONS`."""

    operation: str
    left: "Expression"
    right: "Expression"


Term = str | Words
Expression = Term | Operation


def parse(text: str) -> Expression:
    """A name with spaces or signs goes in either kind of quotes, and a doubled quote stands for one."""
    return _Parser(text).whole()


def names(expression: Expression) -> list[str]:
    """Each name once, from left to right."""
    return [term for term in _terms(expression) if isinstance(term, str)]


def words(expression: Expression) -> list[str]:
    """Each text in braces once, from left to right."""
    return [term.text for term in _terms(expression) if isinstance(term, Words)]


def evaluate(
    expression: Expression, value_of: Callable[[Term], Value], apply: Callable[[str, Value, Value], Value]
) -> Value:
    if not isinstance(expression, Operation):
        return value_of(expression)
    left, right = (evaluate(side, value_of, apply) for side in (expression.left, expression.right))
    return apply(expression.operation, left, right)


def _terms(expression: Expression) -> list[Term]:
    return evaluate(expression, lambda term: [term], lambda _, a, b: list(dict.fromkeys(a + b)))


@dataclasses.dataclass(frozen=True)
class _Token:
    """`kind` is an operation, a bracket, `term` or `end`."""

    kind: str
    position: int
    term: Term = ""


class _Parser:
    def __init__(self, text: str) -> None:
        self._text = text
        self._tokens = list(self._scan())[::-1]
        if len(self._tokens) > MAX_TOKENS:
            raise UserError(f"The query has more than the limit of {MAX_TOKENS} names and signs. Shorten it.")

    def whole(self) -> Expression:
        expression = self._sum()
        self._close("end")
        return expression

    def _sum(self) -> Expression:
        expression = self._product()
        while self._tokens[-1].kind in ("union", "subtraction"):
            expression = Operation(self._tokens.pop().kind, expression, self._product())
        return expression

    def _product(self) -> Expression:
        expression = self._operand()
        while self._tokens[-1].kind == "intersection":
            expression = Operation(self._tokens.pop().kind, expression, self._operand())
        return expression

    def _operand(self) -> Expression:
        token = self._tokens.pop()
        if token.kind == "term":
            return token.term
        if token.kind != "(":
            self._fail(token.position, "an image's name, {words} or `(` is missing")
        if self._text.count("(", 0, token.position) > MAX_TOKENS // 4:
            self._fail(token.position, f"there are more than the limit of {MAX_TOKENS // 4} brackets")
        expression = self._sum()
        self._close(")")
        return expression

    def _close(self, expected: str) -> None:
        token = self._tokens.pop()
        if token.kind != expected:
            causes = {")": "this `)` closes nothing", "end": "a `)` is missing"}
            between = (
                "`|`, `&` or `-` is missing. Put braces around words, and quotes around a name with spaces"
            )
            self._fail(token.position, causes.get(token.kind, between))

    def _scan(self) -> Iterator[_Token]:
        for match in _TOKEN.finditer(self._text):
            kind = str(match.lastgroup)
            if kind == "unclosed":
                self._fail(match.start(), f"this {'brace' if match[0] == '{' else 'quote'} is never closed")
            if kind == "sign":
                yield _Token(SIGNS.get(match[0], match[0]), match.start())
            elif kind == "words":
                if not match[kind].strip():
                    self._fail(match.start(), "these braces hold no words")
                yield _Token("term", match.start(), Words(" ".join(match[kind].split())))
            else:
                quote = match[0][0]
                yield _Token(
                    "term",
                    match.start(),
                    match[0] if kind == "bare" else match[kind].replace(2 * quote, quote),
                )
        yield _Token("end", len(self._text))

    def _fail(self, position: int, cause: str) -> NoReturn:
        line = re.sub(r"\s", " ", self._text)
        raise UserError(f"At character {position + 1} of the query, {cause}:\n  {line}\n  {' ' * position}^")
