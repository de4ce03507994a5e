"""The images that are searched, and their exact scores. Image embeddings are in memory, and regions in the store."""

import heapq
from collections.abc import Callable, Sequence

import numpy as np

from laso_tf import progress
from laso_tf.backbones.extractor import Extractor
from laso_tf.data.refs import ImageRef, file_key
from laso_tf.features import Features
from laso_tf.learning.classifiers import Classifiers, normalised_product
from laso_tf.learning.sample import MIN_SAMPLE, UnlabelledSample
from laso_tf.searching.arrays import Rows, appended, map_blocks

SAMPLE_SIZE = 1000
_RESAMPLE_GROWTH = 1.5
_IMAGES_PER_READ = 128
_VECTORS_PER_BLOCK = 256  # A block fits in a core's cache.


class Corpus:
    """Images with their (images, d) embeddings, which are not copied. Regions need the `extractor`.

    A clip is one row, with the embeddings of its middle frame.

    One thread may append while others read: a row counts only once all of its data is in place.
    """

    def __init__(self, images: Sequence[ImageRef], vectors: np.ndarray, extractor: Extractor | None) -> None:
        self.images = list(images)
        self.extractor = extractor
        self.capacity = 0  # The rows that `append` reserves room for.
        self._vectors = vectors
        self._count = len(vectors)
        self._sum = vectors.sum(axis=0, dtype=np.float64) if len(vectors) else np.zeros(1)
        self._rows_by_digest: dict[str, list[int]] = {}
        self.clip_rows: list[int] = []
        self._index_digests(0)
        self._centred_norms = np.zeros(0)  # Valid while it has a value for every row.
        self._sample: UnlabelledSample | None = None
        self._count_when_sampled = 0

    def __len__(self) -> int:
        return self._count

    def append(self, images: Sequence[ImageRef], vectors: np.ndarray) -> None:
        """For a corpus that began empty. It keeps the embeddings in float16, as the store does."""
        start = self._count
        buffer = self._vectors if start else None
        self._vectors = appended(buffer, start, vectors.astype(np.float16), self.capacity)
        self._sum = self._sum + vectors.sum(axis=0, dtype=np.float64)
        self.images += images
        self._count += len(images)
        self._index_digests(start)

    @property
    def vectors(self) -> np.ndarray:
        count = self._count  # Read first, since `append` replaces the buffer before it raises the count.
        return self._vectors[:count]

    @property
    def centre(self) -> np.ndarray:
        """The mean embedding, shrunk towards 0 so that centring leaves something of a corpus of one image."""
        return np.asarray(self._sum / (self._count + 1), np.float32)

    def centre_with(self, vectors: np.ndarray) -> np.ndarray:
        """What `centre` will be once these are appended, in float64."""
        return (self._sum + vectors.sum(axis=0, dtype=np.float64)) / (self._count + len(vectors) + 1)

    def rows_of(self, digest: str | None) -> list[int]:
        """The rows of an image and its copies. A frame has its clip's."""
        return self._rows_by_digest.get(file_key(digest or ""), [])

    def vectors_of(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        """In float32."""
        return self._vectors[np.asarray(rows, int)].astype(np.float32, copy=False)

    def features(self, rows: Sequence[int] | np.ndarray) -> Features:
        """With regions from the store. An image that is neither there nor readable any more gets zero regions."""
        vectors = self.vectors_of(rows)
        if not (self.extractor and self.extractor.backbone.preset.has_regions and len(vectors)):
            return Features.of_vectors(vectors)
        found = self.extractor.features([self.images[row] for row in rows], patches=True)
        pieces = {int(found.rows[row]): each for row, each in found.features.pieces.items()}
        if not found.bad:
            return Features(vectors, found.features.patches, pieces)
        if not found.images:
            found.refuse_unreadable()
        patches = np.zeros((len(vectors), *found.features.patches.shape[1:]), np.float32)
        patches[found.rows] = found.features.patches
        return Features(vectors, patches, pieces)

    def sample(self) -> UnlabelledSample | None:
        """The images with the lowest digests: a random sample that does not depend on the order of the rows.

        It is None while there are too few images, and is drawn again when the corpus has grown by half.
        """
        count = self._count
        if count >= MIN_SAMPLE and count > _RESAMPLE_GROWTH * self._count_when_sampled:
            assert self.extractor
            rows = heapq.nsmallest(SAMPLE_SIZE, range(count), lambda row: self.images[row].digest or "")
            config = self.extractor.backbone.preset.learner
            self._sample = UnlabelledSample.normalising(self.features(rows), config)
            self._count_when_sampled = count
        return self._sample

    def cosines(self, direction: np.ndarray | None, rows: Rows | None = None) -> np.ndarray:
        """(rows,) cosines of the centred embeddings with a unit direction, or 0 with none. A range starts at 0."""
        rows = range(self._count) if rows is None else rows
        if direction is None:
            return np.zeros(len(rows), np.float32)
        centre = self.centre
        if not isinstance(rows, range):
            column = direction[:, None]
            return self._map_vectors(rows, lambda vectors: normalised_product(vectors - centre, column))[:, 0]
        norms = self._centred_norms
        if len(norms) != len(rows):
            norms = self._map_vectors(rows, lambda vectors: np.linalg.norm(vectors - centre, axis=1)) + 1e-9
            self._centred_norms = norms
        products = np.einsum("nd,d->n", self._vectors[: len(rows)], direction)  # `@` would copy to float32.
        return (products - centre @ direction) / norms

    def image_scores(self, weights: np.ndarray, rows: Rows) -> np.ndarray:
        """(rows, columns): the unit image embeddings times (d, columns) weights."""
        return self._map_vectors(rows, lambda vectors: normalised_product(vectors, weights))

    def logits(
        self,
        classifiers: Classifiers,
        rows: Rows | None = None,
        score: Callable[[Features], np.ndarray] | None = None,
    ) -> np.ndarray:
        """(rows, labels) exact logits, of all images by default. Regions are read only if they have weight.

        `score` takes the place of the classifiers' own `logits`.
        """
        rows = range(self._count) if rows is None else rows
        if not len(classifiers.bias) or not len(rows):
            return np.zeros((len(rows), len(classifiers.bias)), np.float32)
        parts = []
        with progress.bar(None, "Searching", len(rows), unit="image") as bar:
            for start in range(0, len(rows), _IMAGES_PER_READ):
                chunk = np.asarray(rows[start : start + _IMAGES_PER_READ])
                if classifiers.region_weights.any() or (score and classifiers.uses_regions):
                    features = self.features(chunk)
                else:
                    no_regions = np.zeros((len(chunk), 1, len(classifiers.region_weights)), np.float32)
                    features = Features(self.vectors_of(chunk), no_regions)
                parts.append((score or classifiers.logits)(features))
                bar.update(len(chunk))
        return np.concatenate(parts)

    def _map_vectors(self, rows: Rows, function: Callable[[np.ndarray], np.ndarray]) -> np.ndarray:
        return map_blocks(len(rows), _VECTORS_PER_BLOCK, lambda block: function(self.vectors_of(rows[block])))

    def _index_digests(self, start: int) -> None:
        for row in range(start, len(self.images)):
            if digest := self.images[row].digest:
                self._rows_by_digest.setdefault(digest, []).append(row)
            if self.images[row].is_clip:
                self.clip_rows.append(row)
