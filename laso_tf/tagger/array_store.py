"""The part of a tagger's record that is no log: its images' keys and embeddings, and what is derived from them."""

import dataclasses
import json
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from laso_tf.embeddings import codec
from laso_tf.features import Features
from laso_tf.learning import decisions, model
from laso_tf.learning.annotations import Quality
from laso_tf.learning.classifiers import Classifiers
from laso_tf.learning.novelty import NoveltyDetector
from laso_tf.tagger import database
from laso_tf.tagger.database import Damaged, Database
from laso_tf.tagger.labels import LabelFit

_PARTS_OF_A_FIT = {
    "classifier": Classifiers,
    "fallback": Classifiers,
    "gate": Classifiers,
    "novelty": NoveltyDetector,
}


@dataclasses.dataclass(frozen=True)
class LearnedEdit:
    """An answer that came from the keywords of the photo at `path`. `time` is that of the action that stored it."""

    label: str
    path: str
    digest: str
    keyword: str
    answer: bool
    time: float


class ArrayStore:
    """Use it within one transaction."""

    def __init__(self, db: Database) -> None:
        self.db = db
        self._cache: dict[Any, Any] = {}  # What has been read, until the next write.

    # Aliases. An image may have been stored under another key than its digest. Callers see only digests.

    def stable_key(self, digest: str) -> str:
        """What the image was first stored under. Images are ordered by it, so a new alias changes no fit."""
        return self._aliases()[1].get(digest, digest)

    def unmatched_keys(self) -> set[str]:
        """Stored keys whose image's digest is not known yet. Until it is, the key stands in for it."""
        return {row[0] for row in self.db.execute("SELECT stored FROM aliases WHERE digest IS NULL")}

    def add_aliases(self, digests: Mapping[str, str]) -> None:
        """Takes the digest of each of some `unmatched_keys`."""
        rows = [(digest, key) for key, digest in digests.items()]
        self.db.connection.executemany("UPDATE aliases SET digest = ? WHERE stored = ?", rows)
        self._cache.clear()

    def _current(self, key: str) -> str:
        return self._aliases()[0].get(key, key)

    def _aliases(self) -> tuple[dict[str, str], dict[str, str]]:
        if "aliases" not in self._cache:
            query = "SELECT stored, digest FROM aliases WHERE digest IS NOT NULL ORDER BY stored DESC"
            digests = dict(self.db.execute(query))
            self._cache["aliases"] = digests, {digest: key for key, digest in digests.items()}
        return self._cache["aliases"]

    # Embeddings, by `features_key` and digest. None is dropped, so that an undo can return to any sample.

    def embedded(self, backbone: str) -> Collection[str]:
        """The digests of the images whose embeddings are stored."""
        return self._feature_keys(backbone).keys()

    def embedding_backbones(self) -> set[str]:
        """Those of which any embeddings are stored."""
        return {backbone for (backbone,) in self.db.execute("SELECT DISTINCT backbone FROM features")}

    def put_features(self, backbone: str, digests: Sequence[str], features: Features) -> None:
        """An image that has embeddings keeps them."""
        channels = features.patches.shape[2]
        for digest, vector, patches in zip(digests, features.vectors, features.patches, strict=True):
            codes = codec.encode(patches).tobytes() if channels else b""
            row = backbone, self.stable_key(digest), vector.astype("<f2").tobytes(), channels, codes
            self.db.insert("features", *row, on_conflict="IGNORE")
        self._cache.clear()

    def features(self, backbone: str, digests: Sequence[str], patches: bool = True) -> Features:
        """Of images that are all `embedded`."""
        keys = self._feature_keys(backbone)
        query = "SELECT * FROM features WHERE backbone = ? AND digest = ?"
        result = Features.of_outputs([])
        for row, digest in enumerate(digests):
            if not (found := next(self.db.checked(query, backbone, keys[digest]), None)):
                raise Damaged("an image's embeddings are missing")
            _, _, vector, channels, codes = found
            grid = np.zeros((1, 0))
            if channels and patches:
                grid = codec.decode(
                    np.frombuffer(codes, np.uint8).reshape(-1, codec.length(channels)), channels
                )
            if not row:
                result = Features(
                    np.empty((len(digests), len(vector) // 2), np.float32),
                    np.empty((len(digests), *grid.shape), np.float32),
                )
            result.vectors[row] = np.frombuffer(vector, "<f2")
            result.patches[row] = grid
        return result

    def _feature_keys(self, backbone: str) -> dict[str, str]:
        if ("features", backbone) not in self._cache:
            rows = self.db.execute("SELECT digest FROM features WHERE backbone = ?", (backbone,))
            self._cache["features", backbone] = {self._current(key): key for (key,) in rows}
        return self._cache["features", backbone]

    # What is derived from the rest

    def fit(self, label: str, arrays: bool = True) -> LabelFit:
        """Without `arrays` it is quick, and has neither the classifier nor the sample's scores."""
        if not (facts := self._facts(f"fit {label}")):
            return LabelFit()
        f1_range = facts["quality"]["f1_range"]
        quality = Quality(**facts["quality"] | {"f1_range": f1_range and tuple(f1_range)})
        suspects = {self._current(key): probability for key, probability in facts["suspects"].items()}
        fit = LabelFit(
            facts["key"],
            threshold=facts["threshold"],
            quality=quality,
            suspects=suspects,
            is_member=facts["is_member"],
            rivals=tuple(facts["rivals"]),
            nearest_words=tuple(facts.get("nearest_words", ())),
            confusions={self._current(key): other for key, other in facts["confusions"].items()},
        )
        if not arrays:
            return fit
        stored = self._arrays(f"fit {label}")
        scores = stored["sample_scores"].astype(np.float64).round(decisions.DECIMALS)
        parts = {name: model.part(kind, name, stored) for name, kind in _PARTS_OF_A_FIT.items()}
        return dataclasses.replace(fit, sample_scores=scores, **parts)

    def fit_keys(self) -> dict[str, str]:
        """By label id, each stored `LabelFit.key`. It is quick for any number of labels."""
        query = (
            "SELECT json_group_object(substr(key, 5), json_extract(facts, '$.key')) FROM derived "
            "WHERE key GLOB 'fit *'"
        )
        return dict(json.loads(self.db.execute(query).fetchone()[0]))

    def put_fit(self, label: str, fit: LabelFit) -> None:
        facts = {
            "key": fit.key,
            "threshold": fit.threshold,
            "quality": dataclasses.asdict(fit.quality),
            "suspects": {self.stable_key(digest): each for digest, each in fit.suspects.items()},
            "is_member": fit.is_member,
            "rivals": list(fit.rivals),
            "nearest_words": list(fit.nearest_words),
            "confusions": {self.stable_key(digest): other for digest, other in fit.confusions.items()},
        }
        arrays = model.flattened({name: getattr(fit, name) for name in _PARTS_OF_A_FIT})
        self._put_derived(f"fit {label}", facts, sample_scores=fit.sample_scores.astype(np.float32), **arrays)

    def text_embedding(self, key: str) -> np.ndarray | None:
        return self._arrays(f"text {key}")["embedding"] if self._facts(f"text {key}") else None

    def put_text_embedding(self, key: str, embedding: np.ndarray) -> None:
        self._put_derived(f"text {key}", True, embedding=embedding)

    def novelty_key(self) -> str | None:
        return (self._facts("novelty") or {}).get("key")

    def novelty(self) -> NoveltyDetector | None:
        if (limit := (self._facts("novelty") or {}).get("min_similarity")) is None:
            return None
        return NoveltyDetector(self._arrays("novelty")["prototypes"].astype(np.float32), limit)

    def put_novelty(self, key: str, detector: NoveltyDetector | None) -> None:
        arrays = {"prototypes": detector.prototypes.astype(np.float16)} if detector else {}
        self._put_derived(
            "novelty", {"key": key, "min_similarity": detector and detector.min_similarity}, **arrays
        )

    def revisions(self) -> dict[str, Any]:
        """What the last few versions of tagger.json showed, oldest first."""
        return self._facts("revisions") or {}

    def revisions_stamp(self) -> object:
        """A value that differs when `revisions` do, and is much quicker to read."""
        return self.db.execute("SELECT checksum FROM derived WHERE key = 'revisions'").fetchone()

    def put_revisions(self, revisions: Mapping[str, Any]) -> None:
        self._put_derived("revisions", revisions)

    def learned_edits(self) -> list[LearnedEdit]:
        return [LearnedEdit(*fields) for fields in self._facts("learned edits") or ()]

    def put_learned_edits(self, edits: Iterable[LearnedEdit]) -> None:
        self._put_derived("learned edits", [dataclasses.astuple(edit) for edit in edits])

    def passed_keywords(self) -> set[int]:
        """64-bit hashes of the keywords in a library that were read and not taught, and so are no edits."""
        return set(
            self._arrays("passed keywords")["hashes"].tolist() if self._facts("passed keywords") else ()
        )

    def put_passed_keywords(self, hashes: Collection[int]) -> None:
        self._put_derived("passed keywords", True, hashes=np.array(sorted(hashes), np.uint64))

    def _put_derived(self, key: str, facts: Any, **arrays: np.ndarray) -> None:
        text = json.dumps(facts)
        row = key, text, database.checksum(key, text), database.pack_arrays(arrays)
        self.db.execute("INSERT OR REPLACE INTO derived VALUES (?, ?, ?, ?)", row)

    def _facts(self, key: str) -> Any:
        rows = self.db.checked("SELECT key, facts, checksum FROM derived WHERE key = ?", key)
        return next((json.loads(facts) for _, facts in rows), None)

    def _arrays(self, key: str) -> dict[str, np.ndarray]:
        (content,) = self.db.execute("SELECT arrays FROM derived WHERE key = ?", (key,)).fetchone()
        return database.unpack_arrays(content)

    def delete_all_but(self, digests: Collection[str], labels: Collection[str]) -> None:
        """Keeps only these images' embeddings and aliases, and the fits of the labels with these ids."""
        for table, column in ("features", "digest"), ("aliases", "stored"):
            keys = [key for (key,) in self.db.execute(f"SELECT {column} FROM {table}")]
            unused = json.dumps([key for key in keys if self._current(key) not in digests])
            self.db.execute(
                f"DELETE FROM {table} WHERE {column} IN (SELECT value FROM json_each(?))", (unused,)
            )
        fits = json.dumps([f"fit {label}" for label in labels])
        self.db.execute("DELETE FROM derived WHERE key NOT IN (SELECT value FROM json_each(?))", (fits,))
        self._cache.clear()
