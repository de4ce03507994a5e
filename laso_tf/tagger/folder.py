"""Where a tagger's record lives: in a folder, with tagger.json and any private weights, or in memory."""

import contextlib
import dataclasses
import os
import re
import shutil
import threading
from collections.abc import Iterator, Sequence
from typing import Any

from laso_tf import privacy, storage
from laso_tf.backbones.backbone import Backbone
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError
from laso_tf.tagger import manifest, migrations
from laso_tf.tagger import record as records
from laso_tf.tagger.database import FORMAT_VERSION, Database
from laso_tf.tagger.record import Record, StoredBackbone

RECORD = "record.sqlite"
ANSWERS = "answers.csv"
"""The page writes it beside the record."""
_WEIGHTS = re.compile(r"backbone-[0-9a-f]{16}\.[\w.]+")


def is_tagger(path: str) -> bool:
    return any(os.path.isfile(os.path.join(path, name)) for name in (manifest.FILE, RECORD))


def require(path: str) -> None:
    if not is_tagger(path):
        raise UserError(f"{path} is not a tagger: it has no {manifest.FILE}. Make one with `laso teach`.")


def check_output(path: str) -> None:
    """Refuses, before the work is done, a place that holds anything but a tagger, or the start of one."""
    if storage.is_remote(path):
        raise UserError(f"{path} is not on this machine. Write the tagger to a local folder, and copy it.")

    def is_ours(path: str) -> bool:
        names = [name for name in os.listdir(path) if not name.startswith(".")]
        return is_tagger(path) or all(map(_WEIGHTS.fullmatch, names))

    storage.check_output(path, is_ours, "a tagger", is_folder=True)


def stored(backbone: Backbone) -> StoredBackbone:
    file = None
    if not backbone.is_public:
        extension = re.search(r"(\.weights)?\.\w+$", backbone.weights)
        file = f"backbone-{backbone.identity[-16:]}{extension[0] if extension else '.bin'}"
    return StoredBackbone(backbone.name, backbone.image_size, backbone.identity, backbone.version, file)


class InMemory:
    """A record that lasts as long as this object. It can be pickled and copied."""

    path = None

    def __init__(self) -> None:
        self.exists = False
        self.weights: dict[str, str] = {}  # The path of each private weights file, by its name in the record.
        self.sources: set[ImageRef] = set()  # The files that it was taught from.
        self._db = Database()
        self._lock = threading.RLock()

    def __getstate__(self) -> dict[str, Any]:
        return {**self.__dict__, "_db": self._db.connection.serialize(), "_lock": None}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state, _db=Database(), _lock=threading.RLock())
        self._db.connection.deserialize(state["_db"])

    @contextlib.contextmanager
    def reading(self) -> Iterator[Record]:
        with self._lock, records.transaction(self._db, write=False) as record:
            yield record

    @contextlib.contextmanager
    def writing(self, backbone: Backbone, publish: bool = True) -> Iterator[Record]:
        with self._lock:
            with records.transaction(self._db, write=True) as record:
                if not self.exists:
                    _start(self, record, backbone)
                yield record
            self.exists = True

    def keep_weights(self, backbone: Backbone) -> StoredBackbone:
        if file := stored(backbone).file:
            self.weights[file] = storage.absolute(backbone.weights)
        return stored(backbone)

    def keep_private(self, images: Sequence[ImageRef]) -> None:
        self.sources.update(ImageRef("", image.path) for image in images if image.path)

    def remove_leftovers(self) -> None:
        self._db.execute("VACUUM")

    def backbone(self, record: Record) -> Backbone:
        return _backbone(record.backbone, self.weights.get(record.backbone.file or ""), "The tagger")


