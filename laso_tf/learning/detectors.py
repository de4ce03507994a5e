"""What every learner gives: for each label, a linear score of the vector plus that of the best patch."""

import dataclasses

import numpy as np

from laso_tf.learning.features import ImageFeatures

_CELLS_AT_ONCE = 1 << 19


@dataclasses.dataclass(frozen=True)
class Detectors:
    """`logit = vector @ self.vector + max over cells of (patch @ self.patch) + self.bias`, in a `Space`.

    Attributes:
        vector, patch, bias: (d, labels), (channels, labels) and (labels,), all float32.
    """

    vector: np.ndarray
    patch: np.ndarray
    bias: np.ndarray

    @classmethod
    def of(
        cls, vector: np.ndarray, patch: np.ndarray | None = None, bias: np.ndarray | None = None
    ) -> "Detectors":
        labels = vector.shape[1]
        parts = (
            vector,
            np.zeros((0, labels)) if patch is None else patch,
            np.zeros(labels) if bias is None else bias,
        )
        return cls(*(np.ascontiguousarray(part, np.float32) for part in parts))

    def logits(self, images: ImageFeatures) -> np.ndarray:
        """(images, labels)."""
        return (images.vectors[:, None] @ self.vector)[:, 0] + self.best_cells(images)[0] + self.bias

    def cells(self, images: ImageFeatures) -> np.ndarray:
        """(images, cells, labels): each patch's share of the logit, were it the best."""
        return images.patches @ self.patch

    def best_cells(self, images: ImageFeatures) -> tuple[np.ndarray, np.ndarray]:
        """The highest of `cells`, and which cell that is, each (images, labels)."""
        shape = len(images), len(self.bias)
        scores, places = np.zeros(shape, np.float32), np.zeros(shape, int)
        step = max(_CELLS_AT_ONCE // (images.patches.shape[1] * max(shape[1], 1)), 1)
        for start in range(0, len(images) if len(self.patch) else 0, step):
            rows = slice(start, start + step)
            cells = self.patch.T @ images.patches[rows].swapaxes(1, 2)
            places[rows] = cells.argmax(axis=2)
            scores[rows] = np.take_along_axis(cells, places[rows, :, None], axis=2)[:, :, 0]
        return scores, places

    def take(self, labels: np.ndarray | slice) -> "Detectors":
        return Detectors.of(self.vector[:, labels], self.patch[:, labels], self.bias[labels])

    def join(self, other: "Detectors") -> "Detectors":
        pairs = (self.vector, other.vector), (self.patch, other.patch), (self.bias, other.bias)
        return Detectors.of(*map(np.hstack, pairs))

    def scaled(self, slope: np.ndarray | float, shift: np.ndarray | float) -> "Detectors":
        """Detectors whose logits are `slope × logits + shift`, for slopes that are not negative."""
        return Detectors.of(self.vector * slope, self.patch * slope, self.bias * slope + shift)
