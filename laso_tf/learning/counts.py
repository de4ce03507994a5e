"""Precision, recall and F1 of yes-or-no decisions."""

import dataclasses

import numpy as np

from laso_tf.data.labels import PRESENT, UNKNOWN


@dataclasses.dataclass(frozen=True)
class Counts:
    """For each label, over the images for which it is known. A ratio with nothing to count is NaN."""

    right: np.ndarray
    tagged: np.ndarray
    present: np.ndarray

    @classmethod
    def of(cls, tagged: np.ndarray, labels: np.ndarray) -> "Counts":
        present = labels == PRESENT
        return cls(*(mask.sum(axis=0) for mask in (tagged & present, tagged & (labels != UNKNOWN), present)))

    @property
    def precision(self) -> np.ndarray:
        return np.where(self.tagged, self.right / np.maximum(self.tagged, 1), np.nan)

    @property
    def recall(self) -> np.ndarray:
        return np.where(self.present, self.right / np.maximum(self.present, 1), np.nan)

    @property
    def f1(self) -> np.ndarray:
        return np.where(self.present, 2 * self.right / np.maximum(self.tagged + self.present, 1), np.nan)
