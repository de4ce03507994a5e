"""Images to features: from the store where they are in it, and through the backbone where not."""

import collections
import copy
import dataclasses
import itertools
import threading
from collections.abc import Callable, Iterable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import TYPE_CHECKING, TypeVar

import numpy as np

from laso_tf import progress
from laso_tf.backbones import engines, sharing
from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.store import FeatureStore
from laso_tf.data import images as image_files
from laso_tf.data.augmentation import load_augmented
from laso_tf.data.refs import ImageRef, digest_of
from laso_tf.errors import UserError

if TYPE_CHECKING:
    from laso_tf.cluster import Cluster

Outputs = dict[str, np.ndarray]
Item = TypeVar("Item")
_CHUNK = 256  # Images per look-up, and the most that an interruption can lose.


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
        self._engine_name = engines.choose(self.store.engine, backbone)
        self._key = f"{backbone.identity}-{self._engine_name}"
        self._loaded: list[engines.Engine] = []  # A list, so that `augmented` copies share it.
        self._lock = threading.Lock()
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
        other._view, other._key = view, f"{self._key}-view{view}"
        return other

    @property
    def engine(self) -> engines.Engine:
        with self._lock:
            if not self._loaded:
                self._loaded.append(engines.load(self._engine_name, self.backbone, self.store.folder))
            return self._loaded[0]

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

    def compute(self, items: Iterable[Item], load: Callable[[Item], np.ndarray]) -> Iterator[Outputs | str]:
        """Runs the backbone on `load(item)` on all cores, in order, and stores nothing.

        Yields:
            The backbone's outputs in float16, or the reason why the item could not be loaded.
        """
        engine, pending = self.engine, collections.deque[Future[list[Outputs | str]]]()
        workers = engines.cores() + 1
        with ThreadPoolExecutor(workers) as pool:
            iterator = iter(items)
            while batch := list(itertools.islice(iterator, engine.batch_size)):
                pending.append(pool.submit(run_batch, engine, batch, load))
                if len(pending) > 4 * workers:
                    yield from pending.popleft().result()
            while pending:
                yield from pending.popleft().result()

    def _gather(
        self, images: Sequence[ImageRef], output: str, dtype: type, on_progress: Callable[[int], None] | None
    ) -> tuple[list[ImageRef], np.ndarray, np.ndarray, list[tuple[ImageRef, str]]]:
        kept: list[ImageRef] = []
        rows, bad = [], []
        arrays: np.ndarray = np.empty((0, 1, 0), dtype)
        with progress.bar(None, f"{self.backbone.name} features", len(images), unit="image") as bar:
            for start in range(0, len(images), _CHUNK):
                for row, (image, result) in enumerate(
                    self.chunk(images[start : start + _CHUNK], output), start
                ):
                    if isinstance(result, str):
                        bad.append((image, result))
                        continue
                    if not kept:
                        arrays = np.empty((len(images), *result.shape), dtype)
                    arrays[len(kept)] = result
                    kept.append(image)
                    rows.append(row)
                bar.update(len(kept) + len(bad) - bar.n)
                if on_progress:
                    on_progress(len(kept) + len(bad))
        return kept, np.array(rows, int), arrays[: len(kept)], bad

    def chunk(self, images: Sequence[ImageRef], output: str) -> list[tuple[ImageRef, np.ndarray | str]]:
        """For a few hundred images, with no progress bar: each one's (rows, width) `output`, or why it has none."""
        digests = self.store.digests(images)
        distinct = {
            digest: image for digest, image in zip(digests, images, strict=True) if isinstance(digest, str)
        }
        stored = self.store.get(self._key, list(distinct), output)
        results: dict[str, np.ndarray | str] = {
            digest: array for digest, array in zip(distinct, stored, strict=True) if array is not None
        }
        missing = [digest for digest in distinct if digest not in results]

        def compute(chosen: list[str]) -> sharing.Computed:
            outputs = self.compute((distinct[digest] for digest in chosen), self._load) if chosen else ()
            return dict(zip(chosen, outputs, strict=True))

        computed = (
            sharing.compute_together(self._cluster, distinct, missing, compute)
            if self._cluster
            else compute(missing)
        )
        if computed:
            self.store.put(
                self._key, {d: value for d, value in computed.items() if not isinstance(value, str)}
            )
        for digest, value in computed.items():
            results[digest] = value if isinstance(value, str) else np.atleast_2d(value[output])
        return [
            (image if image.digest else dataclasses.replace(image, digest=digest), results[digest])
            if isinstance(digest, str)
            else (image, getattr(digest, "strerror", None) or str(digest))
            for image, digest in zip(images, digests, strict=True)
        ]

    def _load(self, image: ImageRef) -> np.ndarray:
        content = image_files.read(image)
        if image.digest and image.digest != digest_of(content):
            raise image_files.BadImage("it changed while it was in use")
        if self._view is None:
            return image_files.load(content, self.backbone.image_size)
        rng = np.random.default_rng([int(digest_of(content), 16), self._view])
        return load_augmented(content, self.backbone.image_size, rng)


def run_batch(
    engine: engines.Engine, batch: list[Item], load: Callable[[Item], np.ndarray]
) -> list[Outputs | str]:
    """For each item, the backbone's outputs in float16, or the reason why it could not be loaded."""
    results: list[Outputs | str] = [""] * len(batch)
    loaded = {}
    for position, item in enumerate(batch):
        try:
            loaded[position] = load(item)
        except (image_files.BadImage, OSError) as error:
            results[position] = str(error)
    if loaded:
        outputs = engine(np.stack(list(loaded.values())))
        for row, position in enumerate(loaded):
            features = {name: value[row].astype(np.float16) for name, value in outputs.items()}
            finite = np.isfinite(features["vector"]).all()
            results[position] = features if finite else "the backbone's features for it are not finite"
    return results


def _refuse(bad: list[tuple[ImageRef, str]]) -> None:
    if bad:
        lines = "".join(f"\n  {image.name}: {reason}" for image, reason in bad[:20])
        raise UserError(f"{len(bad)} images could not be used. Mend or remove them:{lines}")
