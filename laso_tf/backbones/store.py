"""The feature store: one SQLite file, keyed by backbone and image content. It is safe to delete."""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Iterable, Iterator, Mapping, Sequence

import filelock
import numpy as np
import platformdirs

from laso_tf.backbones.options import DEFAULT_MAX_GB
from laso_tf.data import images as image_files
from laso_tf.data.refs import ImageRef, digest_of
from laso_tf.errors import UserError

_FILE = "features-v1.sqlite"  # The version covers `data.images.load` too: raise it when pixels change.
_SCHEMA = """
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA foreign_keys = ON;
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp TEXT, digest TEXT) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS entries (
    id INTEGER PRIMARY KEY, backbone TEXT, digest TEXT, used REAL, UNIQUE (backbone, digest));
CREATE TABLE IF NOT EXISTS arrays (
    entry INTEGER REFERENCES entries ON DELETE CASCADE, output TEXT, width INTEGER, data BLOB,
    UNIQUE (entry, output));
"""


def default_folder() -> str:
    return os.environ.get("LASO_CACHE_DIR") or platformdirs.user_cache_dir("laso_tf")


class FeatureStore:
    """Float16 features that outlive the process. Threads and processes may share one.

    Args:
        folder: where it lives; the user's cache folder by default.
        max_gb: past this size, the features used longest ago are dropped.
        engine: how missing features are computed: `auto`, `openvino` or `tensorflow`.
    """

    def __init__(self, folder: str | None = None, max_gb: float = DEFAULT_MAX_GB, engine: str = "auto"):
        self.folder = os.path.abspath(folder or default_folder())
        self.engine = engine
        self._max_bytes = max_gb * 1e9
        self._opened = time.time()
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def digests(self, images: Sequence[ImageRef]) -> list[str | Exception]:
        """Each image's digest, or why it has none. A file whose size and times are known is not read."""
        digests: list[str | Exception] = []
        learned = []
        for image in images:
            if image.digest:
                digests.append(image.digest)
                continue
            try:
                status, path = os.stat(image.path), os.fsencode(os.path.abspath(image.path))
                stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
                with self._transaction() as db:
                    query = "SELECT digest FROM files WHERE path = ? AND stamp = ?"
                    known = db.execute(query, (path, stamp)).fetchone()
                digest = known[0] if known else digest_of(image_files.read(image))
            except (OSError, image_files.BadImage) as error:
                digests.append(error)
                continue
            digests.append(digest)
            if not known:
                learned.append((path, stamp, digest))
        with self._transaction() as db:
            db.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?)", learned)
        return digests

    def get(
        self, backbone: str, digests: Iterable[str], outputs: Sequence[str]
    ) -> dict[str, dict[str, np.ndarray]]:
        """`{digest: {output: (rows, width) array}}`, for the digests that are stored."""
        query = (
            "SELECT id, used, output, width, data FROM entries JOIN arrays ON entry = id "
            f"WHERE backbone = ? AND digest = ? AND output IN ({', '.join('?' * len(outputs))})"
        )
        found: dict[str, dict[str, np.ndarray]] = {}
        stale = set()
        with self._transaction() as db:
            for digest in digests:
                for entry, used, output, width, data in db.execute(query, (backbone, digest, *outputs)):
                    found.setdefault(digest, {})[output] = np.frombuffer(data, "<f2").reshape(-1, width)
                    if used < self._opened:
                        stale.add(entry)
            db.executemany("UPDATE entries SET used = ? WHERE id = ?", [(time.time(), e) for e in stale])
        return found

    def put(self, backbone: str, features: Mapping[str, Mapping[str, np.ndarray]]) -> None:
        """Stores `{digest: {output: array}}`, all or none, and then keeps to the size cap."""
        with self._transaction() as db:
            for digest, outputs in features.items():
                entry = db.execute(
                    "INSERT OR IGNORE INTO entries VALUES (NULL, ?, ?, ?)", (backbone, digest, time.time())
                )
                if entry.rowcount:
                    rows = [
                        (entry.lastrowid, name, array.shape[-1], array.astype("<f2").tobytes())
                        for name, array in outputs.items()
                    ]
                    db.executemany("INSERT INTO arrays VALUES (?, ?, ?, ?)", rows)
            self._evict(db)

    def _evict(self, db: sqlite3.Connection) -> None:
        size = db.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        ).fetchone()[0]
        if size <= self._max_bytes:
            return
        excess, oldest = size - 0.9 * self._max_bytes, []
        for (entry,) in db.execute("SELECT id FROM entries ORDER BY used").fetchall():
            if excess <= 0:
                break
            excess -= db.execute(
                "SELECT total(length(data)) FROM arrays WHERE entry = ?", (entry,)
            ).fetchone()[0]
            oldest.append((entry,))
        db.executemany("DELETE FROM entries WHERE id = ?", oldest)
        db.execute("DELETE FROM files WHERE digest NOT IN (SELECT digest FROM entries)")

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        path = os.path.join(self.folder, _FILE)
        with self._lock:
            try:
                if self._connection is None:
                    os.makedirs(self.folder, mode=0o700, exist_ok=True)
                    connection = sqlite3.connect(path, timeout=600, check_same_thread=False)
                    # A change of journal mode does not wait its turn.
                    with filelock.FileLock(path + ".lock"):
                        connection.executescript(_SCHEMA)
                    self._connection = connection
                with self._connection:
                    yield self._connection
            except sqlite3.DatabaseError as error:
                raise UserError(
                    f"The feature store {path} failed: {error}. It is safe to delete, and --cache_dir moves it."
                ) from error
