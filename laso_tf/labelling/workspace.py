"""From `laso label`'s flags to a page that can be used: the quick checks, the first images, and then the rest."""

import dataclasses
import threading
import time
import uuid
from collections.abc import Sequence

import numpy as np

from laso_tf import progress
from laso_tf.backbones import text, word_lists
from laso_tf.backbones.backbone import agreed
from laso_tf.backbones.extractor import Extractor, Found
from laso_tf.data import sources
from laso_tf.data.options import ReadOptions
from laso_tf.embeddings.store import FeatureStore
from laso_tf.errors import UserError
from laso_tf.labelling.actions import Actions
from laso_tf.labelling.checks import Checks
from laso_tf.labelling.overview import Overview
from laso_tf.labelling.pool import MAX_IMAGES, Pool
from laso_tf.labelling.snapshot import existing_label
from laso_tf.labelling.suggestions import Suggestions
from laso_tf.labelling.training_images import FIRST_IMAGES, TrainingImages
from laso_tf.labelling.views import Views
from laso_tf.labelling.worker import Worker
from laso_tf.labelling.writing import Writer
from laso_tf.learning.sample import MIN_SAMPLE
from laso_tf.runs.run import Run
from laso_tf.tagger import examples, teaching
from laso_tf.tagger import labels as label_values
from laso_tf.tagger.examples import AnnotationTable
from laso_tf.tagger.labels import Label
from laso_tf.tagger.migrations.file_digests import Matcher
from laso_tf.tagger.record import Record
from laso_tf.tagger.tagger import Tagger

_REFRESH_SECONDS = 2.0  # Between listings of the folder, at the least.
_REFRESH_SECONDS_PER_FILE = 0.0015  # So that listing a large folder takes a few percent of the time.


@dataclasses.dataclass(frozen=True)
class Request:
    """`laso label`'s flags. `tagger` is one to start from, if `output` holds none yet."""

    images: str
    output: str
    names: Sequence[str] = ()
    examples: str | None = None
    tagger: str | None = None
    run: str | None = None
    backbone: str | None = None
    known_classifiers: bool = True
    language: str | None = None
    reading: ReadOptions = dataclasses.field(default_factory=ReadOptions)


