"""Writes a result file in place of an earlier one, and never in place of a user's own work.

A file is replaced only if laso wrote exactly that content, which the cache remembers. One that laso wrote and
someone may since have edited is kept under another name. Any other is refused.
"""

import contextlib
import glob
import hashlib
import io
import itertools
import os
import pathlib
import re
from collections.abc import Collection, Iterator
from typing import TextIO

from laso_tf import progress, storage
from laso_tf.errors import UserError


def check(path: str, signatures: Collection[bytes]) -> None:
    """Refuses, before the work is done, a file whose start matches none of these patterns."""
    if storage.is_remote(path):
        raise UserError(f"{path} is not on this machine. Write to a local file, and copy it.")
    if not os.path.exists(path):
        return
    if os.path.isfile(path):
        with open(path, "rb") as file:
            start = file.read(1 << 16)
        if not start or any(re.match(signature, start) for signature in signatures):
            return
    raise UserError(f"{path} exists, and is not an earlier result of this command. Choose another name.")


@contextlib.contextmanager
def writing(path: str, cache_folder: str) -> Iterator[TextIO]:
    """The file appears whole or not at all. Call `check` first."""
    path = os.path.realpath(path) if os.path.islink(path) else path
    with storage.replacing(path) as file:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        try:
            yield text
        finally:
            text.detach()
        file.flush()
        record = _record(file.name, cache_folder)
        record.parent.mkdir(parents=True, exist_ok=True)
        record.touch()
        if os.path.isfile(path) and os.path.getsize(path) and not _record(path, cache_folder).exists():
            backup = next(name for n in itertools.count(1) if not os.path.exists(name := f"{path}.{n}.bak"))
            os.replace(path, backup)
            progress.note(f"{path} may have been edited since laso wrote it, so it is kept as {backup}.")
    for abandoned in glob.glob(f"{glob.escape(path)}.{'[0-9a-f]' * 8}.partial"):  # By a run that was killed.
        os.remove(abandoned)


def _record(path: str, cache_folder: str) -> pathlib.Path:
    with open(path, "rb") as file:
        return pathlib.Path(cache_folder, "written", hashlib.file_digest(file, "sha256").hexdigest())
