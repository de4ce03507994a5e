"""Reads and validates the fields of the present request's JSON body."""

from typing import Any

import flask
from werkzeug import exceptions

MAX_ITEMS = 500
MAX_TEXT = 10_000
NUMBER = (int, float)


def body() -> dict[str, Any]:
    try:
        content = flask.request.get_json()
    except RecursionError as error:
        raise exceptions.BadRequest("The body is nested too deeply.") from error
    if not isinstance(content, dict):
        raise exceptions.BadRequest("The body must be a JSON object.")
    return content


def value(name: str, kind: type | tuple[type, ...], default: Any = None) -> Any:
    found = body().get(name, default)
    if not isinstance(found, kind):
        raise exceptions.BadRequest(f"`{name}` must be a {getattr(kind, '__name__', 'number')}.")
    return found


def text(name: str, default: str | None = None) -> str:
    found: str = value(name, str, default)
    if len(found) > MAX_TEXT:
        raise exceptions.BadRequest(f"`{name}` is longer than the limit of {MAX_TEXT:,} characters.")
    return found.encode(errors="replace").decode()


def optional_text(name: str) -> str | None:
    return None if body().get(name) is None else text(name)


def choice(name: str, choices: tuple[str, ...]) -> str:
    if (found := text(name)) not in choices:
        raise exceptions.BadRequest(f"`{name}` must be one of {', '.join(choices)}.")
    return found


def items(name: str, kind: type, most: int = MAX_ITEMS) -> list[Any]:
    found: list[Any] = value(name, list, [])
    if len(found) > most or not all(isinstance(item, kind) for item in found):
        raise exceptions.BadRequest(f"`{name}` lists up to {most} items.")
    return found