class Workspace:
    """The page's parts. Making one checks the request. One thread then calls `open`, `read_on` and `follow_folder`.

    Attributes:
        first: the id of the label that the page opens with.
        jobs: to run once it is open, each on a thread of its own, until an event is set.
        failure: why the last try to catch up failed, or "".
    """

    def __init__(self, request: Request, store: FeatureStore) -> None:
        self.request = request
        self.is_ready = False
        self.first: str | None = None
        self.failure = ""
        self._language = request.language and word_lists.language_code(request.language)
        self._names = [label_values.clean_name(name) for name in request.names]

        self.tagger = Tagger(request.output, store=store)
        source = self.tagger
        if request.tagger and not self.tagger.exists:
            source = Tagger.open(request.tagger, store=store)
        run = Run.open(request.run) if request.run else None
        backbone = teaching.choose_backbone(source.backbone if source.exists else None, run, request.backbone)
        if source.exists:
            backbone = agreed({"the tagger": source.backbone, "--backbone": backbone})
        else:
            self.tagger = Tagger(request.output, backbone=backbone, store=store)
        self._source = source
        self._has_labels = bool(source.labels)

        files = sources.list_images(request.images)
        self._check_count(len(files), "files")
        self._examples = AnnotationTable()
        if request.examples:
            self._examples = examples.read(request.examples, self._names, source.labels, request.reading)
            label_values.check_size(len(self._examples.images), len(self._examples.labels))

        self.pool = Pool(request.images, files, Extractor(backbone, store), run, self._admit)
        self.worker = Worker(self.tagger, self.pool)
        self.training_images = TrainingImages(self.worker)
        checks = Checks()
        self.views = Views(self.worker, checks)
        self.actions = Actions(self.worker, self.views, checks, self.training_images)
        self.writer = Writer(self.worker)
        self.overview = Overview(self.worker)
        self.suggestions = Suggestions(self.pool)
        self.jobs = self.worker.run, self.overview.run
        self._reading = self.pool.read()
        self._matcher: Matcher | None = None
        self._first_chunks: list[Found] = []  # They are read before the tagger may be written to.

    def open(self) -> None:
        """Reads the first images, and starts the tagger or adds the flags' labels and examples to it."""
        for _ in self._reading:
            if len(self.pool) >= FIRST_IMAGES:
                break
        self._check_count(len(self.pool), "different, readable images")
        extractor = self.pool.extractor
        table, found = teaching.read_examples(self._examples, extractor)
        if self._source.exists and not self.tagger.exists:
            self._source.save(self.request.output)
        self.tagger.keep_private([image for chunk in [*self._first_chunks, found] for image in chunk.images])
        # This also saves a record of an older format in the present one, so that no request has to migrate it.
        with self.worker.changing(publish=True) as record:
            record.begin("the flags of `laso label`")
            if not self.request.known_classifiers:
                record.set_name_use("ignore")
            if self._language:
                record.set_language(self._language)
            named = _labels(record, self._names)
            with_examples = _labels(record, table.labels)
            for chunk in [*self._first_chunks, found]:
                teaching.recognise(record, chunk.images, chunk.features.vectors)
            teaching.keep_features(record, extractor, found.images)
            teaching.annotate(record, _unanswered(record, with_examples, table))
            self.first = next((label.id for label in [*named, *with_examples, *record.labels()]), None)
            self._matcher = Matcher.of(record)
            self.training_images.start(record)
        self._first_chunks = []
        self.training_images.update(first=True)
        self.is_ready = True

    def prepare_for_words(self) -> None:
        """Loads the text tower, by embedding a new text, if the person will begin by typing a name."""
        extractor = self.pool.extractor
        is_new = not (self._names or self._examples.labels or self._has_labels)
        if is_new and self.request.known_classifiers and extractor.backbone.reads_text:
            text.TextEncoder(extractor.backbone, extractor.store).encode([uuid.uuid4().hex])

    def read_on(self) -> None:
        """Reads the other images, while the page is in use."""
        for _ in self._reading:
            self.catch_up()
        self.pool.is_complete = True
        self.catch_up()
        self.worker.invalidate()
        progress.note(f"All {len(self.pool):,} images are read.")

    def follow_folder(self, stop: threading.Event) -> None:
        """Lists the folder from time to time, until `stop`."""
        wake = self.training_images.wake
        listed_at = time.monotonic()
        while not stop.is_set():
            wake.wait(_REFRESH_SECONDS)
            wake.clear()
            pause = max(_REFRESH_SECONDS, _REFRESH_SECONDS_PER_FILE * len(self.pool.files))
            is_due = time.monotonic() - listed_at >= pause
            self.catch_up(with_folder=is_due)
            if is_due:
                listed_at = time.monotonic()

    def catch_up(self, with_folder: bool = False) -> None:
        """A failure, such as a full disk, is shown on the page, and the next call tries again."""
        try:
            if with_folder:
                self.pool.refresh()
            self.training_images.update()
            self.failure = ""
        except (UserError, OSError) as error:
            self.failure = str(error)

    def close(self) -> None:
        """Brings the tagger up to date."""
        self.catch_up()
        self.worker.save()

    def _admit(self, found: Found) -> None:
        """Before images are shown, ties them to the answers that the record holds under their older keys."""
        if not self.is_ready:
            self._first_chunks.append(found)
            return
        self.tagger.keep_private(found.images)
        if self._matcher and (aliases := self._matcher.match(found.images, found.features.vectors)):
            with self.worker.changing() as record:
                unmatched = record.unmatched_keys()
                record.add_aliases({key: digest for key, digest in aliases.items() if key in unmatched})
                if unmatched.issubset(aliases):
                    self._matcher = None
            self.worker.invalidate()

    def _check_count(self, count: int, what: str) -> None:
        if not MIN_SAMPLE <= count <= MAX_IMAGES:
            raise UserError(
                f"{self.request.images} holds {count:,} {what}. Give a folder with {MIN_SAMPLE} to "
                f"{MAX_IMAGES:,} images."
            )


def _labels(record: Record, names: Sequence[str]) -> list[Label]:
    """The same command carries on after a renaming, so a label's former name still means it."""
    known = [*record.labels(), *record.former_names()]
    found = [label_values.named(known, name) or record.add_labels([name])[0] for name in names]
    return [existing_label(record, label.id) for label in found]


def _unanswered(record: Record, labels: Sequence[Label], table: AnnotationTable) -> AnnotationTable:
    """The table under its labels' present names, without the images that have been answered or corrected since."""
    cells = np.where(table.cells == examples.WITHDRAWN, examples.SILENT, table.cells)
    for label, column in zip(labels, cells.T, strict=True):
        answered = record.answer_counts(label.id)
        column[[image.digest in answered for image in table.images]] = examples.SILENT
    return AnnotationTable([label.name for label in labels], table.images, cells)
