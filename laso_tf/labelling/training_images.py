"""Gives a tagger the training images that it lacks and the folder has, without changing it behind its owner's back.

They are an unlabelled sample, and the annotated images that have no embeddings since a move to another backbone.
Either refits every label. So a tagger that already tags something gets them only once the person teaches it.
"""

import threading
from collections.abc import Sequence

from laso_tf.data.refs import ImageRef
from laso_tf.labelling.snapshot import LabelSnapshot
from laso_tf.labelling.worker import Worker
from laso_tf.learning.sample import MIN_SAMPLE
from laso_tf.tagger import teaching
from laso_tf.tagger.fitting import key_of
from laso_tf.tagger.record import Action, Record

FIRST_IMAGES = 192  # The page opens after so many: the most whole chunks of the extractor within 200.


class TrainingImages:
    """Requests only call `note_teaching` and `follow`, which are quick. The reading thread does the work.

    Attributes:
        wake: set when there may be something to `update`.
        news: by subject, what the person must be told.
    """

    def __init__(self, worker: Worker) -> None:
        self.wake = threading.Event()
        self.news: dict[str, str] = {}
        self._worker = worker
        self._pool = worker.pool
        self._extractor = worker.pool.extractor
        self._is_new_tagger = (
            False  # It tagged nothing when the page opened, and its sample is still growing.
        )
        self._has_been_taught = False
        self._lessons: list[str] = []  # The keys of the teaching actions that no update has dealt with yet.
        self._recovered_at: int | None = None  # The pool's version.
        self._updating = threading.Lock()

    def start(self, record: Record) -> None:
        self._is_new_tagger = all(record.fit(label.id).classifier.is_empty for label in record.labels())

    def note_teaching(self, key: str) -> None:
        self._has_been_taught = True
        self._lessons.append(key)
        self.wake.set()

    def follow(self, record: Record, lesson: Action, undone: bool) -> None:
        """Undoing the answer that brought the sample takes the sample back too, and redoing it restores both."""
        if action := record.action(_sample_key(lesson.key)):
            if undone:
                record.undo(action)
            else:
                record.redo(action)
            self.news.pop("sample", None)
            self._worker.invalidate()

    def update(self, first: bool = False) -> None:
        """Does what is due, as far as the images have been read. With `first`, a new tagger takes those so far."""
        with self._updating:
            if self._is_new_tagger or self._lessons:
                self._update_sample(first)
            if self._has_been_taught and self._pool.is_complete and self._recovered_at != self._pool.version:
                version = self._pool.version
                self._recover_embeddings()
                self._recovered_at = version

    def _update_sample(self, first: bool) -> None:
        """The sample is the one that `laso teach --unlabelled` takes from this folder."""
        lessons = list(self._lessons)
        with self._worker.tagger.reading() as record:
            size = teaching.SAMPLE_PER_LESSON
            is_all_read = self._pool.files_read >= min(size, len(self._pool.files))
            if not (is_all_read or (first and self._is_new_tagger)):
                return
            images = self._pool.first_files(size)
            is_wanted = self._wants(record, images)
        if is_wanted:
            self._store_embeddings(images)
            self._join_sample(images, lessons)
        if is_all_read:
            self._is_new_tagger = False
            del self._lessons[: len(lessons)]

    def _wants(self, record: Record, images: Sequence[ImageRef]) -> bool:
        """Whether the tagger has no sample, or only the start of this one, from a page that was closed early."""
        sample = set(record.sample())
        digests = [image.digest for image in images]
        is_prefix = len(sample) >= FIRST_IMAGES and sample == set(digests[: len(sample)])
        is_lacking = (len(sample) < MIN_SAMPLE or is_prefix) and not sample.issuperset(digests)
        return is_lacking and not self._has_check_to_keep(record)

    def _has_check_to_keep(self, record: Record) -> bool:
        """Teaching one label must not put another's check out of date."""
        checked = (
            LabelSnapshot.read(record, self._worker, label.id) for label in record.labels() if label.check
        )
        return any(snapshot.is_under_check for snapshot in checked)

    def _join_sample(self, images: Sequence[ImageRef], lessons: Sequence[str]) -> None:
        summary = "the page's unlabelled images"
        with self._worker.changing() as record:
            if not self._wants(record, images):  # Another command has changed the tagger meanwhile.
                return
            if self._is_new_tagger:
                record.begin(summary, undoable=False)
            else:
                standing = [key for key in lessons if (action := record.action(key)) and not action.is_undone]
                if not standing:
                    return
                record.begin(summary, _sample_key(standing[0]))
            teaching.join_sample(record, images, self._extractor)
        if not self._is_new_tagger:
            self.news["sample"] = (
                f"With your first answer, the tagger took {len(images):,} of these photos as its unlabelled images, "
                "which it lacked. Every label is learned again with them, so its tags may differ. Undoing that "
                "answer takes this back."
            )
        self._worker.invalidate()

    def _recover_embeddings(self) -> None:
        with self._worker.tagger.reading() as record:
            lacking = record.annotated().difference(record.embedded(key_of(self._extractor.backbone)))
            images = [
                self._pool.images[row].known_as(digest)
                for digest in lacking
                if (row := self._pool.row(digest)) is not None
            ]
            if not images or self._has_check_to_keep(record):
                return
        self._store_embeddings(images)
        self.news["embeddings"] = (
            f"The answers on {len(images):,} of these photos had taught nothing since the tagger moved to another "
            "backbone. They count again, so their labels' tags may differ."
        )
        self._worker.invalidate()

    def _store_embeddings(self, images: Sequence[ImageRef]) -> None:
        """A short transaction for each chunk, so that no answer waits long for the record."""
        key = key_of(self._extractor.backbone)
        with self._worker.tagger.reading() as record:
            embedded = record.embedded(key)
        for found in self._extractor.chunks([image for image in images if image.digest not in embedded]):
            with self._worker.changing() as record:
                record.put_features(key, [str(image.digest) for image in found.images], found.features)


def _sample_key(lesson: str) -> str:
    return f"{lesson} sample"
