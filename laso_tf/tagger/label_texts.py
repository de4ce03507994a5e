"""The text embeddings of a tagger's labels, and the look-alikes that each label competes with."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Sequence

import numpy as np

from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.text import LabelText, TextEncoder, nearest_words
from laso_tf.embeddings.store import FeatureStore
from laso_tf.learning import rivals
from laso_tf.tagger.labels import Label
from laso_tf.tagger.record import Record, features_key
from laso_tf.tagger.relations import Relations


def json_digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]


@dataclasses.dataclass(frozen=True)
class _Rivals:
    """Each label's, as ids. They hold for these `relations`, and for any others with the same `names`."""

    relations: Relations
    names: list[tuple[str, str, LabelText]]
    by_id: dict[str, list[str]]


class LabelTexts:
    """Takes each embedding from the record if it is there, and else from the text tower, and keeps it in memory."""

    def __init__(self, backbone: Backbone, store: FeatureStore) -> None:
        self._backbone = backbone
        self._store = store
        self._embeddings: dict[str, np.ndarray] = {}
        self._rivals: _Rivals | None = None

    def key(self, label: Label) -> str:
        return json_digest(
            [features_key(self._backbone.identity, self._backbone.version), label.text.as_key()]
        )

    def embeddings(self, labels: Sequence[Label]) -> np.ndarray:
        """(labels, d), once a `preparation` has run."""
        return np.array([self._embeddings[self.key(label)] for label in labels], np.float32)

    def rivals(self, record: Record, label: Label) -> list[Label]:
        """The look-alikes that a label competes with. Its parents and children are none."""
        self.preparation(record)()
        assert self._rivals
        by_id = record.relations().by_id
        return [by_id[id_] for id_ in self._rivals.by_id.get(label.id, ()) if id_ in by_id]

    def preparation(self, record: Record) -> Callable[[], None]:
        """A function that embeds new texts and chooses all rivals, which is slow, and no longer needs the record."""
        relations, known = record.relations(), self._rivals
        if known and known.relations is relations:
            return lambda: None
        names = [(label.id, label.name, label.text) for label in record.labels()]
        by_id = known.by_id if known and known.names == names else None
        missing = self._load(record) if by_id is None else {}

        def prepare() -> None:
            if missing:
                embeddings = TextEncoder(self._backbone, self._store).embed_labels(list(missing.values()))
                self._embeddings.update(zip(missing, embeddings, strict=True))
            chosen = self._choose_rivals(relations) if by_id is None else by_id
            self._rivals = _Rivals(relations, names, chosen)

        return prepare

    def nearest_words(self, label: Label) -> list[str]:
        """How its text was understood, or nothing if it has not been embedded."""
        embedding = self._embeddings.get(self.key(label))
        return [] if embedding is None else nearest_words(self._backbone, embedding, label.text)

    def save(self, record: Record, label: Label) -> None:
        """So that a refit is the same under any engine, and needs no text tower."""
        key = self.key(label)
        if key in self._embeddings and record.text_embedding(key) is None:
            record.put_text_embedding(key, self._embeddings[key])

    def _load(self, record: Record) -> dict[str, LabelText]:
        """Gives, by key, the texts that the record has no embedding of."""
        missing = {}
        for label in record.labels():
            if (key := self.key(label)) not in self._embeddings:
                if (stored := record.text_embedding(key)) is None:
                    missing[key] = label.text
                else:
                    self._embeddings[key] = stored
        return missing

    def _choose_rivals(self, relations: Relations) -> dict[str, list[str]]:
        labels = list(relations.by_id.values())
        row_of = {each.id: row for row, each in enumerate(labels)}
        kin = [[row_of[other.id] for other in relations.kin(each)] for each in labels]
        chosen = rivals.choose(self.embeddings(labels), self._backbone.preset.learner.zero_shot_rivals, kin)
        return {each.id: [labels[row].id for row in rows] for each, rows in zip(labels, chosen, strict=True)}
