"""Tags any number of images, a chunk at a time."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from laso_tf import progress
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.store import FeatureStore
from laso_tf.data import sources
from laso_tf.data.refs import ImageRef
from laso_tf.data.sources import Images, Path
from laso_tf.features import Features
from laso_tf.tagging import folder
from laso_tf.tagging.tagger import Tagger


@dataclasses.dataclass(frozen=True)
class Tags:
    """What a tagger says of one image.

    Attributes:
        labels: the likeliest first. Where a person has said yes or no of this image, they follow that.
        scores: the model's probability of every label.
        unfamiliar: whether the image is unlike all that the tagger has seen, so that its tags are a guess.
    """

    source: ImageRef = dataclasses.field(repr=False)
    labels: list[str]
    scores: dict[str, float]
    unfamiliar: bool = False

    @property
    def image(self) -> str:
        """Its path, or its file name in a dataset."""
        return self.source.name


def tag(tagger: Tagger | Path, images: Images, *, store: FeatureStore | None = None) -> Iterator[Tags]:
    """Tags images as they are asked for. One that cannot be read is named on standard error, and skipped.

    `images` are paths, PIL images, arrays or bytes. If all are in memory, and no `store` is given, nothing is
    read from or written to disk once the network has been loaded.
    """
    opened = tagger if isinstance(tagger, Tagger) else folder.load(tagger)
    listed, extractor = sources.list_images(images), Extractor(opened.backbone, store)
    if store is None and all(image.content is not None for image in listed):
        extractor = extractor.unstored()
    return stream(opened, listed, extractor, note_skipped)


def stream(
    tagger: Tagger, images: Sequence[ImageRef], extractor: Extractor, skip: Callable[[ImageRef, str], None]
) -> Iterator[Tags]:
    """Each chunk's features go to the store, so a second pass, or one after an interruption, only scores."""
    with progress.bar(None, "Tagging", len(images), unit="image") as bar:
        for found in extractor.chunks(images, patches=bool(len(tagger.detectors.patch))):
            for image, reason in found.bad:
                skip(image, reason)
            if found.images:
                yield from tags_of(tagger, found.images, found.features)
            bar.update(len(found.images) + len(found.bad))


def tags_of(tagger: Tagger, images: Sequence[ImageRef], features: Features) -> Iterator[Tags]:
    """Of one or more images, with their digests, whose features are at hand."""
    probabilities = tagger.probabilities(features)
    decisions = tagger.decisions(probabilities, [image.digest for image in images])
    for image, scores, given, odd in zip(
        images, probabilities, decisions, tagger.unfamiliar(features), strict=True
    ):
        columns = np.flatnonzero(given)
        labels = [tagger.labels[column] for column in columns[np.argsort(-scores[columns], kind="stable")]]
        yield Tags(image, labels, dict(zip(tagger.labels, scores.tolist(), strict=True)), bool(odd))


def note_skipped(image: ImageRef, reason: str) -> None:
    progress.note(f"Skipped {image.name}: {reason}")
