"""Writes result files, and takes care when one replaces another.

A file is replaced only if laso wrote exactly that content, which the cache remembers. One that laso wrote and
someone may since have edited is kept under another name. Any other is refused.
"""

import contextlib
import hashlib
import io
import itertools
import os
import pathlib
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import IO, TextIO

from laso_tf import paths, progress, storage
from laso_tf.embeddings.store import default_folder
from laso_tf.errors import UserError
from laso_tf.tagger.prediction import Tags
from laso_tf.tagging import buckets, formats
from laso_tf.tagging.formats import Format

_WHAT = "an earlier result of this command"


def write_table(
    path: str | os.PathLike[str],
    labels: Sequence[str],
    tags: Iterable[Tags],
    format: Format | None = None,
    cache_folder: str | None = None,
) -> None:
    """Writes a file whole or not at all, in the format that its name says unless one is given."""
    path = paths.expanded(path)
    format = format or formats.choose(None, path)
    with storage.locked(path):
        check_table(path, format)
        with writing(path, cache_folder or default_folder()) as file:
            format.write(file, labels, tags)


def check_table(path: str, format: Format | None = None) -> None:
    """Only Parquet may go to a bucket."""
    if not (storage.is_remote(path) and format == formats.PARQUET):
        check(path, lambda path: any(known.recognises(path) for known in formats.FORMATS.values()))
    elif buckets.exists(path) and not formats.PARQUET.recognises(path):
        raise UserError(f"{buckets.without_secrets(path)} exists, and is not {_WHAT}. Choose another name.")


def check(path: str, is_ours: Callable[[str], bool]) -> None:
    """Refuses, before the work is done, a file that laso did not write."""
    if storage.is_remote(path):
        raise UserError(
            f"{buckets.without_secrets(path)} is not on this machine. Write to a local file, and copy it."
        )
    storage.check_output(path, is_ours, _WHAT, is_folder=False)


@contextlib.contextmanager
def writing(path: str, cache_folder: str) -> Iterator[TextIO]:
    """The file appears whole or not at all. Call `check` first. Binary content goes to its `buffer`."""
    with buckets.uploading(path) if storage.is_remote(path) else _replacing(path, cache_folder) as file:
        text = io.TextIOWrapper(file, "utf-8", "backslashreplace", newline="")
        try:
            yield text
        finally:
            text.detach()


@contextlib.contextmanager
def _replacing(path: str, cache_folder: str) -> Iterator[IO[bytes]]:
    path = os.path.realpath(path) if os.path.islink(path) else path
    with storage.replacing(path) as file:
        yield file
        file.flush()
        receipt = _receipt(file.name, cache_folder)
        receipt.parent.mkdir(parents=True, exist_ok=True)
        receipt.touch()
        if os.path.isfile(path) and os.path.getsize(path) and not _receipt(path, cache_folder).exists():
            backup = next(name for n in itertools.count(1) if not os.path.exists(name := f"{path}.{n}.bak"))
            storage.move(path, backup)
            progress.note(f"{path} may have been edited since laso wrote it, so it is kept as {backup}.")


def _receipt(path: str, cache_folder: str) -> pathlib.Path:
    with open(path, "rb") as file:
        return pathlib.Path(cache_folder, "written", hashlib.file_digest(file, "sha256").hexdigest())
