"""Follows the files of a folder, and says when each is whole.

The system's notifications only prompt a new listing, so `tag --watch` sees exactly the files that `tag` would, and
a notification that is lost, as on a network drive, only delays a file.
"""

import contextlib
import dataclasses
import math
import os
import time
from collections.abc import Generator, Iterable, Sequence

import watchfiles
from watchfiles._rust_notify import WatchfilesRustInternalError

from laso_tf import progress
from laso_tf.data import listing, sources
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError

Stamp = tuple[int, int, int]

# What browsers and copying tools call a file until they have all of it.
_UNFINISHED = (".part", ".filepart", ".crdownload", ".download", ".tmp", "_exiftool_tmp")
_TICK_MS = 100
_LISTING_INTERVAL = 60.0  # Seconds, with no notification.
_PAUSE_PER_LISTING = (
    4  # In multiples of the last listing's duration, so that a large folder leaves time to tag.
)
_IDLE_PAUSE_PER_LISTING = 100
_MAX_WAIT_FOR_FOLDER = 30  # In multiples of `settle`.


def stamp(path: str) -> Stamp | None:
    """It changes with the file's content. None if there is no file."""
    try:
        status = os.stat(path)
    except OSError:
        return None
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns


@dataclasses.dataclass
class _File:
    """`changed` is when its stamp was last seen to change, on the monotonic clock."""

    image: ImageRef
    stamp: Stamp | None
    changed: float


