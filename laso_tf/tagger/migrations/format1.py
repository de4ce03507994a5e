"""Reads a tagger of format 1, which laso 0.1 wrote, into a record. Its labels are then fitted anew.

Format 1 has `tagger.json`, the `.npz` files that it names, and the page's journal, `answers.sqlite`, which
may hold answers that the rest lacks. Its features were centred, projected and scaled to length 1.
"""

import contextlib
import dataclasses
import hashlib
import json
import os
import re
import sqlite3
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.special

from laso_tf import portable, storage
from laso_tf.data.labels import ABSENT, PRESENT, UNKNOWN
from laso_tf.errors import UserError
from laso_tf.features import Features
from laso_tf.learning.annotations import Origin
from laso_tf.tagger.action_log import transient_key
from laso_tf.tagger.database import Database
from laso_tf.tagger.labels import Answer, Label, LabelFit
from laso_tf.tagger.record import Record, StoredBackbone

REFIT = "format 1"
"""The key of a placeholder for a fit that must be made anew."""
_JOURNAL = "answers.sqlite"
_FILES = re.compile(r"(model|examples|background)-[0-9a-f]{16}\.npz|answers\.sqlite|(tagger|label)\.lock")
_PATCH_STEPS = 256
_NO_SAMPLE_THRESHOLD = 0.4
_MIN_THRESHOLD = 0.15
_FAILING_THRESHOLD = 0.5
_ANSWERS = {"yes": Answer.YES, "no": Answer.NO, "skip": Answer.SKIP, "open": Answer.WITHDRAWN}

Arrays = Mapping[str, np.ndarray]
Taught = Mapping[tuple[str, str], tuple[bool, bool]]
"""By label id and digest: whether the answer is yes, and whether it was asked on the page."""


class _Change(NamedTuple):
    action: str
    undoable: bool
    label: str
    digest: str
    image: str
    answer: str
    previous: str
    asked: bool
    saved: bool


def files(folder: str) -> list[str]:
    """The names of those that a record replaces."""
    return list(filter(_FILES.fullmatch, os.listdir(folder) if os.path.isdir(folder) else ()))


def read(folder: str, manifest: Mapping[str, Any]) -> Database:
    cure = "Restore it from a copy, or teach into a new --output."
    db = Database()
    try:
        with db.transaction(write=True):
            _fill(Record(db), folder, manifest)
    except FileNotFoundError as error:
        raise UserError(f"{error.filename} is missing from the tagger. {cure}") from error
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{os.path.join(folder, 'tagger.json')} is damaged ({error}). {cure}") from error
    return db


