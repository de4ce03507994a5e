"""The feature store: one SQLite file, keyed by backbone and image content. It is safe to delete.

Every row has a checksum, and one that fails it counts as missing. A file that SQLite finds damaged is begun anew.
"""

import contextlib
import os
import sqlite3
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, TypeVar

import google_crc32c
import numpy as np
import platformdirs

from laso_tf import progress, storage
from laso_tf.data import images as image_files
from laso_tf.data.decoders.formats import IsVideo
from laso_tf.data.identity import picture_digest
from laso_tf.data.refs import ImageRef, file_key
from laso_tf.embeddings import DEFAULT_MAX_GB, ENGINES, codec
from laso_tf.errors import UserError

Outputs = dict[str, np.ndarray]
"""One image's features by name, each (rows, width)."""
BYTES = "bytes"
"""The name of an output that is kept as it is, in uint8."""
_Value = TypeVar("_Value")

# It covers `picture_digest`, `data.images.load` and `codec` too: raise it when their results change.
_VERSION = 4
_QUANTIZED = "patches"
_DAMAGED = "damaged:"  # With the cause, it stands for the digest of a video that cannot be read.
_KEYS_AT_ONCE = 512  # Older SQLite takes 999 parameters.
_SCHEMA = """
PRAGMA auto_vacuum = FULL;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA foreign_keys = ON;
CREATE TABLE IF NOT EXISTS files (path BLOB PRIMARY KEY, stamp TEXT, digest TEXT, checksum INTEGER) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS entries (
    id INTEGER PRIMARY KEY, backbone TEXT, digest TEXT, used REAL, UNIQUE (backbone, digest));
CREATE TABLE IF NOT EXISTS arrays (
    entry INTEGER REFERENCES entries ON DELETE CASCADE, output TEXT, width INTEGER, checksum INTEGER, data BLOB,
    UNIQUE (entry, output));
"""


def default_folder() -> str:
    return os.environ.get("LASO_CACHE_DIR") or platformdirs.user_cache_dir("laso_tf")


def rounded(output: str, array: np.ndarray) -> np.ndarray:
    """The values that the store would give back for these, in float16, which holds them exactly."""
    if output == _QUANTIZED:
        array = codec.decode(codec.encode(array), array.shape[-1])
    return array.astype(np.float16)


