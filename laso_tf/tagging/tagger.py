"""A tagger at one moment: what it takes to tag images. It never changes; teaching it more gives a new one."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence, Set
from typing import Any

import numpy as np
import scipy.special

from laso_tf import blas
from laso_tf.backbones.backbone import Backbone
from laso_tf.features import Features
from laso_tf.learning.detectors import Detectors, Projection
from laso_tf.learning.familiarity import Familiarity
from laso_tf.learning.lessons import Quality
from laso_tf.tagging import record as records
from laso_tf.tagging.record import Answer, Label, Record

DECIMALS = 4
FAMILIAR, PROJECTIONS = "familiar", "projections"


@dataclasses.dataclass(frozen=True)
class Learned:
    """A label with what the learner last made of it.

    Attributes:
        inputs: a digest of all that it was fitted on. If it differs, so may the scores.
        chances: the probability of each of the tagger's unlabelled images.
        doubts: the statements that may well be slips, by digest, with that probability.
    """

    label: Label
    detector: Detectors = dataclasses.field(default_factory=Detectors.never)
    fitted_threshold: float = 0.5
    quality: Quality = dataclasses.field(default_factory=Quality)
    inputs: str = ""
    chances: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    doubts: Mapping[str, float] = dataclasses.field(default_factory=dict)

    @property
    def threshold(self) -> float:
        return self.fitted_threshold if self.label.threshold is None else self.label.threshold

    @property
    def share(self) -> float | None:
        """Of the unlabelled images that get the label."""
        return float((self.chances.round(DECIMALS) >= self.threshold).mean()) if len(self.chances) else None

    def write(self, record: Record, key: str) -> None:
        quality, detector = self.quality, self.detector
        facts = {
            "inputs": self.inputs,
            "threshold": self.fitted_threshold,
            "projected": detector.vector_projection is not None,
            "doubts": dict(self.doubts),
            "quality": {
                "positives": quality.yeses,
                "negatives": quality.noes,
                "found": quality.found,
                "false_alarms": quality.false_alarms,
                "f1_range": quality.f1,
                "name_trust": quality.name_trust,
            },
        }
        arrays = {"vector": detector.vector, "patch": detector.patch, "bias": detector.bias}
        record.put_derived(key, facts, arrays | {"chances": self.chances.astype(np.float32)})

    @classmethod
    def read(cls, record: Record, key: str, label: Label, projections: records.Arrays) -> "Learned":
        if not (facts := record.facts(key)):
            return cls(label)
        arrays, told = record.arrays(key), facts["quality"]
        measures = format1_projections(projections) if facts["projected"] else []
        detector = Detectors(arrays["vector"], arrays["patch"], arrays["bias"], *measures)
        f1 = told["f1_range"] and tuple(told["f1_range"])
        quality = Quality(
            told["positives"], told["negatives"], told["found"], told["false_alarms"], f1, told["name_trust"]
        )
        chances = arrays["chances"].astype(np.float64)
        return cls(label, detector, facts["threshold"], quality, facts["inputs"], chances, facts["doubts"])


def format1_projections(arrays: records.Arrays) -> list[Projection]:
    """Of one label's vector and of its patch, from the arrays stored under `PROJECTIONS`."""
    return [
        Projection(arrays[f"{part}_centre"], arrays[f"{part}_matrix"], np.ones(1, bool))
        for part in ("vector", "patch")
    ]


def fit_key(label: str) -> str:
    return f"fit {label}"


