"""Paths as people type them."""

import os


def expanded(path: str | os.PathLike[str]) -> str:
    """With the home folder in place of a leading `~/`, which no shell expands in `--images=~/Pictures`.

    A name that only begins with the sign, such as `~draft.jpg`, stays as it is.
    """
    path = os.fspath(path)
    return os.path.expanduser(path) if path[:2] in ("~", "~/", f"~{os.sep}") else path