class Folder:
    """A record on disk, which other processes may read and change. It is created by the first `writing`."""

    def __init__(self, path: str) -> None:
        self.path = path
        self._absolute = os.path.abspath(path)  # The program may change its working folder.
        self._file = os.path.join(self._absolute, RECORD)
        self._last_backbone: tuple[StoredBackbone, Backbone] | None = None
        self._unedited_view: object = None

    @property
    def exists(self) -> bool:
        return is_tagger(self._absolute)

    @property
    def sources(self) -> set[ImageRef]:
        return {ImageRef("", self._file)}

    @property
    def weights(self) -> dict[str, str]:
        names = filter(_WEIGHTS.fullmatch, os.listdir(self._absolute))
        return {name: os.path.join(self._absolute, name) for name in names}

    @contextlib.contextmanager
    def reading(self) -> Iterator[Record]:
        """The record at one moment, with any edits of tagger.json. It writes nothing to disk."""
        with contextlib.ExitStack() as stack:
            db = stack.enter_context(contextlib.closing(self._open()))
            with records.transaction(db, write=False) as record:
                if not (edits := self._edits(record)):
                    yield record
                    return
                copy = stack.enter_context(contextlib.closing(Database()))
                db.copy_into(copy)
            with records.transaction(copy, write=True) as record:
                edits.apply(record)
            with records.transaction(copy, write=False) as record:
                yield record

    @contextlib.contextmanager
    def writing(self, backbone: Backbone, publish: bool = True) -> Iterator[Record]:
        """The record, to change wholly or not at all. It waits for any other process that is changing it."""
        check_output(self._absolute)
        with storage.locked(self._absolute, wait=True):
            is_new = not self.exists
            # A first or a migrated record is made in memory, so that no reader or crash meets half of one.
            with contextlib.closing(Database() if is_new else self._open()) as db:
                with records.transaction(db, write=True) as record:
                    if is_new:
                        _start(self, record, backbone)
                    elif edits := self._edits(record):
                        edits.apply(record)
                        publish = True  # Or the next change would apply them again.
                    yield record
                    view = manifest.build(record) if publish or db.path is None else None
                if db.path is None:
                    migrations.back_up(self._absolute)
                    self._replace_record(db)
            if view:
                manifest.publish(self._absolute, view)
                migrations.remove_replaced_files(self._absolute)

    def start_from(self, source: "Folder | InMemory") -> None:
        """Becomes a copy of another tagger."""
        check_output(self._absolute)
        with storage.locked(self._absolute, wait=True), source.reading() as record:
            if self.exists:
                raise UserError(f"{self.path} holds another tagger. Choose a new folder, or remove that one.")
            os.makedirs(self._absolute, exist_ok=True)
            privacy.restrict(self._absolute, source.sources)
            for name, path in source.weights.items():
                storage.write_bytes(os.path.join(self._absolute, name), storage.read_bytes(path))
            self._replace_record(record.db)
            with self.writing(source.backbone(record)):
                pass

    def keep_weights(self, backbone: Backbone) -> StoredBackbone:
        """Weights that are not public are copied into the folder."""
        if (file := stored(backbone).file) and not os.path.exists(
            target := os.path.join(self._absolute, file)
        ):
            storage.write_bytes(target, storage.read_bytes(backbone.weights))
        return stored(backbone)

    def keep_private(self, images: Sequence[ImageRef]) -> None:
        """Closes the folder to users who cannot read these images, before their names and embeddings go in."""
        if images:
            os.makedirs(self._absolute, exist_ok=True)
            privacy.restrict(self._absolute, images)

    def remove_leftovers(self) -> None:
        """After a purge: the free space in the record's file, and the other files that may name its images."""
        with storage.locked(self._absolute, wait=True), contextlib.closing(self._open()) as db:
            with db.explaining_errors():
                db.execute("VACUUM")
            shutil.rmtree(os.path.join(self._absolute, migrations.BACKUP), ignore_errors=True)
            with contextlib.suppress(FileNotFoundError):
                os.remove(os.path.join(self._absolute, ANSWERS))

    def backbone(self, record: Record) -> Backbone:
        """The last one is kept, since hashing private weights takes time."""
        if not (self._last_backbone and self._last_backbone[0] == record.backbone):
            file = record.backbone.file
            weights = os.path.join(self._absolute, os.path.basename(file)) if file else None
            self._last_backbone = record.backbone, _backbone(record.backbone, weights, self.path)
        return self._last_backbone[1]

    def _edits(self, record: Record) -> manifest.Edits:
        """Those of tagger.json. Finding them takes long for many labels, so content that had none is remembered."""
        content, revisions = self._view_content(), record.revisions_stamp()
        if (content, revisions) == self._unedited_view:
            return manifest.Edits()
        edits = manifest.read_edits(record, self._absolute)
        if not edits and self._view_content() == content:
            self._unedited_view = content, revisions
        return edits

    def _view_content(self) -> bytes | None:
        file = os.path.join(self._absolute, manifest.FILE)
        return storage.read_bytes(file) if os.path.isfile(file) else None

    def _open(self) -> Database:
        """The record's file or, for an older format, its migration in memory."""
        require(self._absolute)
        if not os.path.isfile(self._file):
            try:
                return migrations.from_files(self._absolute, self.backbone)
            except (UserError, FileNotFoundError):
                if not os.path.isfile(self._file):  # Otherwise another process has just migrated it.
                    raise
        db = Database(self._file)
        if db.version == FORMAT_VERSION:
            return db
        with contextlib.closing(db):
            return migrations.from_database(db, self.backbone)

    def _replace_record(self, db: Database) -> None:
        with storage.replacing(self._file) as file, contextlib.closing(Database(file.name)) as copy:
            db.copy_into(copy)


def _start(home: Folder | InMemory, record: Record, backbone: Backbone) -> None:
    record.begin("the start", undoable=False)
    record.set_backbone(home.keep_weights(backbone))


def _backbone(entry: StoredBackbone, weights: str | None, owner: str) -> Backbone:
    backbone = Backbone(entry.name, image_size=entry.image_size)
    if weights:
        if not storage.exists(weights):
            raise UserError(f"{weights} is missing from the tagger. Restore it from a copy.")
        backbone = dataclasses.replace(backbone, weights=weights)
    if backbone.identity != entry.identity:
        raise UserError(
            f"{owner} was taught with other {backbone.name} weights than these. Restore them from a copy."
        )
    return backbone