class FeatureStore:
    """Features that outlive the process: `patches` quantized, the rest in float16. Threads and processes may share one.

    Args:
        folder: where it lives; the user's cache folder by default.
        max_gb: past this size, the features used longest ago are dropped.
        engine: how missing features are computed: `auto`, `int8`, `openvino` or `tensorflow`.
    """

    def __init__(self, folder: str | None = None, max_gb: float = DEFAULT_MAX_GB, engine: str = "auto"):
        if engine not in ENGINES:
            raise UserError(f"There is no engine {engine!r}. Choose from {', '.join(ENGINES)}.")
        self.folder = os.path.abspath(folder or default_folder())
        self.engine = engine
        # For a store of the same settings elsewhere. With no folder given, each machine has its own default.
        self.options: dict[str, Any] = {
            "cache_dir": folder and self.folder,
            "cache_gb": max_gb,
            "engine": engine,
        }
        self._path = self._file(_VERSION)
        self._max_bytes = max_gb * 1e9
        self._opened = time.time()
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None
        self._inode, self._overflowed = 0, False

    def __reduce__(self) -> tuple[Any, ...]:
        return FeatureStore, (self.folder, self._max_bytes / 1e9, self.engine)

    def digests(self, images: Sequence[ImageRef]) -> list[str | Exception]:
        """Each image's digest, or why it has none. A file whose size and times are known is not read."""
        paths = {
            image.path: os.fsencode(image.path if os.path.isabs(image.path) else os.path.abspath(image.path))
            for image in images
            if not image.digest
        }
        query = "SELECT path, stamp, digest, checksum FROM files WHERE path IN ({})"
        rows = self._transact(lambda db: list(_rows(db, query, [*paths.values()]))) if paths else []
        known = {
            row[:2]: row[2] for row in rows if isinstance(row[0], bytes) and row[3] == _checksum(*row[:3])
        }
        digests: list[str | Exception] = []
        learned = []
        for image in images:
            if image.digest:
                digests.append(image.digest)
                continue
            try:
                status = os.stat(path := paths[image.path])
                stamp = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
                if not (digest := known.get((path, stamp))):
                    digest = _digest(image)
                    learned.append((path, stamp, digest, _checksum(path, stamp, digest)))
                cause = digest.partition(_DAMAGED)[2]
                digests.append(image_files.BadImage(cause) if cause else digest)
            except (OSError, image_files.BadImage) as error:
                digests.append(error)
        if learned:
            self._transact(
                lambda db: db.executemany("INSERT OR REPLACE INTO files VALUES (?, ?, ?, ?)", learned)
            )
        return digests

    def last_seen(self, digests: Iterable[str]) -> list[str]:
        """The paths of the files that held these pictures when they were last read. They may have changed since."""
        query, wanted = "SELECT path FROM files WHERE digest IN ({})", list(digests)
        rows = self._transact(lambda db: list(_rows(db, query, wanted)))
        return [os.fsdecode(path) for (path,) in rows if isinstance(path, bytes)]

    def refuse_changed(self, image: ImageRef) -> None:
        """Raises `BadImage` unless its file still holds this picture, or this frame's clip."""
        if self.digests([ImageRef(image.name, image.path)]) != [file_key(str(image.digest))]:
            raise image_files.BadImage("it changed while it was in use")

    def get(
        self, backbone: str, digests: Iterable[str], outputs: Sequence[str], decode: bool = True
    ) -> dict[str, Outputs]:
        """`{digest: {output: (rows, width) array}}`, for the digests that have all those outputs stored.

        `patches` come in float32, or without `decode` as the bytes of `codec.encode`.
        """
        query = (
            "SELECT id, used, digest, output, width, checksum, data FROM entries JOIN arrays ON entry = id "
            f"WHERE digest IN ({{}}) AND backbone = ? AND output IN ({_places(outputs)})"
        )
        wanted = list(digests)

        def read(db: sqlite3.Connection) -> dict[str, Outputs]:
            found: dict[str, Outputs] = {digest: {} for digest in wanted}
            stale = set()
            for entry, used, digest, name, width, checksum, data in _rows(
                db, query, wanted, backbone, *outputs
            ):
                is_whole = isinstance(data, bytes) and checksum == _checksum(
                    data, backbone, digest, name, width
                )
                if is_whole and digest in found:
                    found[digest][name] = _unpack(name, width, data, decode)
                    if not (isinstance(used, float) and used >= self._opened):
                        stale.add(entry)
            db.executemany("UPDATE entries SET used = ? WHERE id = ?", [(time.time(), e) for e in stale])
            return {digest: arrays for digest, arrays in found.items() if len(arrays) == len(outputs)}

        return self._transact(read)

    def put(self, backbone: str, features: Mapping[str, Mapping[str, np.ndarray]]) -> None:
        """Stores `{digest: {output: array}}`, all or none, and then keeps to the size cap."""
        packed = {
            digest: [(name, array.shape[-1], _pack(name, array)) for name, array in outputs.items()]
            for digest, outputs in features.items()
        }

        def write(db: sqlite3.Connection) -> None:
            for digest, arrays in packed.items():
                entry = db.execute(
                    "INSERT OR REPLACE INTO entries VALUES (NULL, ?, ?, ?)", (backbone, digest, time.time())
                ).lastrowid
                rows = [
                    (entry, name, width, _checksum(data, backbone, digest, name, width), data)
                    for name, width, data in arrays
                ]
                db.executemany("INSERT INTO arrays VALUES (?, ?, ?, ?, ?)", rows)
            self._evict(db)

        self._transact(write)

    def _evict(self, db: sqlite3.Connection) -> None:
        (size,) = db.execute(
            "SELECT page_count * page_size FROM pragma_page_count, pragma_page_size"
        ).fetchone()
        if size <= self._max_bytes:
            return
        excess, oldest = size - 0.9 * self._max_bytes, []
        for entry, used in db.execute("SELECT id, used FROM entries ORDER BY used").fetchall():
            if excess <= 0:
                break
            if isinstance(used, float) and used >= self._opened and not self._overflowed:
                self._overflowed = True
                progress.note(
                    f"These images' features do not fit in the store's {self._max_bytes / 1e9:g} GB, so they will be "
                    "computed again when they are next needed. Raise --cache_gb to keep them."
                )
            excess -= db.execute(
                "SELECT total(length(data)) FROM arrays WHERE entry = ?", (entry,)
            ).fetchone()[0]
            oldest.append((entry,))
        db.executemany("DELETE FROM entries WHERE id = ?", oldest)
        db.execute("DELETE FROM files WHERE digest NOT IN (SELECT digest FROM entries)")

    def _transact(self, work: Callable[[sqlite3.Connection], _Value]) -> _Value:
        with self._lock:
            try:
                try:
                    with self._connect() as db:
                        return work(db)
                except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
                    if not _is_damage(error):
                        raise
                    self._begin_anew()
                with self._connect() as db:
                    return work(db)
            except sqlite3.DatabaseError as error:
                raise UserError(
                    f"The feature store {self._path} failed: {error}. It is safe to delete, and --cache_dir moves it."
                ) from error

    def _connect(self) -> sqlite3.Connection:
        if self._connection is None:
            os.makedirs(self.folder, mode=0o700, exist_ok=True)
            with storage.locked(self._path, wait=True):  # A change of journal mode does not wait its turn.
                for version in range(1, _VERSION):
                    _remove(self._file(version))
                # It holds the photos' paths and embeddings. SQLite gives its other files the same mode.
                # An existing file must not be opened: closing it would drop this process's SQLite locks.
                with contextlib.suppress(FileExistsError):
                    os.close(os.open(self._path, os.O_CREAT | os.O_EXCL, 0o600))
                self._connection = sqlite3.connect(self._path, timeout=600, check_same_thread=False)
                self._connection.text_factory = lambda text: text.decode(errors="replace")
                self._inode = os.stat(self._path).st_ino
                self._connection.executescript(_SCHEMA)
        return self._connection

    def _begin_anew(self) -> None:
        progress.note(f"The feature store {self._path} is damaged, so its features will be computed again.")
        assert self._connection
        with storage.locked(self._path, wait=True):
            # Another process may have put a new file there already.
            is_ours = os.path.exists(self._path) and os.stat(self._path).st_ino == self._inode
            self._connection.close()
            self._connection = None
            if is_ours:
                _remove(self._path)

    def _file(self, version: int) -> str:
        return os.path.join(self.folder, f"features-v{version}.sqlite")


