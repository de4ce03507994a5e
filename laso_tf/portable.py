"""Operations on local files that Windows would otherwise refuse, or answer differently.

There, a file cannot be replaced or removed while it is read-only, or while any program has it open. Virus scanners,
indexers and photo managers open each new file for a moment, so these wait for them.
"""

import contextlib
import os
import pathlib
import re
import stat
import sys
import time
from collections.abc import Callable, Iterator
from typing import IO, TypeVar

from laso_tf.errors import UserError

Result = TypeVar("Result")
_IS_WINDOWS = sys.platform == "win32"
_WAIT_FOR_READERS, _WAIT_FOR_RENAME, _PAUSE = 5.0, 0.1, 0.01  # Seconds.


def replace(source: str, target: str) -> None:
    with _changing(target, in_use=target if os.path.lexists(target) else source):
        _retrying(lambda: os.replace(source, target), _WAIT_FOR_READERS)


def remove(path: str) -> None:
    with _changing(path, in_use=path):
        _retrying(lambda: os.remove(path), _WAIT_FOR_READERS)


def open_binary(path: str, mode: str) -> IO[bytes]:
    """Windows refuses a file in the instant in which it is being replaced."""
    return _retrying(lambda: open(path, mode), _WAIT_FOR_RENAME)


def link_target(path: str) -> str:
    r"""As it was given when the link was made. Windows puts `\\?\` before a drive, and `\\?\UNC\` before a server."""
    return re.sub(r"^\\\\\?\\(UNC\\)?", lambda prefix: "\\\\" if prefix[1] else "", os.readlink(path))


def sqlite_uri(path: str) -> str:
    r"""SQLite refuses a host in a URI, so the server of `\\server\share` stays in the path."""
    uri = pathlib.Path(path).absolute().as_uri()
    return uri if uri.startswith("file:///") else uri.replace("file://", "file:////", 1)


def _retrying(operation: Callable[[], Result], seconds: float) -> Result:
    deadline = time.monotonic() + seconds
    while _IS_WINDOWS and time.monotonic() < deadline:
        with contextlib.suppress(PermissionError):
            return operation()
        time.sleep(_PAUSE)
    return operation()


@contextlib.contextmanager
def _changing(path: str, in_use: str) -> Iterator[None]:
    """On Windows, lifts a file's read-only flag for an operation, and blames its failure on `in_use`."""
    if not _IS_WINDOWS:
        yield
        return
    is_read_only = os.path.isfile(path) and not os.path.islink(path) and not os.access(path, os.W_OK)
    if is_read_only:
        os.chmod(path, stat.S_IWRITE)
    try:
        yield
    except PermissionError as error:
        if is_read_only:
            os.chmod(path, stat.S_IREAD)
        raise UserError(
            f"{in_use} is open in another program, or you may not change it. Close it there, and try again."
        ) from error
