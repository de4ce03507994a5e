"""The SQLite file under a tagger's record: its schema, transactions, row checksums, and errors in plain words."""

import contextlib
import io
import sqlite3
import zipfile
from collections.abc import Iterator, Mapping
from typing import Any

import google_crc32c
import numpy as np

from laso_tf import portable
from laso_tf.errors import UserError

FORMAT_VERSION = 3
SCHEMA = f"""
CREATE TABLE actions (
    number INTEGER PRIMARY KEY, key TEXT UNIQUE, summary TEXT, time REAL, undoable INTEGER, on_page INTEGER,
    undone INTEGER, undone_after INTEGER);
CREATE TABLE settings (action INTEGER, owner TEXT, field TEXT, value TEXT, checksum INTEGER);
CREATE TABLE annotations (
    action INTEGER, label TEXT, answer TEXT, origin TEXT, held_out INTEGER, images TEXT, checksum INTEGER);
CREATE INDEX annotations_by_label ON annotations (label, origin);
CREATE TABLE images (number INTEGER PRIMARY KEY, digest TEXT UNIQUE, name BLOB);
CREATE TABLE aliases (stored TEXT PRIMARY KEY, digest TEXT);
CREATE TABLE features (
    backbone TEXT, digest TEXT, vector BLOB, channels INTEGER, patches BLOB, checksum INTEGER,
    UNIQUE (backbone, digest));
CREATE TABLE derived (key TEXT PRIMARY KEY, facts TEXT, checksum INTEGER, arrays BLOB);
PRAGMA user_version = {FORMAT_VERSION};
"""


class Damaged(sqlite3.DatabaseError):
    """Content that SQLite reads, but that laso cannot have written."""


class Database:
    """One connection, for one thread at a time. With no path it lives in memory, and starts empty."""

    def __init__(self, path: str | None = None) -> None:
        self.path = path
        address = portable.sqlite_uri(path) if path else "file::memory:"
        with self.explaining_errors():
            self.connection = sqlite3.connect(
                address, timeout=600, uri=True, isolation_level=None, check_same_thread=False
            )
            self.connection.text_factory = lambda text: text.decode(errors="replace")
            if not path:
                self.connection.executescript(SCHEMA)
        self.execute = self.connection.execute

    @property
    def version(self) -> int:
        with self.explaining_errors():
            return int(self.execute("PRAGMA user_version").fetchone()[0])

    @contextlib.contextmanager
    def transaction(self, write: bool) -> Iterator[None]:
        """Reads see one moment. Writes are all on disk when it ends, or none is."""
        with self.explaining_errors():
            self.execute("PRAGMA synchronous = EXTRA")
            self.execute("PRAGMA fullfsync = ON")  # On macOS, fsync alone leaves writes in the drive's cache.
            self.execute("PRAGMA secure_delete = ON")
            self.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            with self.connection:
                yield

    def insert(self, table: str, *values: Any, on_conflict: str = "ABORT") -> None:
        """Into a table whose last column is the checksum of the others."""
        places = ", ".join("?" * (len(values) + 1))
        self.execute(f"INSERT OR {on_conflict} INTO {table} VALUES ({places})", (*values, checksum(*values)))

    def checked(self, query: str, *parameters: Any) -> Iterator[list[Any]]:
        """The rows of a query whose last column is the checksum of the others, without that column."""
        for *values, expected in self.execute(query, parameters):
            if checksum(*values) != expected:
                raise Damaged("a row fails its checksum")
            yield values

    def copy_into(self, other: "Database") -> None:
        with self.explaining_errors(), other.explaining_errors():
            self.connection.backup(other.connection)

    def close(self) -> None:
        self.connection.close()

    @contextlib.contextmanager
    def explaining_errors(self) -> Iterator[None]:
        try:
            yield
        except (sqlite3.DatabaseError, UnicodeDecodeError) as error:
            is_sql_error = getattr(error, "sqlite_errorcode", 0) == sqlite3.SQLITE_ERROR  # A damaged schema.
            if isinstance(error, sqlite3.OperationalError) and not is_sql_error:
                raise UserError(f"{self.path}: {error}. Check the free space and the permissions.") from error
            raise UserError(
                f"{self.path} is damaged ({error}). Restore it from a copy, or teach into a new --output."
            ) from error


def checksum(*values: Any) -> int:
    crc = 0
    for value in values:
        crc = google_crc32c.extend(crc, value if isinstance(value, bytes) else ascii(value).encode())
    return crc


def pack_arrays(arrays: Mapping[str, np.ndarray]) -> bytes:
    packed = io.BytesIO()
    np.savez(packed, allow_pickle=False, **arrays)
    return packed.getvalue()


def unpack_arrays(content: bytes) -> dict[str, np.ndarray]:
    """The zip format has checksums of its own."""
    try:
        with zipfile.ZipFile(io.BytesIO(content)) as archive:
            return {name[:-4]: np.load(io.BytesIO(archive.read(name))) for name in archive.namelist()}
    except Exception as error:  # What zipfile raises depends on which byte is wrong.
        raise Damaged("its arrays cannot be read") from error
