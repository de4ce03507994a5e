"""First guesses at a label, made with no statement: from its name, or by copying another detector."""

import numpy as np

from laso_tf.learning import constants
from laso_tf.learning.detectors import Detectors
from laso_tf.learning.sample import Sample


def from_name(direction: np.ndarray, sample: Sample | None, teacher: Sample | None = None) -> Detectors:
    """With a `teacher`, that is the sample as SigLIP sees it, and the sample's own backbone knows no words."""
    return (
        copied(named(direction, teacher), teacher, sample) if teacher and sample else named(direction, sample)
    )


def named(direction: np.ndarray, sample: Sample | None) -> Detectors:
    """From a name's direction in SigLIP's space, in log-odds."""
    return Detectors.of(20 * direction, 20 * constants.REGION_WEIGHT * direction, -9)


def copied(detector: Detectors, teacher: Sample, student: Sample) -> Detectors:
    """A detector on the student's features that scores the images as `detector` does on the teacher's."""
    logits, metric = detector.logits(teacher.images)[:, 0], student.vector_metric
    x = (student.images.vectors - metric.mean) @ metric.matrix
    vector = metric.matrix @ np.linalg.solve(
        x.T @ x + 0.3 * np.eye(x.shape[1]), x.T @ (logits - logits.mean())
    )
    return Detectors.of(
        vector, np.zeros(student.images.patches.shape[2]), logits.mean() - metric.mean @ vector
    )