def _fill(record: Record, folder: str, manifest: Mapping[str, Any]) -> None:
    paths = {part: os.path.join(folder, os.path.basename(name)) for part, name in manifest["files"].items()}
    model = storage.read_arrays(paths["model"])
    examples = storage.read_arrays(paths["examples"])
    background = storage.read_arrays(paths["background"]) if "background" in paths else {}
    entries = manifest["labels"]
    names = [str(entry["name"]) for entry in entries]
    if not len(set(names)) == len(names) == len(model["detectors.bias"]):
        raise ValueError("labels were added, removed or given one name; put them back, and use `laso edit`")
    if not all(0 <= entry["threshold"] <= 1 for entry in entries):
        raise ValueError("a threshold is not from 0 to 1")
    columns = _columns(entries, examples["values"])

    record.begin("format 1", transient_key(), undoable=False)
    weights = os.path.basename(paths["backbone"]) if "backbone" in paths else None
    record.set_backbone(StoredBackbone(**manifest["backbone"], version=1, file=weights))
    record.set_name_use(manifest["names"])
    digests = examples["digests"].tolist()
    features = Features(examples["features.vectors"], examples["features.patches"])
    record.put_features(record.backbone.features_key, digests, features)
    # The unlabelled images were stored without their digests.
    sample_keys = [hashlib.sha256(row.tobytes()).hexdigest()[:32] for row in background.get("vectors", ())]
    if background:
        record.put_features(record.backbone.features_key, sample_keys, _sample(background, model, features))
        record.set_sample(sample_keys)

    def label_id(name: str | int) -> str:
        return hashlib.sha256(f"{manifest['files']['model']} {name!r}".encode()).hexdigest()[:12]

    def put(id_: str, field: str, value: Any) -> None:
        record.db.insert("settings", 1, id_, field, json.dumps(value))

    ids = {name: label_id(column) for name, column in zip(names, columns, strict=True)}
    for entry, name, column in zip(entries, names, columns, strict=True):
        put(ids[name], "name", name)
        scores = _sample_scores(model, column, background)
        if _is_hand_set(entry, scores):
            by_key = dict(zip(sample_keys, scores.tolist(), strict=True))
            ordered = np.array([by_key[key] for key in record.training_sample()])
            put(
                ids[name],
                "threshold",
                dataclasses.asdict(record.operating_point(entry["threshold"], ordered)),
            )

    taught = {
        (label_id(int(column)), digests[row]): (
            examples["values"][row, column] == PRESENT,
            examples["asked"][row, column],
        )
        for row, column in np.argwhere(examples["values"] != UNKNOWN)
    }
    journal_names, changes = _journal(os.path.join(folder, _JOURNAL))
    for name in journal_names:
        if name not in ids:
            others = {ids[other] for other in names if other not in journal_names}
            ids[name] = _renamed(name, changes, taught, others) or label_id(name)
            if ids[name] == label_id(name):
                put(ids[name], "name", name)
    changes = [change._replace(label=ids[change.label]) for change in changes]
    image_names = dict(zip(digests, examples["images"].tolist(), strict=True))
    image_names |= {change.digest: change.image for change in changes if change.image}
    _annotate(record, taught, changes, image_names)
    for id_ in set(ids.values()):
        record.put_fit(id_, LabelFit(REFIT))
    record.db.execute("INSERT INTO aliases SELECT digest, NULL FROM images")


def _columns(entries: list[dict[str, Any]], values: np.ndarray) -> list[int]:
    """Each entry's column of weights. Their counts of examples show if the entries were put in another order."""
    counts = list(
        zip((values == PRESENT).sum(axis=0).tolist(), (values == ABSENT).sum(axis=0).tolist(), strict=True)
    )
    listed = [(entry["quality"]["positives"], entry["quality"]["negatives"]) for entry in entries]
    is_reordered = sorted(listed) == sorted(counts) and len(set(counts)) == len(counts)
    return [counts.index(each) for each in listed] if is_reordered else list(range(len(entries)))


def _sample(background: Arrays, model: Arrays, examples: Features) -> Features:
    """Features that project as the unlabelled images' did, at the examples' usual distance from the centre."""

    def restored(projected: np.ndarray, part: str, known: np.ndarray) -> np.ndarray:
        centre, matrix = model[f"{part}_space.centre"], model[f"{part}_space.matrix"]
        if not len(centre):
            return projected.astype(np.float32)
        usual = np.linalg.norm((known[:100] - centre) @ matrix, axis=-1).mean() if len(known) else None
        back = np.linalg.pinv(matrix) * (usual or np.linalg.norm(centre))
        return projected @ back.astype(np.float32) + centre

    return Features(
        restored(background["vectors"], "vector", examples.vectors),
        restored(background["patch_codes"] * np.float32(1 / _PATCH_STEPS), "patch", examples.patches),
    )


def _sample_scores(model: Arrays, column: int, background: Arrays) -> np.ndarray:
    """The probabilities that format 1 gave its unlabelled images."""
    if not background:
        return np.zeros(0)
    vector, patch, bias = (model[f"detectors.{part}"][..., column] for part in ("vector", "patch", "bias"))
    regions = np.einsum("icd,d->ic", background["patch_codes"], patch) / _PATCH_STEPS
    return scipy.special.expit(background["vectors"] @ vector + regions.max(axis=1) + bias)


