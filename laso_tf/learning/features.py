"""Images as the learners see them: one vector each, and a grid of patches."""

import dataclasses
from collections.abc import Mapping, Sequence

import numpy as np

from laso_tf.backbones.extractor import Extractor
from laso_tf.data.refs import ImageRef


@dataclasses.dataclass(frozen=True)
class ImageFeatures:
    """(images, d) `vectors` and (images, cells, channels) `patches`.

    A backbone without patches gives one cell of no channels, so that the same code serves both kinds.
    """

    vectors: np.ndarray
    patches: np.ndarray

    def __len__(self) -> int:
        return len(self.vectors)

    @classmethod
    def of_vectors(cls, vectors: np.ndarray) -> "ImageFeatures":
        return cls(vectors, np.zeros((len(vectors), 1, 0), np.float32))

    @classmethod
    def of_outputs(cls, outputs: Sequence[Mapping[str, np.ndarray]]) -> "ImageFeatures":
        """From what `Extractor.stream` gives for each of one or more images."""
        vectors = np.concatenate([each["vector"] for each in outputs], dtype=np.float32)
        if "patches" not in outputs[0]:
            return cls.of_vectors(vectors)
        return cls(vectors, np.stack([each["patches"] for each in outputs]))

    @classmethod
    def extract(cls, extractor: Extractor, images: Sequence[ImageRef]) -> "ImageFeatures":
        """Every image must be readable."""
        return cls.completing(extractor, images, extractor.vectors(images))

    @classmethod
    def completing(
        cls, extractor: Extractor, images: Sequence[ImageRef], vectors: np.ndarray
    ) -> "ImageFeatures":
        """Adds the patches to vectors that are at hand."""
        if not extractor.backbone.architecture.has_patches:
            return cls.of_vectors(vectors)
        return cls(vectors, extractor.patches(images))

    def take(self, rows: np.ndarray | slice) -> "ImageFeatures":
        return ImageFeatures(self.vectors[rows], self.patches[rows])

    def join(self, other: "ImageFeatures") -> "ImageFeatures":
        if not (len(self) and len(other)):
            return other if len(other) else self
        return ImageFeatures(
            np.concatenate([self.vectors, other.vectors]), np.concatenate([self.patches, other.patches])
        )
