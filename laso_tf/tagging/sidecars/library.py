"""The sidecars beside a collection of photos, as one tagger writes and reads them."""

import contextlib
import dataclasses
import functools
import hashlib
import os
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING

from laso_tf import storage
from laso_tf.clips.pooling import Times
from laso_tf.data import listing
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError
from laso_tf.tagger.prediction import Predictor, Tags
from laso_tf.tagging.sidecars import clips, files, keywords
from laso_tf.tagging.sidecars.journal import Journal
from laso_tf.tagging.sidecars.photo import Photo
from laso_tf.tagging.sidecars.sidecar import Sidecar, Writer

if TYPE_CHECKING:
    from laso_tf.tagger.tagger import Tagger


@dataclasses.dataclass(frozen=True)
class Change:
    """What was done to one sidecar, or in a dry run would be.

    Attributes:
        withheld: keywords that the image has, but that a person deleted.
        doubtful: keywords that went or came back, by a person's hand or a manager's, and were left so.
        left_to_others: keywords on which the tagger differs from another tagger that wrote here.
        copied: properties and keywords that had changed in the photo, and that the sidecar took over.
        hidden: those that the sidecar hides, since it may have been edited too.
        fault: why nothing could be done, as a message that names the file.
    """

    image: str
    sidecar: str
    is_written: bool = False
    is_new: bool = False
    added: Sequence[str] = ()
    removed: Sequence[str] = ()
    withheld: Sequence[str] = ()
    doubtful: Sequence[str] = ()
    left_to_others: Sequence[str] = ()
    copied: Sequence[str] = ()
    hidden: Sequence[str] = ()
    fault: str | None = None

    @property
    def parts(self) -> list[str]:
        return [
            *(f"+{keyword}" for keyword in self.added),
            *(f"-{keyword}" for keyword in self.removed),
            *(f"{keyword} stays deleted" for keyword in self.withheld),
            *(f"{keyword} stays as another program left it" for keyword in self.doubtful),
            *(f"{keyword} is left to another tagger" for keyword in self.left_to_others),
            *(f"{name} from the photo" for name in self.copied),
            *(f"hides the photo's {name}" for name in self.hidden),
        ]

    def __str__(self) -> str:
        summary = ", ".join(self.parts) or "no keyword changes"
        return self.fault or f"{self.sidecar}{' (new)' if self.is_new else ''}: {summary}"


def write(
    tagger: "Tagger | Predictor",
    tags: Iterable[Tags],
    dry_run: bool = False,
    *,
    take_over: bool = False,
    restore: bool = False,
) -> Iterator[Change]:
    """Brings sidecars up to date as it is iterated, and yields those of which there is something to say."""
    library = Library.of(tagger, take_over, restore)
    for one in tags:
        if not one.error:
            yield from library.update(one.source, one.labels, dry_run, one.times)


