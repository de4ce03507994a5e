"""One sidecar in memory: its packet, the record of laso's keywords in it, and how a tagger corrects those."""

import dataclasses
import functools
import os
import time
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence

from laso_tf.tagging.sidecars import entries, files, following, keywords, migrations, xmp
from laso_tf.tagging.sidecars.entries import Entry, State
from laso_tf.tagging.sidecars.evidence import Fate, Judge
from laso_tf.tagging.sidecars.keywords import Key, KeywordLists


@dataclasses.dataclass(frozen=True)
class Writer:
    """A tagger, as sidecars know it.

    Attributes:
        keywords: by id, the keyword of each label that it writes.
        retired: the ids of its removed labels, whose keywords it takes away.
        revision: names its present state.
        history: its earlier revisions. A copy of it that has changed since has one that is not among them.
        take_over: whether it makes other taggers' keywords its own, where it has a label of their name.
        restore: whether it takes each keyword that went or came back without evidence for a manager's doing.
        unexported: by id, the parents in a label's path that are no flat keywords.
    """

    keywords: Mapping[str, str]
    retired: Collection[str] = ()
    revision: str = ""
    history: Collection[str] = ()
    take_over: bool = False
    restore: bool = False
    unexported: Mapping[str, Collection[str]] = dataclasses.field(default_factory=dict)

    @functools.cached_property
    def labels(self) -> dict[Key, str]:
        """The id of each keyword's label."""
        return {keywords.key(keyword): label for label, keyword in self.keywords.items()}

    def has_label(self, entry: Entry) -> bool:
        return entry.label in self.keywords or entry.label in self.retired

    def knows(self, revision: str) -> bool:
        return revision in ("", self.revision) or revision in self.history


