"""A tagger: labels that were taught from examples. It never changes; teaching it more gives a new one."""

import dataclasses
from collections.abc import Sequence

import numpy as np
import scipy.special

from laso_tf import blas
from laso_tf.backbones.backbone import Backbone
from laso_tf.learning import names as name_encoder
from laso_tf.learning import teaching
from laso_tf.learning.background import Background
from laso_tf.learning.detectors import Detectors
from laso_tf.learning.features import ImageFeatures
from laso_tf.learning.prior import Names
from laso_tf.learning.space import Space
from laso_tf.learning.teaching import Lesson, Taught
from laso_tf.tagging.examples import Examples

NAME_USES = ("check", "trust", "ignore")
DECIMALS = 4


@dataclasses.dataclass(frozen=True)
class Tagger:
    """An image's probabilities are `sigmoid(taught.detectors.logits(space.embed(features)))`.

    Attributes:
        taught: the detectors, thresholds and qualities, in the order of `labels`.
        background: the unlabelled images, if it was given any.
        name_use: one of `NAME_USES`: whether a label's name counts once its examples bear it out, always, or
            never. Names count only if the background has concepts.
    """

    backbone: Backbone
    space: Space
    taught: Taught
    examples: Examples
    background: Background | None = None
    name_use: str = "check"

    @classmethod
    def fit(
        cls,
        backbone: Backbone,
        examples: Examples,
        background: Background | None = None,
        name_use: str = "check",
    ) -> "Tagger":
        """With a background, a label may have a name and no example yet: see `Examples.none`."""
        space = background.space if background else Space.plain(examples.features.vectors.shape[1])
        nothing = Detectors.of(*(np.zeros((part.matrix.shape[1], 0)) for part in (space.vector, space.patch)))
        empty = cls(backbone, space, Taught(nothing, np.zeros(0), []), Examples.none(), background, name_use)
        return empty.with_examples(examples)

    @property
    def labels(self) -> list[str]:
        return self.examples.labels

    @property
    def thresholds(self) -> np.ndarray:
        """An image has a label where its probability is at least this."""
        return self.taught.thresholds

    def probabilities(self, features: ImageFeatures) -> np.ndarray:
        """(images, labels) from the backbone's features, rounded as they are written out."""
        with blas.one_thread():
            logits = self.taught.detectors.logits(self.space.embed(features))
        return scipy.special.expit(logits.astype(np.float64)).round(DECIMALS)

    def heat(self, features: ImageFeatures) -> np.ndarray:
        """(images, cells, labels): 1 for the cell that a label was found in, down to 0 for an image's median."""
        cells = self.taught.detectors.cells(self.space.embed(features))
        excess = np.maximum(cells - np.median(cells, axis=1, keepdims=True), 0)
        return excess / np.maximum(excess.max(axis=1, keepdims=True), 1e-9)

    def with_examples(self, new: Examples) -> "Tagger":
        """Adds examples, answers or labels, and fits again the labels that `new` has."""
        if not new.labels:
            return self
        examples = self.examples.merged(new)
        columns = np.array([examples.labels.index(label) for label in new.labels])
        taught = self.taught.join(teaching.teach(self._lesson(examples).take(columns)))
        order = np.arange(len(examples.labels))
        order[columns] = len(self.labels) + np.arange(len(columns))
        return dataclasses.replace(self, taught=taught.take(order), examples=examples)

    def names(self, labels: Sequence[str]) -> Names | None:
        """The labels' names as the learners take them, or None if names do not count here."""
        if self.background and self.background.concepts and self.name_use != "ignore":
            return Names(name_encoder.encode(labels), checked=self.name_use == "check")
        return None

    def _lesson(self, examples: Examples) -> Lesson:
        if examples.digests or not self.background:
            embedded = self.space.embed(examples.features)
        else:
            embedded = self.background.images.take(slice(0))
        signed, names = self.backbone.architecture.signed, self.names(examples.labels)
        return Lesson(embedded, examples.values, examples.asked, signed, self.background, names)
