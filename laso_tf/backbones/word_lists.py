"""The model-written word lists that a text is read with: the vocabulary, and each language's prompts and words."""

import dataclasses
import functools
import re
import tomllib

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


def listed() -> dict[str, float]:
    """Each word, with its topic's penalty."""
    lines = (line.split(": ") for line in WORDS.joinpath("vocabulary.txt").read_text("utf-8").splitlines())
    return {word: float(head.split()[0]) for head, words in lines for word in words.split(", ")}
