"""Writes the tags out from the page, as `laso tag` does, and only exactly as they were previewed."""

import collections
import csv
import dataclasses
import hashlib
import os
import threading
import uuid
from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from laso_tf.data.readers.cells import split_labels, unescape_cell
from laso_tf.errors import UserError
from laso_tf.labelling.worker import Worker
from laso_tf.tagger import prediction
from laso_tf.tagger.prediction import Predictor, Tags
from laso_tf.tagging import outputs, sidecars

KINDS = ("table", "sidecars")
FILE = "tags.csv"
_LISTED = 200
_CAUTIONS = {
    "doubtful": "{:,} keyword(s) went or came back, and are left so. If your photo manager wrote an older list, run "
    "`laso tag --xmp --restore`. If you did it, run `laso teach --sidecars --trust_keywords`.",
    "left_to_others": "{:,} keyword(s) are left as another tagger, or a copy of this one, wrote them. To have this "
    "one correct them, run `laso tag --xmp --take_over`.",
    "hidden": "Sidecars hide {:,} value(s) that their photos now have, since both were edited. Set the right ones "
    "in your photo manager.",
}
"""By the field of `sidecars.Change` that they count."""
_CHANGED = "The tagger, the photos or their tags have changed since the preview"


class Writer:
    """Runs one job at a time, on a thread of its own. A job is a preview, or the writing of one."""

    def __init__(self, worker: Worker) -> None:
        self.table = os.path.join(worker.path, FILE)
        self.thread = threading.Thread()
        self._worker = worker
        self._pool = worker.pool
        self._report: dict[str, Any] = {"state": "idle"}
        self._reported_inputs: object = None
        self._lock = threading.Lock()
        self._is_stopped = False

    @property
    def report(self) -> dict[str, Any]:
        """The last job's, as the page shows it. It is `outdated` once the tagger or the folder has changed."""
        report = self._report
        is_result = report["state"] in ("previewed", "written")
        return report | {"outdated": is_result and self._reported_inputs != self._inputs()}

    @property
    def has_current_table(self) -> bool:
        report = self.report
        return report["state"] == "written" and report["kind"] == "table" and not report["outdated"]

    def start(self, kind: str, plan: str | None = None) -> None:
        """Previews, or with the `plan` of a preview's report, writes that."""
        if not self._pool.is_complete:
            raise UserError("The images are still being read. Write the tags out when that has ended.")
        if kind == "sidecars" and self._pool.is_dataset:
            raise UserError("These images are in a dataset, and sidecars lie beside files. Write the table.")
        with self._lock:
            if self.thread.is_alive():
                raise UserError("The tags are being gone through already. Wait for that to end.")
            self._report = {
                "state": "running",
                "job": uuid.uuid4().hex,
                "kind": kind,
                "done": 0,
                "total": len(self._pool.files),
            }
            self.thread = threading.Thread(target=self._run, args=[kind, plan], daemon=True)
            self.thread.start()

    def close(self) -> None:
        """Ends a job between two images. The table is then as it was, and each sidecar is whole."""
        self._is_stopped = True
        if self.thread.is_alive():
            self.thread.join()

    def _inputs(self) -> object:
        return self._worker.file_stamps(), self._pool.version, self._pool.error

    def _run(self, kind: str, expected: str | None) -> None:
        result: dict[str, Any] = {"state": "failed", "error": "It failed: see the terminal."}
        try:
            self._pool.refresh()
            if self._pool.error:
                raise UserError(f"Nothing was written, as the photos cannot be listed. {self._pool.error}")
            self._worker.save()
            self._reported_inputs = self._inputs()
            predictor = self._worker.tagger.reload().predictor
            plan = (self._table if kind == "table" else self._sidecars)(predictor, expected)
            result = {"state": "previewed" if expected is None else "written", **plan.report()}
        except (UserError, OSError) as error:
            result["error"] = _printable(str(error))
        finally:
            self._report = {
                "job": self._report["job"],
                "kind": kind,
                "path": _printable(self.table),
                **result,
            }
            self._worker.version += 1

    def _tags(self, predictor: Predictor) -> Iterator[Tags]:
        files = self._pool.files
        self._report.update(done=0, total=len(files))
        rows = predictor.stream(files, self._pool.extractor)
        for tags in prediction.requiring_an_image(rows, "the folder"):
            if self._is_stopped:
                raise UserError("laso label was stopped.")
            self._report["done"] += 1
            yield tags

    def _table(self, predictor: Predictor, expected: str | None) -> "_Plan":
        """The new table replaces the old only after its last row, so one pass both verifies and writes it."""
        outputs.check_table(self.table)
        plan = _Plan("table", predictor)
        earlier = _read_table(self.table)

        def compared() -> Iterator[Tags]:
            for tags in plan.counting(self._tags(predictor)):
                old = earlier.pop(tags.as_row()["image"], [])
                added = [name for name in tags.labels if name not in old]
                removed = [name for name in old if name not in tags.labels]
                if added or removed:
                    plan.add_line(tags.image, added, removed)
                yield tags
            for image, old in earlier.items():
                plan.add_line(str(image), [], old)
            plan.require(expected)

        if expected is None:
            collections.deque(compared(), maxlen=0)
        else:
            self._worker.tagger.keep_private(self._pool.files)
            cache = self._pool.extractor.store.folder
            outputs.write_table(self.table, predictor.labels, compared(), cache_folder=cache)
        return plan

    def _sidecars(self, predictor: Predictor, expected: str | None) -> "_Plan":
        """Sidecars are written one by one, so a dry run first verifies that all would be as previewed."""
        plan = _update_sidecars(predictor, self._tags(predictor), dry_run=True)
        if expected is None:
            return plan
        plan.require(expected)
        return _update_sidecars(predictor, plan.verifying(self._tags(predictor)), dry_run=False)


