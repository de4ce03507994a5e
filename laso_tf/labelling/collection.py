"""The images that the page works on, each once however many files hold it, and known by its content."""

import dataclasses
import os
from collections.abc import Iterator, Sequence

import numpy as np

from laso_tf.backbones.extractor import Extractor, Features
from laso_tf.data.refs import ImageRef
from laso_tf.labelling.status import Status
from laso_tf.learning.embedded import Embedded
from laso_tf.learning.features import ImageFeatures
from laso_tf.learning.space import Space
from laso_tf.tagging.examples import Examples

_CHUNK = 256


@dataclasses.dataclass(frozen=True)
class Collection:
    """The pool's images come first. The rows after them are a tagger's examples that are not among them.

    Attributes:
        images, vectors: the pool's, with the backbone's vectors.
        names: the pool's paths below its folder.
        digests: of all rows.
    """

    images: list[ImageRef]
    vectors: np.ndarray
    names: list[str]
    digests: list[str]
    row_of: dict[str, int]
    embedded: Embedded

    @classmethod
    def of(
        cls,
        root: str,
        found: Features,
        examples: Examples,
        extractor: Extractor,
        space: Space,
        status: Status,
    ) -> "Collection":
        images, digests = found.images, [str(image.digest) for image in found.images]
        pooled = set(digests)
        outside = np.array([row for row, digest in enumerate(examples.digests) if digest not in pooled], int)
        digests += [examples.digests[row] for row in outside]

        def chunks() -> Iterator[ImageFeatures]:
            report = status.stage("Preparing the questions", len(images))
            for start in range(0, len(images), _CHUNK):
                rows = slice(start, start + _CHUNK)
                yield ImageFeatures.completing(extractor, images[rows], found.vectors[rows])
                report(min(rows.stop, len(images)))
            for start in range(0, len(outside), _CHUNK):
                yield examples.features.take(outside[start : start + _CHUNK])

        embedded = Embedded.of(space, chunks(), len(digests), extractor.store.folder)
        row_of = {digest: row for row, digest in enumerate(digests)}
        return cls(images, found.vectors, _names(images, root), digests, row_of, embedded)

    def pool_row(self, digest: str) -> int | None:
        row = self.row_of.get(digest)
        return row if row is not None and row < len(self.images) else None

    def card(self, row: int) -> dict[str, str]:
        """What the page is told of an image."""
        return {"id": self.digests[row], "name": self.names[row]}


def distinct(found: Features) -> Features:
    """Without the later copies of any image."""
    rows = np.sort(np.unique([str(image.digest) for image in found.images], return_index=True)[1])
    if len(rows) == len(found.images):
        return found
    return Features([found.images[row] for row in rows], found.rows[rows], found.vectors[rows], found.bad)


def _names(images: Sequence[ImageRef], root: str) -> list[str]:
    """A dataset's images keep their own names. Bytes that are not UTF-8 are replaced."""
    prefix = os.path.join(os.path.abspath(root), "")
    names = (image.name if image.length else image.path.removeprefix(prefix) for image in images)
    return [name.encode(errors="replace").decode() for name in names]
