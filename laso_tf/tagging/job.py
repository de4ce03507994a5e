"""`laso tag`: one pass over the images, which feeds every output that was asked for."""

import collections
import contextlib
import dataclasses
import os
import sys
from collections.abc import Generator
from typing import TYPE_CHECKING

from laso_tf import progress, quiet
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.store import FeatureStore
from laso_tf.data import sources
from laso_tf.data.dataset import is_dataset
from laso_tf.errors import UserError
from laso_tf.table import Table
from laso_tf.tagging import folder, gallery, outputs, stream, xmp
from laso_tf.tagging.gallery import Showcase
from laso_tf.tagging.stream import Tags
from laso_tf.tagging.truth import Truth

if TYPE_CHECKING:
    from laso_tf.cluster import Cluster


@dataclasses.dataclass(frozen=True)
class Request:
    """The flags of `laso tag`."""

    tagger: str
    images: str
    output: str | None = None
    format: str | None = None
    xmp: bool = False
    gallery: str | None = None
    truth: str | None = None

    @property
    def prints_tags(self) -> bool:
        return not self.output and (bool(self.format) or not (self.xmp or self.gallery or self.truth))


class Job:
    """Making one checks the request, so that a mistake shows before the long work."""

    def __init__(self, request: Request, store: FeatureStore) -> None:
        self.request, self.cluster = request, _cluster()
        self.format = outputs.choose(request.format, request.output)
        if request.output:
            outputs.check(request.output, [known.signature for known in outputs.FORMATS.values()])
        if request.gallery:
            gallery.check_output(request.gallery)
        if request.xmp and is_dataset(request.images):
            raise UserError(
                f"{request.images} is a dataset, and sidecars lie beside image files. Give a folder."
            )
        self.tagger = folder.load(request.tagger)
        self.images = sources.list_images(request.images)
        self.extractor = Extractor(self.tagger.backbone, store)
        if self.cluster and not self.cluster.agree(len(self.images)):
            raise UserError(
                f"The workers see different files in {request.images}. Give them all the same images."
            )
        self.shared_extractor = self.extractor.shared(self.cluster) if self.cluster else self.extractor
        self.truth = Truth.read(request.truth, request.images, self.tagger) if request.truth else None
        self.showcase = Showcase(self.tagger) if request.gallery else None
        self.counts = collections.Counter[str]()
        self.tagged = self.bare = self.sidecars_changed = self.sidecars_failed = 0

    def run(self) -> str:
        """Writes the outputs, and gives a summary. Of several workers, only the chief writes."""
        if self.cluster and not self.cluster.is_chief:
            collections.deque(
                stream.stream(self.tagger, self.images, self.shared_extractor, lambda *_: None), 0
            )
            summary = "Did this worker's share; the chief writes the tags."
        else:
            self._write()
            summary = self._summary()
        if self.cluster:
            self.cluster.exchange()
        return summary

    def _write(self) -> None:
        request, cache = self.request, self.extractor.store.folder
        with contextlib.closing(self._tags()) as tags:  # If writing fails, no more images are begun.
            if request.output:
                with outputs.writing(request.output, cache) as file:
                    self.format.write(file, self.tagger.labels, tags)
            elif request.prints_tags:
                self.format.write(sys.stdout, self.tagger.labels, tags)
            else:
                collections.deque(tags, maxlen=0)
        if request.gallery and self.showcase:
            sections = self.showcase.sections(self.extractor, self.counts, self.tagged)
            gallery.write(request.gallery, f"Tags of {request.images}", sections, cache)

    def _tags(self) -> Generator[Tags, None, None]:
        for tags in stream.stream(self.tagger, self.images, self.shared_extractor, stream.note_skipped):
            self.tagged += 1
            self.bare += not tags.labels
            self.counts.update(tags.labels)
            if self.truth:
                self.truth.add(tags)
            if self.showcase:
                self.showcase.add(tags)
            if self.request.xmp and tags.labels:
                self._write_sidecars(tags)
            yield tags
        if not self.tagged:
            raise UserError(
                f"No file of {self.request.images} could be read as an image, so nothing was written."
            )

    def _write_sidecars(self, tags: Tags) -> None:
        for path in xmp.sidecars(tags.source.path):
            try:
                self.sidecars_changed += xmp.add_keywords(path, tags.labels)
            except (UserError, OSError) as error:
                self.sidecars_failed += 1
                progress.note(
                    f"{path} cannot be written ({error.strerror})."
                    if isinstance(error, OSError)
                    else str(error)
                )

    def _summary(self) -> str:
        title = f"Tagged {self.tagged:,} images, of which {self.bare:,} got no label."
        if skipped := len(self.images) - self.tagged:
            title += f" Skipped {skipped:,} that cannot be read, as named above."
        counts = [[label, f"{self.counts[label]:,}"] for label in self.tagger.labels]
        parts = [str(Table(title, ["label", "images"], counts))]
        parts += [self.truth.report()] if self.truth else []
        parts += [f"Added keywords to {self.sidecars_changed:,} sidecars."] if self.request.xmp else []
        parts += [f"Saved {path}" for path in (self.request.output, self.request.gallery) if path]
        return "\n".join(parts)


def _cluster() -> "Cluster | None":
    """TensorFlow is loaded only if `TF_CONFIG` may name other machines."""
    if not os.environ.get("TF_CONFIG"):
        return None
    quiet.load_tensorflow()
    from laso_tf.cluster import Cluster

    return Cluster.detect()
