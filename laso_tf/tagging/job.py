"""`laso tag`: one pass over the images, which feeds every output that was asked for."""

import collections
import contextlib
import dataclasses
import json
import os
import sys
from collections.abc import Generator, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from laso_tf import backend, progress, storage
from laso_tf.backbones.extractor import Extractor
from laso_tf.data import listing, sources
from laso_tf.embeddings.store import FeatureStore
from laso_tf.errors import UserError
from laso_tf.tagger import prediction
from laso_tf.tagger.prediction import Tags
from laso_tf.tagger.tagger import Tagger
from laso_tf.tagger.truth import Truth
from laso_tf.tagging import buckets, formats, gallery, outputs, ray_job, sorted_folders
from laso_tf.tagging.batch_tagger import BatchTagger
from laso_tf.tagging.gallery import Showcase
from laso_tf.tagging.request import Request
from laso_tf.tagging.sidecars import Library
from laso_tf.tagging.sidecars.tally import Tally
from laso_tf.text_table import SCREEN_LINES, Table

if TYPE_CHECKING:
    from laso_tf.cluster import Cluster


class Job:
    """Making one checks the request, so that a mistake shows before the long work."""

    def __init__(self, request: Request, store: FeatureStore) -> None:
        request.check()
        self.request = request
        self.root = request.studio_root
        self.format = request.choose_format()
        reads_files = (
            request.xmp
            or request.gallery
            or request.folders
            or self.root
            or self.format == formats.FORMATS["coco"]
        )
        if storage.is_remote(request.images) and reads_files:
            raise UserError("Images in a bucket are tagged into .parquet, .csv or .jsonl, and nothing else.")
        if request.table_file:
            outputs.check_table(request.table_file, self.format)
        if request.gallery:
            gallery.check_output(request.gallery)
        self.tagger = Tagger.open(request.tagger, store=store)
        self.predictor = self.tagger.predictor.only(request.labels)
        self.extractor = Extractor(self.predictor.backbone, store)
        self.cluster = None if request.ray else _cluster()
        self.images = [] if request.ray else sources.list_images(request.images)
        if self.cluster and not self.cluster.agree(len(self.images)):
            raise UserError(
                f"The workers see different files in {request.images}. Give them all the same images."
            )

        self.truth = None
        if request.truth:
            reading = dataclasses.replace(request.reading, images=self._folder())
            self.truth = Truth.read(request.truth, self.predictor, reading)
        self.showcase = Showcase(self.predictor) if request.gallery else None
        self.library = Library.of(self.predictor, request.take_over, request.restore) if request.xmp else None
        self.sorted = None
        if request.folders and not request.dry_run:
            self.sorted = sorted_folders.SortedFolders(request.folders, self.predictor.labels, request.copy)
        self.counts = collections.Counter[str]()
        self.tagged = 0
        self.without_label = 0
        self.unreadable = 0
        self.unfamiliar: list[str] = []
        self.sidecars = Tally(request.dry_run, prints=not (request.prints_tags or request.json))

    def run(self) -> str:
        """Writes the outputs, and gives a summary. Of several workers, only the chief writes."""
        if self.cluster and not self.cluster.is_chief:
            collections.deque(self._predictions(), maxlen=0)
            summary = "Did this worker's share; the chief writes the tags."
        else:
            self._write()
            summary = json.dumps(self._figures(), indent=1) if self.request.json else self._summary()
        if self.cluster:
            self.cluster.exchange()
        return summary

    def _folder(self) -> str:
        """Where the images of a table of true labels are looked for."""
        if not sources.is_file_list(self.request.images):
            return self.request.images
        folders = [os.path.dirname(image.path) for image in self.images]
        if len({os.path.splitdrive(folder)[0].lower() for folder in folders}) > 1:
            raise UserError(f"{self.request.images} lists images of several drives. With --truth, give one.")
        return os.path.commonpath(folders or [os.curdir])

    def _predictions(self) -> Iterator[Tags]:
        request, store = self.request, self.extractor.store
        if request.ray:
            tagger = BatchTagger(self.tagger, request.labels, **store.options)
            return ray_job.stream(tagger, request.images, request.ray, request.workers)
        extractor = self.extractor.shared(self.cluster) if self.cluster else self.extractor
        return self.predictor.stream(self.images, extractor)

    def _write(self) -> None:
        request, cache = self.request, self.extractor.store.folder
        with contextlib.ExitStack() as stack:
            for path in () if request.dry_run else request.files:
                stack.enter_context(storage.locked(path))
            # Closed on the way out, so that no more images are begun if writing fails.
            rows = stack.enter_context(contextlib.closing(self._rows()))
            if request.table_file and not request.dry_run:
                outputs.write_table(request.table_file, self.predictor.labels, rows, self.format, cache)
            elif request.prints_tags:
                self.format.write(sys.stdout, self.predictor.labels, rows)
            else:
                collections.deque(rows, maxlen=0)
            if self.sorted and (kept := self.sorted.write()):
                progress.note(
                    f"Left {kept:,} file(s) in {request.folders} as they are, since they differ from their photos."
                )
            if request.gallery and self.showcase and not request.dry_run:
                sections = self.showcase.sections(self.extractor, self.counts, self.tagged)
                gallery.write(request.gallery, f"Tags of {request.images}", sections, cache)

    def _rows(self) -> Generator[Tags, None, None]:
        """Passes the rows on to the table, and feeds every other output on the way."""
        source = buckets.without_secrets(self.request.images)
        for tags in prediction.requiring_an_image(self._predictions(), source):
            if not tags.error:
                self._add(tags)
            elif self.request.strict:
                raise UserError(f"{tags.image}: {tags.error}. Mend or remove it, or leave out --strict.")
            else:
                self.unreadable += 1
                prediction.note_error(tags)
            yield tags

    def _add(self, tags: Tags) -> None:
        self.tagged += 1
        self.without_label += not tags.labels
        self.counts.update(tags.labels)
        if tags.unfamiliar:
            self.unfamiliar.append(tags.image)
        if self.truth:
            self.truth.add(tags)
        if self.showcase:
            self.showcase.add(tags)
        if self.sorted:
            self.sorted.add(tags)
        if self.library:
            self.sidecars.add(self.library.update(tags.source, tags.labels, self.request.dry_run, tags.times))

    def _figures(self) -> dict[str, Any]:
        return {
            "images": self.tagged,
            "without_label": self.without_label,
            "unreadable": self.unreadable,
            "unfamiliar": len(self.unfamiliar),
            "labels": {label: self.counts[label] for label in self.predictor.labels},
            "truth": self.truth.metrics() if self.truth else None,
        }

    def _summary(self) -> str:
        title = f"Tagged {self.tagged:,} images, of which {self.without_label:,} got no label."
        if self.unreadable:
            title += f" Skipped {self.unreadable:,} that cannot be read, as named above."
        labels = self.predictor.labels
        if len(labels) > SCREEN_LINES:
            labels = [label for label in labels if self.counts[label]]
        table = Table(title, ["label", "images"], [[label, f"{self.counts[label]:,}"] for label in labels])
        table = table.for_a_screen([self.counts[label] for label in labels])
        parts = [str(table) or title]
        if len(table.lines) < len(self.predictor.labels):
            parts.append(
                f"{len(labels):,} of {len(self.predictor.labels):,} labels were given"
                + (f"; those are the {len(table.lines)} commonest" if len(table.lines) < len(labels) else "")
                + ". --json counts each."
            )
        parts += [_unfamiliar_note(self.unfamiliar)] if self.unfamiliar else []
        parts += [self.truth.report()] if self.truth else []
        parts += [self.sidecars.summary()] if self.request.xmp else []
        parts += [
            f"{'Would save' if self.request.dry_run else 'Saved'} {buckets.without_secrets(path)}"
            for path in self.request.files
        ]
        parts += [f"Start Label Studio with {formats.DOCUMENT_ROOT}={self.root}"] if self.root else []
        return "\n".join(parts)


def _unfamiliar_note(images: Sequence[str]) -> str:
    return (
        f"{len(images):,} image(s) are unlike all that the tagger has seen, so they got few tags or none: "
        f"{listing.some(images, 3)}. If they belong here, give such images to `laso teach --unlabelled`."
    )


def _cluster() -> "Cluster | None":
    """TensorFlow is loaded only if `TF_CONFIG` may name other machines."""
    if not os.environ.get("TF_CONFIG"):
        return None
    backend.load_tensorflow()
    from laso_tf.cluster import Cluster

    return Cluster.detect()
