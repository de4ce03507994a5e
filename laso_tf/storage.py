"""Whole-or-nothing writes and versioned JSON, on local disks and in buckets.

Paths are strings, because `pathlib` would turn `gs://bucket` into `gs:/bucket`.
"""

import contextlib
import io
import json
import os
import tempfile
import uuid
import zipfile
from collections.abc import Iterator, Mapping
from typing import IO, Any

import numpy as np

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


def list_folder(path: str) -> list[str]:
    """The names in a folder, without the slash that buckets put after a subfolder's."""
    return [name.strip("/") for name in (gfile().listdir(path) if is_remote(path) else os.listdir(path))]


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


def read_versioned(path: str, version: int, required: bool = True) -> dict[str, Any]:
    """Reads one of our JSON files, refusing a `format_version` later than `version`.

    A file that people also write themselves is read with `required=False`, and may leave the version out.
    """
    content = read_json(path)
    if isinstance(content, dict) and not required:
        content.setdefault("format_version", version)
    if not isinstance(content, dict) or not isinstance(content.get("format_version"), int):
        raise UserError(f"{path} has no format_version, so laso did not write it. Check the path.")
    if content["format_version"] > version:
        raise UserError(
            f"{path} has format version {content['format_version']}, and this laso reads up to {version}. "
            "Upgrade laso."
        )
    return content


@contextlib.contextmanager
def local_copy(path: str) -> Iterator[str]:
    """A local path with the content of `path`, for libraries that cannot read a bucket."""
    if not is_remote(path):
        yield path
        return
    with tempfile.TemporaryDirectory() as folder:
        local = os.path.join(folder, os.path.basename(path))
        gfile().copy(path, local)
        yield local


def write_arrays(path: str, arrays: Mapping[str, np.ndarray]) -> None:
    """Writes an `.npz` file, whole or not at all."""
    buffer = io.BytesIO()
    np.savez(buffer, allow_pickle=False, **arrays)
    write_bytes(path, buffer.getvalue())


def read_arrays(path: str) -> dict[str, np.ndarray]:
    try:
        with np.load(io.BytesIO(read_bytes(path))) as arrays:
            return dict(arrays)
    except (ValueError, EOFError, zipfile.BadZipFile) as error:
        raise UserError(f"{path} is damaged ({error}). Restore it, or make it again.") from error
