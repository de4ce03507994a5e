"""All that `teach` computes: detectors that give probabilities, their thresholds, and how good they seem."""

import dataclasses
import functools

import numpy as np
import scipy.special

from laso_tf import progress
from laso_tf.data.labels import ABSENT, PRESENT, UNKNOWN
from laso_tf.learning import alone, calibration, default, prior
from laso_tf.learning.background import Background
from laso_tf.learning.detectors import Detectors
from laso_tf.learning.features import ImageFeatures
from laso_tf.learning.prior import Names

ENOUGH_TO_CHECK = 3
_FOLDS, _FEWER_FOLDS_FROM = 5, 500
_LABELS_AT_ONCE = 16


@dataclasses.dataclass(frozen=True)
class Quality:
    """What can be said of a label without a validation set. None means that it cannot be said.

    Attributes:
        positives, negatives: its examples.
        found, false_alarms: how many of those were tagged by a detector fitted without them.
        share: of the unlabelled images that get the label.
        f1: the F1 to expect on images like the unlabelled ones.
        name_trust: from 0 to 1, how much its name counted.
    """

    positives: int
    negatives: int
    found: int | None = None
    false_alarms: int | None = None
    share: float | None = None
    f1: float | None = None
    name_trust: float | None = None


@dataclasses.dataclass(frozen=True)
class Taught:
    """For each label: a detector whose logits are log-odds, a probability threshold and a `Quality`."""

    detectors: Detectors
    thresholds: np.ndarray
    qualities: list[Quality]

    def join(self, other: "Taught") -> "Taught":
        thresholds = np.r_[self.thresholds, other.thresholds]
        return Taught(self.detectors.join(other.detectors), thresholds, self.qualities + other.qualities)

    def take(self, labels: np.ndarray) -> "Taught":
        return Taught(
            self.detectors.take(labels), self.thresholds[labels], [self.qualities[i] for i in labels]
        )


@dataclasses.dataclass(frozen=True)
class Lesson:
    """What labels are learned from.

    Attributes:
        examples: in the background's space, or in `Space.plain` if there is no background.
        labels: (examples, labels), which may be unknown.
        asked: (examples, labels) bool: answers to questions, as against examples picked for their label.
        signed: whether the backbone's features can be negative.
    """

    examples: ImageFeatures
    labels: np.ndarray
    asked: np.ndarray
    signed: bool
    background: Background | None = None
    names: Names | None = None

    def take(self, columns: np.ndarray) -> "Lesson":
        """Those labels, with only the examples that say something of them."""
        rows = (self.labels[:, columns] != UNKNOWN).any(axis=1)
        return dataclasses.replace(
            self,
            examples=self.examples.take(rows),
            labels=self.labels[rows][:, columns],
            asked=self.asked[rows][:, columns],
            names=self.names and self.names.take(columns),
        )


def teach(lesson: Lesson) -> Taught:
    count = lesson.labels.shape[1]
    groups = np.array_split(np.arange(count), -(-count // _LABELS_AT_ONCE))
    return functools.reduce(Taught.join, (_teach(lesson.take(g)) for g in progress.bar(groups, "Teaching")))


def _teach(lesson: Lesson) -> Taught:
    labels, count = lesson.labels, lesson.labels.shape[1]
    present, absent = labels == PRESENT, labels == ABSENT
    checked = present.sum(axis=0) >= ENOUGH_TO_CHECK
    folds = (_FOLDS if len(labels) < _FEWER_FOLDS_FROM else 2) if checked.any() else 0
    fold_of = np.where(present, present.cumsum(axis=0), absent.cumsum(axis=0)) % max(folds, 1)
    # Each fold is one more copy of the label columns, with its examples made unknown.
    copies = np.hstack([labels, *(np.where(fold_of == fold, UNKNOWN, labels) for fold in range(folds))])
    fitted, others = _standard_detectors(lesson, copies)
    scores = fitted.logits(lesson.examples).reshape(len(labels), 1 + folds, count)
    held_out = np.take_along_axis(scores, np.minimum(fold_of + 1, folds)[:, None], axis=1)[:, 0]
    trusts = None
    if lesson.background and lesson.background.concepts and lesson.names:
        trusts = prior.trust(lesson.background, lesson.examples, present, lesson.names)
    results, qualities = [], []
    for label in range(count):
        rows = (labels[:, label] != UNKNOWN) & checked[label]
        own, yes = held_out[rows, label], present[rows, label]
        fits = np.full(len(own), others is not None or alone.has_both_sides(labels[:, label]))
        result = calibration.calibrate(
            own[fits],
            yes[fits],
            lesson.asked[rows, label][fits],
            None if others is None else others[:, label],
        )
        tagged = scipy.special.expit(result.slope * (own - result.middle)) >= result.threshold
        quality = Quality(
            int(present[:, label].sum()),
            int(absent[:, label].sum()),
            share=result.share,
            name_trust=None if trusts is None else float(trusts[label]),
        )
        if checked[label]:
            found, false_alarms = int(tagged[yes].sum()), int(tagged[~yes].sum())
            quality = dataclasses.replace(quality, found=found, false_alarms=false_alarms, f1=result.f1)
        results.append((result.slope, result.middle, result.threshold))
        qualities.append(quality)
    slopes, middles, thresholds = np.transpose(results)
    return Taught(fitted.take(slice(count)).scaled(slopes, -slopes * middles), thresholds, qualities)


def _standard_detectors(lesson: Lesson, copies: np.ndarray) -> tuple[Detectors, np.ndarray | None]:
    """A detector for each column, on the scale that `calibration` expects, and the background's scores."""
    if not lesson.background:
        return alone.fit(lesson.examples, copies, lesson.signed), None
    names = lesson.names and lesson.names.take(np.arange(copies.shape[1]) % lesson.labels.shape[1])
    detectors = default.fit(lesson.background, lesson.examples, copies, names)
    others = detectors.logits(lesson.background.images)
    mean, spread = others.mean(axis=0), others.std(axis=0) + 1e-6
    return detectors.scaled(1 / spread, -mean / spread), (others - mean) / spread
