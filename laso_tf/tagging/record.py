"""A tagger's record, in one SQLite file: all that people said, in order, and the features to learn it from.

An action is one command, or one key press on the page. It changes settings and makes statements, and nothing
is ever overwritten: the present is what the actions give that have not been undone. Images are known by their
content, and labels by an id that outlives their name.
"""

import collections
import contextlib
import dataclasses
import enum
import io
import json
import pathlib
import sqlite3
import time
import unicodedata
import uuid
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from laso_tf.backbones import quantization
from laso_tf.data import listing
from laso_tf.errors import UserError
from laso_tf.features import Features
from laso_tf.learning.lessons import Origin

MAX_IMAGES, MAX_LABELS, MAX_NAME, MAX_DESCRIPTION = 10_000, 1000, 100, 300
TAGGER = ""  # The owner of the settings that belong to no label.

_SCHEMA = """
CREATE TABLE IF NOT EXISTS actions (
    number INTEGER PRIMARY KEY, key TEXT UNIQUE, summary TEXT, time REAL, undoable INTEGER, undone INTEGER);
CREATE TABLE IF NOT EXISTS settings (action INTEGER, owner TEXT, field TEXT, value TEXT);
CREATE TABLE IF NOT EXISTS statements (action INTEGER, label TEXT, answer TEXT, origin TEXT, images TEXT);
CREATE INDEX IF NOT EXISTS statements_by_label ON statements (label, origin);
CREATE TABLE IF NOT EXISTS images (number INTEGER PRIMARY KEY, digest TEXT UNIQUE, name BLOB);
CREATE TABLE IF NOT EXISTS features (
    backbone TEXT, digest TEXT, vector BLOB, channels INTEGER, patches BLOB, UNIQUE (backbone, digest));
CREATE TABLE IF NOT EXISTS derived (key TEXT PRIMARY KEY, facts TEXT, arrays BLOB);
"""
_STANDING = "JOIN actions ON action = actions.number WHERE NOT undone"

Arrays = dict[str, np.ndarray]


class Answer(enum.StrEnum):
    YES = "yes"
    NO = "no"
    SKIP = "skip"  # It teaches nothing, but the image is not asked about again.
    WITHDRAWN = "withdrawn"


@dataclasses.dataclass(frozen=True, slots=True)
class Statement:
    """What stands of one image and one label. `action` is the number of the action that said it."""

    answer: Answer
    origin: Origin
    action: int

    @property
    def is_word(self) -> bool:
        """Whether a person said yes or no outright."""
        return self.answer in (Answer.YES, Answer.NO) and self.origin != Origin.IMPLIED


@dataclasses.dataclass(frozen=True)
class Label:
    """A label's settings.

    Attributes:
        description: words for what it looks like, where the name alone does not say.
        threshold: the user's own, or None for the fitted one.
        check: what a check of its precision found, if one was made.
        position: labels are listed by it, and then by age.
    """

    id: str
    name: str
    description: str = ""
    threshold: float | None = None
    check: dict[str, Any] | None = None
    position: float = float("inf")


@dataclasses.dataclass(frozen=True)
class Action:
    """`key` may come from a client, so that a request that is sent twice is known again."""

    number: int
    key: str
    summary: str
    time: float


def label_name(text: str) -> str:
    return _plain(text, MAX_NAME, "name for a label", empty=False)


def description(text: str) -> str:
    return _plain(text, MAX_DESCRIPTION, "description", empty=True)


def _plain(text: str, most: int, what: str, empty: bool) -> str:
    plain = " ".join(unicodedata.normalize("NFC", text).split())
    is_text = not any(unicodedata.category(character) in ("Cc", "Cs") for character in plain)
    if not (is_text and len(plain) <= most and (empty or plain not in ("", "?"))):
        raise UserError(f"{text[:most]!r} is no {what}. Give 1 to {most} printable characters.")
    return plain


