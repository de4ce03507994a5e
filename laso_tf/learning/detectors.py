"""What the learner makes: for each label, a linear score of the image's vector plus that of its best patch."""

import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from laso_tf.features import Features

_CELLS_AT_ONCE = 1 << 19


@dataclasses.dataclass(frozen=True)
class Projection:
    """Another measure of a feature, for the `columns` (labels,) marked: from `centre`, through `matrix`.

    Labels that were fitted in format 1 have one, until they are taught again.
    """

    centre: np.ndarray
    matrix: np.ndarray
    columns: np.ndarray


def cosines(x: Any, weights: np.ndarray, projection: Projection | None = None, xp: Any = np) -> Any:
    """(..., labels): the product of (..., width) features with (width, labels) weights, over the features' length.

    `xp` is NumPy, or `keras.ops` for a tagger as a Keras model.
    """

    def length(y: Any) -> Any:
        squares = np.vecdot(y, y) if xp is np else xp.sum(y * y, axis=-1)
        return xp.sqrt(xp.maximum(squares, 1e-12))[..., None]

    scores = xp.matmul(x, weights) / length(x)
    if projection is None or not projection.columns.any():
        return scores
    x = x - projection.centre
    return xp.where(
        projection.columns, xp.matmul(x, weights) / length(xp.matmul(x, projection.matrix)), scores
    )


@dataclasses.dataclass(frozen=True)
class Detectors:
    """`logit = cosines(vector, self.vector) + max over cells of cosines(patch, self.patch) + self.bias`.

    Attributes:
        vector, patch, bias: (d, labels), (channels, labels) and (labels,), all float32.
    """

    vector: np.ndarray
    patch: np.ndarray
    bias: np.ndarray
    vector_projection: Projection | None = None
    patch_projection: Projection | None = None

    @classmethod
    def of(cls, vector: np.ndarray, patch: np.ndarray, bias: float) -> "Detectors":
        """One label's, from (d,) and (channels,) weights."""
        columns = [np.asarray(part, np.float32)[..., None] for part in (vector, patch, bias)]
        return cls(columns[0], columns[1], columns[2])

    @classmethod
    def never(cls) -> "Detectors":
        """Of a label that knows nothing. It has no weights, and so suits any backbone."""
        return cls.of(np.zeros(0), np.zeros(0), -30)

    @classmethod
    def joined(cls, parts: Sequence["Detectors"]) -> "Detectors":
        """Side by side. Those that have projections have the same ones."""

        def weights(arrays: list[np.ndarray]) -> np.ndarray:
            width = max(map(len, arrays), default=0)
            filled = [array if len(array) else np.zeros((width, array.shape[1])) for array in arrays]
            return np.hstack([np.zeros((width, 0)), *filled], dtype=np.float32)

        def projection(each: list[Projection | None]) -> Projection | None:
            columns = [
                p.columns if p else np.zeros(len(d.bias), bool) for p, d in zip(each, parts, strict=True)
            ]
            return next((dataclasses.replace(p, columns=np.hstack(columns)) for p in each if p), None)

        return cls(
            weights([part.vector for part in parts]),
            weights([part.patch for part in parts]),
            np.hstack([np.zeros(0), *(part.bias for part in parts)], dtype=np.float32),
            projection([part.vector_projection for part in parts]),
            projection([part.patch_projection for part in parts]),
        )

    def scaled(self, slope: float, shift: float) -> "Detectors":
        """With the logits `slope × logits + shift`, for a slope that is not negative."""
        vector, patch, bias = (part * np.float32(slope) for part in (self.vector, self.patch, self.bias))
        return dataclasses.replace(self, vector=vector, patch=patch, bias=bias + np.float32(shift))

    def formula(self, vectors: Any, patches: Any, xp: Any = np) -> Any:
        """(images, labels) logits. Each image has products of its own, so no bit depends on the others."""
        logits = xp.zeros_like(vectors[:, :1]) + self.bias
        if len(self.vector):
            logits = logits + cosines(vectors[:, None], self.vector, self.vector_projection, xp)[:, 0]
        if len(self.patch):
            logits = logits + xp.max(cosines(patches, self.patch, self.patch_projection, xp), axis=1)
        return logits

    def logits(self, images: Features) -> np.ndarray:
        """`formula`, in bounded memory."""
        width = max(len(self.bias), len(self.patch) if self.patch_projection else 1, 1)
        step = max(_CELLS_AT_ONCE // (images.patches.shape[1] * width), 1)
        chunks = (images.take(slice(start, start + step)) for start in range(0, max(len(images), 1), step))
        return np.concatenate([self.formula(chunk.vectors, chunk.patches) for chunk in chunks])

    def cells(self, images: Features) -> np.ndarray:
        """(images, cells, labels): each patch's share of the logit, were it the best."""
        if not len(self.patch):
            return np.zeros((*images.patches.shape[:2], len(self.bias)), np.float32)
        return cosines(images.patches, self.patch, self.patch_projection)