@dataclasses.dataclass(frozen=True, repr=False)
class Tagger:
    """Labels that were taught by name, by example or by answers. `laso_tf.tag` gives them to images.

    Attributes:
        learned: each label's settings, detector, threshold and quality.
        words: by label id and then by digest, each outright yes (True) or no, which tags follow.
        spoken_of: the digests of the images that were ever given as examples or answered.
        retired_ids: the ids of labels that were removed.
        unlabelled: how many unlabelled images it keeps.
        changes: in words, what the command that made it changed.
    """

    backbone: Backbone
    learned: Sequence[Learned]
    words: Mapping[str, Mapping[str, bool]]
    familiarity: Familiarity | None = None
    spoken_of: Set[str] = frozenset()
    retired_ids: Sequence[str] = ()
    unlabelled: int = 0
    changes: Sequence[str] = ()

    @classmethod
    def read(cls, record: Record, backbone: Backbone, labels: Sequence[Label]) -> "Tagger":
        projections, familiar = record.arrays(PROJECTIONS), record.arrays(FAMILIAR)
        words = {
            label.id: {
                digest: statement.answer == Answer.YES
                for digest, statement in record.statements(label.id, implied=False).items()
                if statement.is_word
            }
            for label in labels
        }
        return cls(
            backbone,
            [Learned.read(record, fit_key(label.id), label, projections) for label in labels],
            words,
            Familiarity(familiar["vectors"].astype(np.float32), float(familiar["bar"])) if familiar else None,
            set(record.image_names()),
            sorted(record.label_ids() - {label.id for label in labels}),
            len(record.setting("sample", [])),
        )

    @functools.cached_property
    def labels(self) -> list[str]:
        """The labels' names, in the order of every output."""
        return [each.label.name for each in self.learned]

    @functools.cached_property
    def ids(self) -> list[str]:
        """Each label's id, which a renaming does not change."""
        return [each.label.id for each in self.learned]

    @functools.cached_property
    def thresholds(self) -> np.ndarray:
        """An image has a label where its probability is at least this, unless a person said otherwise."""
        return np.array([each.threshold for each in self.learned], float)

    @functools.cached_property
    def detectors(self) -> Detectors:
        return Detectors.joined([each.detector for each in self.learned])

    def __getitem__(self, name: str) -> Learned:
        return self.learned[self.ids.index(records.find([each.label for each in self.learned], name).id)]

    def __repr__(self) -> str:
        return f"Tagger(labels={self.labels!r}, backbone={self.backbone.name!r})"

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        from laso_tf.tagging import summary

        printer.text(summary.describe(self))

    def only(self, labels: Sequence[str]) -> "Tagger":
        """With just these labels, in this order."""
        chosen = {each.label.id: each for each in map(self.__getitem__, labels)}
        return dataclasses.replace(self, learned=list(chosen.values()), retired_ids=())

    def probabilities(self, features: Features) -> np.ndarray:
        """(images, labels) from the backbone's features, rounded as they are written out."""
        with blas.one_thread():
            logits = self.detectors.logits(features)
        return scipy.special.expit(logits.astype(np.float64)).round(DECIMALS)

    def decisions(self, probabilities: np.ndarray, digests: Sequence[str | None]) -> np.ndarray:
        """(images, labels) bool: the thresholds' verdict, unless a person gave theirs on that image."""
        given = probabilities >= self.thresholds
        for row, digest in enumerate(digests):
            for column, word in self._words_by_image.get(digest, ()):
                given[row, column] = word
        return given

    def unfamiliar(self, features: Features) -> np.ndarray:
        """(images,) bool: unlike every image that it has seen. Without unlabelled images it cannot tell."""
        if self.familiarity is None:
            return np.zeros(len(features), bool)
        with blas.one_thread():
            return self.familiarity.unlike(features.vectors)

    def heat(self, features: Features) -> np.ndarray:
        """(images, cells, labels): 1 for the cell that a label was found in, down to 0 for an image's median."""
        cells = self.detectors.cells(features)
        excess = np.maximum(cells - np.median(cells, axis=1, keepdims=True), 0)
        return excess / np.maximum(excess.max(axis=1, keepdims=True), 1e-9)

    @functools.cached_property
    def _words_by_image(self) -> dict[str | None, list[tuple[int, bool]]]:
        found: dict[str | None, list[tuple[int, bool]]] = {}
        for column, label in enumerate(self.ids):
            for digest, word in self.words.get(label, {}).items():
                found.setdefault(digest, []).append((column, word))
        return found
