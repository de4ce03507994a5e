"""Locks, whole-or-nothing writes, the guard on outputs, and versioned JSON, on local disks and in buckets.

A command that writes holds `locked(path)`, calls `check_output` before its work, and writes through `replacing`
or `replacing_folder`. Their working files are hidden and named `.laso-*`. Those that a kill leaves are cleared
by the next writer.

Paths are strings, because `pathlib` would turn `gs://bucket` into `gs:/bucket`.
"""

import contextlib
import hashlib
import io
import json
import os
import re
import shutil
import stat
import tempfile
import threading
import unicodedata
import uuid
import zipfile
from collections.abc import Callable, Iterator, Mapping
from typing import IO, Any

import filelock
import numpy as np

from laso_tf import portable
from laso_tf.errors import UserError

_LOCK = re.compile(r"\.laso-[0-9a-f]{16}\.lock")
_ACL = "system.posix_acl_access"
_STAGING = ".laso-staging-"
_holders: dict[str, int] = {}  # The thread of this process that holds each lock file.


def is_remote(path: str) -> bool:
    return "://" in path


def gfile(path: str = "") -> Any:
    """`tf.io.gfile`, if it can reach `path`. TensorFlow takes seconds to load, and local files need none."""
    import tensorflow as tf

    scheme = path.partition("://")[0]
    if is_remote(path) and scheme not in tf.io.gfile.get_registered_schemes():
        raise UserError(
            f"{path}: this TensorFlow cannot reach {scheme}:// addresses. "
            "Use a local or mounted folder, or a gs:// bucket."
        )
    return tf.io.gfile


def absolute(path: str) -> str:
    return path.rstrip("/") if is_remote(path) else os.path.abspath(path)


def exists(path: str) -> bool:
    return bool(gfile(path).exists(path)) if is_remote(path) else os.path.exists(path)


def list_folder(path: str) -> list[str]:
    """The names in a folder, without the slash that buckets put after a subfolder's."""
    return [name.strip("/") for name in (gfile(path).listdir(path) if is_remote(path) else os.listdir(path))]


def open_file(path: str, mode: str = "rb") -> IO[bytes]:
    return gfile(path).GFile(path, mode) if is_remote(path) else portable.open_binary(path, mode)


def read_bytes(path: str) -> bytes:
    with open_file(path) as file:
        return file.read()


def write_bytes(path: str, content: bytes) -> None:
    with replacing(path) as file:
        file.write(content)


def check_output(path: str, is_ours: Callable[[str], bool], what: str, is_folder: bool | None = None) -> None:
    """Refuses, before the work, anything at `path` that is neither missing, empty nor `is_ours(path)`.

    `what` names what may be replaced, as in "a dataset". Hidden files do not count in a folder. With
    `is_folder`, a file where a folder is wanted is refused even if it is empty, and so is the reverse.
    """
    if not exists(path):
        return
    if found_folder := _is_folder(path):
        content = sorted(name for name in list_folder(path) if not name.startswith("."))
    elif is_remote(path) or os.path.isfile(path):
        with open_file(path) as file:
            content = [path] if file.read(1) else []
    else:
        raise UserError(f"{path} is a device or a pipe. Give the name of an ordinary file or folder.")
    if is_folder not in (None, found_folder):
        found, wanted = ("folder", "file") if found_folder else ("file", "folder")
        raise UserError(f"{path} exists, and is a {found}. Choose the name of a {wanted}.")
    if not content or is_ours(path):
        return
    if found_folder:
        raise UserError(
            f"{path} holds other files ({content[0]}), and is not {what}. Choose a new or empty folder."
        )
    raise UserError(f"{path} exists, and is not {what}. Choose another name.")


