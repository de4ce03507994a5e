"""All that the page shows of a label, as JSON, with the questions that are on screen."""

import collections
import dataclasses
import functools
import json
import threading
from collections.abc import Collection, Sequence
from typing import Any

from laso_tf.data.refs import digest_of
from laso_tf.labelling import advice
from laso_tf.labelling.checks import Checks, why_uncheckable
from laso_tf.labelling.classes import GroupSnapshot
from laso_tf.labelling.snapshot import LabelSnapshot
from laso_tf.labelling.worker import Worker
from laso_tf.tagger.relations import Relations

_THUMBNAILS = 8
_PREFETCHED = 2
_REASK_EVERY = 10
CONFUSED = "confused"  # A group's list, beside `snapshot.LISTS`.


class Views:
    """Threads may share it. A question stays on screen until it is answered, whatever refits happen meanwhile."""

    def __init__(self, worker: Worker, checks: Checks) -> None:
        self._worker = worker
        self._pool = worker.pool
        self._checks = checks
        # Rows, by label and then by how many are asked at once.
        self._on_screen: dict[str, dict[int, list[int]]] = collections.defaultdict(dict)
        self._lock = threading.Lock()

    def snapshot(self, label: str) -> LabelSnapshot:
        with self._worker.tagger.reading() as record:
            return LabelSnapshot.read(record, self._worker, label)

    def labels(self, known: str | None = None) -> dict[str, Any]:
        """With the last action on the page, which is what a new window undoes.

        The list is left out if its `revision` is `known`, since it may be long.
        """
        with self._worker.tagger.reading() as record:
            last = record.last_page_action()
            undo = last and {"key": last.key, "label": record.label_changed_by(last)}
            listed, revision = _listed(record.relations())
        return {"undo": undo, "revision": revision} | ({} if revision == known else {"labels": listed})

    def cards(self, label: str, rows: Sequence[int]) -> list[dict[str, Any]]:
        with self._worker.tagger.reading() as record:
            snapshot = LabelSnapshot.read(record, self._worker, label)
            group = GroupSnapshot.read(record, snapshot)
        return list(map((group or snapshot).card, rows))

    def listed(self, label: str, kind: str) -> dict[str, Any]:
        """The `rows` of one of `snapshot.LISTS`, or of `CONFUSED` with the `confusions`."""
        if kind != CONFUSED:
            return {"rows": self.snapshot(label).rows(kind)}
        with self._worker.tagger.reading() as record:
            group = GroupSnapshot.read(record, LabelSnapshot.read(record, self._worker, label))
            confusions = group.confusions(record) if group else []
        return {
            "rows": [each.row for each in confusions],
            "confusions": [*map(dataclasses.asdict, confusions)],
        }

    def label(self, label: str, count: int = 0, timeout: float = 0) -> dict[str, Any]:
        """With `count` questions. It waits up to `timeout` seconds for a refit that is due.

        A member of a group that is asked one question at a time is asked for the image's class.
        """
        self._worker.watch(label, timeout)
        version = self._worker.version
        is_stale = self._worker.is_stale(label)
        with self._worker.tagger.reading() as record:
            snapshot = LabelSnapshot.read(record, self._worker, label)
            group = GroupSnapshot.read(record, snapshot)
            confused = len(group.confusions(record)) if group and not count else 0
            last_action = record.last_page_action()
            check = self._checks.view(record, snapshot)
            unit = [each.id for each in snapshot.members] or [label]
            may_hold_out = snapshot.due_fit_key or any(
                each.held_out for each in snapshot.annotations.values()
            )
            held_out = len(set[str]().union(*map(record.held_out, unit))) if may_hold_out else 0
        fit = snapshot.fitted.fit
        scored = snapshot.scored
        guarantee = snapshot.guarantee
        asked_group = group if count == 1 else None
        asked = asked_group or snapshot
        questions, following = self._questions(snapshot, asked_group, count)
        view = {
            "version": version,
            "id": label,
            "name": snapshot.label.name,
            "meaning": snapshot.label.meaning,
            "description": snapshot.label.description,
            "understood": fit.nearest_words,
            "threshold": snapshot.fitted.threshold,
            "own": snapshot.label.threshold is not None,
            "fit": fit.key,
            "fitting": is_stale or not scored,
            "exact": snapshot.is_exact,
            "scored": float(scored.scores.exact.mean()) if scored else 0,
            "blank": snapshot.is_blank,
            "counts": snapshot.counts() | ({CONFUSED: confused} if group else {}),
            "group": group and group.view(),
            "f1": fit.quality.f1_range,
            "advice": advice.of_group(snapshot) if asked_group else advice.of(snapshot),
            "remarks": scored.remarks if scored else [],
            "check": check,
            "uncheckable": why_uncheckable(snapshot),
            "guarantee": guarantee and guarantee.target,
            "held_out": held_out,
            "undo": last_action and last_action.key,
            "questions": [asked.card(row) for row in questions],
            "following": [self._pool.digest(row) for row in following],
        }
        if not count:
            return view | {"spread": snapshot.files_by_threshold()}
        recent = asked_group.newest_chosen() if asked_group else snapshot.newest_answered()
        return view | {
            "matches": [snapshot.card(row) for row in snapshot.matches(_THUMBNAILS)],
            "recent": [asked.card(row) for row in recent[:_THUMBNAILS]],
        }

    def drop_questions(self, label: str, digests: Collection[str]) -> None:
        with self._lock:
            for rows in self._on_screen[label].values():
                rows[:] = [row for row in rows if self._pool.digest(row) not in digests]

    def ask_again(self, label: str, digests: Collection[str]) -> None:
        """Puts these first, as far as they have no answer."""
        first = sorted(row for row in map(self._pool.row, digests) if row is not None)
        with self._lock:
            for rows in self._on_screen[label].values():
                rows[:0] = first

    def _questions(
        self, snapshot: LabelSnapshot, group: GroupSnapshot | None, count: int
    ) -> tuple[list[int], list[int]]:
        """The rows to show, and those that will probably follow.

        Asked one at a time, every tenth question repeats the earlier answer that is likeliest to be a label error.
        """
        if not count:
            return [], []
        suspect = snapshot.doubted[0] if count == 1 and snapshot.doubted else None
        answers = len(group.choices) if group else snapshot.times_answered.total()
        is_time_to_reask = answers % _REASK_EVERY == _REASK_EVERY - 1
        settled = group.choices if group else snapshot.settled
        proposed = []
        if scored := snapshot.scored:
            proposed = scored.class_questions if group else scored.questions
        with self._lock:
            on_screen = self._on_screen[snapshot.label.id].setdefault(count, [])
            candidates = dict.fromkeys([*on_screen, *proposed])
            rows = [row for row in candidates if row not in settled and self._pool.copies[row]]
            if suspect is not None and (on_screen[0] == suspect if on_screen else is_time_to_reask):
                rows.insert(0, suspect)
            on_screen[:] = rows[:count]
        return sorted(rows[:count]), rows[count : count + _PREFETCHED]


@functools.lru_cache(maxsize=1)
def _listed(relations: Relations) -> tuple[list[dict[str, str]], str]:
    """The labels as the page lists them, and a digest of that."""
    listed = [
        {"id": label.id, "name": label.name, "group": label.group if relations.group_of(label) else ""}
        for label in relations.by_id.values()
    ]
    return listed, digest_of(json.dumps(listed).encode())
