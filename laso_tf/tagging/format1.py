"""Reads a tagger of format 1 into a record. It scores as it did, until a label is taught again.

Format 1 has `tagger.json`, the `.npz` files that it names, and the page's journal, `answers.sqlite`, which
may hold answers that the rest lacks. Its features were centred, projected and scaled to length 1.
"""

import contextlib
import hashlib
import os
import pathlib
import re
import sqlite3
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import scipy.special

from laso_tf import storage
from laso_tf.backbones.store import FeatureStore
from laso_tf.data.labels import ABSENT, PRESENT, UNKNOWN
from laso_tf.errors import UserError
from laso_tf.features import Features
from laso_tf.learning.detectors import Detectors
from laso_tf.learning.lessons import Origin, Quality
from laso_tf.tagging import fitting
from laso_tf.tagging.record import TAGGER, Answer, Arrays, Label, Record
from laso_tf.tagging.tagger import PROJECTIONS, Learned, fit_key, format1_projections

_JOURNAL = "answers.sqlite"
_FILES = re.compile(r"(model|examples|background)-[0-9a-f]{16}\.npz|answers\.sqlite|(tagger|label)\.lock")
_PATCH_STEPS = 256
_BLIND_THRESHOLD, _LEAST_THRESHOLD, _FAILING_THRESHOLD = 0.4, 0.15, 0.5
_ANSWERS = {"yes": Answer.YES, "no": Answer.NO, "skip": Answer.SKIP, "open": Answer.WITHDRAWN}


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


def remove_files(path: str) -> None:
    """Once the record has taken their place."""
    for name in filter(_FILES.fullmatch, os.listdir(path)):
        os.remove(os.path.join(path, name))


def read(path: str, manifest: Mapping[str, Any]) -> Record:
    """A record in memory."""
    cure = "Restore it from a copy, or teach into a new --output."
    record = Record()
    try:
        with record.transaction():
            _fill(record, path, manifest)
    except FileNotFoundError as error:
        raise UserError(f"{error.filename} is missing from the tagger. {cure}") from error
    except (KeyError, TypeError, ValueError, AttributeError) as error:
        raise UserError(f"{os.path.join(path, 'tagger.json')} is damaged ({error}). {cure}") from error
    return record


def _fill(record: Record, path: str, manifest: Mapping[str, Any]) -> None:
    files = {part: os.path.join(path, os.path.basename(name)) for part, name in manifest["files"].items()}
    model, examples = storage.read_arrays(files["model"]), storage.read_arrays(files["examples"])
    background = storage.read_arrays(files["background"]) if "background" in files else {}
    entries, identity = manifest["labels"], manifest["backbone"]["identity"]
    names = [str(entry["name"]) for entry in entries]
    if not len(set(names)) == len(names) == len(model["detectors.bias"]):
        raise ValueError("labels were added, removed or given one name; put them back, and use `laso edit`")
    if not all(0 <= entry["threshold"] <= 1 for entry in entries):
        raise ValueError("a threshold is not from 0 to 1")
    columns = _columns(entries, examples["values"])

    start = record.begin("format 1", undoable=False)
    weights = os.path.basename(files["backbone"]) if "backbone" in files else None
    record.put(start, TAGGER, backbone=manifest["backbone"] | {"file": weights}, names=manifest["names"])
    digests, given = (
        examples["digests"].tolist(),
        Features(examples["features.vectors"], examples["features.patches"]),
    )
    record.name_images(dict(zip(digests, examples["images"].tolist(), strict=True)))
    record.put_features(identity, digests, given)
    projections = {
        f"{part}_{what}": model[f"{part}_space.{what}"]
        for part in ("vector", "patch")
        for what in ("centre", "matrix")
    }
    record.put_derived(PROJECTIONS, identity, projections)
    sample = _sample(background, projections, given) if background else None
    if sample:
        stand_ins = [hashlib.sha256(vector.tobytes()).hexdigest()[:32] for vector in background["vectors"]]
        record.put_features(identity, stand_ins, sample)
        record.put(start, TAGGER, sample=sorted(set(stand_ins)))

    def label_id(name: str | int) -> str:
        return hashlib.sha256(f"{manifest['files']['model']} {name!r}".encode()).hexdigest()[:12]

    ids, fits = {name: label_id(column) for name, column in zip(names, columns, strict=True)}, []
    for entry, name, column in zip(entries, names, columns, strict=True):
        fits.append(_learned(Label(ids[name], name), entry, model, column, projections, background))
        own = None if fits[-1].fitted_threshold == entry["threshold"] else entry["threshold"]
        record.put(start, ids[name], name=name, threshold=own)
    taught = {
        (label_id(int(column)), digests[row]): (
            examples["values"][row, column] == PRESENT,
            examples["asked"][row, column],
        )
        for row, column in np.argwhere(examples["values"] != UNKNOWN)
    }
    labels, changes = _journal(os.path.join(path, _JOURNAL))
    for name in labels:
        if name not in ids:
            ids[name] = _renamed(
                name, changes, taught, {ids[n] for n in names if n not in labels}
            ) or label_id(name)
            if ids[name] == label_id(name):
                record.put(start, ids[name], name=name)
    changes = [change._replace(label=ids[change.label]) for change in changes]
    _state(record, start, taught, changes)

    fitter = fitting.Fitter(fitting.backbone_of(record, path), FeatureStore())
    behind = {change.label for change in changes if not change.saved}
    for fit in fits:
        inputs = "" if fit.label.id in behind else fitter.inputs(record, fit.label)
        for key in fit_key(fit.label.id), fitting.migrated_key(fit.label.id):
            Learned(fit.label, fit.detector, fit.fitted_threshold, fit.quality, inputs, fit.chances).write(
                record, key
            )


