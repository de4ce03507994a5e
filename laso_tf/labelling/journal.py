"""Every answer and every undo, in a SQLite file beside the tagger. A call returns once it is on disk."""

import contextlib
import dataclasses
import sqlite3
import threading
from collections.abc import Iterator, Sequence

from laso_tf.errors import UserError

FILE = "answers.sqlite"
FORMAT_VERSION = 1
YES, NO, SKIP, OPEN = "yes", "no", "skip", "open"

_SCHEMA = f"""
PRAGMA synchronous = EXTRA;
BEGIN;
CREATE TABLE IF NOT EXISTS actions (
    id TEXT PRIMARY KEY, label TEXT NOT NULL, undoable INTEGER NOT NULL);
CREATE TABLE IF NOT EXISTS changes (
    number INTEGER PRIMARY KEY AUTOINCREMENT, action TEXT NOT NULL, label TEXT NOT NULL, digest TEXT NOT NULL,
    image TEXT NOT NULL, answer TEXT NOT NULL, previous TEXT NOT NULL, asked INTEGER NOT NULL,
    saved INTEGER NOT NULL DEFAULT 0);
CREATE INDEX IF NOT EXISTS changes_by_action ON changes (action);
PRAGMA user_version = {FORMAT_VERSION};
COMMIT;
"""
_COLUMNS = "label, digest, image, answer, previous, asked"


@dataclasses.dataclass(frozen=True)
class Change:
    """An image, known by its content, went from the answer `previous` to `answer`.

    `asked` is false if the person picked the image, rather than being asked about it.
    """

    label: str
    digest: str
    image: str
    answer: str
    previous: str
    asked: bool


class Journal:
    """An action is one key press or one grid. Its id comes from the page, so a repeat of it is recognised."""

    def __init__(self, path: str) -> None:
        self._path, self._lock = path, threading.Lock()
        self._connection: sqlite3.Connection | None = None
        with self._transaction() as db:
            if (version := db.execute("PRAGMA user_version").fetchone()[0]) > FORMAT_VERSION:
                raise UserError(
                    f"{path} has format version {version}, and this laso reads up to {FORMAT_VERSION}. Upgrade laso."
                )
            db.executescript(_SCHEMA)

    def has(self, action: str) -> bool:
        with self._transaction() as db:
            return db.execute("SELECT 1 FROM actions WHERE id = ?", (action,)).fetchone() is not None

    def record(self, action: str, label: str, changes: Sequence[Change], undoes: str | None = None) -> None:
        with self._transaction() as db:
            db.execute("INSERT INTO actions VALUES (?, ?, ?)", (action, label, bool(changes) and not undoes))
            db.execute("UPDATE actions SET undoable = 0 WHERE id = ?", (undoes,))
            rows = [(action, *dataclasses.astuple(change)) for change in changes]
            db.executemany(f"INSERT INTO changes (action, {_COLUMNS}) VALUES (?, ?, ?, ?, ?, ?, ?)", rows)

    def drop(self, label: str) -> None:
        with self._transaction() as db:
            for table in "actions", "changes":
                db.execute(f"DELETE FROM {table} WHERE label = ?", (label,))

    def last_action(self, label: str) -> str | None:
        """The latest that can be undone."""
        query = "SELECT id FROM actions WHERE label = ? AND undoable ORDER BY rowid DESC LIMIT 1"
        with self._transaction() as db:
            row = db.execute(query, (label,)).fetchone()
        return row[0] if row else None

    def undoable_changes(self, action: str, label: str) -> list[Change]:
        condition = "action = (SELECT id FROM actions WHERE id = ? AND label = ? AND undoable)"
        return list(self._select(condition, action, label).values())

    def labels(self) -> list[str]:
        with self._transaction() as db:
            return [row[0] for row in db.execute("SELECT label FROM actions GROUP BY 1 ORDER BY min(rowid)")]

    def changes(self, unsaved: bool = False) -> dict[int, Change]:
        """By number, oldest first. The `unsaved` ones are those that the tagger may lack."""
        return self._select("NOT saved" if unsaved else "1")

    def mark_saved(self, numbers: Sequence[int]) -> None:
        with self._transaction() as db:
            db.executemany("UPDATE changes SET saved = 1 WHERE number = ?", [(number,) for number in numbers])

    def _select(self, condition: str, *values: str) -> dict[int, Change]:
        with self._transaction() as db:
            rows = db.execute(
                f"SELECT number, {_COLUMNS} FROM changes WHERE {condition} ORDER BY number", values
            )
            return {row[0]: Change(*row[1:]) for row in rows}

    @contextlib.contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                self._connection = self._connection or sqlite3.connect(self._path, check_same_thread=False)
                with self._connection:
                    yield self._connection
            except sqlite3.DatabaseError as error:
                raise UserError(
                    f"{self._path} failed: {error}. Check the free space. If the file is damaged, move it away: "
                    "the tagger holds all but the last few answers too."
                ) from error
