"""Images to features: from the store where they are in it, and through the backbone where not.

Several machines can divide the work, each with its own store.
"""

import collections
import copy
import dataclasses
import functools
import io
import json
from collections.abc import Callable, Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING

import numpy as np

from laso_tf import progress
from laso_tf.backbones.backbone import Backbone
from laso_tf.data import images as image_files
from laso_tf.data import listing
from laso_tf.data.identity import picture_digest
from laso_tf.data.images import load_augmented
from laso_tf.data.refs import ImageRef
from laso_tf.embeddings.store import FeatureStore
from laso_tf.engines import runtime
from laso_tf.engines.runtime import Result
from laso_tf.errors import UserError
from laso_tf.features import Features

if TYPE_CHECKING:
    from laso_tf.cluster import Cluster

Chunk = list[tuple[ImageRef, Result]]
Computed = dict[str, Result]
"""By digest."""
Awaited = Callable[[], Computed]
_CHUNK = 64  # Images for each worker in one look-up, and in one write to the store.
_LISTED = 20
_AHEAD = 8  # Chunks under way, so that the engine never waits for the store or for the caller.


@dataclasses.dataclass(frozen=True)
class Found:
    """What came of some images.

    Attributes:
        images, features: those that could be read, each with its digest, and their features in float32.
        rows: their positions among the images that were asked for.
        bad: every other image, with the reason.
        start: the position of the first image, whether or not it could be read.
    """

    images: list[ImageRef]
    rows: np.ndarray
    features: Features
    bad: list[tuple[ImageRef, str]]
    start: int = 0

    @property
    def is_readable(self) -> list[bool]:
        """For each image that was asked for, in order."""
        return np.isin(self.start + np.arange(len(self.images) + len(self.bad)), self.rows).tolist()

    def note_unreadable(self) -> None:
        if self.bad:
            progress.note(
                f"Skipped {listing.counted(len(self.bad), 'file')} that cannot be read:{self._listed()}"
            )

    def refuse_unreadable(self) -> "Found":
        if self.bad:
            raise UserError(f"{len(self.bad)} images could not be used. Mend or remove them:{self._listed()}")
        return self

    def _listed(self) -> str:
        more = f"\n  and {len(self.bad) - _LISTED:,} more" if len(self.bad) > _LISTED else ""
        return "".join(f"\n  {image.name}: {reason}" for image, reason in self.bad[:_LISTED]) + more


