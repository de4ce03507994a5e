"""Average precision, equal to scikit-learn's with ties, under several weightings at once."""

import dataclasses

import numpy as np

from laso_tf.data.labels import PRESENT, UNKNOWN


def average_precision(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> np.ndarray:
    """Each label's AP, leaving out the items for which it is unknown.

    Args:
        scores, labels: (items, labels).
        weights: each item's weight, as (items,), or as (items, k) for k weightings.

    Returns:
        (labels,) or (labels, k), with NaN for a label that has no positive of any weight.
    """
    given = np.ones(len(scores)) if weights is None else weights
    columns = given.reshape(len(scores), -1)
    result = np.full((scores.shape[1], columns.shape[1]), np.nan)
    pairs = zip(np.ascontiguousarray(scores.T), np.ascontiguousarray(labels.T), strict=True)
    for label, (score, truth) in enumerate(pairs):
        if (truth == PRESENT).any():
            result[label] = _one_label(score, truth, columns)
    return result if given.ndim == 2 else result[:, 0]


def _one_label(score: np.ndarray, truth: np.ndarray, weights: np.ndarray) -> np.ndarray:
    rows = np.flatnonzero((truth != UNKNOWN) & (score >= score[truth == PRESENT].min()))
    rows = rows[np.argsort(-score[rows])]
    descending, positives = -score[rows], np.flatnonzero(truth[rows] == PRESENT)
    # Each positive's score is a threshold, and all that tie with it are accepted together.
    ends, first = np.unique(np.searchsorted(descending, descending[positives], "right"), return_index=True)
    ranked = np.take(weights, rows, axis=0)
    accepted = np.add.reduceat(ranked, np.r_[0, ends[:-1]]).cumsum(axis=0, dtype=np.float64)
    gained = np.add.reduceat(ranked[positives], first).astype(np.float64)
    precision = np.divide(gained.cumsum(axis=0), accepted, out=np.zeros_like(gained), where=accepted > 0)
    with np.errstate(invalid="ignore"):
        return (precision * gained).sum(axis=0) / gained.sum(axis=0)


def mean_average_precision(
    scores: np.ndarray, labels: np.ndarray, weights: np.ndarray | None = None
) -> float:
    """The mean over the labels that have a positive; NaN if none has."""
    values = average_precision(scores, labels, weights)
    return float(np.nanmean(values)) if np.isfinite(values).any() else float("nan")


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