def _digest(image: ImageRef) -> str:
    with contextlib.suppress(IsVideo):
        return picture_digest(image_files.read(image))
    from laso_tf.data.video import reading

    try:
        return reading.digest(image.path)
    except image_files.BadImage as error:
        return f"{_DAMAGED}{error}"


def _rows(db: sqlite3.Connection, query: str, keys: Sequence[Any], *others: Any) -> Iterator[Any]:
    """Of a query whose `{}` stands for the keys, before its other parameters."""
    for start in range(0, len(keys), _KEYS_AT_ONCE):
        some = keys[start : start + _KEYS_AT_ONCE]
        yield from db.execute(query.format(_places(some)), (*some, *others))


def _places(values: Sequence[Any]) -> str:
    return ", ".join("?" * len(values))


def _pack(output: str, array: np.ndarray) -> bytes:
    if output == BYTES:
        return array.tobytes()
    return (codec.encode(array) if output == _QUANTIZED else array.astype("<f2")).tobytes()


def _unpack(output: str, width: int, data: bytes, decode: bool) -> np.ndarray:
    if output != _QUANTIZED:
        return np.frombuffer(data, np.uint8 if output == BYTES else "<f2").reshape(-1, width)
    codes = np.frombuffer(data, np.uint8).reshape(-1, codec.length(width))
    return codec.decode(codes, width) if decode else codes


def _checksum(data: bytes, *keys: Any) -> int:
    """It covers the keys, so that a damaged index cannot give one image another's features."""
    return int(google_crc32c.extend(google_crc32c.value(data), ascii(keys).encode()))


def _is_damage(error: Exception) -> bool:
    """A damaged schema or index shows as an error of SQL, a broken constraint, or a message that is not UTF-8."""
    codes = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)
    return isinstance(error, UnicodeDecodeError) or getattr(error, "sqlite_errorcode", 0) & 0xFF in codes


def _remove(database: str) -> None:
    for suffix in ("-wal", "-shm", ".lock", ""):
        with contextlib.suppress(FileNotFoundError):
            os.remove(database + suffix)