class Library:
    """The arguments describe the tagger, as in `Writer`. `ids` are by label, and the last revision is the present."""

    def __init__(
        self,
        ids: Mapping[str, str],
        retired: Collection[str] = (),
        revisions: Sequence[str] = ("",),
        take_over: bool = False,
        restore: bool = False,
        unexported: Mapping[str, Collection[str]] | None = None,
    ) -> None:
        spellings = {id_: keywords.spelling(label) for label, id_ in ids.items()}
        self.ids = ids
        self.writer = Writer(
            spellings, set(retired), revisions[-1], set(revisions), take_over, restore, unexported or {}
        )
        self._finder = files.Finder()
        self._journal = functools.lru_cache(listing.MAX_DEPTH)(Journal)
        self._cleared: set[str] = set()

    @classmethod
    def of(cls, tagger: "Tagger | Predictor", take_over: bool = False, restore: bool = False) -> "Library":
        ids = dict(zip(tagger.labels, tagger.ids, strict=True))
        revisions = [hashlib.sha256(key.encode()).hexdigest()[:10] for key in tagger.history]
        predictor = tagger if isinstance(tagger, Predictor) else tagger.predictor
        unexported = {each.label.id: each.label.unexported for each in predictor.fitted}
        return cls(ids, tagger.retired_ids, ["", *revisions], take_over, restore, unexported)

    def read(self, image: ImageRef) -> Photo:
        """The keywords that managers show for an image, whether or not it has a sidecar."""
        with files.naming(image.path):
            return self._open(image.path, self._finder.sidecars(image), needs_keywords=True)

    def update(
        self, image: ImageRef, labels: Collection[str], dry_run: bool = False, times: Times | None = None
    ) -> list[Change]:
        """Gives an image's sidecars these labels, and no other that they got from this tagger. A video has `times`."""
        try:
            with files.naming(image.path):
                paths = self._finder.sidecars(image)
                if not dry_run and (folder := os.path.dirname(image.path)) not in self._cleared:
                    storage.clear_leftovers(folder or ".")
                    self._cleared.add(folder)
                if not labels and not os.path.lexists(paths[0]):
                    return []
                changes = self._update(image, paths, [self.ids[label] for label in labels], dry_run, times)
                if changes[0].is_new and changes[0].is_written and paths != [image.path + ".xmp"]:
                    changes += self._shield_twins(image, dry_run)
        except UserError as error:
            return [Change(image.name, "", fault=str(error))]
        return [change for change in changes if change.is_written or change.parts]

    def _open(self, photo: str, paths: Sequence[str], needs_keywords: bool) -> Photo:
        journal = self._journal(os.path.dirname(photo))
        return Photo(photo, paths, self._finder, journal, self.writer.labels, needs_keywords)

    def _update(
        self, image: ImageRef, paths: list[str], given: list[str], dry_run: bool, times: Times | None
    ) -> list[Change]:
        """Plans without the locks, since most sidecars need nothing, and plans again under them to write."""
        duplicates = self._finder.duplicates(image.path)
        photo = self._plan(image.path, paths, duplicates, given, times)
        with contextlib.ExitStack() as locks:
            if not dry_run and any(sidecar.is_changed for sidecar in photo.sidecars):
                for path in sorted([*paths, *duplicates]):
                    locks.enter_context(storage.locked(path, wait=True))
                photo = self._plan(image.path, paths, duplicates, given, times)
            for sidecar in () if dry_run else photo.sidecars:
                if sidecar.is_changed:
                    with files.naming(sidecar.path):
                        photo.save(sidecar)
                photo.remember(sidecar)
        return [_change(image.name, sidecar) for sidecar in photo.sidecars]

    def _plan(
        self, path: str, paths: list[str], duplicates: list[str], given: list[str], times: Times | None
    ) -> Photo:
        photo = self._open(path, [*paths, *duplicates], needs_keywords=bool(given))
        main = photo.sidecars[: len(paths)]
        deleted = self._deleted(main, given)
        persons = set()
        if len(photo.sidecars) > 1:
            persons = {
                label for label in given for each in main if each.is_persons(self.writer.keywords[label])
            }
        for sidecar in photo.sidecars:
            # A deletion from a duplicate, which may be a crop, holds for that alone.
            own = set() if sidecar in main else self._deleted([sidecar], given)
            with files.naming(sidecar.path):
                sidecar.correct(self.writer, given, deleted | own, persons)
                if times is not None:
                    spans = {
                        self.writer.keywords[id_]: times.get(label, ()) for label, id_ in self.ids.items()
                    }
                    sidecar.is_changed |= clips.write_times(sidecar.packet, sidecar.lists, spans)
            if sidecar.is_changed and sidecar.exists and not os.access(sidecar.path, os.W_OK):
                raise UserError(
                    f"{sidecar.path} is read-only, and was left as it is. Allow writing, and tag again."
                )
        return photo

    def _deleted(self, sidecars: Sequence[Sidecar], given: Sequence[str]) -> set[str]:
        spellings = self.writer.keywords
        return {label for label in given for each in sidecars if each.is_deleted(label, spellings[label])}

    def _shield_twins(self, raw: ImageRef, dry_run: bool) -> Iterator[Change]:
        """Managers also read a RAW file's new `a.xmp` for `a.jpg`, unless that has a sidecar of its own."""
        for twin in self._finder.twins(raw.path):
            if not (listing.has_image_suffix(twin) or listing.has_video_suffix(twin)) or files.find(twin):
                continue
            path = twin + ".xmp"
            with files.naming(path), contextlib.nullcontext() if dry_run else storage.locked(path, wait=True):
                photo = self._open(twin, [path], needs_keywords=True)
                (sidecar,) = photo.sidecars
                if sidecar.exists or not photo.inside.names():
                    continue
                if not dry_run:
                    photo.save(sidecar)
                    photo.remember(sidecar)
            yield Change(_beside(raw.name, twin), _beside(raw.name, path), is_written=True, is_new=True)


def _change(image: str, sidecar: Sidecar) -> Change:
    return Change(
        image,
        _beside(image, sidecar.path),
        is_written=sidecar.is_changed,
        is_new=not sidecar.exists,
        added=sidecar.added,
        removed=sidecar.removed,
        withheld=sidecar.withheld,
        doubtful=sidecar.doubtful,
        left_to_others=sidecar.left_to_others,
        copied=sidecar.followed.copied,
        hidden=sidecar.followed.hidden,
    )


def _beside(name: str, path: str) -> str:
    return os.path.join(os.path.dirname(name), os.path.basename(path))