class Sidecar:
    """Nothing here writes a file.

    Attributes:
        fates: each entry of the record, with what has become of its keyword.
        foreign_traces: what a manager may have made of laso's keywords in another file of this photo.
        snapshot: what the photo held when the sidecar last followed it.
        is_changed: whether it should be saved.
        added, removed, withheld, doubtful, left_to_others: keywords, as `Change` reports them.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self.exists = os.path.lexists(path)
        self.packet = files.load(path)
        self.is_changed = migrations.upgrade(self.packet)
        self.has_record = entries.EXTENSION in self.packet
        self.stored = entries.read(self.packet)
        self.lists = KeywordLists(self.packet)
        self.fates: dict[Entry, Fate] = {}
        self.foreign_traces: set[Key] = set()
        self.snapshot: following.Snapshot | None = None
        self.followed = following.Outcome()
        self.added: list[str] = []
        self.removed: list[str] = []
        self.withheld: list[str] = []
        self.doubtful: list[str] = []
        self.left_to_others: list[str] = []

    def judge(self, record: Sequence[Entry], expected: Callable[[], Collection[Key]]) -> dict[Entry, Fate]:
        judge = Judge(self.packet, self.lists, record, expected)
        return {entry: judge.fate(entry) for entry in record}

    def having(self, *fates: Fate) -> list[Entry]:
        return [entry for entry, fate in self.fates.items() if fate in fates]

    def of_label(self, label: str, keyword: str) -> dict[Entry, Fate]:
        """The entries of this label under any name, and of any tagger's label of this name."""
        key = keywords.key(keyword)
        return {entry: fate for entry, fate in self.fates.items() if entry.label == label or entry.key == key}

    def traces(self) -> set[Key]:
        """All that may be in the lists only because of laso."""
        return self.foreign_traces.union(*(keywords.traces(entry.keyword) for entry in self.fates))

    def is_deleted(self, label: str, keyword: str) -> bool:
        fates = self.of_label(label, keyword).values()
        return Fate.DELETED in fates and Fate.PUT_BACK not in fates and not self.is_persons(keyword)

    def is_persons(self, keyword: str) -> bool:
        """Whether the lists hold it, and not because laso wrote it."""
        key = keywords.key(keyword)
        if any(entry.key == key and fate != Fate.PUT_BACK for entry, fate in self.fates.items()):
            return False
        is_piece = any(key in map(keywords.key, keywords.pieces(each.keyword)) for each in self.fates)
        return key in self.lists.paths(keywords.MAIN_LISTS) and not is_piece

    def correct(
        self, writer: Writer, given: Sequence[str], deleted: Collection[str], persons: Collection[str]
    ) -> None:
        """Leaves the keywords of the `given` labels written, and no other of the writer's. Labels are ids.

        Args:
            deleted: labels whose keyword a person deleted from one of the photo's sidecars.
            persons: labels whose keyword a person gave in one of them.
        """
        now = round(max([time.time(), *(entry.time + 0.001 for entry in self.fates)]), 3)
        if writer.take_over:
            self._take_over(writer)
        # A copy of the tagger wrote these last. If both corrected them, each would undo the other.
        contested = {entry.label for entry in self.fates if not writer.knows(entry.revision)}
        wanted = {label: writer.keywords[label] for label in given if label not in deleted}
        self._settle(writer, contested)
        for entry in self.having(Fate.KEPT, Fate.MISSING, Fate.RETURNED):
            if wanted.get(entry.label) == entry.keyword:
                continue
            if writer.has_label(entry) and entry.label not in contested:
                self._withdraw(entry, writer, now)
            elif self.fates[entry] == Fate.KEPT and entry.key not in map(keywords.key, wanted.values()):
                is_of_a_label = writer.has_label(entry) or entry.key in writer.labels
                self.left_to_others += [entry.keyword] if is_of_a_label else []
        for label in given:
            keyword = writer.keywords[label]
            fates = self.of_label(label, keyword).values()
            if label in deleted:
                self.withheld.append(keyword)
            elif label in contested:
                self.left_to_others += [] if Fate.KEPT in fates else [keyword]
            elif Fate.MISSING in fates and not self.is_persons(keyword):
                self.doubtful.append(keyword)
            else:
                new = Entry(label, keyword, revision=writer.revision, time=now)
                self._give(new, label in persons, writer.unexported.get(label, ()))
        self.removed = [keyword for keyword in dict.fromkeys(self.removed) if keyword not in self.added]

    def _take_over(self, writer: Writer) -> None:
        for entry, fate in list(self.fates.items()):
            if writer.has_label(entry):
                if not writer.knows(entry.revision):
                    self._replace(entry, fate, revision=writer.revision)
            elif entry.key in writer.labels:
                self._replace(entry, fate, label=writer.labels[entry.key], revision=writer.revision)

    def _settle(self, writer: Writer, contested: Collection[str]) -> None:
        """Puts each fate on record, since what is written next would pass for evidence."""
        stale_after = min((entry.time for entry in self.having(Fate.LOST)), default=float("inf"))
        for entry, fate in list(self.fates.items()):
            restores = writer.restore and writer.has_label(entry) and entry.label not in contested
            if fate == Fate.DELETED and entry.state != State.DELETED:
                self._remove_keyword(self._replace(entry, fate, state=State.DELETED))
            elif fate == Fate.LOST or (fate == Fate.MISSING and restores):
                self._remove_keyword(self._replace(entry, Fate.REMOVED, state=State.REMOVED))
            elif fate == Fate.RETURNED and (restores or entry.time >= stale_after):
                self._replace(entry, Fate.KEPT, state=State.WRITTEN)
            elif fate in (Fate.KEPT, Fate.FILED, Fate.MISSING):  # No reason in itself to write the file.
                state = State.WRITTEN if fate == Fate.KEPT else State.MISSING
                if state != entry.state:
                    self.fates[dataclasses.replace(entry, state=state)] = self.fates.pop(entry)

    def _withdraw(self, entry: Entry, writer: Writer, now: float) -> None:
        fate = self.fates[entry]
        if fate == Fate.MISSING:
            self._remove_keyword(entry)
        elif fate == Fate.RETURNED and not self._is_leftover(entry, writer):
            self.doubtful.append(entry.keyword)
        elif any(other != entry and other.key == entry.key for other in self.having(Fate.KEPT)):
            del self.fates[entry]  # It stays until no tagger gives it.
            self.is_changed = True
        else:
            changes = {"state": State.REMOVED, "revision": writer.revision, "time": now}
            self._remove_keyword(self._replace(entry, Fate.REMOVED, **changes))

    def _is_leftover(self, entry: Entry, writer: Writer) -> bool:
        """Whether a keyword that came back is a label's former name, or was read from the photo."""
        embedded = self.snapshot.keywords if self.snapshot else ()
        is_renamed = keywords.key(writer.keywords.get(entry.label, entry.keyword)) != entry.key
        return is_renamed or entry.key in map(keywords.key, embedded)

    def _give(self, new: Entry, is_persons: bool, unexported: Collection[str]) -> None:
        same = {entry: fate for entry, fate in self.fates.items() if entry.key == new.key}
        if kept := [entry for entry, fate in same.items() if fate == Fate.KEPT]:
            if all(entry.label != new.label for entry in kept):
                joint = dataclasses.replace(
                    kept[0], label=new.label, keyword=new.keyword, revision=new.revision
                )
                self._put(joint)
            self._add_where_lacking(new.keyword, unexported)
            return
        if self.is_persons(new.keyword) or set(same.values()) & {Fate.FILED, Fate.RETURNED, Fate.PUT_BACK}:
            return
        ours = self.traces() - {keywords.key(text) for entry in self.fates for text in entry.shared}
        shared = (keywords.traces(new.keyword) & self.lists.parts()) - ours
        self.lists.make_main_lists(self.visible_keywords())
        self.lists.add(new.keyword, unexported=unexported)
        self.added.append(new.keyword)
        self.is_changed = True
        if not is_persons:
            first_time = min((entry.first_time for entry in same), default=new.time)
            texts = tuple(sorted("|".join(key) for key in shared))
            self._put(
                dataclasses.replace(new, first_time=first_time, in_new_file=not self.exists, shared=texts)
            )

    def _add_where_lacking(self, keyword: str, unexported: Collection[str]) -> None:
        """digiKam reads Microsoft's list before Lightroom's, and an exported photo has only a path's parts."""
        is_in_parts = not self.exists and "|" in keyword and xmp.HIERARCHY not in self.lists
        if is_in_parts or self.lists.lacking(keyword):
            self.lists.make_main_lists(self.visible_keywords())
            self.lists.add(keyword, self.lists.lacking(keyword), unexported)
            self.added.append(keyword)
            self.is_changed = True

    def visible_keywords(self) -> list[str]:
        """For a new list. Of laso's paths, a list of parts alone does not show which belong together."""
        kept = {entry.key: entry.keyword for entry in self.having(Fate.KEPT)}
        hidden = set[Key]().union(
            *(keywords.traces(entry.keyword) for entry in self.having(Fate.KEPT, Fate.MISSING))
        )
        hidden -= {keywords.key(text) for entry in self.fates for text in entry.shared}
        others = {key: text for key, text in self.lists.paths().items() if key not in hidden}
        return list((others | kept).values())

    def _live_traces(self, but: Entry) -> set[Key]:
        return set[Key]().union(
            *(self.lists.in_use(each.keyword) for each in self.having(Fate.KEPT) if each != but)
        )

    def _remove_keyword(self, entry: Entry) -> None:
        spared = self._live_traces(but=entry).union(map(keywords.key, entry.shared))
        if self.lists.remove(entry.keyword, spared):
            self.removed.append(entry.keyword)
            self.is_changed = True

    def _put(self, new: Entry) -> None:
        """A label has one entry for each keyword."""
        self._drop(entry for entry in self.fates if entry.label == new.label and entry.key == new.key)
        self.fates[new] = Fate.KEPT

    def _replace(self, entry: Entry, fate: Fate, **changes: object) -> Entry:
        new = dataclasses.replace(entry, **changes)  # type: ignore[arg-type]
        self._drop([entry])
        self._put(new)
        self.fates[new] = fate
        return new

    def _drop(self, dropped: Iterable[Entry]) -> None:
        for entry in list(dropped):
            self.fates.pop(entry, None)
        self.is_changed = True