def named(labels: Iterable[Label], name: str) -> Label | None:
    """The label of exactly that name, or else one whose name differs only in case or spacing."""

    def folded(text: str) -> str:
        return " ".join(unicodedata.normalize("NFC", text).casefold().split())

    wanted = folded(name)
    alike = [label for label in labels if folded(label.name) == wanted]
    return next((label for label in alike if label.name == name), alike[0] if alike else None)


def find(labels: Collection[Label], name: str) -> Label:
    if not (label := named(labels, name)):
        known = listing.some([label.name for label in labels]) or "none"
        raise UserError(f"The tagger has no label {name[:MAX_NAME]!r}. Its labels are: {known}.")
    return label


class Record:
    """One connection, for one thread. With no path it lives in memory. Use it inside `transaction`."""

    def __init__(self, path: str | None = None) -> None:
        self.path = path
        address = pathlib.Path(path).absolute().as_uri() if path else "file::memory:"
        with self._explained():
            self._db = sqlite3.connect(address, timeout=600, uri=True, isolation_level=None)
        self._numbers: dict[str, int] | None = None

    @contextlib.contextmanager
    def transaction(self, write: bool = True) -> Iterator["Record"]:
        """Reads see one moment. Writes are all on disk when it ends, or none is."""
        with self._explained():
            self._db.execute("PRAGMA synchronous = EXTRA")
            self._db.execute("PRAGMA secure_delete = ON")
            self._db.execute("BEGIN IMMEDIATE" if write else "BEGIN")
            self._numbers = None
            with self._db:
                for statement in _SCHEMA.split(";") if write else ():
                    self._db.execute(statement)
                yield self

    def copy_to(self, path: str) -> None:
        with self._explained(), contextlib.closing(sqlite3.connect(path)) as copy:
            self._db.backup(copy)

    def close(self) -> None:
        self._db.close()

    @contextlib.contextmanager
    def _explained(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.OperationalError as error:
            raise UserError(f"{self.path}: {error}. Check the free space and the permissions.") from error
        except sqlite3.DatabaseError as error:
            raise UserError(
                f"{self.path} is damaged ({error}). Restore it from a copy, or teach into a new --output."
            ) from error

    # Actions

    def begin(self, summary: str, key: str | None = None, undoable: bool = True) -> int:
        """Starts an action, and gives its number."""
        row = key or uuid.uuid4().hex, summary, time.time(), undoable
        return self._db.execute("INSERT INTO actions VALUES (NULL, ?, ?, ?, ?, 0)", row).lastrowid or 0

    def action(self, key: str) -> Action | None:
        row = self._db.execute("SELECT number, key, summary, time FROM actions WHERE key = ?", (key,))
        return next((Action(*values) for values in row), None)

    def last_action(self, label: str | None = None, ending: str = "") -> Action | None:
        """The latest that can be undone and changed something, or that label, and whose summary has that ending."""
        tables = "SELECT action FROM statements WHERE label = :label"
        if label is None:
            tables = "SELECT action FROM statements"
        tables += " UNION SELECT action FROM settings WHERE owner = coalesce(:label, owner)"
        query = (
            f"SELECT number, key, summary, time FROM actions WHERE number IN ({tables}) AND undoable "
            "AND NOT undone AND summary LIKE :summary ORDER BY number DESC LIMIT 1"
        )
        rows = self._db.execute(query, {"label": label, "summary": f"%{ending}"})
        return next((Action(*values) for values in rows), None)

    def undo(self, action: int, undone: bool = True) -> None:
        """Takes an action back, or brings it back. What has been said since still stands."""
        self._db.execute("UPDATE actions SET undone = ? WHERE number = ? AND undoable", (undone, action))

    # Settings

    def put(self, action: int, owner: str, **fields: Any) -> None:
        """Sets fields of a `Label`, or `removed`; or the `TAGGER`'s `backbone`, `names` or `sample`."""
        rows = [(action, owner, field, json.dumps(value)) for field, value in fields.items()]
        self._db.executemany("INSERT INTO settings VALUES (?, ?, ?, ?)", rows)

    def history(self, field: str, count: int) -> list[Any]:
        """The last values of one of the tagger's own settings, the present one first."""
        query = (
            f"SELECT value FROM settings {_STANDING} AND owner = ? AND field = ? ORDER BY settings.rowid DESC"
        )
        return [json.loads(row[0]) for row in self._db.execute(f"{query} LIMIT ?", (TAGGER, field, count))]

    def setting(self, field: str, default: Any = None) -> Any:
        return next(iter(self.history(field, 1)), default)

    def labels(self) -> list[Label]:
        query = f"SELECT owner, field, value FROM settings {_STANDING} AND owner != ? ORDER BY settings.rowid"
        found: dict[str, dict[str, Any]] = {}
        for owner, field, value in self._db.execute(query, (TAGGER,)):
            found.setdefault(owner, {})[field] = json.loads(value)
        labels = [
            Label(
                id_,
                fields["name"],
                fields.get("description", ""),
                fields.get("threshold"),
                fields.get("check"),
                fields.get("position", float("inf")),
            )
            for id_, fields in found.items()
            if "name" in fields and not fields.get("removed")
        ]
        return sorted(labels, key=lambda label: label.position)

    def label_ids(self) -> set[str]:
        """Of every label that there ever was."""
        return {row[0] for row in self._db.execute("SELECT owner FROM settings WHERE field = 'name'")}

    def former_names(self) -> list[Label]:
        """Each label that was not removed, under every name that it has had."""
        query = f"SELECT owner, value FROM settings {_STANDING} AND field = 'name'"
        ids = {label.id for label in self.labels()}
        return [Label(id_, json.loads(name)) for id_, name in self._db.execute(query) if id_ in ids]

    def add_labels(self, action: int, names: Sequence[str]) -> list[Label]:
        """The label of each name, which is made if there is none."""
        labels, found = self.labels(), []
        for name in names:
            if not (label := named(labels, name)):
                labels.append(label := Label(uuid.uuid4().hex[:12], label_name(name)))
                self.put(action, label.id, name=label.name)
            found.append(label)
            check_size(0, len(labels))
        return found

    # Statements

    def say(self, action: int, label: str, digests: Iterable[str], answer: Answer, origin: Origin) -> None:
        """The images must have been through `name_images`."""
        if numbers := [self._image_numbers()[digest] for digest in digests]:
            row = action, label, answer.value, origin.value, json.dumps(numbers, separators=(",", ":"))
            self._db.execute("INSERT INTO statements VALUES (?, ?, ?, ?, ?)", row)

    def statements(self, label: str, implied: bool = True) -> dict[str, Statement]:
        """What stands, by digest, oldest first. Neither an implied no nor a skip replaces a person's word."""
        query = (
            f"SELECT action, answer, origin, images FROM statements {_STANDING} AND label = ? AND origin != ?"
        )
        rows = self._db.execute(f"{query} ORDER BY statements.rowid", (label, "" if implied else "implied"))
        digests, standing = list(self._image_numbers()), dict[str, Statement]()
        for action, answer, origin, numbers in rows:
            statement = Statement(Answer(answer), Origin(origin), action)
            is_weak = not statement.is_word and answer != Answer.WITHDRAWN
            for digest in (digests[number - 1] for number in json.loads(numbers)):
                if not (is_weak and digest in standing and standing[digest].is_word):
                    standing.pop(digest, None)
                    if answer != Answer.WITHDRAWN:
                        standing[digest] = statement
        return standing

    def mentions(self, label: str) -> collections.Counter[str]:
        """By digest, how often a person has answered, skipped or withdrawn it for this label."""
        query = f"SELECT images FROM statements {_STANDING} AND label = ? AND origin != 'implied'"
        digests, rows = list(self._image_numbers()), self._db.execute(query, (label,))
        return collections.Counter(digests[number - 1] for row in rows for number in json.loads(row[0]))

    def said_in(self, action: int) -> dict[str, Answer]:
        """By digest, what one action stated, whether or not that stands."""
        rows = self._db.execute("SELECT answer, images FROM statements WHERE action = ?", (action,))
        digests = list(self._image_numbers())
        return {digests[n - 1]: Answer(answer) for answer, numbers in rows for n in json.loads(numbers)}

    def name_images(self, names: Mapping[str, str]) -> None:
        """Notes what each image that is spoken of was last called, by digest."""
        query = (
            "INSERT INTO images VALUES (NULL, ?, ?) ON CONFLICT (digest) DO UPDATE SET name = excluded.name"
        )
        self._db.executemany(query, [(d, name.encode(errors="surrogatepass")) for d, name in names.items()])
        self._numbers = None

    def image_names(self) -> dict[str, str]:
        rows = self._db.execute("SELECT digest, name FROM images ORDER BY number")
        return {digest: name.decode(errors="surrogatepass") for digest, name in rows}

    def _image_numbers(self) -> dict[str, int]:
        """Images are never deleted, so the numbers count up from 1."""
        if self._numbers is None:
            self._numbers = dict(self._db.execute("SELECT digest, number FROM images ORDER BY number"))
        return self._numbers

    # Features, by the backbone's identity and the image's digest

    def featured(self, backbone: str) -> set[str]:
        return {
            row[0] for row in self._db.execute("SELECT digest FROM features WHERE backbone = ?", (backbone,))
        }

    def put_features(self, backbone: str, digests: Sequence[str], features: Features) -> None:
        """An image that has features keeps them."""
        channels = features.patches.shape[2]
        for digest, vector, patches in zip(digests, features.vectors, features.patches, strict=True):
            codes = quantization.encode(patches).tobytes() if channels else b""
            row = backbone, digest, vector.astype("<f2").tobytes(), channels, codes
            self._db.execute("INSERT OR IGNORE INTO features VALUES (?, ?, ?, ?, ?)", row)

    def features(self, backbone: str, digests: Sequence[str], patches: bool = True) -> Features:
        """Of one image or more, which must all be `featured`."""
        columns = "vector, channels, patches" if patches else "vector, 0, x''"
        query, result = f"SELECT {columns} FROM features WHERE backbone = ? AND digest = ?", None
        for row, digest in enumerate(digests):
            vector, channels, codes = self._db.execute(query, (backbone, digest)).fetchone()
            grid = np.zeros((1, 0))
            if channels:
                codes = np.frombuffer(codes, np.uint8).reshape(-1, quantization.length(channels))
                grid = quantization.decode(codes, channels)
            if result is None:
                shapes = (len(digests), len(vector) // 2), (len(digests), *grid.shape)
                result = Features(*(np.empty(shape, np.float32) for shape in shapes))
            result.vectors[row], result.patches[row] = np.frombuffer(vector, "<f2"), grid
        assert result is not None
        return result

    def drop_features(self, digests: Iterable[str]) -> None:
        """In one pass, since no index begins with the digest."""
        query = "DELETE FROM features WHERE digest IN (SELECT value FROM json_each(?))"
        self._db.execute(query, (json.dumps(list(digests)),))

    # What is worked out from the rest: facts that JSON can hold, and arrays

    def put_derived(self, key: str, facts: Any, arrays: Arrays | None = None) -> None:
        packed = io.BytesIO()
        np.savez(packed, allow_pickle=False, **(arrays or {}))
        row = key, json.dumps(facts), packed.getvalue()
        self._db.execute("INSERT OR REPLACE INTO derived VALUES (?, ?, ?)", row)

    def facts(self, key: str) -> Any:
        row = self._db.execute("SELECT facts FROM derived WHERE key = ?", (key,)).fetchone()
        return row and json.loads(row[0])

    def arrays(self, key: str) -> Arrays:
        row = self._db.execute("SELECT arrays FROM derived WHERE key = ?", (key,)).fetchone()
        return dict(np.load(io.BytesIO(row[0]))) if row else {}


def check_size(images: int, labels: int) -> None:
    for count, most, what in (images, MAX_IMAGES, "examples"), (labels, MAX_LABELS, "labels"):
        if count > most:
            raise UserError(
                f"{count:,} {what} are more than the {most:,} that a tagger holds. "
                "Give fewer, or use `laso train` for a large labelled set."
            )
