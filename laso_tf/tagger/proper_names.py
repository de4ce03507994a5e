"""Keywords that say nothing of what a picture looks like: people, places, dates, workflow marks and headings.

A text tower gives any words a meaning, so `People|Anna` would be put on every woman. The rules here go by a
keyword's path alone. Their words, in words/not_pictured.txt, are model-written.
"""

import enum
import functools
import re
from collections.abc import Callable, Iterable, Sequence

from laso_tf.backbones import vocabulary
from laso_tf.backbones.text_models import WORDS
from laso_tf.tagger.relations import SEPARATOR, path_of

_YEAR = r"(?:1[89]|20)\d\d"
_DATE = re.compile(rf"{_YEAR}(?:s|(?: \d\d?){{1,2}}|\d{{4}})?|(?:\d\d? ){{1,2}}{_YEAR}|{_YEAR}年.*")
_HAS_YEAR = re.compile(rf"^{_YEAR} | {_YEAR}$")
_RATING = re.compile(r"[0-5] ?stars?|\d+|[★☆*]+")

Translate = Callable[[Sequence[str]], Sequence[str | None]]
"""Gives the word of the English vocabulary that each name means, where there is one."""


class Reason(enum.StrEnum):
    PERSON = "person"
    PLACE = "place"
    DATE = "date"
    WORKFLOW = "workflow"
    HEADING = "heading"


def reasons(paths: Iterable[str], translate: Translate | None = None) -> dict[str, Reason]:
    """For those of a collection's keywords that cannot be learned from their names.

    In another language than English, it takes `translate` to tell `Orte|Strand` from `Orte|Rom`.
    """
    levels = {path: path_of(path) for path in paths}
    parents = {path[:depth] for path in levels.values() for depth in range(1, len(path))}
    found = {path: _reason(path, is_parent=levels[path] in parents) for path in levels if levels[path]}
    names = [path for path, reason in found.items() if reason in (Reason.PERSON, Reason.PLACE)]
    if translate and names:
        for path, word in zip(names, translate([levels[path][-1] for path in names]), strict=True):
            if word:
                found[path] = _reason(SEPARATOR.join([*levels[path][:-1], word]), is_parent=False)
    return {path: reason for path, reason in found.items() if reason}


def _reason(path: str, is_parent: bool) -> Reason | None:
    *parents, leaf = map(_plain, path_of(path))
    words = path.rpartition(SEPARATOR)[2].split() or [""]
    is_capitalised = not words[0][:1].islower()
    is_sentence_case = is_capitalised and words[-1].islower()  # As `City street` is, and `New York` is not.
    is_common = is_sentence_case or _is_common(leaf)

    def is_under(kind: str) -> bool:
        return not _lists()[kind].isdisjoint(parents)

    if _DATE.fullmatch(leaf) or _HAS_YEAR.search(leaf):
        return Reason.DATE
    if parents and parents[0] in _lists()["workflow"]:
        return Reason.WORKFLOW
    if is_under("people") and (leaf in _lists()["first names"] or not is_common):
        return Reason.PERSON
    if is_parent and any(leaf in _lists()[kind] for kind in ("headings", "places", "dates", "workflow")):
        return Reason.HEADING
    if is_parent and leaf in _lists()["people"] and not is_common:
        return Reason.HEADING
    if (leaf in _lists()["workflow words"] and not _is_common(leaf)) or _RATING.fullmatch(leaf or path):
        return Reason.WORKFLOW
    if is_common:
        return None
    if leaf in _lists()["months"] or is_under("dates"):
        return Reason.DATE
    if is_capitalised and (leaf in _lists()["countries"] or any(map(_heads_places, parents))):
        return Reason.PLACE
    if _is_named_place(words):
        return Reason.PLACE
    return None


def bare_names(paths: Sequence[str]) -> list[str]:
    """Those that are written like a name, as `Sarah` is, and have neither a parent nor a child to tell by."""
    parents = {path_of(path)[0] for path in paths if len(path_of(path)) > 1}
    return [
        path
        for path in paths
        if path.istitle()
        and re.fullmatch(r"[^\W\d]+(?:[ -][^\W\d]+){0,2}", path)
        and path_of(path)[0] not in parents
        and not _is_common(_plain(path.casefold()))
    ]


def may_be_title(path: str) -> bool:
    """Whether it is written like the name of one event or site, as `Davis Cup` is, and no parent says what it is."""
    *parents, leaf = map(_plain, path_of(path))
    words = path.rpartition(SEPARATOR)[2].split()
    is_kind = any(_is_common(parent) and parent not in _lists()["headings"] for parent in parents)
    return sum(word[0].isupper() for word in words) > 1 and not (is_kind or _is_common(leaf))


def _is_named_place(words: list[str]) -> bool:
    """As `Baxter Street` and `Lake Tahoe` are, and `Train Station` is not."""
    if len(words) < 2 or not (words[0][0].isupper() and words[-1][0].isupper()):
        return False
    first, *_, last = map(str.casefold, words)
    is_site_last = last in _lists()["sites after a name"] and not _is_common(first)
    return is_site_last or (first in _lists()["sites before a name"] and not _is_common(last))


def _heads_places(level: str) -> bool:
    """As `Places` and `Dive sites` do."""
    return level.rpartition(" ")[2] in _lists()["places"]


def _plain(level: str) -> str:
    """Without the marks that people add to sort their keywords, as in `~WHO` and `01. Places #`."""
    return " ".join(re.findall(r"[^\W_]+", re.sub(r"^\d\d?[.)]? +(?=[^\W\d]{3})(?!stars?)", "", level)))


def _is_common(name: str) -> bool:
    """Whether the vocabulary has it, perhaps in the singular."""
    forms = {name, name.removesuffix("s"), name.removesuffix("es"), re.sub("ies$", "y", name)}
    return not forms.isdisjoint(_common_words())


@functools.cache
def _common_words() -> set[str]:
    return {"people", *map(_plain, vocabulary.listed()), *_lists()["common words"]}


@functools.cache
def _lists() -> dict[str, set[str]]:
    lines = (line.split(": ") for line in WORDS.joinpath("not_pictured.txt").read_text("utf-8").splitlines())
    return {kind: set(words.split(", ")) for kind, words in lines}
