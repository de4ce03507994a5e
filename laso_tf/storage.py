"""Whole-or-nothing writes and versioned JSON, on local disks and in buckets.

Paths are strings, because `pathlib` would turn `gs://bucket` into `gs:/bucket`.
"""

import contextlib
import json
import os
import uuid
from collections.abc import Iterator
from typing import IO, Any

from laso_tf.errors import UserError


def is_remote(path: str) -> bool:
    return "://" in path


def gfile() -> Any:
    """`tf.io.gfile`, imported on first use: TensorFlow takes seconds to load, and local files need none."""
    import tensorflow as tf

    return tf.io.gfile


def absolute(path: str) -> str:
    return path.rstrip("/") if is_remote(path) else os.path.abspath(path)


def exists(path: str) -> bool:
    return bool(gfile().exists(path)) if is_remote(path) else os.path.exists(path)


def open_file(path: str, mode: str = "rb") -> IO[bytes]:
    return gfile().GFile(path, mode) if is_remote(path) else open(path, mode)


def read_bytes(path: str) -> bytes:
    with open_file(path) as file:
        return file.read()


def write_bytes(path: str, content: bytes) -> None:
    """Writes a file, and its folders, so that a reader or a crash finds the old content or the new."""
    if is_remote(path):
        partial = _partial_name(path)
        gfile().makedirs(os.path.dirname(path))
        with open_file(partial, "wb") as file:
            file.write(content)
        gfile().rename(partial, path, overwrite=True)
        return
    with replacing(path) as file:
        file.write(content)


@contextlib.contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """Opens a local file that takes the place of `path` only once it is whole and on disk."""
    os.makedirs(os.path.dirname(os.path.abspath(path)), exist_ok=True)
    partial = _partial_name(path)
    try:
        with open(partial, "wb") as file:
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(partial, path)
    finally:
        with contextlib.suppress(FileNotFoundError):
            os.remove(partial)


def _partial_name(path: str) -> str:
    return f"{path}.{uuid.uuid4().hex[:8]}.partial"


def write_json(path: str, content: Any) -> None:
    write_bytes(path, (json.dumps(content, indent=1, ensure_ascii=False, allow_nan=False) + "\n").encode())


def read_json(path: str) -> Any:
    try:
        return json.loads(read_bytes(path))
    except (ValueError, RecursionError) as error:
        raise UserError(f"{path} is not valid JSON ({error}). Restore it, or make it again.") from error


def read_versioned(path: str, version: int) -> dict[str, Any]:
    """Reads one of our JSON files, refusing a `format_version` later than `version`."""
    content = read_json(path)
    if not isinstance(content, dict) or not isinstance(content.get("format_version"), int):
        raise UserError(f"{path} has no format_version, so laso did not write it. Check the path.")
    if content["format_version"] > version:
        raise UserError(
            f"{path} has format version {content['format_version']}, and this laso reads up to {version}. "
            "Upgrade laso."
        )
    return content