def _columns(entries: list[dict[str, Any]], values: np.ndarray) -> list[int]:
    """Each entry's column of weights. Their counts of examples show if the entries were put in another order."""
    counts = list(
        zip((values == PRESENT).sum(axis=0).tolist(), (values == ABSENT).sum(axis=0).tolist(), strict=True)
    )
    told = [(entry["quality"]["positives"], entry["quality"]["negatives"]) for entry in entries]
    is_reordered = sorted(told) == sorted(counts) and len(set(counts)) == len(counts)
    return [counts.index(each) for each in told] if is_reordered else list(range(len(entries)))


def _sample(background: Arrays, projections: Arrays, examples: Features) -> Features:
    """Features that project as the unlabelled images' did, at the examples' usual distance from the centre."""

    def restored(projected: np.ndarray, part: str, known: np.ndarray) -> np.ndarray:
        centre, matrix = projections[f"{part}_centre"], projections[f"{part}_matrix"]
        if not len(centre):
            return projected.astype(np.float32)
        usual = np.linalg.norm((known[:100] - centre) @ matrix, axis=-1).mean() if len(known) else None
        back = np.linalg.pinv(matrix) * (usual or np.linalg.norm(centre))
        return projected @ back.astype(np.float32) + centre

    return Features(
        restored(background["vectors"], "vector", examples.vectors),
        restored(background["patch_codes"] * np.float32(1 / _PATCH_STEPS), "patch", examples.patches),
    )


def _learned(
    label: Label,
    entry: Mapping[str, Any],
    model: Arrays,
    column: int,
    projections: Arrays,
    background: Arrays,
) -> Learned:
    """With the threshold that format 1 fitted, which is the entry's own unless a person changed that."""
    vector, patch, bias = (model[f"detectors.{part}"][..., [column]] for part in ("vector", "patch", "bias"))
    measures = format1_projections(projections)
    detector = Detectors(measures[0].matrix @ vector, measures[1].matrix @ patch, bias, *measures)
    told, chances, fitted = entry["quality"], np.zeros(0), _BLIND_THRESHOLD
    if background:
        cells = np.einsum("icd,d->ic", background["patch_codes"], patch[:, 0]) / _PATCH_STEPS
        chances = scipy.special.expit((background["vectors"] @ vector)[:, 0] + cells.max(axis=1) + bias)
        ranked = np.quantile(chances, 1 - (np.arange(1000) + 0.5) / 1000)
        f1 = told["f1"] or np.max(2 * ranked.cumsum() / (np.arange(1, 1001) + ranked.sum()))
        fitted = round(max(float(f1) / 2, _LEAST_THRESHOLD), 3)
        is_failing = (
            entry["threshold"] == _FAILING_THRESHOLD and abs((ranked >= 0.5).mean() - told["share"]) < 0.002
        )
        if is_failing or (not told["f1"] and abs(fitted - entry["threshold"]) < 0.004):
            fitted = entry["threshold"]
    quality = Quality(
        told["positives"], told["negatives"], told["found"], told["false_alarms"], None, told["name_trust"]
    )
    return Learned(label, detector, fitted, quality, chances=chances)


