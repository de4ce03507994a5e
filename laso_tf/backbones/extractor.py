"""Images to features: from the store where they are in it, and through the backbone where not."""

import collections
import contextlib
import copy
import dataclasses
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING

import numpy as np

from laso_tf import progress
from laso_tf.backbones import engines, running, sharing
from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.running import Result
from laso_tf.backbones.store import FeatureStore
from laso_tf.data import images as image_files
from laso_tf.data.images import load_augmented
from laso_tf.data.refs import ImageRef, digest_of
from laso_tf.errors import UserError

if TYPE_CHECKING:
    from laso_tf.cluster import Cluster

Chunk = list[tuple[ImageRef, Result]]
_CHUNK = 64  # Images for each worker in one look-up, and in one write to the store.
_AHEAD = 8  # Chunks under way, so that the engine never waits for the store or for the caller.


@dataclasses.dataclass(frozen=True)
class Features:
    """The features of the images that could be read.

    Attributes:
        images: those images, each with its digest.
        rows: their positions among the images that were asked for.
        vectors: (images, d) float32.
        bad: every other image, with the reason.
    """

    images: list[ImageRef]
    rows: np.ndarray
    vectors: np.ndarray
    bad: list[tuple[ImageRef, str]]


class Extractor:
    """A backbone in front of a feature store. It loads the network only if some feature is missing."""

    def __init__(self, backbone: Backbone, store: FeatureStore | None = None) -> None:
        self.backbone = backbone
        self.store = store or FeatureStore()
        engine = engines.choose(self.store.engine, backbone)
        self.key = engines.key(engine, backbone)
        self._engine = running.LazyEngine(engine, backbone, self.store.folder)
        self._view: int | None = None
        self._cluster: Cluster | None = None

    def shared(self, cluster: "Cluster") -> "Extractor":
        """An extractor that divides its work among the workers, which must all make the same calls to it."""
        other = copy.copy(self)
        other._cluster = cluster if cluster.workers > 1 else None
        return other

    def augmented(self, view: int) -> "Extractor":
        """An extractor of each image's `view`-th random crop, turn and flip, which is stored like the rest."""
        other = copy.copy(self)
        other._view, other.key = view, f"{self.key}-view{view}"
        return other

    def vectors(self, images: Sequence[ImageRef]) -> np.ndarray:
        """(images, d) float32. Every image must be readable."""
        features = self.features(images)
        _refuse(features.bad)
        return features.vectors

    def patches(self, images: Sequence[ImageRef]) -> np.ndarray:
        """(images, cells, channels) float16. For a backbone with no patches, the vector is the one cell."""
        output = "patches" if self.backbone.architecture.has_patches else "vector"
        _, _, patches, bad = self._gather(images, output, np.float16, None)
        _refuse(bad)
        return patches

    def features(
        self, images: Sequence[ImageRef], on_progress: Callable[[int], None] | None = None
    ) -> Features:
        """Like `vectors`, but lists the unreadable images. `on_progress` gets the count done so far."""
        kept, rows, vectors, bad = self._gather(images, "vector", np.float32, on_progress)
        return Features(kept, rows, vectors[:, 0], bad)

    def stream(self, images: Sequence[ImageRef], outputs: Sequence[str]) -> Iterator[Chunk]:
        """The images in order, a few at a time, each with those outputs as (rows, width) or why it has none."""
        size = _CHUNK * (self._cluster.workers if self._cluster else 1)
        under_way = collections.deque[Callable[[], Chunk]]()
        with contextlib.closing(running.Threads(self._engine, self._load)) as threads:
            for start in range(0, len(images), size):
                under_way.append(self._begin(images[start : start + size], outputs, threads))
                if len(under_way) == _AHEAD:
                    yield under_way.popleft()()
            while under_way:
                yield under_way.popleft()()

    def _gather(
        self, images: Sequence[ImageRef], output: str, dtype: type, on_progress: Callable[[int], None] | None
    ) -> tuple[list[ImageRef], np.ndarray, np.ndarray, list[tuple[ImageRef, str]]]:
        kept: list[ImageRef] = []
        bad: list[tuple[ImageRef, str]] = []
        rows = []
        arrays: np.ndarray = np.empty((0, 1, 0), dtype)
        with progress.bar(None, f"{self.backbone.name} features", len(images), unit="image") as bar:
            for chunk in self.stream(images, [output]):
                for image, result in chunk:
                    if isinstance(result, str):
                        bad.append((image, result))
                        continue
                    if not kept:
                        arrays = np.empty((len(images), *result[output].shape), dtype)
                    arrays[len(kept)] = result[output]
                    rows.append(len(kept) + len(bad))
                    kept.append(image)
                bar.update(len(chunk))
                if on_progress:
                    on_progress(len(kept) + len(bad))
        return kept, np.array(rows, int), arrays[: len(kept)], bad

    def _begin(
        self, images: Sequence[ImageRef], outputs: Sequence[str], threads: running.Threads[ImageRef]
    ) -> Callable[[], Chunk]:
        """Looks the images up and starts on the missing ones. The function waits for those, and stores them."""
        digests = self.store.digests(images)
        distinct = {
            digest: dataclasses.replace(image, digest=digest)
            for digest, image in zip(digests, images, strict=True)
            if isinstance(digest, str)
        }
        results: sharing.Computed = {**self.store.get(self.key, distinct, outputs)}
        missing = [digest for digest in distinct if digest not in results]

        def begin(chosen: list[str]) -> sharing.Awaited:
            wait = threads.begin([distinct[digest] for digest in chosen])
            return lambda: dict(zip(chosen, wait(), strict=True))

        wait = (
            sharing.begin_together(self._cluster, distinct, missing, begin)
            if self._cluster
            else begin(missing)
        )

        def finish() -> Chunk:
            results.update(computed := wait())
            if readable := {d: result for d, result in computed.items() if not isinstance(result, str)}:
                self.store.put(self.key, readable)
            for digest, result in readable.items():
                results[digest] = {name: np.atleast_2d(result[name]) for name in outputs}
            return [
                (image if image.digest else dataclasses.replace(image, digest=digest), results[digest])
                if isinstance(digest, str)
                else (image, getattr(digest, "strerror", None) or str(digest))
                for image, digest in zip(images, digests, strict=True)
            ]

        return finish

    def _load(self, image: ImageRef) -> np.ndarray:
        content = image_files.read(image)
        if image.digest != (digest := digest_of(content)):
            raise image_files.BadImage("it changed while it was in use")
        if self._view is None:
            return image_files.load(content, self.backbone.image_size)
        rng = np.random.default_rng([int(digest, 16), self._view])
        return load_augmented(content, self.backbone.image_size, rng)


def _refuse(bad: list[tuple[ImageRef, str]]) -> None:
    if bad:
        lines = "".join(f"\n  {image.name}: {reason}" for image, reason in bad[:20])
        raise UserError(f"{len(bad)} images could not be used. Mend or remove them:{lines}")