@contextlib.contextmanager
def locked(path: str, wait: bool = False) -> Iterator[None]:
    """Keeps other processes and threads from a file or folder, which need not exist yet.

    A second holder is refused at once, unless it will `wait`. The thread that holds a path may lock it again.
    The system frees the lock of a process that is killed, and what that left half done at `path`, or directly
    in it, is cleared here. Buckets have no locks.
    """
    real = os.path.realpath(path)
    lock_file = _lock_file(real)
    if is_remote(path) or _holders.get(lock_file) == threading.get_ident():
        yield
        return
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(_holding(lock_file, wait))
        except filelock.Timeout:
            raise UserError(
                f"Another command is writing {path}. Wait for it to end, and try again."
            ) from None
        except OSError as error:
            raise UserError(f"{path} cannot be written ({error.strerror}). Choose another place.") from error
        _holders[lock_file] = threading.get_ident()
        stack.callback(_holders.pop, lock_file)
        if os.path.isdir(real):
            _settle(real)
            clear_leftovers(real)
        yield


def is_locked_by_another(path: str) -> bool:
    """Whether another thread or process holds `locked(path)`, or was killed while it did."""
    lock_file = _lock_file(os.path.realpath(path))
    return _holders.get(lock_file) != threading.get_ident() and os.path.exists(lock_file)


def clear_leftovers(folder: str) -> None:
    """Removes what killed writers of the files in a local folder left there, and spares living writers."""
    for name in filter(_LOCK.fullmatch, os.listdir(folder)):
        with contextlib.suppress(OSError, UserError), _holding(os.path.join(folder, name), wait=False):
            pass


