"""From `laso label`'s flags to a page that can be used: the quick checks, the first images, and then the rest."""

import dataclasses
import uuid
from collections.abc import Sequence

import numpy as np

from laso_tf import progress
from laso_tf.backbones import text
from laso_tf.backbones.backbone import Backbone, agreed
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.store import FeatureStore
from laso_tf.data import sources
from laso_tf.data.options import ReadOptions
from laso_tf.errors import UserError
from laso_tf.labelling.desk import Desk
from laso_tf.labelling.pool import Pool
from laso_tf.labelling.worker import Worker
from laso_tf.labelling.writing import Writer
from laso_tf.learning import constants
from laso_tf.learning.lessons import Origin
from laso_tf.runs.run import Run
from laso_tf.tagging import examples, fitting, folder, teaching
from laso_tf.tagging import record as records
from laso_tf.tagging.examples import Told
from laso_tf.tagging.record import TAGGER, Label, Record

FIRST_IMAGES = 192  # The most whole chunks of the extractor within 200.
MAX_IMAGES = 1_000_000
_KEPT_AT_ONCE = 100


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
    reading: ReadOptions = dataclasses.field(default_factory=ReadOptions)


class Workspace:
    """Making one checks the request. `first` is the id of the label that the page opens with."""

    def __init__(self, request: Request, store: FeatureStore) -> None:
        self.request, self.is_ready = request, False
        self.first: str | None = None
        self._names = [records.label_name(name) for name in request.names]
        folder.check_output(request.output)
        source = request.output if folder.is_tagger(request.output) else request.tagger
        old, run = folder.load(source) if source else None, Run.open(request.run) if request.run else None
        self._has_labels = bool(old and old.learned)
        asked = Backbone(request.backbone) if request.backbone else None
        chosen = teaching.choose_backbone(old, run, asked)
        if old:
            chosen = agreed({"the tagger": old.backbone, "--backbone": chosen})
        listed = sources.list_images(request.images)
        self._check_count(len(listed), "files")
        self._told = Told.alike([], [], examples.YES)
        if request.examples:
            taught = [each.label for each in old.learned] if old else []
            self._told = examples.read(request.examples, self._names, request.reading, taught)
            records.check_size(len(self._told.images), len(self._told.labels))
        self.pool = Pool(request.images, listed, Extractor(chosen, store), run)
        self.worker = Worker(request.output, self.pool)
        self.desk, self.writer = Desk(self.worker), Writer(self.worker)
        self._reading = self.pool.read()

    def open(self) -> None:
        """Reads the first images, and starts the tagger or adds the flags' labels and examples to it."""
        self._read_until(FIRST_IMAGES)
        self._check_count(len(self.pool), "different, readable images")
        request, extractor = self.request, self.pool.extractor
        found = extractor.features(self._told.images).refuse_unreadable()
        if request.tagger and not folder.is_tagger(request.output):
            folder.copy(request.tagger, request.output)
        with folder.changing(request.output, extractor.backbone) as record:
            action = record.begin("the flags of `laso label`")
            if not request.known_classifiers and record.setting("names") != "ignore":
                record.put(action, TAGGER, names="ignore")
            named, shown = _labels(record, action, self._names), _labels(record, action, self._told.labels)
            fitting.keep_features(record, extractor, found.images)
            told = _unsaid(record, shown, dataclasses.replace(self._told, images=found.images))
            teaching.say(record, action, told, Origin.PICKED, None)
            self.first = next((label.id for label in [*named, *shown, *record.labels()]), None)
        self._sample(FIRST_IMAGES)
        self.is_ready = True

    def prepare_for_words(self) -> None:
        """Loads the text tower, through a text that is not stored yet, if the person will begin by typing a name."""
        is_new = not (self._names or self._told.labels or self._has_labels)
        if is_new and self.request.known_classifiers and self.pool.extractor.backbone.reads_text:
            text.encode([uuid.uuid4().hex], self.pool.extractor.store)

    def read_on(self) -> None:
        """Reads the other images, while the page is in use."""
        self._read_until(constants.MAX_SAMPLE)
        self._sample(constants.MAX_SAMPLE)
        self._read_until(MAX_IMAGES + 1)
        with folder.reading(self.request.output) as record:
            lacking = set(record.image_names()) - record.featured(self.pool.extractor.backbone.identity)
        if rows := [row for digest in lacking if (row := self.pool.row(digest)) is not None]:
            with self.worker.changing() as record:  # They were answered before a move to this backbone.
                fitting.keep_features(record, self.pool.extractor, [self.pool.images[row] for row in rows])
        self.pool.is_whole = True
        self.worker.touch()
        progress.note(f"All {len(self.pool):,} images are read.")

    def _read_until(self, count: int) -> None:
        while len(self.pool) < count and next(self._reading, False) is None:
            pass

    def _sample(self, count: int) -> None:
        """Adds the first images to the tagger's unlabelled ones, unless it has that many.

        A few go in at a time, so that no answer waits long for the record.
        """
        extractor = self.pool.extractor
        with folder.reading(self.request.output) as record:
            held, with_names = set(record.setting("sample", [])), record.setting("names") != "ignore"
        images = self.pool.images[:count]
        if len(held) >= count or held.issuperset(image.digest for image in images):
            return
        images = teaching.read_sample(images, extractor, with_names)
        if len(held.union(image.digest for image in images)) <= constants.MAX_SAMPLE:
            for start in range(0, len(images), _KEPT_AT_ONCE):
                with self.worker.changing() as record:
                    fitting.keep_features(record, extractor, images[start : start + _KEPT_AT_ONCE])
        with self.worker.changing() as record:
            teaching.join_sample(record, record.begin("unlabelled images", undoable=False), images, extractor)
        self.worker.touch()

    def _check_count(self, count: int, what: str) -> None:
        if not constants.MIN_SAMPLE <= count <= MAX_IMAGES:
            raise UserError(
                f"{self.request.images} holds {count:,} {what}. Give a folder with {constants.MIN_SAMPLE} to "
                f"{MAX_IMAGES:,} images."
            )


def _labels(record: Record, action: int, names: Sequence[str]) -> list[Label]:
    """The same command carries on after a renaming, so a label's former name still means it."""
    known = [*record.labels(), *record.former_names()]
    return [records.named(known, name) or record.add_labels(action, [name])[0] for name in names]


def _unsaid(record: Record, labels: Sequence[Label], told: Told) -> Told:
    """Without whatever has been said before, which may be a correction, and under its labels' present names."""
    cells = np.where(told.cells == examples.WITHDRAWN, examples.SILENT, told.cells)
    for label, column in zip(labels, cells.T, strict=True):
        mentioned = record.mentions(label.id)
        column[[image.digest in mentioned for image in told.images]] = examples.SILENT
    return Told([label.name for label in labels], told.images, cells)
