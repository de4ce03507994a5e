"""From the settings in a record's log to its current labels.

Most transactions find the settings as the last one did, and thousands of labels take long to fold. So the settings
are read as one text, and the last results are kept.
"""

import dataclasses
import functools
import json
from collections.abc import Mapping, Sequence
from typing import Any

from laso_tf.tagger import database
from laso_tf.tagger.action_log import NOT_UNDONE, TAGGER
from laso_tf.tagger.database import Damaged, Database
from laso_tf.tagger.labels import Check, Label, OwnThreshold, folded
from laso_tf.tagger.relations import Relations

_ROWS = (
    "SELECT json_group_array(json_array(settings.rowid, action, owner, field, value, checksum)) "
    f"FROM settings {NOT_UNDONE} AND owner != ?"
)


@dataclasses.dataclass(frozen=True)
class CurrentLabels:
    """Transactions share it, so none may change it."""

    labels: Sequence[Label]

    @functools.cached_property
    def relations(self) -> Relations:
        return Relations(self.labels)

    @functools.cached_property
    def name_clashes(self) -> dict[str, str]:
        """By id, the labels that share their name with an earlier one."""
        first: dict[str, str] = {}
        return {
            label.id: label.name
            for label in self.labels
            if first.setdefault(folded(label.name), label.id) != label.id
        }


def read(db: Database, language: str) -> CurrentLabels:
    (rows,) = db.execute(_ROWS, (TAGGER,)).fetchone()
    return _fold(rows, language)


@functools.lru_cache(maxsize=2)
def _fold(rows: str, language: str) -> CurrentLabels:
    by_label: dict[str, dict[str, Any]] = {}
    for _, action, owner, field, value, checksum in sorted(json.loads(rows), key=lambda row: row[0]):
        if database.checksum(action, owner, field, value) != checksum:
            raise Damaged("a row fails its checksum")
        fields = by_label.setdefault(owner, {})
        fields[field] = setting = json.loads(value)
        if field == "check" and (setting is None or setting["threshold"] is not None):
            fields["passed_check"] = setting
    labels = [
        _label(id_, fields, language)
        for id_, fields in by_label.items()
        if fields.get("name") and not fields.get("removed")
    ]
    return CurrentLabels(sorted(labels, key=lambda label: label.position))


def _label(id_: str, fields: Mapping[str, Any], language: str) -> Label:
    own = fields.get("threshold")
    return Label(
        id_,
        fields["name"],
        fields.get("description", ""),
        fields.get("meaning", ""),
        OwnThreshold(**own) if own else None,
        _check(fields.get("check")),
        fields.get("position", float("inf")),
        _check(fields.get("passed_check")),
        tuple(fields.get("synonyms", ())),
        fields.get("group", ""),
        fields.get("or_none", False),
        tuple(fields.get("unexported", ())),
        language,
        fields.get("accepted", False),
    )


def _check(fields: dict[str, Any] | None) -> Check | None:
    if not fields:
        return None
    intervals: dict[str, Any] = {
        name: fields[name] and tuple(fields[name]) for name in ("precision", "recall")
    }
    return Check(**fields | intervals)