def _is_hand_set(entry: Mapping[str, Any], scores: np.ndarray) -> bool:
    """Format 1 did not mark edited thresholds, so this works out the one that it would have fitted."""
    threshold, quality = entry["threshold"], entry["quality"]
    if not len(scores):
        return bool(threshold != _NO_SAMPLE_THRESHOLD)
    ranked = np.quantile(scores, 1 - (np.arange(1000) + 0.5) / 1000)
    if threshold == _FAILING_THRESHOLD and abs((ranked >= 0.5).mean() - quality["share"]) < 0.002:
        return False
    f1 = quality["f1"] or np.max(2 * ranked.cumsum() / (np.arange(1, 1001) + ranked.sum()))
    fitted = round(max(float(f1) / 2, _MIN_THRESHOLD), 3)
    return bool(fitted != threshold if quality["f1"] else abs(fitted - threshold) >= 0.004)


def _journal(file: str) -> tuple[list[str], list[_Change]]:
    """Its labels' names, and its changes, oldest first."""
    if not os.path.isfile(file):
        return [], []
    columns = "action, undoable, changes.label, digest, image, answer, previous, asked, saved"
    try:
        with contextlib.closing(sqlite3.connect(portable.sqlite_uri(file), uri=True)) as db:
            labels = [
                row[0] for row in db.execute("SELECT label FROM actions GROUP BY 1 ORDER BY min(rowid)")
            ]
            rows = db.execute(f"SELECT {columns} FROM changes JOIN actions ON action = id ORDER BY number")
            return labels, [_Change(*row) for row in rows]
    except sqlite3.DatabaseError as error:
        raise UserError(
            f"{file} is damaged ({error}). Move it away: the tagger holds all but the last few answers too."
        ) from error


def _renamed(name: str, changes: list[_Change], taught: Taught, others: set[str]) -> str | None:
    """The label of `tagger.json` that holds the saved answers which the journal has under an older name."""
    latest = {change.digest: change.answer for change in changes if change.label == name and change.saved}
    saved = [digest for digest, answer in latest.items() if answer in ("yes", "no")]
    agreeing = {
        label: sum(taught[label, digest][0] == (latest[digest] == "yes") for digest in saved)
        for label in sorted(others)
        if saved and all((label, digest) in taught for digest in saved)
    }
    return max(agreeing, key=agreeing.__getitem__, default=None)


def _annotate(record: Record, taught: Taught, changes: list[_Change], names: Mapping[str, str]) -> None:
    """Replays the page's actions as they were, so that they can still be undone."""

    def annotate(label: str, digests: list[str], answer: Answer, asked: bool, on_page: bool) -> None:
        """Format 1 did not note how a no was given. Off the page, it is taken to come from a list."""
        origin = Origin.IMPLIED if answer == Answer.NO and not on_page else Origin.PICKED
        images = {digest: names.get(digest, "") for digest in digests}
        record.annotate(Label(label, ""), images, answer, Origin.ASKED if asked else origin)

    first = {(change.label, change.digest): change for change in reversed(changes)}
    last = {(change.label, change.digest): change for change in changes}
    before_the_page: dict[tuple[str, Answer, bool], list[str]] = {}
    for key in {**taught, **first}:
        if key in first:
            answer, asked = _ANSWERS[first[key].previous], first[key].asked
        else:
            answer, asked = Answer.YES if taught[key][0] else Answer.NO, taught[key][1]
        before_the_page.setdefault((key[0], answer, bool(asked)), []).append(key[1])
    for (label, answer, asked), digests in before_the_page.items():
        annotate(label, digests, answer, asked, on_page=False)

    for change in changes:
        if not record.action(change.action):
            record.begin("an answer", change.action, on_page=True, undoable=change.undoable)
        annotate(change.label, [change.digest], _ANSWERS[change.answer], change.asked, on_page=True)

    record.begin("format 1", transient_key(), undoable=False)  # What `teach` said after the page had.
    for key, (is_yes, asked) in taught.items():
        answer = Answer.YES if is_yes else Answer.NO
        if key in last and last[key].saved and last[key].answer != answer:
            annotate(key[0], [key[1]], answer, asked, on_page=True)
