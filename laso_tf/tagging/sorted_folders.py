"""`laso tag --folders`: a folder for each label, with links to its photos or copies of them. No photo is moved.

A manifest lists the entries that laso made. A later run replaces only those, and only while they are unchanged.
A copy whose original has gone may be the last one, so it stays.
"""

import contextlib
import hashlib
import json
import os
import pathlib
import re
import shutil
from collections.abc import Sequence

from laso_tf import portable, privacy, storage
from laso_tf.data.readers.folders import NO_LABEL
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError
from laso_tf.tagger.prediction import Tags
from laso_tf.tagger.relations import SEPARATOR

_MANIFEST = ".sorted-by-laso.json"
_FORMAT_VERSION = 1
_UNSAFE = re.compile(r'[<>:"/\\?*]|^[. ]|[. ]$')
_RESERVED = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\..*)?", re.IGNORECASE)
_MAX_BYTES = 200


def check_output(folder: str, images: str) -> None:
    """Refuses, before the work is done, a folder that holds other things, or that would itself be tagged next time."""
    if storage.is_remote(folder):
        raise UserError(f"{folder} is not on this machine. Give a local folder.")
    if _lies_in(folder, images) or _lies_in(images, folder):
        raise UserError(f"{folder} and {images} lie one inside the other. Give --folders a place of its own.")

    def is_ours(path: str) -> bool:
        return os.path.isfile(os.path.join(path, _MANIFEST))

    storage.check_output(folder, is_ours, "an earlier result of --folders", is_folder=True)


def _lies_in(path: str, folder: str) -> bool:
    """Asks the disk, which may take two spellings for one name."""
    real = pathlib.Path(path).resolve()
    existing = filter(os.path.exists, (real, *real.parents))
    return os.path.exists(folder) and any(os.path.samefile(each, folder) for each in existing)


class SortedFolders:
    """Collects the rows, and then brings the folder up to them. Hold `storage.locked(folder)` for that."""

    def __init__(self, folder: str, labels: Sequence[str], copies: bool) -> None:
        self._folder = folder
        self._copies = copies
        self._subfolders = _subfolders(labels)
        self._wanted: dict[str, str] = {}  # The photo behind each entry, by the entry's relative path.
        self._taken: set[str] = set()

    def add(self, tags: Tags) -> None:
        photo = tags.source.path
        for subfolder in [self._subfolders[label] for label in tags.labels] or [NO_LABEL]:
            entry = os.path.join(subfolder, os.path.basename(photo))
            if entry.casefold() in self._taken:  # Two cameras give the same names.
                stem, suffix = os.path.splitext(entry)
                entry = f"{stem}-{hashlib.sha256(os.fsencode(photo)).hexdigest()[:8]}{suffix}"
            self._taken.add(entry.casefold())
            self._wanted[entry] = photo

    def write(self) -> int:
        """Gives how many entries were left as they are, because they or their photos have been changed since."""
        manifest = os.path.join(self._folder, _MANIFEST)
        made = (
            storage.read_versioned(manifest, _FORMAT_VERSION)["entries"] if os.path.isfile(manifest) else {}
        )
        made = {entry: photo for entry, photo in made.items() if self._mirrors(entry, photo)}
        kept = 0
        try:
            for entry, photo in list(made.items()):
                if self._wanted.get(entry) != photo or os.path.islink(self._path(entry)) == self._copies:
                    self._remove(entry)
                    del made[entry]
            for entry, photo in self._wanted.items():
                if not os.path.lexists(self._path(entry)):
                    self._make(entry, photo)
                if self._mirrors(entry, photo):
                    made[entry] = photo
                else:
                    kept += 1
        finally:
            content = {"format_version": _FORMAT_VERSION, "entries": made}
            # JSON's escapes keep names that are not UTF-8.
            storage.write_bytes(manifest, json.dumps(content).encode())
        return kept

    def _path(self, entry: str) -> str:
        return os.path.join(self._folder, entry)

    def _mirrors(self, entry: str, photo: str) -> bool:
        """Whether it is a link to the photo, or a copy that still has its size and time. Only those are removed."""
        path = self._path(entry)
        if os.path.islink(path):
            return portable.link_target(path) == photo
        try:
            copy, original = os.stat(path), os.stat(photo)
        except OSError:
            return False
        # FAT keeps times to two seconds.
        is_alike = copy.st_size == original.st_size and abs(copy.st_mtime - original.st_mtime) <= 2
        return is_alike and not os.path.samestat(copy, original)

    def _make(self, entry: str, photo: str) -> None:
        path = self._path(entry)
        os.makedirs(os.path.dirname(path), exist_ok=True)
        if self._copies:
            privacy.restrict(self._folder, [ImageRef("", photo)])
            partial = os.path.join(self._folder, ".partial")
            shutil.copy2(photo, partial)
            portable.replace(partial, path)
            return
        try:
            os.symlink(photo, path)
        except OSError as error:
            raise UserError(f"{path} cannot be a link ({error.strerror}). Pass --copy.") from error

    def _remove(self, entry: str) -> None:
        portable.remove(self._path(entry))
        with contextlib.suppress(OSError):  # Its folders go too, once they are empty.
            while entry := os.path.dirname(entry):
                os.rmdir(self._path(entry))


def _subfolders(labels: Sequence[str]) -> dict[str, str]:
    """A path for each label that is safe on any system, and that no other label has."""
    paths: dict[str, str] = {}
    taken = {NO_LABEL}
    for label in labels:
        parts = [_UNSAFE.sub("_", part.strip()) or "_" for part in label.split(SEPARATOR)]
        parts = [f"_{part}" if _RESERVED.fullmatch(part) else part for part in parts]
        path = os.path.join(*(part.encode()[:_MAX_BYTES].decode(errors="ignore") for part in parts))
        while path.casefold() in taken:
            path += "_"
        taken.add(path.casefold())
        paths[label] = path
    return paths
