"""From a record to each label's classifier. Every change to a tagger ends here, so all interfaces learn alike.

A label's fit is a function of its text, its rivals' texts, its current annotations, the unlabelled sample and
the learner's configuration. A group's members are fitted together. No fit depends on the order of the lessons,
and each is cached under a key that covers its inputs.
"""

import dataclasses
import functools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence

import numpy as np
import scipy.special

from laso_tf import blas, progress
from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.text import vocabulary_embeddings
from laso_tf.data import listing
from laso_tf.embeddings.store import FeatureStore
from laso_tf.errors import UserError
from laso_tf.features import Features
from laso_tf.learning import learner, zero_shot
from laso_tf.learning.annotations import SUSPECT_FROM, Fit, Origin, TrainingSet
from laso_tf.learning.classifiers import Classifiers
from laso_tf.learning.config import LearnerConfig
from laso_tf.learning.novelty import NoveltyDetector
from laso_tf.learning.sample import UnlabelledSample
from laso_tf.tagger import group_fitting
from laso_tf.tagger.group_fitting import GroupNames, GroupTask
from laso_tf.tagger.label_texts import LabelTexts, json_digest
from laso_tf.tagger.labels import Annotation, Label, LabelFit
from laso_tf.tagger.record import Record, features_key
from laso_tf.tagger.training_sets import training_set

_UNFAMILIAR_EXAMPLES = 0.25


def key_of(backbone: Backbone) -> str:
    """What the record knows a backbone's embeddings by."""
    return features_key(backbone.identity, backbone.version)


def require_current(backbone: Backbone, stored_version: int) -> None:
    if stored_version != backbone.version:
        raise UserError(
            f"This laso computes {backbone.name}'s features in another way than the one that taught the tagger. "
            "Run `laso teach --unlabelled=PHOTOS --output=TAGGER` to learn its labels again; every answer is kept."
        )


def zero_shot_classifier(
    text: np.ndarray,
    backbone: Backbone,
    sample: UnlabelledSample | None,
    rival_texts: np.ndarray | None = None,
) -> Classifiers:
    """For a backbone that `reads_text`."""
    vocabulary = vocabulary_embeddings(backbone)
    return zero_shot.classifier(text, sample, backbone.preset.learner, vocabulary, rival_texts)


def fallback_classifier(
    fit: Fit,
    data: TrainingSet,
    plain: Classifiers | None,
    novelty: NoveltyDetector | None,
    config: LearnerConfig,
) -> Classifiers | None:
    """What caps a label's logit on an unfamiliar image, where all that was learned from the sample is extrapolation.

    If the name is trusted, it is `plain`, the zero-shot classifier with no sample, at the label's threshold.
    Otherwise the label is never given there.
    But if its own examples are unfamiliar, the sample does not describe it, and nothing caps it.
    """
    positives = data.features.vectors[data.positive]
    if not novelty or (len(positives) and novelty.is_far(positives).mean() >= _UNFAMILIAR_EXAMPLES):
        return None
    if plain is None or (fit.quality.name_trust or 0) < 0.5:
        return Classifiers.empty()
    shift = scipy.special.logit(fit.threshold) - scipy.special.logit(config.threshold.no_sample)
    return plain.scaled(1, shift)


@dataclasses.dataclass(frozen=True)
class _Context:
    """What all labels' fits share.

    Attributes:
        sample: the unlabelled images' digests.
        name_use: the record's, or `ignore` on a backbone with no text tower.
        key: a digest of these.
    """

    sample: list[str]
    name_use: str
    key: str


