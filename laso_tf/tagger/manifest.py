"""tagger.json: a view of the labels, which a person may edit by hand.

The record is the source of truth. The view is written after every change, with the name of its revision. Whatever
differs from that revision is therefore a person's edit: reading applies it, and the next change records it.
"""

import dataclasses
import hashlib
import json
import os
from collections.abc import Mapping
from typing import Any

from laso_tf import progress, storage
from laso_tf.errors import UserError
from laso_tf.tagger import labels
from laso_tf.tagger.action_log import transient_key
from laso_tf.tagger.database import FORMAT_VERSION
from laso_tf.tagger.labels import NAME_USES
from laso_tf.tagger.record import Record

FILE = "tagger.json"
_REVISIONS_KEPT = 20
_CURE = "Mend it, or delete it: the next `laso teach` or `laso edit` writes it anew."


@dataclasses.dataclass(frozen=True)
class Edits:
    """What a person has changed: `names`, and by label id the fields, `position` or `removed`."""

    name_use: str | None = None
    by_label: Mapping[str, Mapping[str, Any]] = dataclasses.field(default_factory=dict)

    def __bool__(self) -> bool:
        return bool(self.name_use or self.by_label)

    def apply(self, record: Record) -> None:
        record.begin(f"the edits of {FILE}", transient_key())
        if self.name_use:
            record.set_name_use(self.name_use)
        for label in record.labels():
            fields = self.by_label.get(label.id, {})
            if "name" in fields:
                record.rename(label, fields["name"])
            if "description" in fields:
                record.describe(label, fields["description"])
            if "threshold" in fields:
                record.set_threshold(label, fields["threshold"])
            if "position" in fields:
                record.move(label, fields["position"])
            if "removed" in fields:
                record.remove(label)


def build(record: Record) -> dict[str, Any]:
    """The view of the record as it is now. It notes this revision in the record."""
    shown, qualities = {}, {}
    for label in record.labels():
        fit = record.fit(label.id, arrays=label.threshold is not None)
        qualities[label.id] = dataclasses.asdict(fit.quality)
        shown[label.id] = {
            "name": label.name,
            "description": label.description,
            "threshold": record.threshold(label, fit),
            "own_threshold": label.threshold is not None,
        }
    editable = {"names": record.name_use, "labels": shown}
    revision = hashlib.sha256(json.dumps(editable).encode()).hexdigest()[:12]
    revisions = record.revisions()
    if list(revisions)[-1:] != [revision]:
        revisions.pop(revision, None)
        record.put_revisions(dict([*revisions.items(), (revision, editable)][-_REVISIONS_KEPT:]))
    return {
        "format_version": FORMAT_VERSION,
        "revision": revision,
        "backbone": {key: getattr(record.backbone, key) for key in ("name", "image_size", "identity")},
        "names": record.name_use,
        "labels": [{"id": id_, **fields, "quality": qualities[id_]} for id_, fields in shown.items()],
    }


def publish(folder: str, view: Mapping[str, Any]) -> None:
    file = os.path.join(folder, FILE)
    if not os.path.isfile(file) or storage.read_json(file) != json.loads(json.dumps(view)):
        storage.write_json(file, view)


def read_edits(record: Record, folder: str) -> Edits:
    file = os.path.join(folder, FILE)
    if not os.path.isfile(file):
        return Edits()
    try:
        view = storage.read_json(file)
    except UserError as error:
        raise UserError(f"{file} is not valid JSON ({error.__cause__}). {_CURE}") from error
    try:
        if view["format_version"] > FORMAT_VERSION:
            storage.read_versioned(file, FORMAT_VERSION)
        if "revision" not in view and view["format_version"] < FORMAT_VERSION:
            return Edits()  # A migration has read it.
        revisions = record.revisions()
        if (shown := revisions.get(view["revision"])) is None:
            raise ValueError("it belongs to another tagger, or to this one long ago")
        # A writer commits the record and then writes the view, so for a moment the two differ.
        if view["revision"] != list(revisions)[-1] and not storage.is_locked_by_another(folder):
            progress.note_once(
                f"{file} is an older copy. Only what you edited in it counts, and later changes to the tagger "
                "stand. To go back, use `laso edit --undo`."
            )
        return _differences(shown, view, record)
    except (KeyError, TypeError, AttributeError) as error:
        raise UserError(f"{file} lacks something that laso wrote there ({error}). {_CURE}") from error
    except (ValueError, UserError) as error:
        raise UserError(f"{file}: {str(error).rstrip('.')}. {_CURE}") from error


def _differences(shown: Mapping[str, Any], view: Mapping[str, Any], record: Record) -> Edits:
    entries, before = view["labels"], shown["labels"]
    ids = [entry.get("id") for entry in entries]
    if len(set(ids)) < len(ids) or not set(ids) <= set(before):
        raise ValueError("a label was added, which only `laso teach --name` can do")
    name_use = view.get("names", shown["names"])
    if name_use not in NAME_USES:
        raise ValueError(f"`names` is not one of {', '.join(NAME_USES)}")

    by_label: dict[str, dict[str, Any]] = {id_: {"removed": True} for id_ in before if id_ not in ids}
    is_reordered = ids != [id_ for id_ in before if id_ in ids]
    for position, entry in enumerate(entries):
        fields = _edited_fields(entry, before[entry["id"]])
        if is_reordered:
            fields["position"] = position
        if fields:
            by_label[entry["id"]] = fields

    kept = [label for label in record.labels() if "removed" not in by_label.get(label.id, {})]
    names = [labels.folded(by_label.get(label.id, {}).get("name", label.name)) for label in kept]
    for fields in by_label.values():
        if "name" in fields and names.count(labels.folded(fields["name"])) > 1:
            raise ValueError(f"two labels are called {fields['name']!r}")
    return Edits(name_use if name_use != shown["names"] else None, by_label)


def _edited_fields(entry: Mapping[str, Any], before: Mapping[str, Any]) -> dict[str, Any]:
    fields = {key: entry[key] for key in before if key in entry and entry[key] != before[key]}
    if "name" in fields:
        fields["name"] = labels.clean_name(fields["name"])
    if "description" in fields:
        fields["description"] = labels.clean_description(fields["description"] or "")
    if "own_threshold" in fields:
        if not isinstance(is_own := fields.pop("own_threshold"), bool):
            raise ValueError(f"`own_threshold` of {entry['name']!r} is neither true nor false")
        fields["threshold"] = entry["threshold"] if is_own else None
    value = fields.get("threshold")
    if value is not None and not (type(value) in (int, float) and 0 <= value <= 1):
        raise ValueError(f"the threshold of {entry['name']!r} is not from 0 to 1")
    return fields
