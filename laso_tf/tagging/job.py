"""`laso tag`: one pass over the images, which feeds every output that was asked for."""

import collections
import contextlib
import dataclasses
import os
import sys
from collections.abc import Generator, Sequence
from typing import TYPE_CHECKING

from laso_tf import progress, quiet, storage
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.store import FeatureStore
from laso_tf.data import listing, sources
from laso_tf.data.dataset import is_dataset
from laso_tf.errors import UserError
from laso_tf.table import Table
from laso_tf.tagging import folder, gallery, outputs, stream
from laso_tf.tagging.gallery import Showcase
from laso_tf.tagging.sidecars import Change, Library
from laso_tf.tagging.stream import Tags
from laso_tf.tagging.tagger import Tagger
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
    labels: Sequence[str] | None = None
    dry_run: bool = False
    document_root: str | None = None

    def load_tagger(self) -> Tagger:
        if self.labels is not None and not self.labels:
            raise UserError("--labels names no label. Name some, or leave the flag out for all of them.")
        tagger = folder.load(self.tagger)
        return tagger.only(self.labels) if self.labels else tagger

    @property
    def files(self) -> list[str]:
        return [path for path in (self.output, self.gallery) if path]

    @property
    def prints_tags(self) -> bool:
        return not self.output and (bool(self.format) or not (self.xmp or self.gallery or self.truth))


class Job:
    """Making one checks the request, so that a mistake shows before the long work."""

    def __init__(self, request: Request, store: FeatureStore) -> None:
        self.request, self.cluster = request, _cluster()
        is_for_studio = request.format == "label_studio"
        self.root = outputs.document_root(request.images, request.document_root) if is_for_studio else ""
        self.format = outputs.choose(request.format, request.output, self.root)
        if request.output:
            outputs.check_table(request.output)
        if request.gallery:
            gallery.check_output(request.gallery)
        if request.xmp and is_dataset(request.images):
            raise UserError(
                f"{request.images} is a dataset, and sidecars lie beside image files. Give a folder."
            )
        self.tagger = request.load_tagger()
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
        self.tagged = self.bare = self.sidecars_failed = 0
        self.unfamiliar: list[str] = []
        self.library = Library.of(self.tagger) if request.xmp else None
        self.sidecars: set[str] = set()
        self.keywords = collections.Counter[str]()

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
        with contextlib.ExitStack() as stack:
            for path in () if request.dry_run else request.files:
                stack.enter_context(storage.locked(path))
            tags = stack.enter_context(
                contextlib.closing(self._tags())
            )  # If writing fails, no more are begun.
            if request.output and not request.dry_run:
                outputs.write_table(request.output, self.tagger.labels, tags, self.format, cache)
            elif request.prints_tags:
                self.format.write(sys.stdout, self.tagger.labels, tags)
            else:
                collections.deque(tags, maxlen=0)
            if request.gallery and self.showcase and not request.dry_run:
                sections = self.showcase.sections(self.extractor, self.counts, self.tagged)
                gallery.write(request.gallery, f"Tags of {request.images}", sections, cache)

    def _tags(self) -> Generator[Tags, None, None]:
        for tags in stream.stream(self.tagger, self.images, self.shared_extractor, stream.note_skipped):
            self.tagged += 1
            self.bare += not tags.labels
            self.counts.update(tags.labels)
            self.unfamiliar += [tags.image] if tags.unfamiliar else []
            if self.truth:
                self.truth.add(tags)
            if self.showcase:
                self.showcase.add(tags)
            if self.library:
                self._report(self.library.update(tags.source, tags.labels, self.request.dry_run))
            yield tags
        if not self.tagged:
            raise UserError(
                f"No file of {self.request.images} could be read as an image, so nothing was written."
            )

    def _report(self, changes: list[Change]) -> None:
        for change in changes:
            self.sidecars_failed += bool(change.fault)
            self.sidecars.update([change.sidecar] if change.is_written else [])
            self.keywords.update(
                added=len(change.added), removed=len(change.removed), withheld=len(change.withheld)
            )
            if change.fault or (self.request.dry_run and self.request.prints_tags):
                progress.note(str(change))
            elif self.request.dry_run:
                print(change)

    def _summary(self) -> str:
        title = f"Tagged {self.tagged:,} images, of which {self.bare:,} got no label."
        if skipped := len(self.images) - self.tagged:
            title += f" Skipped {skipped:,} that cannot be read, as named above."
        counts = [[label, f"{self.counts[label]:,}"] for label in self.tagger.labels]
        parts = [str(Table(title, ["label", "images"], counts))]
        parts += [unfamiliar_note(self.unfamiliar)] if self.unfamiliar else []
        parts += [self.truth.report()] if self.truth else []
        parts += [self._keywords_summary()] if self.request.xmp else []
        parts += [
            f"{'Would save' if self.request.dry_run else 'Saved'} {path}" for path in self.request.files
        ]
        parts += [f"Start Label Studio with {outputs.DOCUMENT_ROOT}={self.root}"] if self.root else []
        return "\n".join(parts)

    def _keywords_summary(self) -> str:
        summary = (
            f"{'Would write' if self.request.dry_run else 'Wrote'} to {len(self.sidecars):,} sidecars: "
            f"{self.keywords['added']:,} keywords added and {self.keywords['removed']:,} removed."
        )
        if withheld := self.keywords["withheld"]:
            summary += (
                f" {withheld:,} that you deleted stay deleted; `laso teach --sidecars` learns from them."
            )
        return summary


def unfamiliar_note(images: Sequence[str]) -> str:
    return (
        f"{len(images):,} image(s) are unlike all that the tagger has seen, so their tags are guesses: "
        f"{listing.some(images, 3)}. If they belong here, give such images to `laso teach --unlabelled`."
    )


def _cluster() -> "Cluster | None":
    """TensorFlow is loaded only if `TF_CONFIG` may name other machines."""
    if not os.environ.get("TF_CONFIG"):
        return None
    quiet.load_tensorflow()
    from laso_tf.cluster import Cluster

    return Cluster.detect()
