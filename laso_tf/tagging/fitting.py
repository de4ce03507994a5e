"""From a record to its weights. Every command that changes a tagger ends here, so they all learn alike.

A label's fit depends on its words, its statements and the unlabelled sample, and on nothing else: not on the
other labels, nor on the order in which things were said. It is made again only when one of those has changed.
"""

import dataclasses
import functools
import hashlib
import json
import os
from collections.abc import Callable, Collection, Iterator, Sequence

import numpy as np

from laso_tf import blas, progress
from laso_tf.backbones import text
from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.store import FeatureStore
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError
from laso_tf.features import Features
from laso_tf.learning import constants, guesses, learner
from laso_tf.learning.detectors import Detectors
from laso_tf.learning.familiarity import Familiarity
from laso_tf.learning.lessons import Lesson, Origin
from laso_tf.learning.sample import Sample
from laso_tf.tagging.record import Answer, Label, Record, Statement
from laso_tf.tagging.tagger import FAMILIAR, PROJECTIONS, Learned, fit_key

NAME_USES = ("check", "trust", "ignore")
_DOUBTED = 0.3


def migrated_key(label: str) -> str:
    """Of the fit that a label had in format 1. It stays, as the label's first guess if its name gives none."""
    return f"migrated {label}"


def backbone_of(record: Record, folder: str | None) -> Backbone:
    """The record's backbone, whose weights lie in the tagger's folder unless they are public."""
    stored = record.setting("backbone")
    backbone = Backbone(stored["name"], image_size=stored["image_size"])
    if stored["file"]:
        weights = os.path.join(os.path.abspath(folder or ""), os.path.basename(stored["file"]))
        if not os.path.isfile(weights):
            raise UserError(f"{weights} is missing from the tagger. Restore it from a copy.")
        backbone = dataclasses.replace(backbone, weights=weights)
    if backbone.identity != stored["identity"]:
        raise UserError(
            f"{folder} was taught with other {backbone.name} weights than these. Restore them from a copy."
        )
    return backbone


def keep_features(record: Record, extractor: Extractor, images: Sequence[ImageRef]) -> None:
    """Copies into the record the features that it lacks of these images, which have digests.

    One that is neither in the store nor readable is passed over.
    """
    identity = extractor.backbone.identity
    held = record.featured(identity)
    for found in extractor.chunks([image for image in images if image.digest not in held]):
        record.put_features(identity, [str(image.digest) for image in found.images], found.features)


@dataclasses.dataclass(frozen=True)
class _Shared:
    """What the labels' fits have in common, as digests. `teacher` is the part of `sample` that SigLIP has seen."""

    featured: set[str]
    sample: list[str]
    teacher: list[str]
    names: str
    digest: str


