"""A list of labelled images, held in memory without their pixels."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from laso_tf.data.refs import ImageRef


@dataclasses.dataclass(frozen=True)
class Split:
    """Images in the order of their records.

    Attributes:
        ids: each image's `image/source_id`, unique within the split.
        images: where each image's bytes are, with their digest.
        labels: (images, labels) int8, in the values of `laso_tf.data.labels`.
    """

    ids: Sequence[str]
    images: Sequence[ImageRef]
    labels: np.ndarray

    def __len__(self) -> int:
        return len(self.ids)

    def take(self, rows: np.ndarray) -> "Split":
        """The images that `rows`, indices or a mask, select."""
        rows = np.arange(len(self))[rows]
        return Split([self.ids[r] for r in rows], [self.images[r] for r in rows], self.labels[rows])

    def with_labels(self, columns: np.ndarray) -> "Split":
        """The same images, with only those label columns."""
        return Split(self.ids, self.images, self.labels[:, columns])