@contextlib.contextmanager
def replacing(path: str) -> Iterator[IO[bytes]]:
    """Opens a file, in folders made as needed, that takes the place of `path` only once it is whole.

    It keeps the old file's permissions and, where the system allows, its owner. A link at `path` is followed. It
    waits for any other holder of `locked(path)`.
    """
    if is_remote(path):
        partial = f"{path}.{uuid.uuid4().hex[:8]}.partial"
        _make_folder(os.path.dirname(path))
        try:
            with open_file(partial, "wb") as file:
                yield file
            move(partial, path)
        finally:
            _remove(partial)
        return
    with locked(path, wait=True):
        real = os.path.realpath(path)
        partial = _partial(_lock_file(real))
        try:
            with open(partial, "xb") as file:
                copy_permissions(real, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
            portable.replace(partial, real)
        finally:
            _remove(partial)


@contextlib.contextmanager
def replacing_folder(
    path: str, is_old: Callable[[str], bool] = lambda name: not name.startswith("."), marker: str = ""
) -> Iterator[str]:
    """Gives an empty folder to fill. Its content takes the place of `path`'s once the block has succeeded.

    A new local folder appears in one step. One that exists may be a mount point, and a bucket cannot rename
    folders, so there the entries are moved: those that `is_old` go, and the rest stay. The entry named `marker`
    is the first to leave and the last to arrive, so that no mixture looks whole. If the moves are cut short,
    the next holder of the lock finishes or undoes them.
    """
    with locked(path):
        if not is_remote(path) and not exists(path):
            real = os.path.realpath(path)
            partial = _partial(_lock_file(real))
            try:
                os.mkdir(partial)
                yield partial
                portable.replace(partial, real)
            finally:
                _remove(partial)
            return
        staging = os.path.join(path, _STAGING + uuid.uuid4().hex[:8])
        new, old = os.path.join(staging, "new"), os.path.join(staging, "old")
        try:
            _settle(path)
            _make_folder(new)
            _make_folder(old)
            write_bytes(os.path.join(staging, "writing"), marker.encode())
            yield new
            # In a bucket, a later writer has taken this one for dead and cleared its folder.
            if not exists(os.path.join(staging, "writing")):
                raise UserError(f"Another command is writing {path}. Wait for it to end, and try again.")
            arriving = set(list_folder(new))
            for name in sorted(list_folder(path), key=lambda name: name != marker):
                if name in arriving or (is_old(name) and not name.startswith(".laso-")):
                    move(os.path.join(path, name), os.path.join(old, name))
            move(os.path.join(staging, "writing"), os.path.join(staging, "ready"))
        finally:
            if exists(staging):
                _settle_one(staging)


def _settle(folder: str) -> None:
    for name in list_folder(folder) if exists(folder) else ():
        if name.startswith(_STAGING):
            _settle_one(os.path.join(folder, name))


def _settle_one(staging: str) -> None:
    """Ends a `replacing_folder`: moves the new entries in if they are ready, and otherwise the old ones back."""
    for state, part in (("ready", "new"), ("writing", "old")):
        flag, source = os.path.join(staging, state), os.path.join(staging, part)
        if exists(flag) and exists(source):
            marker = read_bytes(flag).decode()
            for name in sorted(list_folder(source), key=lambda name: name == marker):
                move(os.path.join(source, name), os.path.join(os.path.dirname(staging), name))
    _remove(staging)


def _lock_file(real: str) -> str:
    """Beside the path, so that it is the same before and after the path is made. Inside, if it cannot be."""
    parent, name = os.path.split(real)
    if os.path.isdir(real) and (os.path.ismount(real) or not os.access(parent, os.W_OK)):
        parent, name = real, ""
    name = unicodedata.normalize("NFD", name).casefold()  # Many disks take such spellings for one name.
    return os.path.join(parent, f".laso-{hashlib.sha256(os.fsencode(name)).hexdigest()[:16]}.lock")


def _partial(lock_file: str) -> str:
    return lock_file.removesuffix(".lock") + ".partial"


@contextlib.contextmanager
def _holding(lock_file: str, wait: bool) -> Iterator[None]:
    """Holds a lock file, which is removed afterwards, and clears the partial file of its last holder."""
    os.makedirs(os.path.dirname(lock_file), exist_ok=True)
    # A lock file that a kill leaves behind must not shut out the other users of a shared folder.
    lock = filelock.FileLock(lock_file, mode=0o666, thread_local=False)
    lock.acquire(blocking=wait)  # It starts again if the last holder removes the file meanwhile.
    try:
        _remove(_partial(lock_file))
        yield
    finally:
        with contextlib.suppress(OSError):
            os.remove(lock_file)
        lock.release()


def copy_permissions(old: str, new: str) -> None:
    """Gives `new` the group, owner, access control list and mode of `old`, as far as this user may.

    Where the group or the list cannot be given, the group gets no more than other users have.
    """
    if not os.path.exists(old):
        return
    status = os.stat(old)
    for owner, group in ((-1, status.st_gid), (status.st_uid, -1)) if hasattr(os, "chown") else ():
        with contextlib.suppress(OSError):
            os.chown(new, owner, group)
    mode = stat.S_IMODE(status.st_mode)
    if not _copy_acl(old, new) or os.stat(new).st_gid != status.st_gid:
        mode &= ~0o070 | (mode & 0o007) << 3
    with contextlib.suppress(OSError):
        os.chmod(new, mode)


def _copy_acl(old: str, new: str) -> bool:
    """With a POSIX list, the mode's group bits are its mask. Without the list they would be the group's rights."""
    if not hasattr(os, "getxattr"):
        return True
    with contextlib.suppress(OSError):
        os.removexattr(new, _ACL)  # Any that it got from its folder.
    try:
        acl = os.getxattr(old, _ACL)
    except OSError:
        return True
    try:
        os.setxattr(new, _ACL, acl)
    except OSError:
        return False
    return True


def _is_folder(path: str) -> bool:
    return bool(gfile(path).isdir(path)) if is_remote(path) else os.path.isdir(path)


def _make_folder(path: str) -> None:
    gfile(path).makedirs(path) if is_remote(path) else os.makedirs(path, exist_ok=True)


def _remove(path: str) -> None:
    if _is_folder(path):
        gfile(path).rmtree(path) if is_remote(path) else shutil.rmtree(path)
    elif exists(path):
        gfile(path).remove(path) if is_remote(path) else portable.remove(path)


def move(source: str, target: str) -> None:
    """Renames a file or folder, over any file that is there."""
    if not is_remote(source):
        portable.replace(source, target)
    elif _is_folder(source):
        _make_folder(target)
        for name in list_folder(source):
            move(os.path.join(source, name), os.path.join(target, name))
        _remove(source)
    else:
        gfile(source).rename(source, target, overwrite=True)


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
        gfile(path).copy(path, local)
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
