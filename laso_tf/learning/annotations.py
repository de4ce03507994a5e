"""The learner's input for one label, and its output."""

import dataclasses
import enum

import numpy as np

from laso_tf.features import Features
from laso_tf.learning.classifiers import Classifiers

SUSPECT_FROM = 0.3
"""The probability of a label error from which an annotation is reported."""


class Origin(enum.StrEnum):
    """How an annotated image was selected. The learner corrects for that selection bias."""

    PICKED = "picked"  # Chosen by a person as an example.
    ASKED = "asked"  # Chosen by active learning.
    CORRECTED = "corrected"  # Chosen because its tag was wrong.
    GIVEN = "given"  # A yes or no of unknown origin. The learner takes it as picked or as corrected.
    SAMPLED = "sampled"  # Drawn at random for a precision check.
    IMPLIED = "implied"  # A negative, because a list of the image's labels left this one out.


def is_example(origins: np.ndarray) -> np.ndarray:
    """Which annotations were selected for what they show, and not for what a classifier made of them."""
    return (origins == Origin.PICKED) | (origins == Origin.IMPLIED)


@dataclasses.dataclass(frozen=True)
class TrainingSet:
    """One label's annotations, of which there may be none.

    Attributes:
        features, positive, origins: for each annotated image. The last two are bool and `Origin` arrays.
        zero_shot: a calibrated classifier from the label's name, which is the prior mean of the weights.
        trust_zero_shot: keeps that prior even if the annotations contradict it.
    """

    features: Features
    positive: np.ndarray
    origins: np.ndarray
    zero_shot: Classifiers | None = None
    trust_zero_shot: bool = False

    def __len__(self) -> int:
        return len(self.positive)

    def take(self, rows: np.ndarray) -> "TrainingSet":
        return dataclasses.replace(
            self, features=self.features.take(rows), positive=self.positive[rows], origins=self.origins[rows]
        )


@dataclasses.dataclass(frozen=True)
class Quality:
    """What can be estimated without a validation set. None means that there is too little to estimate it.

    Attributes:
        positives, negatives: the annotations that the label was fitted on.
        found, false_alarms: true and false positives among those, under leave-one-out cross-validation.
        f1_range: an 80% interval for the F1 on images like the unlabelled ones, if it is narrow enough to act on.
        name_trust: the posterior probability that the zero-shot prior applies.
    """

    positives: int = 0
    negatives: int = 0
    found: int | None = None
    false_alarms: int | None = None
    f1_range: tuple[float, float] | None = None
    name_trust: float | None = None


@dataclasses.dataclass(frozen=True)
class Fit:
    """One fitted label.

    Attributes:
        classifier: its logits are calibrated log-odds.
        threshold: the probability from which an image gets the label.
        sample_scores: the probability of each unlabelled image.
        error_probabilities: for each annotation, the probability that it is a label error.
    """

    classifier: Classifiers
    threshold: float
    quality: Quality
    sample_scores: np.ndarray
    error_probabilities: np.ndarray
