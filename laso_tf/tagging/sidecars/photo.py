"""All of one photo's sidecars, each with its record, recovered where a manager dropped it or made a new file."""

import contextlib
import dataclasses
import functools
import os
from collections.abc import Collection, Iterable

from laso_tf.errors import UserError
from laso_tf.tagging.sidecars import embedded, entries, evidence, files, following, keywords, migrations
from laso_tf.tagging.sidecars.entries import Entry, State
from laso_tf.tagging.sidecars.evidence import Fate
from laso_tf.tagging.sidecars.files import Finder
from laso_tf.tagging.sidecars.following import Snapshot
from laso_tf.tagging.sidecars.journal import Journal
from laso_tf.tagging.sidecars.keywords import Key, KeywordLists
from laso_tf.tagging.sidecars.sidecar import Sidecar
from laso_tf.tagging.sidecars.xmp import Packet

_EARLIEST = 0.001  # A time that is known, and before all others.


class Photo:
    """Making one reads the sidecars.

    Args:
        labels: the keys of the tagger's labels.
        needs_keywords: whether a sidecar that laso has never written is to get what it would hide of the photo.
    """

    def __init__(
        self,
        path: str,
        sidecar_paths: Iterable[str],
        finder: Finder,
        journal: Journal,
        labels: Collection[Key],
        needs_keywords: bool,
    ) -> None:
        self.path = path
        self._finder = finder
        self._journal = journal
        self._labels = labels
        self._stamp = following.stamp(path)  # Before the photo is read, so that no change is missed.
        self.sidecars = []
        for sidecar_path in sidecar_paths:
            with files.naming(sidecar_path):
                self.sidecars.append(Sidecar(sidecar_path))
        for sidecar in self.sidecars:
            with files.naming(sidecar.path):
                self._recall(sidecar)
        for sidecar in self.sidecars:
            with files.naming(sidecar.path):
                if sidecar.has_record:
                    self._follow(sidecar)
                else:
                    self._meet(sidecar, needs_keywords)

    @functools.cached_property
    def inside(self) -> Packet:
        """The photo's own metadata."""
        try:
            packet = embedded.read(self.path)
            migrations.upgrade(packet)
        except ValueError as error:
            raise UserError(
                f"{self.path} was passed over, since a sidecar could hide metadata in it that cannot be read "
                f"({error}). Have your photo manager write its sidecar first."
            ) from error
        return packet

    def embedded_keys(self) -> set[Key]:
        try:
            return KeywordLists(self.inside).keys()
        except (UserError, ValueError):
            return set()

    def modified(self) -> float:
        """No edit of its keywords is later than this."""
        paths = [self.path, *(sidecar.path for sidecar in self.sidecars if sidecar.exists)]
        return max(map(os.path.getmtime, paths))

    def save(self, sidecar: Sidecar) -> None:
        entries.store(sidecar.packet, sidecar.fates)
        sidecar.packet.set(entries.EXTENSION, [files.extension(self.path)])
        files.save(sidecar.path, sidecar.packet, self.path)
        sidecar.stored = list(sidecar.fates)
        sidecar.has_record = True

    def remember(self, sidecar: Sidecar) -> None:
        """Brings the journal up to date with a sidecar as it is on disk."""
        record = sidecar.stored if sidecar.has_record else list(sidecar.fates)
        if sidecar.has_record or (sidecar.exists and record):
            self._journal.put(sidecar.path, [entry.to_json() for entry in record], sidecar.snapshot)

    def _expected(self) -> set[Key]:
        return self.embedded_keys().union(self._labels)

    def _recall(self, sidecar: Sidecar) -> None:
        """Takes the sidecar's own record, or else the journal's copy of it."""
        line = self._journal.get(sidecar.path)
        # darktable keeps the record of a file that it rewrites. So one without is new, and `_meet` takes it.
        if (
            not sidecar.has_record
            and line
            and sidecar.exists
            and not evidence.is_from_darktable(sidecar.packet)
        ):
            sidecar.stored = [dataclasses.replace(entry, in_new_file=False) for entry in line.entries]
            sidecar.has_record = True
        if sidecar.has_record:
            sidecar.snapshot = line.photo if line else None
            sidecar.fates = sidecar.judge(sidecar.stored, self._expected)

    def _follow(self, sidecar: Sidecar) -> None:
        before = sidecar.snapshot
        if before and before.stamp == self._stamp:
            return
        try:
            now = Snapshot.of(self._stamp, self.inside)
        except (UserError, ValueError):  # A manager made this sidecar, or the photo was damaged since.
            known = before or Snapshot([], {}, [])
            sidecar.snapshot = dataclasses.replace(known, stamp=self._stamp)
            return
        sidecar.followed = following.follow(
            sidecar.packet, self.inside, now, before, sidecar.traces(), sidecar.visible_keywords()
        )
        sidecar.snapshot = now
        if sidecar.followed.copied:
            sidecar.lists = KeywordLists(sidecar.packet)
            sidecar.is_changed = True

    def _meet(self, sidecar: Sidecar, needs_keywords: bool) -> None:
        """For a sidecar with no record, which may yet hold keywords that a manager copied from laso's."""
        for other in self.sidecars:
            if other.has_record and sidecar.exists:
                self._inherit(sidecar, other)
        copied = self._copied_entries()
        if migrations.is_keywords_only(sidecar.packet):
            copied += migrations.keywords_only_entries(sidecar.packet)
            if self.inside.names():
                sidecar.is_changed = True
                self._start(sidecar)
        elif not sidecar.packet.names():
            if needs_keywords:
                self._start(sidecar)
        elif needs_keywords and not sidecar.fates:
            self._fill_lists(sidecar)
        if needs_keywords or sidecar.lists.keys():
            with contextlib.suppress(UserError):
                copied += entries.read(self.inside)  # An exported photo has the record of its original.
                sidecar.snapshot = Snapshot.of(self._stamp, self.inside)
        self._adopt(sidecar, copied)

    def _inherit(self, sidecar: Sidecar, first: Sidecar) -> None:
        """A second sidecar is a manager's copy of the first. What it lacks may never have been in it."""
        # darktable reads Adobe's sidecar on import, unless its history names another program than Lightroom.
        was_read = "xmpMM:History" not in first.packet
        record = [
            dataclasses.replace(
                entry,
                in_new_file=False,
                time=max(entry.time, _EARLIEST) if was_read else 0,
                first_time=max(entry.first_time, _EARLIEST),
            )
            for entry in first.stored
            if entry.state == State.WRITTEN
        ]
        known = {entry.key for entry in sidecar.fates}
        for entry, fate in sidecar.judge(record, self._expected).items():
            if fate in (Fate.KEPT, Fate.FILED, Fate.DELETED) and entry.key not in known:
                sidecar.fates[entry] = fate

    def _copied_entries(self) -> list[Entry]:
        """Those of every file that a manager may have taken this photo's keywords from, even one that has gone."""
        found = [entry for other in self.sidecars for entry in other.stored]
        if line := self._journal.get(self.path + ".xmp"):
            found += line.entries
        line = self._journal.get(files.stem(self.path) + ".xmp")
        by_stem = line.entries if line else []
        if shared := files.find(files.stem(self.path)):
            with files.naming(shared):
                by_stem += Sidecar(shared).stored
        if by_stem and self._finder.twins(
            self.path
        ):  # They may be a twin's, and this photo's own a person's.
            by_stem = [entry for entry in by_stem if entry.key not in self.embedded_keys()]
        return found + by_stem

    def _adopt(self, sidecar: Sidecar, copied: Iterable[Entry]) -> None:
        """Takes over the entries whose keywords the sidecar shows, and those that show its list to be an older one.

        It learns nothing from the others.
        """
        known = {entry.key for entry in sidecar.fates}
        record: dict[tuple[str, Key], Entry] = {}
        for entry in copied:
            state = State.WRITTEN if entry.state in (State.WRITTEN, State.MISSING) else State.REMOVED
            if entry.key not in known:
                adopted = dataclasses.replace(entry, state=state, in_new_file=False)
                record.setdefault((entry.label, entry.key), adopted)
        for entry, fate in sidecar.judge(list(record.values()), self._expected).items():
            if fate in (Fate.KEPT, Fate.RETURNED, Fate.LOST):
                sidecar.fates[entry] = fate
            else:
                sidecar.foreign_traces |= keywords.traces(entry.keyword) - {entry.key}

    def _start(self, sidecar: Sidecar) -> None:
        """A new sidecar is a copy of all that managers showed for the photo until now."""
        start = Packet()
        shared = files.find(files.stem(self.path))
        if shared and self._finder.owner(self.path, shared) is None:
            keywords.merge(start, Sidecar(shared).packet)
        keywords.merge(start, self.inside)
        keywords.merge(start, sidecar.packet)
        is_by_stem = files.stem(sidecar.path) != self.path
        start.set(files.FOR_EXTENSION, [files.extension(self.path)] if is_by_stem else [])
        start.drop(entries.EXTENSION)
        start.drop(entries.RECORD)
        sidecar.packet = start
        sidecar.lists = KeywordLists(start)

    def _fill_lists(self, sidecar: Sidecar) -> None:
        """Some managers take a list that the sidecar lacks from the photo, and would not once it has one."""
        lacking = [name for name in keywords.MAIN_LISTS if name not in sidecar.lists]
        if sidecar.lists.keys():
            with contextlib.suppress(UserError):
                sidecar.packet.fill(self.inside, lacking)
        else:
            sidecar.packet.fill(self.inside, lacking)
        sidecar.lists = KeywordLists(sidecar.packet)
        for name in lacking:
            if name in sidecar.lists:
                sidecar.lists.complete(name, sidecar.lists.paths().values())
