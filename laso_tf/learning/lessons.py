"""What the learner is given for one label, and what it gives back."""

import dataclasses
import enum

import numpy as np

from laso_tf.features import Features
from laso_tf.learning.detectors import Detectors


class Origin(enum.StrEnum):
    """How an image came to be spoken of, which decides what its answer shows."""

    PICKED = "picked"  # Chosen by a person as an example.
    ASKED = "asked"  # Put to a person as a question.
    CORRECTED = "corrected"  # Chosen because its tag was wrong.
    SAMPLED = "sampled"  # Drawn at random for a check.
    IMPLIED = "implied"  # A no, because a list of the image's labels left this one out.


@dataclasses.dataclass(frozen=True)
class Lesson:
    """All that is known of one label. Any part may be missing.

    Attributes:
        images, yes, origins: the statements; the last two are (images,) bool and `Origin`.
        guess: one detector in log-odds that was made without them, usually from the label's name.
        trusted: whether the guess counts even if the statements do not bear it out.
    """

    images: Features
    yes: np.ndarray
    origins: np.ndarray
    guess: Detectors | None = None
    trusted: bool = False


@dataclasses.dataclass(frozen=True)
class Quality:
    """What can be said of a label without a validation set. None means that it cannot be said.

    Attributes:
        yeses, noes: the statements that it was fitted on.
        found, false_alarms: how many of those would have been tagged had they been left out.
        f1: a range for the F1 on images like the unlabelled ones, meant to hold it four times in five.
        name_trust: from 0 to 1, how much its guess counted.
    """

    yeses: int = 0
    noes: int = 0
    found: int | None = None
    false_alarms: int | None = None
    f1: tuple[float, float] | None = None
    name_trust: float | None = None


@dataclasses.dataclass(frozen=True)
class Fit:
    """One label, learned.

    Attributes:
        detector: in log-odds.
        threshold: the probability from which an image gets the label.
        chances: the probability of each of the unlabelled images.
        doubts: the probability that each statement is a slip.
    """

    detector: Detectors
    threshold: float
    quality: Quality
    chances: np.ndarray
    doubts: np.ndarray