class _Plan:
    """What a job changes, or would. Its digest covers every image's tags and every change."""

    def __init__(self, kind: str, predictor: Predictor) -> None:
        self.new_sidecars = 0
        self.faults: list[str] = []
        self.cautions = collections.Counter[str]()
        self._labels = predictor.labels
        self._digest = hashlib.sha256(ascii((kind, predictor.labels)).encode())
        self._row_hashes: list[int] = []
        self._images = 0
        self._changed = 0
        self._line_count = 0
        self._lines: list[dict[str, Any]] = []
        self._tagged = collections.Counter[str]()
        self._added = collections.Counter[str]()
        self._removed = collections.Counter[str]()

    def counting(self, rows: Iterable[Tags]) -> Iterator[Tags]:
        for tags in rows:
            self._row_hashes.append(_row_hash(tags))
            self._digest.update(str(self._row_hashes[-1]).encode())
            self._tagged.update(tags.labels)
            if tags.error:
                self.faults.append(f"{tags.image}: {tags.error}")
            else:
                self._images += 1
            yield tags

    def verifying(self, rows: Iterable[Tags]) -> Iterator[Tags]:
        """Passes on a second stream of the same rows, as long as each is as it was."""
        for tags, expected in zip(rows, self._row_hashes, strict=False):
            if _row_hash(tags) != expected:
                raise UserError(f"{_CHANGED}, so the writing stopped before {tags.image}. Preview again.")
            yield tags

    def add_line(
        self,
        file: str,
        added: list[str],
        removed: list[str],
        notes: Sequence[str] = (),
        is_change: bool = True,
    ) -> None:
        line = {"file": _printable(file), "added": added, "removed": removed, "notes": notes}
        self._digest.update(ascii((line, is_change)).encode())
        self._changed += is_change
        self._added.update(added)
        self._removed.update(removed)
        self._line_count += 1
        if len(self._lines) < _LISTED:
            self._lines.append(line)

    def require(self, expected: str | None) -> None:
        if expected not in (None, self._digest.hexdigest()):
            raise UserError(f"{_CHANGED}, so nothing was written. Preview again.")

    def report(self) -> dict[str, Any]:
        names = list(dict.fromkeys([*self._labels, *self._removed]))
        if len(names) > _LISTED:
            names = [name for name in names if self._tagged[name] or self._removed[name]]
        names.sort(
            key=lambda name: not (self._added[name] or self._removed[name])
        )  # What changes comes first.
        return {
            "plan": self._digest.hexdigest(),
            "labels": [[name, self._tagged[name], self._added[name], self._removed[name]] for name in names],
            "images": self._images,
            "changed": self._changed,
            "new": self.new_sidecars,
            "unlisted": self._line_count - len(self._lines),
            "lines": self._lines,
            "cautions": [
                text.format(self.cautions[field]) for field, text in _CAUTIONS.items() if self.cautions[field]
            ],
            "failed": len(self.faults),
            "faults": [_printable(fault) for fault in self.faults[:_LISTED]],
        }


def _update_sidecars(predictor: Predictor, rows: Iterable[Tags], dry_run: bool) -> _Plan:
    plan = _Plan("sidecars", predictor)
    for change in sidecars.write(predictor, plan.counting(rows), dry_run=dry_run):
        if change.fault:
            plan.faults.append(change.fault)
            continue
        plan.new_sidecars += change.is_new and change.is_written
        plan.cautions.update({field: len(getattr(change, field)) for field in _CAUTIONS})
        notes = dataclasses.replace(change, added=(), removed=()).parts
        plan.add_line(change.sidecar, list(change.added), list(change.removed), notes, change.is_written)
    return plan


def _row_hash(tags: Tags) -> int:
    scores = () if tags.error else tuple(tags.scores.values())
    return hash((tags.image, tags.source.digest, tuple(tags.labels), scores, tags.error))


def _read_table(path: str) -> dict[object, list[str]]:
    """The labels of each image that has any, in a table that was written here before."""
    if not os.path.exists(path):
        return {}
    with open(path, encoding="utf-8-sig", errors="replace", newline="") as file:
        rows = list(csv.reader(file))[1:]
    return {unescape_cell(row[0]): split_labels(unescape_cell(row[1]), ";") for row in rows if any(row[1:2])}


def _printable(text: str) -> str:
    return text.encode(errors="replace").decode()
