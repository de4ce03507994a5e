"""Tags any number of images, a chunk at a time."""

import dataclasses
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from laso_tf import progress
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.store import FeatureStore
from laso_tf.data.refs import ImageRef
from laso_tf.learning.features import ImageFeatures
from laso_tf.tagging import folder, inputs
from laso_tf.tagging.inputs import Images, Path
from laso_tf.tagging.tagger import Tagger


@dataclasses.dataclass(frozen=True)
class Tags:
    """An image's labels, the likeliest first, and the probability of every label of the tagger."""

    source: ImageRef = dataclasses.field(repr=False)
    labels: list[str]
    scores: dict[str, float]

    @property
    def image(self) -> str:
        """Its path, or its file name in a dataset."""
        return self.source.name


def tag(tagger: Tagger | Path, images: Images, *, store: FeatureStore | None = None) -> Iterator[Tags]:
    """Tags images as they are asked for. One that cannot be read is named on standard error, and skipped."""
    opened = tagger if isinstance(tagger, Tagger) else folder.load(tagger)
    return stream(opened, inputs.list_images(images), Extractor(opened.backbone, store), note_skipped)


def stream(
    tagger: Tagger, images: Sequence[ImageRef], extractor: Extractor, skip: Callable[[ImageRef, str], None]
) -> Iterator[Tags]:
    """Each chunk's features go to the store, so a second pass, or one after an interruption, only scores."""
    outputs = ["vector", "patches"] if len(tagger.space.patch.centre) else ["vector"]
    with progress.bar(None, "Tagging", len(images), unit="image") as bar:
        for chunk in extractor.stream(images, outputs):
            found = []
            for image, result in chunk:
                if isinstance(result, str):
                    skip(image, result)
                else:
                    found.append((image, result))
            if found:
                probabilities = tagger.probabilities(
                    ImageFeatures.of_outputs([result for _, result in found])
                )
                for (image, _), scores in zip(found, probabilities, strict=True):
                    yield _tags(tagger, image, scores)
            bar.update(len(chunk))


def note_skipped(image: ImageRef, reason: str) -> None:
    progress.note(f"Skipped {image.name}: {reason}")


def _tags(tagger: Tagger, image: ImageRef, scores: np.ndarray) -> Tags:
    given = sorted(np.flatnonzero(scores >= tagger.thresholds), key=lambda label: -scores[label])
    return Tags(
        image, [tagger.labels[i] for i in given], dict(zip(tagger.labels, scores.tolist(), strict=True))
    )