class Fitter:
    """Fits the labels of records on one backbone. It keeps the sample in memory, so keep it between lessons."""

    def __init__(self, backbone: Backbone, store: FeatureStore) -> None:
        self.backbone, self._store = backbone, store
        self._samples: dict[str, Sample] = {}
        self._guesses: dict[tuple[str, str, str], Detectors] = {}
        self._images: tuple[dict[str, int], Features | None] = {}, None

    def reads_names(self, record: Record) -> bool:
        return self._shared(record).names != "ignore"

    def lesson(self, record: Record, label: Label) -> tuple[list[str], Lesson]:
        """What the label would be fitted on now, and the digest of each of the lesson's images."""
        shared = self._shared(record)
        return self._lesson(record, label, shared, _learnable(record.statements(label.id), shared.featured))

    def inputs(self, record: Record, label: Label) -> str:
        """`Learned.inputs` of a fit that is up to date."""
        shared = self._shared(record)
        return self._inputs(label, shared, _learnable(record.statements(label.id), shared.featured))

    def refit(self, record: Record, labels: Collection[str] | None = None) -> None:
        """Brings the fits of the labels with these ids, or of all, up to the record."""
        for label, make in self.pending(record, labels):
            make().write(record, fit_key(label.id))
        if labels is None and record.facts(FAMILIAR) != (shared := self._shared(record)).digest:
            arrays = {}
            if shared.sample:
                seen = Familiarity.of(record.features(self.backbone.identity, shared.sample, False).vectors)
                arrays = {"vectors": seen.vectors.astype(np.float16), "bar": np.array(seen.bar)}
            record.put_derived(FAMILIAR, shared.digest, arrays)

    def pending(
        self, record: Record, labels: Collection[str] | None = None
    ) -> Iterator[tuple[Label, Callable[[], Learned]]]:
        """Each label that is out of date, with a function that fits it and no longer needs the record."""
        shared, stale = self._shared(record), []
        for label in record.labels():
            if labels is None or label.id in labels:
                statements = _learnable(record.statements(label.id), shared.featured)
                inputs = self._inputs(label, shared, statements)
                if (record.facts(fit_key(label.id)) or {}).get("inputs") != inputs:
                    stale.append((label, statements, inputs))
        if stale and shared.names != "ignore":  # Together, they keep every core busy.
            text.directions([(label.name, label.description) for label, _, _ in stale], self._store)
        self._load(record, {digest for _, statements, _ in stale for digest in statements})
        for label, statements, inputs in progress.bar(stale, "Teaching", unit="label"):
            if (record.facts(migrated_key(label.id)) or {}).get("inputs") == inputs:
                old = Learned.read(record, migrated_key(label.id), label, record.arrays(PROJECTIONS))
                yield label, functools.partial(dataclasses.replace, old)
                continue
            digests, lesson = self._lesson(record, label, shared, statements)
            sample = self._sample(record, self.backbone, shared.sample)
            yield label, functools.partial(_learn, label, inputs, digests, lesson, sample)

    def _shared(self, record: Record) -> _Shared:
        identity = self.backbone.identity
        featured = record.featured(identity)
        sample = [digest for digest in record.setting("sample", []) if digest in featured]
        sample = sample if len(sample) >= constants.MIN_SAMPLE else []
        names, teacher = record.setting("names", NAME_USES[0]), []
        if not self.backbone.reads_text:
            teacher = sorted(record.featured(text.SIGLIP.identity).intersection(sample))
            if len(teacher) < constants.MIN_SAMPLE:
                names, teacher = "ignore", []
        return _Shared(featured, sample, teacher, names, _digest([identity, sample, teacher, names]))

    def _inputs(self, label: Label, shared: _Shared, statements: dict[str, Statement]) -> str:
        words = None if shared.names == "ignore" else [label.name, label.description]
        return _digest([shared.digest, words, [(d, s.answer, s.origin) for d, s in statements.items()]])

    def _lesson(
        self, record: Record, label: Label, shared: _Shared, statements: dict[str, Statement]
    ) -> tuple[list[str], Lesson]:
        self._load(record, statements)
        row_of, loaded = self._images
        images = Features.of_vectors(np.zeros((0, 0), np.float32))
        if statements and loaded:
            images = loaded.take(np.array([row_of[digest] for digest in statements]))
        yes = np.array([statement.answer == Answer.YES for statement in statements.values()], bool)
        origins = np.array([statement.origin for statement in statements.values()], str)
        guess = self._guess(record, label, shared)
        return list(statements), Lesson(images, yes, origins, guess, shared.names == "trust")

    def _load(self, record: Record, digests: Collection[str]) -> None:
        if any(digest not in self._images[0] for digest in digests):
            row_of = {digest: row for row, digest in enumerate(digests)}
            self._images = row_of, record.features(self.backbone.identity, list(row_of))

    def _guess(self, record: Record, label: Label, shared: _Shared) -> Detectors | None:
        sample = self._sample(record, self.backbone, shared.sample)
        if shared.names == "ignore":
            facts = record.facts(migrated_key(label.id))
            if not (facts and sample and record.facts(PROJECTIONS) == self.backbone.identity):
                return None
            old = Learned.read(record, migrated_key(label.id), label, record.arrays(PROJECTIONS))
            return guesses.copied(old.detector, sample, sample)
        key = label.name, label.description, shared.digest
        if key not in self._guesses:
            direction = text.directions([key[:2]], self._store)[0]
            teacher = self._sample(record, text.SIGLIP, shared.teacher)
            student = self._sample(record, self.backbone, shared.teacher) if teacher else sample
            with blas.one_thread():
                self._guesses[key] = guesses.from_name(direction, student, teacher)
        return self._guesses[key]

    def _sample(self, record: Record, backbone: Backbone, digests: list[str]) -> Sample | None:
        if not digests:
            return None
        key = _digest([backbone.identity, digests])
        if key not in self._samples:
            self._samples = dict(list(self._samples.items())[-2:])
            self._samples[key] = Sample.owning(record.features(backbone.identity, digests))
        return self._samples[key]


def _learn(label: Label, inputs: str, digests: list[str], lesson: Lesson, sample: Sample | None) -> Learned:
    with blas.one_thread():
        fit = learner.fit(lesson, sample)
    doubts = {digests[row]: round(float(fit.doubts[row]), 3) for row in np.flatnonzero(fit.doubts > _DOUBTED)}
    return Learned(label, fit.detector, fit.threshold, fit.quality, inputs, fit.chances, doubts)


def taught(statements: dict[str, Statement]) -> dict[str, Statement]:
    """The yeses and noes that a fit may see.

    Answers to a check stay out until the label is next taught, since the check holds only for a model that has
    not seen them.
    """
    told = {d: s for d, s in statements.items() if s.answer in (Answer.YES, Answer.NO)}
    last = max((s.action for s in told.values() if s.origin != Origin.SAMPLED), default=0)
    return {digest: statement for digest, statement in told.items() if statement.action <= last}


def _learnable(statements: dict[str, Statement], featured: set[str]) -> dict[str, Statement]:
    """The yeses and noes to fit on, in the order of their digests, which is as good as random.

    Implied noes come in their thousands where there are many labels, and some are enough.
    """
    told = taught(statements)
    usable = sorted(featured.intersection(told))
    spare = set([d for d in usable if told[d].origin == Origin.IMPLIED][constants.MOST_IMPLIED :])
    return {digest: told[digest] for digest in usable if digest not in spare}


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value).encode()).hexdigest()[:24]
