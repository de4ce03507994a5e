"""From `laso label`'s flags to a session: the quick checks first, and then the slow preparation."""

import dataclasses
import os
from collections.abc import Sequence

import filelock
import numpy as np

from laso_tf import progress
from laso_tf.backbones.backbone import Backbone, agreed
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.store import FeatureStore
from laso_tf.data import listing, sources
from laso_tf.data.labels import PRESENT, UNKNOWN
from laso_tf.data.options import ReadOptions
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError
from laso_tf.labelling import collection, journal, saver
from laso_tf.labelling.collection import Collection
from laso_tf.labelling.dialog import Dialog
from laso_tf.labelling.saver import Saver
from laso_tf.labelling.session import Session, label_name
from laso_tf.labelling.status import Status
from laso_tf.learning import background
from laso_tf.runs.run import Run
from laso_tf.tagging import folder, unlabelled
from laso_tf.tagging.examples import Examples
from laso_tf.tagging.tagger import Tagger

MAX_IMAGES = 250_000
_LOCK = "label.lock"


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


@dataclasses.dataclass(frozen=True)
class Ready:
    """`first` is the label that the page opens with."""

    session: Session
    saver: Saver
    dialog: Dialog
    first: str | None


class Workspace:
    """`ready` is None until `prepare` has finished."""

    def __init__(self, request: Request, store: FeatureStore) -> None:
        self.request, self.status = request, Status()
        self.ready: Ready | None = None
        self._names = [label_name(name) for name in request.names]
        self._lock = filelock.FileLock(os.path.join(request.output, _LOCK), thread_local=False)
        folder.check_output(request.output)
        self._manifest = saver.manifest(request.output)
        if self._manifest:
            self._claim()
        source = request.output if self._manifest else request.tagger
        self._old = folder.load(source) if source else None
        self._run = Run.open(request.run) if request.run else None
        self._extractor = Extractor(self._backbone(), store)
        self._images = sources.list_images(request.images)
        self._check_count(len(self._images), "files")
        self._given = self._read_examples(request.examples) if request.examples else None

    def prepare(self) -> None:
        found = self._extractor.features(
            self._images, self.status.stage("Reading the images", len(self._images))
        )
        unlabelled.note_unreadable(found.bad)
        found = collection.distinct(found)
        self._check_count(len(found.images), "different, readable images")
        tagger = self._tagger(found.images)
        written = saver.replace_tagger(tagger, self.request.output, self._manifest)
        self._claim()
        kept = journal.Journal(os.path.join(self.request.output, journal.FILE))
        absent = self._absent_examples(tagger.examples, kept, {str(image.digest) for image in found.images})
        images = Collection.of(self.request.images, found, absent, self._extractor, tagger.space, self.status)
        session = Session(images, tagger, kept)
        labels = [*map(session.add_label, self._names), *session.topics]
        if labels:
            session.view(labels[0], 1)
        saving = Saver(session, tagger, self.request.output, written, self._extractor)
        self.ready = Ready(session, saving, Dialog(images, self._run), labels[0] if labels else None)

    def release(self) -> None:
        self._lock.release(force=True)

    def _absent_examples(self, examples: Examples, kept: journal.Journal, pooled: set[str]) -> Examples:
        """With the answered images that left the folder before the tagger had them. The store has their features."""
        known, changes = pooled.union(examples.digests), kept.changes(unsaved=True).values()
        gone = {c.digest: ImageRef(c.image, "", digest=c.digest) for c in changes if c.digest not in known}
        stored = self._extractor.features(list(gone.values())).images
        if not stored:
            return examples
        return examples.merged(Examples.extract(self._extractor, [], stored, np.zeros((len(stored), 0))))

    def _claim(self) -> None:
        try:
            self._lock.acquire(blocking=False)
        except filelock.Timeout as error:
            raise UserError(
                f"{self.request.output} is open in another `laso label`. Use its page, or stop it first."
            ) from error

    def _check_count(self, count: int, what: str) -> None:
        if not background.MIN_IMAGES <= count <= MAX_IMAGES:
            raise UserError(
                f"{self.request.images} holds {count:,} {what}. Give a folder with {background.MIN_IMAGES} to "
                f"{MAX_IMAGES:,} images."
            )

    def _backbone(self) -> Backbone:
        return agreed(
            {
                "the tagger": self._old.backbone if self._old else None,
                "--run": self._run.backbone if self._run else None,
                "--backbone": Backbone(self.request.backbone) if self.request.backbone else None,
            }
        )

    def _read_examples(self, path: str) -> tuple[Sequence[str], Sequence[ImageRef], np.ndarray]:
        """One image, or a folder of nothing but images, shows the one --name. The rest is read as `teach` does."""
        files = listing.list_files(path) if os.path.isdir(path) else [os.path.basename(path)]
        if files and all(listing.has_image_suffix(file) and "/" not in file for file in files):
            if len(self._names) != 1:
                raise UserError(f"{path} holds images with no labels. Give one --name for what they show.")
            images = sources.list_images(path)
            return self._names, images, np.full((len(images), 1), PRESENT)
        reading = self.request.reading
        if os.path.isdir(path) and any(map(listing.has_image_suffix, files)):  # It has images of its own.
            reading = dataclasses.replace(reading, images=None)
        labels, split = sources.read_examples(path, reading)
        kept = np.flatnonzero((split.labels == PRESENT).any(axis=0))
        if not len(kept):
            raise UserError(
                f"{path} gives no image a label. Give a table such as `image,labels`, or a folder of images."
            )
        return [labels[column] for column in kept], split.images, split.labels[:, kept]

    def _tagger(self, images: list[ImageRef]) -> Tagger:
        """With a background, and with the examples that it did not have."""
        tagger = self._old
        if not (tagger and tagger.background):
            if self.request.known_classifiers:
                sample = background.sample(images)
                report = self.status.stage("Asking ImageNet's classifiers", len(sample))
                Extractor(Backbone("resnet50"), self._extractor.store).features(sample, report)
            self.status.stage("Learning what is ordinary")
            ordinary = unlabelled.prepare(self._extractor, images, self._run, self.request.known_classifiers)
            if tagger:
                progress.note(
                    "The tagger had no unlabelled images, so all its labels are fitted again with these."
                )
            examples, use = (tagger.examples, tagger.name_use) if tagger else (Examples.none(), "check")
            tagger = Tagger.fit(self._extractor.backbone, examples, ordinary, use)
        if not self._given:
            return tagger
        self.status.stage("Reading the examples")
        new, old = Examples.extract(self._extractor, *self._given), tagger.examples
        merged = new.merged(old)  # The person may have corrected an example since it was first given.
        if (merged.values != UNKNOWN).sum() == (old.values != UNKNOWN).sum():
            return tagger
        return tagger.with_examples(merged)