class Extractor:
    """A backbone in front of a feature store. It loads the network only if some feature is missing."""

    def __init__(self, backbone: Backbone, store: FeatureStore | None = None) -> None:
        self.backbone = backbone
        self.store = store or FeatureStore()
        engine = runtime.choose(self.store.engine, backbone)
        self.key = runtime.key(engine, backbone)
        self._engine = functools.partial(runtime.kept, engine, backbone, self.store.folder)
        self._uses_store = True
        self._view: int | None = None
        self._cluster: Cluster | None = None

    def shared(self, cluster: "Cluster | None") -> "Extractor":
        """An extractor that divides its work among the workers, which must all make the same calls to it."""
        other = copy.copy(self)
        other._cluster = cluster if cluster and cluster.workers > 1 else None
        return other

    def unstored_if_in_memory(self, images: Sequence[ImageRef]) -> "Extractor":
        """An extractor for these images, which neither reads nor writes the store if none of them is a file."""
        other = copy.copy(self)
        other._uses_store = any(image.content is None for image in images)
        return other

    def augmented(self, view: int) -> "Extractor":
        """An extractor of each image's `view`-th random crop, turn and flip, which is stored like the rest."""
        other = copy.copy(self)
        other._view, other.key = view, f"{self.key}-view{view}"
        return other

    def vectors(self, images: Sequence[ImageRef]) -> np.ndarray:
        """(images, d) float32. Every image must be readable."""
        return self.features(images).refuse_unreadable().features.vectors

    def features(
        self,
        images: Sequence[ImageRef],
        on_progress: Callable[[int], None] | None = None,
        patches: bool = False,
    ) -> Found:
        """All at once, by default without the patches. `on_progress` gets the count done so far."""
        kept, rows, bad = list[ImageRef](), list[int](), list[tuple[ImageRef, str]]()
        features, pieces = Features.of_vectors(np.empty((0, 0), np.float32)), dict[int, Features]()
        with progress.bar(None, f"{self.backbone.name} features", len(images), unit="image") as bar:
            for found in self.chunks(images, patches):
                if new := found.features:
                    if not kept:
                        features = Features(
                            np.empty((len(images), *new.vectors.shape[1:]), np.float32),
                            np.empty((len(images), *new.patches.shape[1:]), np.float32),
                        )
                    place = slice(len(kept), len(kept) + len(new))
                    features.vectors[place], features.patches[place] = new.vectors, new.patches
                    pieces |= {len(kept) + row: each for row, each in new.pieces.items()}
                kept += found.images
                rows += found.rows.tolist()
                bad += found.bad
                bar.update(len(found.images) + len(found.bad))
                if on_progress:
                    on_progress(len(kept) + len(bad))
        features = dataclasses.replace(features.take(slice(len(kept))), pieces=pieces)
        return Found(kept, np.array(rows, int), features, bad)

    def chunks(self, images: Sequence[ImageRef], patches: bool = True) -> Iterator[Found]:
        """The images in order, a few at a time, in bounded memory."""
        outputs, start = ["vector", "patches"][: 1 + (patches and self.backbone.preset.has_regions)], 0
        for chunk in self.stream(images, outputs):
            good = {row: result for row, (_, result) in enumerate(chunk) if not isinstance(result, str)}
            yield Found(
                [chunk[row][0] for row in good],
                start + np.array(list(good), int),
                Features.of_outputs(list(good.values())),
                [(image, result) for image, result in chunk if isinstance(result, str)],
                start,
            )
            start += len(chunk)

    def stream(self, images: Sequence[ImageRef], outputs: Sequence[str]) -> Iterator[Chunk]:
        """The images in order, a few at a time, each with those outputs as (rows, width) or why it has none."""
        size = _CHUNK * (self._cluster.workers if self._cluster else 1)
        under_way = collections.deque[Callable[[], Chunk]]()
        threads = ThreadPoolExecutor(
            runtime.callers()
        )  # Each decodes a batch and then runs the backbone on it.
        try:
            for start in range(0, len(images), size):
                under_way.append(self._begin(images[start : start + size], outputs, threads))
                if len(under_way) == _AHEAD:
                    yield under_way.popleft()()
            while under_way:
                yield under_way.popleft()()
        finally:
            threads.shutdown(cancel_futures=True)

    def _begin(
        self, images: Sequence[ImageRef], outputs: Sequence[str], threads: ThreadPoolExecutor
    ) -> Callable[[], Chunk]:
        """Looks the images up and starts on the missing ones. The function waits for those, and stores them."""
        digests = self.store.digests(images) if self._uses_store else [str(i.digest) for i in images]
        distinct = {d: image for d, image in zip(digests, images, strict=True) if isinstance(d, str)}
        results: Computed = {**self.store.get(self.key, distinct, outputs)} if self._uses_store else {}
        missing = [digest for digest in distinct if digest not in results]

        def begin(chosen: list[str]) -> Awaited:
            if not chosen:
                return dict
            engine, refs = self._engine(), [distinct[digest].known_as(digest) for digest in chosen]
            batches = (refs[at : at + engine.batch_size] for at in range(0, len(refs), engine.batch_size))
            futures = [threads.submit(runtime.run_batch, engine, batch, self._load) for batch in batches]
            return lambda: dict(
                zip(chosen, (each for future in futures for each in future.result()), strict=True)
            )

        wait = begin_together(self._cluster, distinct, missing, begin) if self._cluster else begin(missing)

        def finish() -> Chunk:
            results.update(computed := wait())
            readable = {d: result for d, result in computed.items() if not isinstance(result, str)}
            if readable and self._uses_store:
                self.store.put(self.key, readable)
            for digest, result in readable.items():
                results[digest] = {name: result[name] for name in outputs}
            return [
                (image if image.digest else image.known_as(digest), results[digest])
                if isinstance(digest, str)
                else (image, getattr(digest, "strerror", None) or str(digest))
                for image, digest in zip(images, digests, strict=True)
            ]

        return finish

    def _load(self, image: ImageRef) -> np.ndarray:
        """(views, size, size, 3). Only a long image has more than one."""
        size = self.backbone.image_size
        if image.is_clip:
            with image_files.reading(image, size) as content:
                if image.content is None:
                    self.store.refuse_changed(image)
                return image_files.load(content, size)[None]
        with image_files.reading(image) as content:
            if image.digest != (digest := picture_digest(content)):
                raise image_files.BadImage("it changed while it was in use")
            if self._view is None:
                return image_files.load_views(content, size, self.backbone.reads_pieces)
            rng = np.random.default_rng([int(digest, 16), self._view])
            return load_augmented(content, size, rng)[None]


def begin_together(
    cluster: "Cluster", held: Collection[str], missing: Sequence[str], begin: Callable[[list[str]], Awaited]
) -> Awaited:
    """Starts on this worker's share, and gives a function that waits for all the features of `missing`.

    Every worker must call both, in the same order. `held` are the digests of the images that this one has.
    """
    lists = [json.loads(message) for message in cluster.exchange(json.dumps([list(held), missing]).encode())]
    everywhere = set.intersection(*(set(has) for has, _ in lists))
    wanted = sorted(everywhere & {digest for _, lacks in lists for digest in lacks})
    own_share = begin(wanted[cluster.rank :: cluster.workers])
    not_shared = begin([digest for digest in missing if digest not in everywhere])

    def wait() -> Computed:
        found = own_share()
        for message in cluster.exchange(pack(found)) if wanted else ():
            found |= _unpack(message)
        found |= not_shared()
        found |= begin([digest for digest in missing if digest not in found])()  # Unreadable elsewhere.
        return {digest: found[digest] for digest in missing}

    return wait


def pack(computed: Computed) -> bytes:
    readable = {digest: outputs for digest, outputs in computed.items() if not isinstance(outputs, str)}
    arrays = {
        f"{digest} {name}": array for digest, outputs in readable.items() for name, array in outputs.items()
    }
    packed = io.BytesIO()
    np.savez(packed, allow_pickle=False, **arrays)
    return packed.getvalue()


def _unpack(message: bytes) -> dict[str, dict[str, np.ndarray]]:
    features: dict[str, dict[str, np.ndarray]] = {}
    for key, array in np.load(io.BytesIO(message)).items():
        digest, name = key.split()
        features.setdefault(digest, {})[name] = array
    return features
