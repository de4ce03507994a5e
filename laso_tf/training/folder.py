"""Takes a run's folder for one process, and refuses one that belongs to another run."""

import contextlib
import dataclasses
import glob
import os
from collections.abc import Iterator

import filelock

from laso_tf import storage
from laso_tf.errors import UserError
from laso_tf.runs.config import RunConfig
from laso_tf.runs.run import MANIFEST, Run

_LOCK = ".lock"


def existing_run(path: str, config: RunConfig, fingerprint: str) -> Run | None:
    """The run to resume, if there is one. It must have the same flags and the same data."""
    if not storage.exists(os.path.join(path, MANIFEST)):
        if storage.exists(path) and (names := _foreign_files(path)):
            raise UserError(
                f"{path} holds other files ({names[0]}). Choose a new or empty folder as --output."
            )
        return None
    run = Run.open(path, unfinished=True)
    before, now = dataclasses.asdict(run.config), dataclasses.asdict(config)
    if changes := [
        f"--{name} was {before[name]}, not {now[name]}" for name in now if before[name] != now[name]
    ]:
        raise UserError(
            f"{path} holds a run with other flags: {'; '.join(changes)}. "
            "Repeat its flags to resume it, or choose a new --output."
        )
    if run.data["fingerprint"] != fingerprint:
        raise UserError(f"{path} holds a run on other data ({run.data['path']}). Choose a new --output.")
    return run


@contextlib.contextmanager
def locked(path: str) -> Iterator[None]:
    """Holds the folder until the process ends, however it ends. Buckets have no locks."""
    if storage.is_remote(path):
        yield
        return
    os.makedirs(path, exist_ok=True)
    lock = filelock.FileLock(os.path.join(path, _LOCK))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(
            f"Another process is training {path}. Wait for it, or choose a new --output."
        ) from None
    try:
        for pattern in ("run.json.*", "*.keras.*", "*.npz.*", "checkpoints/*"):  # Writes that were killed.
            for partial in glob.glob(os.path.join(glob.escape(path), pattern + ".partial")):
                os.remove(partial)
        yield
    finally:
        lock.release()


def _foreign_files(path: str) -> list[str]:
    return [name for name in storage.list_folder(path) if not name.startswith((".", MANIFEST))]
