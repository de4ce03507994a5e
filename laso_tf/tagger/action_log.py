"""The log of a tagger's actions, with undo and redo, and the settings that those actions made."""

import dataclasses
import json
import time
import uuid
from typing import Any

from laso_tf.tagger.array_store import ArrayStore
from laso_tf.tagger.database import Database

TAGGER = ""
"""The owner of the settings that belong to no label."""
NOT_UNDONE = "JOIN actions ON action = actions.number WHERE NOT undone"
_TRANSIENT = "transient "
_ACTION = "SELECT number, key, summary, on_page, undone > 0 FROM actions"


@dataclasses.dataclass(frozen=True)
class Action:
    """`key` may come from a client, so that a request that is sent twice counts once."""

    number: int
    key: str
    summary: str
    on_page: bool
    is_undone: bool

    def __str__(self) -> str:
        return f"{self.summary} on the page" if self.on_page else self.summary


def transient_key() -> str:
    """For an action that is made anew at each opening until it is saved, and so is no part of `Record.history`."""
    return _TRANSIENT + uuid.uuid4().hex


class ActionLog(ArrayStore):
    def __init__(self, db: Database) -> None:
        super().__init__(db)
        self._begun: tuple[Any, ...] = ()
        self._action: int | None = None

    def begin(
        self, summary: str, key: str | None = None, on_page: bool = False, undoable: bool = True
    ) -> None:
        """Starts an action. One that changes nothing leaves no trace."""
        self._begun = key or uuid.uuid4().hex, summary, time.time(), undoable, on_page
        self._action = None

    def action(self, key: str) -> Action | None:
        return self._find_action("key = ?", key)

    def history(self) -> list[str]:
        """The keys of all actions, even undone and purged ones, oldest first."""
        purged = self._setting("purged")
        rows = self.db.execute("SELECT key FROM actions ORDER BY number")
        keys = [str(key) for (key,) in rows if not str(key).startswith(_TRANSIENT)]
        return [*purged[1]["keys"], *keys] if purged else keys

    def purge_time(self) -> float:
        """Of the last purge, or 0. Before it, any answer may have been withdrawn."""
        purged = self._setting("purged")
        return purged[1]["time"] if purged else 0

    def last_action(self) -> Action | None:
        """The one that an undo takes back."""
        return self._find_action("undoable AND NOT undone ORDER BY number DESC")

    def last_page_action(self) -> Action | None:
        return self._find_action("undoable AND on_page AND NOT undone ORDER BY number DESC")

    def last_action_on(self, label: str) -> Action | None:
        touched = (
            "SELECT action FROM annotations WHERE label = ? UNION SELECT action FROM settings WHERE owner = ?"
        )
        return self._find_action(f"NOT undone AND number IN ({touched}) ORDER BY number DESC", label, label)

    def label_changed_by(self, action: Action) -> str:
        """The id, for an action that changed one label, as each on the page does."""
        query = (
            "SELECT label FROM annotations WHERE action = ? UNION SELECT owner FROM settings WHERE action = ?"
        )
        return max(id_ for (id_,) in self.db.execute(query, (action.number, action.number)))

    def last_undone(self) -> Action | None:
        """The one that a redo brings back. A new action after an undo leaves nothing to redo."""
        latest = "SELECT coalesce(max(number), 0) FROM actions WHERE undoable AND NOT undone"
        return self._find_action(f"undone AND undone_after >= ({latest}) ORDER BY undone DESC, number")

    def undo(self, action: Action) -> None:
        """Later actions stay in force."""
        self.db.execute(
            "UPDATE actions SET undone = (SELECT max(undone) + 1 FROM actions), "
            "undone_after = (SELECT max(number) FROM actions) WHERE number = ? AND undoable AND NOT undone",
            (action.number,),
        )
        self._cache.clear()

    def redo(self, action: Action) -> None:
        self.db.execute("UPDATE actions SET undone = 0 WHERE number = ?", (action.number,))
        self._cache.clear()

    def _find_action(self, condition: str, *parameters: Any) -> Action | None:
        row = self.db.execute(f"{_ACTION} WHERE {condition} LIMIT 1", parameters).fetchone()
        return row and Action(*row)

    def _action_number(self) -> int | None:
        """Of the action that has begun, which enters the log with its first change."""
        assert self._begun, "No action has begun."
        if self._action is None:
            query = "INSERT INTO actions VALUES (NULL, ?, ?, ?, ?, ?, 0, 0)"
            self._action = self.db.execute(query, self._begun).lastrowid
        return self._action

    def _setting(self, field: str) -> tuple[int, Any] | None:
        """The action that last set one of the tagger's own settings, and the value."""
        if field not in self._cache:
            query = f"SELECT settings.* FROM settings {NOT_UNDONE} AND owner = ? AND field = ?"
            rows = self.db.checked(f"{query} ORDER BY settings.rowid DESC LIMIT 1", TAGGER, field)
            self._cache[field] = next(((row[0], json.loads(row[3])) for row in rows), None)
        return self._cache[field]

    def _put(self, owner: str, field: str, value: Any) -> None:
        self.db.insert("settings", self._action_number(), owner, field, json.dumps(value))
        if owner == TAGGER:
            self._cache.clear()
        self._cache.pop("labels", None)