class Fitter:
    """Fits labels on one backbone. It keeps the sample in memory, so keep it between lessons."""

    def __init__(self, backbone: Backbone, store: FeatureStore) -> None:
        self.backbone = backbone
        self._config = backbone.preset.learner
        self._config_key = json_digest([backbone.version, self._config.fingerprint])[:8]
        self._samples: dict[str, UnlabelledSample] = {}
        self._texts = LabelTexts(backbone, store)
        self._novelties: dict[str, NoveltyDetector] = {}
        self._zero_shot: dict[tuple[str, ...], Classifiers] = {}

    def reads_names(self, record: Record) -> bool:
        return self.backbone.reads_text and record.name_use != "ignore"

    def key(self, record: Record, label: Label) -> str:
        """The `LabelFit.key` that the label has after a `refit`."""
        return next(self.keys(record, [label]))

    def keys(self, record: Record, labels: Iterable[Label]) -> Iterator[str]:
        """The `key` of each."""
        context = self._context(record)
        for label in labels:
            unit = record.relations().group_of(label) or [label]
            stored = record.fit(label.id, arrays=False).key
            yield self._key(record, context, self._annotations_of(record, unit), stored)

    def preparation(self, record: Record) -> Callable[[], None]:
        """A function that embeds new texts and chooses all rivals, which is slow, and no longer needs the record.

        The other methods do that too, if it has not been done.
        """
        return self._texts.preparation(record) if self.reads_names(record) else lambda: None

    def training_set(self, record: Record, label: Label) -> TrainingSet:
        annotations = self._annotations(record, label)
        features = record.features(key_of(self.backbone), list(annotations))
        return self._training_set(record, label, self._context(record), annotations, features)

    def refit(self, record: Record, upgrade: bool = False) -> None:
        """Brings every label's fit, and the novelty detector, up to date.

        A fit that differs only by its configuration, as after a new release, stays unless it is to `upgrade`.
        Even then it stays if it has a precision check, which a refit would void.
        """
        for label, fit in self.pending(record, upgrade=upgrade):
            self.save(record, label, fit())
        self.refit_novelty(record)

    def refit_novelty(self, record: Record) -> None:
        context = self._context(record)
        if record.novelty_key() != (key := f"{context.key}-{self._config_key}"):
            record.put_novelty(key, self._novelty(record, context))

    def pending(
        self, record: Record, ids: Collection[str] | None = None, upgrade: bool = False
    ) -> Iterator[tuple[Label, Callable[[], LabelFit]]]:
        """Each label whose fit is out of date, with a function that fits it and no longer needs the record.

        The members of a group are fitted together, so any of their `ids` gives all.
        """
        require_current(self.backbone, record.backbone.version)
        context, relations = self._context(record), record.relations()
        free = [[label] for label in record.labels() if not relations.group_of(label)]
        stale = []
        for unit in [*free, *relations.groups.values()]:
            if ids is None or any(label.id in ids for label in unit):
                annotations = self._annotations_of(record, unit)
                stored = {label: record.fit(label.id, arrays=False).key for label in unit}
                is_checked = any(label.check and label.check.fit_key == stored[label] for label in unit)
                keeping = "" if upgrade and not is_checked else stored[unit[0]]
                key = self._key(record, context, annotations, keeping)
                if any(each != key for each in stored.values()):
                    stale.append((key, annotations))
        if not stale:
            return
        self._require_text_tower(record, [label for _, annotations in stale for label in annotations])
        self.preparation(record)()
        digests = dict.fromkeys(d for _, annotations in stale for own in annotations.values() for d in own)
        row_of = {digest: row for row, digest in enumerate(digests)}
        loaded = record.features(key_of(self.backbone), list(digests))

        def features(digests: Iterable[str]) -> Features:
            return loaded.take(np.array([row_of[digest] for digest in digests], int))

        for key, annotations in progress.bar(stale, "Teaching", unit="label"):
            if len(annotations) == 1:
                ((label, own),) = annotations.items()
                yield label, self._label_job(record, context, key, label, own, features(own))
            else:
                job = functools.cache(self._group_job(record, context, key, annotations, features))
                for label in annotations:
                    yield label, functools.partial(_member_fit, job, label.id)

    def save(self, record: Record, label: Label, fit: LabelFit) -> None:
        if record.name_use != "ignore":
            fit = dataclasses.replace(fit, nearest_words=self._texts.nearest_words(label))
        record.put_fit(label.id, fit)
        self._texts.save(record, label)

    def _require_text_tower(self, record: Record, labels: Sequence[Label]) -> None:
        """A refit must not silently drop what a label has from its name, through another backbone's text tower."""
        if self.backbone.reads_text or record.name_use == "ignore":
            return
        if record.embedding_backbones() <= {key_of(self.backbone)}:
            return
        if named := [label.name for label in labels if record.fit(label.id, arrays=False).quality.name_trust]:
            raise UserError(
                f"{self.backbone.name} has no text tower, and would lose what was learned from the names of "
                f"{listing.some(named)}. Use one that has, which keeps every answer: `laso teach "
                "--backbone=siglip2_base_160 --unlabelled=PHOTOS --output=TAGGER`. To learn from examples alone, "
                "teach with --names=ignore."
            )

    def _label_job(
        self,
        record: Record,
        context: _Context,
        key: str,
        label: Label,
        annotations: dict[str, Annotation],
        features: Features,
    ) -> Callable[[], LabelFit]:
        data = self._training_set(record, label, context, annotations, features)
        sample = self._sample(record, context)
        novelty = self._novelty(record, context)
        others = self._rivals_of(record, context, label)
        plain = self._zero_shot_classifier(label, others, None) if data.zero_shot and novelty else None

        def job() -> LabelFit:
            with blas.one_thread():
                fit = learner.fit(data, sample, self._config)
            errors = zip(annotations, fit.error_probabilities.tolist(), strict=True)
            suspects = {digest: round(error, 3) for digest, error in errors if error > SUSPECT_FROM}
            fallback = fallback_classifier(fit, data, plain, novelty, self._config)
            return LabelFit(
                key,
                fit.classifier,
                fit.threshold,
                fit.quality,
                fit.sample_scores,
                suspects,
                fallback,
                rivals=[other.text[0] for other in others],
            )

        return job

    def _group_job(
        self,
        record: Record,
        context: _Context,
        key: str,
        annotations: dict[Label, dict[str, Annotation]],
        features: Callable[[Iterable[str]], Features],
    ) -> Callable[[], dict[str, LabelFit]]:
        members = list(annotations)
        digests = sorted(set[str]().union(*annotations.values()), key=record.stable_key)
        task = GroupTask(
            key,
            [label.id for label in members],
            list(annotations.values()),
            digests,
            features(digests),
            context.sample,
            self._sample(record, context),
            or_none=any(label.or_none for label in members),
        )
        if context.name_use != "ignore":
            names = GroupNames(
                self._texts.embeddings(members),
                [self._from_name(record, context, label, []) for label in members if task.or_none],
                [
                    self._from_name(record, context, label, self._texts.rivals(record, label))
                    for label in members
                    if task.has_examples_of_all
                ],
                are_trusted=context.name_use == "trust",
            )
            task = dataclasses.replace(task, names=names)

        def job() -> dict[str, LabelFit]:
            with blas.one_thread():
                return group_fitting.fit(task, self._config)

        return job

    def _novelty(self, record: Record, context: _Context) -> NoveltyDetector | None:
        if context.sample and context.key not in self._novelties:
            vectors = record.features(key_of(self.backbone), context.sample, patches=False).vectors
            with blas.one_thread():
                self._novelties = {context.key: NoveltyDetector.fit(vectors, self._config.novelty)}
        return self._novelties.get(context.key)

    def _context(self, record: Record) -> _Context:
        sample = record.training_sample()
        name_use = record.name_use if self.reads_names(record) else "ignore"
        # Stored fits and precision checks hold this key, so its parts, even the empty one, must not change.
        key = json_digest([self.backbone.identity, [*map(record.stable_key, sample)], [], name_use])
        return _Context(sample, name_use, key)

    def _annotations(self, record: Record, label: Label, implied: bool = True) -> dict[str, Annotation]:
        """Those to fit on, in an order that is as good as random, and independent of the lessons' order.

        With many labels, implied negatives come in thousands, and a subsample is enough. A group needs none, since
        its yeses imply them. A list that names a child says nothing against its parents.
        """
        annotations = record.training_annotations(label.id, implied)
        for child in record.relations().descendants.get(label.id, ()):
            for digest, is_yes in record.explicit_answers(child.id).items():
                if is_yes and digest in annotations and annotations[digest].origin == Origin.IMPLIED:
                    del annotations[digest]
        embedded = record.embedded(key_of(self.backbone))
        usable = sorted((digest for digest in annotations if digest in embedded), key=record.stable_key)
        negatives = [digest for digest in usable if annotations[digest].origin == Origin.IMPLIED]
        surplus = set(negatives[self._config.regression.max_implied_negatives :])
        return {digest: annotations[digest] for digest in usable if digest not in surplus}

    def _annotations_of(self, record: Record, unit: Sequence[Label]) -> dict[Label, dict[str, Annotation]]:
        """Of a free label, or of a group's members in an order that does not depend on their age."""
        ordered = sorted(unit, key=lambda label: (label.text, label.name))
        return {label: self._annotations(record, label, implied=len(unit) == 1) for label in ordered}

    def _key(
        self, record: Record, context: _Context, annotations: dict[Label, dict[str, Annotation]], keeping: str
    ) -> str:
        """Joins the digests of the labels' data, of the configuration, and of any other labels that affect them.

        It is `keeping` if that is a key of the same data under another configuration.
        """
        parts: list[object] = [context.key]
        for label, own in annotations.items():
            parts.append(None if context.name_use == "ignore" else label.text.as_key())
            parts.append(
                [(record.stable_key(digest), each.answer, each.origin) for digest, each in own.items()]
            )
            if len(annotations) > 1:
                parts += [label.id, label.or_none]
        data, _, rest = keeping.partition("-")
        if data == json_digest(parts) and not rest.startswith(self._config_key):
            return keeping
        related = []
        for label in annotations:
            related += sorted(child.id for child in record.relations().descendants.get(label.id, ()))
            related += map(self._texts.key, self._rivals_of(record, context, label))
        return "-".join([json_digest(parts), self._config_key, *([json_digest(related)] if related else [])])

    def _rivals_of(self, record: Record, context: _Context, label: Label) -> list[Label]:
        return [] if context.name_use == "ignore" else self._texts.rivals(record, label)

    def _training_set(
        self,
        record: Record,
        label: Label,
        context: _Context,
        annotations: dict[str, Annotation],
        features: Features,
    ) -> TrainingSet:
        if context.name_use == "ignore":
            return training_set(annotations, features)
        from_name = self._from_name(record, context, label, self._texts.rivals(record, label))
        return training_set(annotations, features, from_name, context.name_use == "trust")

    def _from_name(
        self, record: Record, context: _Context, label: Label, others: Sequence[Label]
    ) -> Classifiers:
        """The label's zero-shot classifier against these rivals, adapted to the sample."""
        key = context.key, *map(self._texts.key, [label, *others])
        if key not in self._zero_shot:
            self._zero_shot[key] = self._zero_shot_classifier(label, others, self._sample(record, context))
        return self._zero_shot[key]

    def _zero_shot_classifier(
        self, label: Label, others: Sequence[Label], sample: UnlabelledSample | None
    ) -> Classifiers:
        texts = self._texts.embeddings([label, *others])
        with blas.one_thread():
            return zero_shot_classifier(texts[0], self.backbone, sample, texts[1:])

    def _sample(self, record: Record, context: _Context) -> UnlabelledSample | None:
        if context.sample and context.key not in self._samples:
            self._samples.clear()  # It may take hundreds of megabytes.
            features = record.features(key_of(self.backbone), context.sample)
            self._samples[context.key] = UnlabelledSample.normalising(features, self._config)
        return self._samples.get(context.key)


def _member_fit(job: Callable[[], dict[str, LabelFit]], id_: str) -> LabelFit:
    return job()[id_]
