"""A tagger as a function of batches, for Ray, Spark, Dask or a pool of processes."""

import dataclasses
import os
from collections.abc import Iterable, Sequence
from typing import Any

from laso_tf import storage
from laso_tf.backbones import DEFAULT_MAX_GB
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.store import FeatureStore
from laso_tf.data import sources
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError
from laso_tf.tagging import folder, stream
from laso_tf.tagging.stream import Tags
from laso_tf.tagging.tagger import Tagger

_IMAGE_COLUMNS = ("bytes", "image", "path")


class BatchTagger:
    """Tags a batch of images. It can be pickled, and each process loads the network once, on first use.

    The pickle holds the tagger as it is now, so workers do not need its folder, unless the backbone's weights
    are its own and lie there.

    Args:
        tagger: a tagger or its folder.
        labels: the labels to give; by default all.
        cache_dir, cache_gb, engine: each worker's feature store, as the flags of `laso tag` set it.
    """

    def __init__(
        self,
        tagger: Tagger | sources.Path,
        labels: Sequence[str] | None = None,
        *,
        cache_dir: str | None = None,
        cache_gb: float = DEFAULT_MAX_GB,
        engine: str = "auto",
    ) -> None:
        tagger = tagger if isinstance(tagger, Tagger) else folder.load(tagger)
        if not tagger.backbone.is_public:  # A worker has a working folder of its own.
            backbone = dataclasses.replace(tagger.backbone, weights=storage.absolute(tagger.backbone.weights))
            tagger = dataclasses.replace(tagger, backbone=backbone)
        self.tagger = tagger.only(labels) if labels else tagger
        self._store = cache_dir and os.path.abspath(cache_dir), cache_gb, engine

    def __repr__(self) -> str:
        return f"BatchTagger(labels={self.tagger.labels!r})"

    def __call__(self, batch: Any) -> dict[str, list[Any]]:
        """One row for each image, in columns: `image`, `labels`, `scores`, `unfamiliar` and `error`.

        `batch` is a list of paths, bytes, arrays or PIL images. It may also be a dict of columns or a data frame,
        with these in `bytes`, `image` or `path`; `path` names the rows. An image that cannot be read has the
        reason in `error`, no labels and None for each score.
        """
        images, names = _columns(batch)
        results = self._tag(images)
        found = [result if isinstance(result, Tags) else None for result in results]
        return {
            "image": [name.encode(errors="backslashreplace").decode() for name in names],
            "labels": [tags.labels if tags else [] for tags in found],
            "scores": [tags.scores if tags else dict.fromkeys(self.tagger.labels) for tags in found],
            "unfamiliar": [bool(tags and tags.unfamiliar) for tags in found],
            "error": [result if isinstance(result, str) else None for result in results],
        }

    def _tag(self, images: Sequence[Any]) -> list[Tags | str]:
        results: dict[int, Tags | str] = {}
        refs = []
        for row, image in enumerate(images):
            try:
                refs.append(dataclasses.replace(_ref(image), name=str(row)))
            except UserError as error:
                results[row] = str(error)
        extractor = Extractor(self.tagger.backbone, FeatureStore(*self._store))
        for found in extractor.chunks(refs, patches=bool(len(self.tagger.detectors.patch))):
            results.update((int(image.name), reason) for image, reason in found.bad)
            if found.images:
                tagged = stream.tags_of(self.tagger, found.images, found.features)
                results.update((int(tags.image), tags) for tags in tagged)
        return [results[row] for row in range(len(images))]


def _columns(batch: Any) -> tuple[list[Any], list[str]]:
    if not hasattr(batch, "keys"):
        images = [batch] if isinstance(batch, str | bytes) or not isinstance(batch, Iterable) else list(batch)
        return images, list(map(_name, images, range(len(images))))
    if not (column := next((name for name in _IMAGE_COLUMNS if name in batch), None)):
        raise UserError(
            f"The batch has no images. Put them in one of the columns {', '.join(_IMAGE_COLUMNS)}."
        )
    images = list(batch[column])
    return images, list(map(_name, batch.get("path", images), range(len(images))))


def _name(image: Any, row: int) -> str:
    if isinstance(image, str | os.PathLike):
        return str(image)
    return image.name if isinstance(image, ImageRef) else f"<image {row}>"


def _ref(image: Any) -> ImageRef:
    if isinstance(image, str | os.PathLike):
        return ImageRef(str(image), os.path.abspath(image))
    if len(refs := sources.list_images([image])) != 1:
        raise UserError(f"the row holds {len(refs)} images, and not one")
    return refs[0]
