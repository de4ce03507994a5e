"""The model-written word lists that a text is read with: the vocabulary, the languages, and their glossary."""

import csv
import dataclasses
import functools
import re
import tomllib
import unicodedata

from laso_tf.backbones.text_models import WORDS
from laso_tf.errors import UserError

ENGLISH = "en"


@dataclasses.dataclass(frozen=True)
class Language:
    """`words` are everyday ones, which mean the same in every language. `names` begin with the English one."""

    code: str
    names: tuple[str, ...]
    templates: tuple[str, ...]
    words: tuple[str, ...]


@functools.cache
def languages() -> dict[str, Language]:
    """By code."""
    entries = tomllib.loads(WORDS.joinpath("languages.toml").read_text("utf-8"))
    return {
        code: Language(code, tuple(each["names"]), tuple(each["templates"]), tuple(each["words"].split(", ")))
        for code, each in entries.items()
    }


def language_code(given: str) -> str:
    """From `de`, `de-AT`, `German` or `Deutsch`."""
    wanted = re.split(r"[-_]", str(given).strip().casefold())[0]
    for language in languages().values():
        if wanted in (language.code, *map(str.casefold, language.names)):
            return language.code
    raise UserError(
        f"{given!r} is not one of the languages {', '.join(languages())}. "
        "For names in another, leave out --language, and see how they were understood."
    )


def look_up(name: str, language: str) -> list[str]:
    """The English senses of a name in the glossary, which has about 600 everyday things."""
    return _glossary(language).get(_spelling(name), [])


@functools.cache
def _glossary(language: str) -> dict[str, list[str]]:
    lines = WORDS.joinpath("glossary.tsv").read_text("utf-8").splitlines()
    senses: dict[str, list[str]] = {}
    for row in csv.DictReader(lines, delimiter="\t"):
        for name in row[language].split(";"):
            senses.setdefault(_spelling(name), []).append(row[ENGLISH])
    return senses


def _spelling(name: str) -> str:
    """Case, hyphens and the kind of apostrophe do not count."""
    return " ".join(re.findall(r"\w+", unicodedata.normalize("NFKC", name).casefold()))


def listed() -> dict[str, float]:
    """Each word, with its topic's penalty."""
    lines = (line.split(": ") for line in WORDS.joinpath("vocabulary.txt").read_text("utf-8").splitlines())
    return {word: float(head.split()[0]) for head, words in lines for word in words.split(", ")}