class Arrivals:
    """A file is whole once it has not changed for `settle` seconds.

    It also waits a while for the rest of its folder to be still, since its sidecar or its RAW twin may be next.

    Args:
        excluded: files and folders that are passed over, such as the outputs.

    Attributes:
        listings: how often the set of files has changed.
    """

    def __init__(self, folder: str, settle: float, excluded: Iterable[str] = ()) -> None:
        self.listings = 0
        self._folder = folder
        self._root = os.path.abspath(folder)
        self._real_root = os.path.realpath(folder)
        self._settle = settle
        inside = [path for path in map(os.path.realpath, excluded) if path != self._real_root]
        self._excluded = [
            self._as_listed(path) for path in inside if listing.is_inside(path, self._real_root)
        ]
        self._files: dict[str, _File] = {}  # By path, in the order of the listing.
        self._unsettled: dict[str, _File] = {}
        self._last_activity: dict[str, float] = {}  # By folder.
        self._listed = -math.inf
        self._listing_time = 0.0
        self._is_notified = True

    @property
    def paths(self) -> Iterable[str]:
        """Of all files, whole or not, in the order in which `tag` takes them."""
        return self._files.keys()

    def is_whole(self, path: str) -> bool:
        return path in self._files and path not in self._unsettled

    def age(self, path: str) -> float:
        """Seconds since a file last changed."""
        return time.monotonic() - self._files[path].changed if path in self._files else 0

    def whole(self) -> list[ImageRef]:
        return [file.image for path, file in self._files.items() if path not in self._unsettled]

    def follow(self) -> Generator[list[ImageRef], None, None]:
        """Several times a second, the files that have become whole. At first, those are all that are there."""
        while True:
            with contextlib.closing(self._notifications()) as notifications:
                for paths in notifications:
                    self._note(paths)
                    if self._is_listing_due():
                        self._list()
                    yield self._settled()
            self._is_notified = True

    def _notifications(self) -> Generator[list[str], None, None]:
        """The paths that have changed. It ends where some may have been missed, or the folder is another."""
        identity = _identity(self._root)
        batches = watchfiles.watch(
            self._real_root,
            watch_filter=None,
            debounce=_TICK_MS,
            rust_timeout=_TICK_MS,
            yield_on_timeout=True,
            ignore_permission_denied=True,
        )
        try:
            with contextlib.closing(batches):
                for changes in batches:
                    yield [self._as_listed(path) for _, path in changes]
                    if (watchfiles.Change.deleted, self._real_root) in changes or _identity(
                        self._root
                    ) != identity:
                        return
        except (FileNotFoundError, WatchfilesRustInternalError):  # The second, for a name that is not UTF-8.
            time.sleep(_TICK_MS / 1000)
            yield []
        except OSError as error:
            raise UserError(
                f"{self._folder} cannot be watched ({error}). If it has more folders than the system will watch, "
                "raise fs.inotify.max_user_watches, or set WATCHFILES_FORCE_POLLING=1."
            ) from error

    def _as_listed(self, real_path: str) -> str:
        return os.path.normpath(os.path.join(self._root, os.path.relpath(real_path, self._real_root)))

    def _is_excluded(self, path: str) -> bool:
        return any(listing.is_inside(path, each) or path.startswith(f"{each}.") for each in self._excluded)

    def _note(self, paths: Sequence[str]) -> None:
        """Sidecars and hidden files, which is all that laso writes among photos, prompt no listing."""
        now = time.monotonic()
        self._last_activity = {
            folder: last for folder, last in self._last_activity.items() if now - last < self._settle
        }
        for path in paths:
            if not self._is_excluded(path):
                folder, name = os.path.split(path)
                self._last_activity[folder] = now
                is_other = name.startswith(".") or (listing.is_text(name) and not os.path.isdir(path))
                self._is_notified |= not (is_other or path in self._unsettled)

    def _is_listing_due(self) -> bool:
        pause = max(_LISTING_INTERVAL, _IDLE_PAUSE_PER_LISTING * self._listing_time)
        if self._is_notified:
            pause = _PAUSE_PER_LISTING * self._listing_time
        return time.monotonic() - self._listed >= pause

    def _list(self) -> None:
        start, is_first = time.monotonic(), self._listed == -math.inf
        files = {}
        for image in self._images(is_first):
            if image.path.lower().endswith(_UNFINISHED) or self._is_excluded(image.path):
                continue
            current, file = stamp(image.path), self._files.get(image.path)
            if not file or file.stamp != current:
                # Only at the start do a file's own times count, since another machine's clock may have set them.
                age = max(time.time() - max(current[1:]) / 1e9, 0) if is_first and current else 0
                file = self._unsettled[image.path] = _File(image, current, time.monotonic() - age)
            files[image.path] = file
        self.listings += files.keys() != self._files.keys()
        self._files = files
        self._unsettled = {path: file for path, file in self._unsettled.items() if path in files}
        self._is_notified = False
        self._listed = time.monotonic()
        self._listing_time = self._listed - start

    def _images(self, is_first: bool) -> list[ImageRef]:
        """A folder may be empty, or gone for a while. What the listing remarks on is said only once."""
        try:
            with contextlib.nullcontext() if is_first else progress.quiet():
                return sources.list_folder(self._folder)
        except FileNotFoundError:  # A subfolder went during the listing, which prompts another.
            return [file.image for file in self._files.values()]
        except UserError:
            if os.path.isdir(self._folder):
                raise
            progress.note_once(f"{self._folder} has gone. Its photos will be tagged if it comes back.")
            return []

    def _settled(self) -> list[ImageRef]:
        now = time.monotonic()
        settled = []
        for path, file in list(self._unsettled.items()):
            age = now - file.changed
            is_busy = now - self._last_activity.get(os.path.dirname(path), -math.inf) < self._settle
            if age < self._settle * (_MAX_WAIT_FOR_FOLDER if is_busy else 1):
                continue
            if (current := stamp(path)) == file.stamp:
                settled.append(self._unsettled.pop(path).image)
            else:
                file.stamp, file.changed = current, now
                self._is_notified |= current is None
        return settled


def _identity(folder: str) -> tuple[int, int] | None:
    try:
        status = os.stat(folder)
    except OSError:
        return None
    return status.st_dev, status.st_ino
