"""A tagger's examples and answers, with the backbone's features, so that the images themselves may go."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from laso_tf.backbones.extractor import Extractor
from laso_tf.data.labels import UNKNOWN
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError
from laso_tf.learning.features import ImageFeatures

MAX_IMAGES, MAX_LABELS = 10_000, 1000


@dataclasses.dataclass(frozen=True)
class Examples:
    """Images are told apart by their content, so a file that moves or is given twice is one example.

    Attributes:
        labels: the names of the columns.
        images, digests: each image's name when it was last given, and its identity.
        values: (images, labels) int8, in the values of `laso_tf.data.labels`.
        asked: (images, labels) bool: an answer to a question, rather than an example picked for its label.
    """

    labels: list[str]
    images: list[str]
    digests: list[str]
    features: ImageFeatures
    values: np.ndarray
    asked: np.ndarray

    @classmethod
    def none(cls, labels: Sequence[str] = ()) -> "Examples":
        values = np.zeros((0, len(labels)), np.int8)
        return cls(
            list(labels), [], [], ImageFeatures.of_vectors(np.zeros((0, 0))), values, values.astype(bool)
        )

    @classmethod
    def extract(
        cls,
        extractor: Extractor,
        labels: Sequence[str],
        images: Sequence[ImageRef],
        values: np.ndarray,
        asked: bool = False,
    ) -> "Examples":
        """Every image must be readable. Of an image that is given twice, a label is present if either says so."""
        check_size(len(images), len(labels))
        features = ImageFeatures.extract(extractor, images)
        digests = [str(digest) for digest in extractor.store.digests(images)]
        values = np.asarray(values, np.int8).reshape(len(images), len(labels))
        _, copies = np.unique(digests, return_inverse=True)
        combined = np.full(values.shape, UNKNOWN, np.int8)
        np.maximum.at(combined, copies, values)
        values = combined[copies]
        return cls(
            list(labels), [i.name for i in images], digests, features, values, np.full(values.shape, asked)
        )

    def merged(self, new: "Examples") -> "Examples":
        """Where `new` knows an image's label, it wins. A label of one side only is unknown in the other."""
        labels = list(dict.fromkeys(self.labels + new.labels))
        names = dict(zip(self.digests + new.digests, self.images + new.images, strict=True))
        check_size(len(names), len(labels))
        row_of = {digest: row for row, digest in enumerate(names)}
        values = np.full((len(names), len(labels)), UNKNOWN, np.int8)
        asked = np.zeros(values.shape, bool)
        for side in self, new:
            columns = np.array([labels.index(label) for label in side.labels], int)
            for digest, own_values, own_asked in zip(side.digests, side.values, side.asked, strict=True):
                known = own_values != UNKNOWN
                values[row_of[digest], columns[known]] = own_values[known]
                asked[row_of[digest], columns[known]] = own_asked[known]
        latest = {digest: row for row, digest in enumerate(self.digests + new.digests)}
        features = self.features.join(new.features).take(np.array(list(latest.values()), int))
        return Examples(labels, list(names.values()), list(names), features, values, asked)

    def without(self, label: str, digests: Sequence[str]) -> "Examples":
        """With that label unknown again for those images."""
        values = self.values.copy()
        values[np.isin(self.digests, digests), self.labels.index(label)] = UNKNOWN
        return dataclasses.replace(self, values=values)


def check_size(images: int, labels: int) -> None:
    if images > MAX_IMAGES or labels > MAX_LABELS:
        raise UserError(
            f"{images:,} examples of {labels:,} labels are more than a tagger holds ({MAX_IMAGES:,} of "
            f"{MAX_LABELS:,}). Give fewer, or use `laso train` for a large labelled set."
        )