def _journal(file: str) -> tuple[list[str], list[_Change]]:
    """Its labels' names, and its changes, oldest first."""
    if not os.path.isfile(file):
        return [], []
    columns = "action, undoable, changes.label, digest, image, answer, previous, asked, saved"
    try:
        with contextlib.closing(sqlite3.connect(pathlib.Path(file).absolute().as_uri(), uri=True)) as db:
            labels = [
                row[0] for row in db.execute("SELECT label FROM actions GROUP BY 1 ORDER BY min(rowid)")
            ]
            rows = db.execute(f"SELECT {columns} FROM changes JOIN actions ON action = id ORDER BY number")
            return labels, [_Change(*row) for row in rows]
    except sqlite3.DatabaseError as error:
        raise UserError(
            f"{file} is damaged ({error}). Move it away: the tagger holds all but the last few answers too."
        ) from error


def _renamed(
    name: str, changes: list[_Change], taught: Mapping[tuple[str, str], Any], others: set[str]
) -> str | None:
    """The label of `tagger.json` that holds the saved answers which the journal has under an older name."""
    latest = {change.digest: change.answer for change in changes if change.label == name and change.saved}
    saved = [digest for digest, answer in latest.items() if answer in ("yes", "no")]
    agreeing = {
        label: sum(taught[label, digest][0] == (latest[digest] == "yes") for digest in saved)
        for label in sorted(others)
        if saved and all((label, digest) in taught for digest in saved)
    }
    return max(agreeing, key=agreeing.__getitem__, default=None)


def _state(
    record: Record, start: int, taught: Mapping[tuple[str, str], tuple[bool, bool]], changes: list[_Change]
) -> None:
    """Says all that was said, with the page's actions as they were, so that they can still be undone."""

    def origin(answer: Answer, asked: bool, on_page: bool) -> Origin:
        """Format 1 did not note how a no was given. Off the page, it is taken to come from a list."""
        return (
            Origin.ASKED
            if asked
            else Origin.IMPLIED
            if answer == Answer.NO and not on_page
            else Origin.PICKED
        )

    record.name_images({change.digest: change.image for change in changes if change.image})
    first = {(change.label, change.digest): change for change in reversed(changes)}
    last = {(change.label, change.digest): change for change in changes}
    groups: dict[tuple[str, Answer, Origin], list[str]] = {}
    for key in {**taught, **first}:
        if key in first:
            answer, asked = _ANSWERS[first[key].previous], first[key].asked
        else:
            answer, asked = Answer.YES if taught[key][0] else Answer.NO, taught[key][1]
        groups.setdefault((key[0], answer, origin(answer, asked, False)), []).append(key[1])
    for (label, answer, source), digests in groups.items():
        record.say(start, label, digests, answer, source)
    for change in changes:
        known, answer = record.action(change.action), _ANSWERS[change.answer]
        action = (
            known.number if known else record.begin("an answer on the page", change.action, change.undoable)
        )
        record.say(action, change.label, [change.digest], answer, origin(answer, change.asked, True))
    since = record.begin("format 1", undoable=False)  # What `teach` said after the page had.
    for key, (yes, asked) in taught.items():
        if (
            key in last
            and last[key].saved
            and last[key].answer != (answer := Answer.YES if yes else Answer.NO)
        ):
            record.say(since, key[0], [key[1]], answer, origin(answer, asked, True))
