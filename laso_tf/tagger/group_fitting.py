"""Turns a group's annotations into the arrays that `learning.groups` fits, and its result into each member's fit."""

import dataclasses
import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np
import scipy.special

from laso_tf.features import Features, unit
from laso_tf.learning import decisions, groups, learner
from laso_tf.learning.annotations import SUSPECT_FROM, Fit, Origin, Quality
from laso_tf.learning.classifiers import Classifiers
from laso_tf.learning.config import LearnerConfig
from laso_tf.learning.model import Group, Model
from laso_tf.learning.novelty import NoveltyDetector
from laso_tf.learning.sample import MIN_SAMPLE, UnlabelledSample
from laso_tf.tagger.labels import Annotation, Answer, LabelFit
from laso_tf.tagger.training_sets import training_set

# A member's threshold: the group's best class is tagged, however unsure.
_ANY_SCORE = 10**-decisions.DECIMALS
_TYPICAL_IMAGES = 200


@dataclasses.dataclass(frozen=True)
class GroupNames:
    """What the members' names give. Each list has a zero-shot classifier for each member, or is empty if unused.

    Attributes:
        texts: (members, d) text embeddings.
        for_gates: without rivals, for a group of which an image may have none.
        for_one_vs_rest: with rivals, for a group that has examples of every member.
    """

    texts: np.ndarray
    for_gates: Sequence[Classifiers]
    for_one_vs_rest: Sequence[Classifiers]
    are_trusted: bool

    @property
    def cosines(self) -> Classifiers:
        return Classifiers(self.texts.T, self.texts.T, np.zeros(len(self.texts), np.float32))


@dataclasses.dataclass(frozen=True)
class GroupTask:
    """All that a group is fitted on.

    Attributes:
        ids, annotations: for each member.
        digests, features: of the annotated images.
        sample_digests, sample: the unlabelled images, which may include annotated ones.
        names: None if they do not count.
    """

    key: str
    ids: Sequence[str]
    annotations: Sequence[Mapping[str, Annotation]]
    digests: Sequence[str]
    features: Features
    sample_digests: Sequence[str]
    sample: UnlabelledSample | None
    or_none: bool = False
    names: GroupNames | None = None

    @functools.cached_property
    def positives(self) -> list[set[str]]:
        """Each member's, as digests."""
        return [{d for d, each in own.items() if each.answer == Answer.YES} for own in self.annotations]

    @property
    def has_examples_of_all(self) -> bool:
        return all(self.positives)

    @functools.cached_property
    def row_of(self) -> dict[str, int]:
        return {digest: row for row, digest in enumerate(self.digests)}


def fit(task: GroupTask, config: LearnerConfig) -> dict[str, LabelFit]:
    """By id. If an image may have no member, only the images that pass a member's gate are learned from."""
    classes, ruled_out = _targets(task)
    is_example = classes != groups.UNKNOWN
    if not (task.names or is_example.any()):
        return {id_: LabelFit(task.key, sample_scores=np.zeros(len(task.sample_digests))) for id_ in task.ids}
    gates = _gates(task, config) if task.or_none else None
    all_gates = Classifiers.concatenate(gates) if gates else None
    names = task.names.cosines if task.names else None
    sample = task.sample.features if task.sample else None

    # Examples come first, then images with only noes, and then the unlabelled ones.
    example_rows = np.flatnonzero(is_example)
    rows = np.r_[example_rows, np.flatnonzero(~is_example & ~ruled_out.all(axis=1) & (gates is None))]
    examples = task.features.take(example_rows).vectors
    example_novelty = None
    if len(set(classes[is_example])) == len(task.ids) and len(examples) >= MIN_SAMPLE:
        example_novelty = NoveltyDetector.fit(examples, config.novelty)
    sample_rows = _members_of_sample(task, all_gates, example_novelty)
    parts = [(task.features, rows), *([(sample, sample_rows)] if sample else [])]
    parts = [(features, chosen) for features, chosen in parts if len(chosen)]

    count = len(task.ids)
    if parts:
        vectors = np.vstack([unit(features.vectors[chosen]) for features, chosen in parts])
        scores = np.zeros((len(vectors), count, 2), np.float32)
        if names:
            scores = np.vstack([groups.name_scores(names, features)[chosen] for features, chosen in parts])
        added = (0, len(sample_rows))
        data = groups.GroupData(
            vectors,
            np.pad(classes[rows], added, constant_values=groups.UNKNOWN),
            np.pad(ruled_out[rows], (added, (0, 0))),
            scores,
            trust_names=bool(task.names and task.names.are_trusted),
        )
        fitted = groups.fit(data, config.groups)
        channels = parts[0][0].patches.shape[2]
    else:
        assert names
        vectors = np.zeros((0, len(names.image_weights)), np.float32)
        fitted = groups.without_images(count, vectors.shape[1], config.groups)
        channels = len(names.region_weights)
    classifiers = fitted.classifiers(names, channels)
    if task.has_examples_of_all:
        typical = sample if sample and len(sample_rows) >= MIN_SAMPLE else task.features
        rows = sample_rows if typical is sample else example_rows
        one_vs_rest = _one_vs_rest(task, config)
        classifiers = groups.ensemble(
            classifiers, one_vs_rest, typical.take(rows[:_TYPICAL_IMAGES]), config.groups
        )
    novelty = _novelty(task, vectors, example_novelty, bool(gates), config)

    sample_scores = np.zeros((0, count))
    if sample:
        model = Model(
            classifiers, np.full(count, _ANY_SCORE), groups=[Group(list(range(count)), all_gates, novelty)]
        )
        sample_scores = decisions.probabilities(model.forward(sample)[0])
        sample_scores *= model.decide(sample_scores)

    targets = classes[is_example]
    is_validated = fitted.held_out is not None
    if fitted.held_out is not None:
        predicted = fitted.held_out.argmax(axis=1)
        errors = groups.error_probabilities(fitted.held_out, targets, config.groups)
    digests = [task.digests[row] for row in example_rows.tolist()]
    fits = {}
    for column, id_ in enumerate(task.ids):
        is_own = targets == column
        missed = np.flatnonzero(is_own & (predicted != column)).tolist() if is_validated else []
        quality = Quality(
            positives=int(is_own.sum()),
            negatives=int((~is_own).sum() + ruled_out[~is_example, column].sum()),
            found=int((predicted[is_own] == column).sum()) if is_validated else None,
            false_alarms=int((predicted[~is_own] == column).sum()) if is_validated else None,
            name_trust=fitted.name_trust if task.names else None,
        )
        fits[id_] = LabelFit(
            task.key,
            Classifiers.single(
                classifiers.image_weights[:, column],
                classifiers.region_weights[:, column],
                classifiers.bias[column],
            ),
            _ANY_SCORE,
            quality,
            sample_scores[:, column],
            suspects={
                digests[row]: round(float(errors[row]), 3) for row in missed if errors[row] > SUSPECT_FROM
            },
            confusions={digests[row]: task.ids[predicted[row]] for row in missed},
            is_member=True,
            gate=gates[column] if gates else None,
            novelty=None if column else novelty,
        )
    return fits


def _novelty(
    task: GroupTask,
    members: np.ndarray,
    example_novelty: NoveltyDetector | None,
    has_gates: bool,
    config: LearnerConfig,
) -> NoveltyDetector | None:
    if has_gates:  # They keep out the images that are like the sample, so this is for those that are not.
        if not task.sample:
            return None
        seen = [features.vectors for features in (task.features, task.sample.features) if features]
        return NoveltyDetector.fit(np.vstack(seen), config.novelty)
    if len(members) < MIN_SAMPLE:
        return None
    novelty = NoveltyDetector.fit(members, config.novelty)
    if not example_novelty:
        return novelty
    # The examples' detector kept the sample's hardest members out, which leaves this limit too tight.
    limit = min(novelty.min_similarity, (novelty.min_similarity + example_novelty.min_similarity) / 2)
    return dataclasses.replace(novelty, min_similarity=limit)


def _targets(task: GroupTask) -> tuple[np.ndarray, np.ndarray]:
    """Each annotated image's class, and the classes that are ruled out for an image with no yes."""
    row_of = task.row_of
    is_yes = np.zeros((len(row_of), len(task.ids)), bool)
    is_no = np.zeros_like(is_yes)
    for column, annotations in enumerate(task.annotations):
        for digest, annotation in annotations.items():
            (is_yes if annotation.answer == Answer.YES else is_no)[row_of[digest], column] = True
    has_class = is_yes.sum(axis=1) == 1
    return np.where(has_class, is_yes.argmax(axis=1), groups.UNKNOWN), is_no & ~has_class[:, None]


def _members_of_sample(
    task: GroupTask, gates: Classifiers | None, example_novelty: NoveltyDetector | None
) -> np.ndarray:
    """The rows of the unlabelled images that have no annotation and that probably belong to the group."""
    if not task.sample:
        return np.zeros(0, int)
    annotated = set(task.digests)
    is_member = np.array([digest not in annotated for digest in task.sample_digests])
    if gates:
        is_member &= gates.logits(task.sample.features).max(axis=1) >= 0
    elif example_novelty:
        is_member &= ~example_novelty.is_unfamiliar(task.sample.features.vectors)
    return np.flatnonzero(is_member)


def _gates(task: GroupTask, config: LearnerConfig) -> list[Classifiers]:
    """Each separates a member from images with none, not from its look-alikes. It is positive where that is present."""
    classed = set[str]().union(*task.positives)
    kept = [
        {
            digest: annotation
            for digest, annotation in own.items()
            if annotation.answer == Answer.YES
            or not (digest in classed or annotation.origin == Origin.IMPLIED)
        }
        for own in task.annotations
    ]
    fits = _binary_fits(task, kept, task.names.for_gates if task.names else (), config)
    return [fit.classifier.scaled(1, -scipy.special.logit(fit.threshold)) for fit in fits]


def _one_vs_rest(task: GroupTask, config: LearnerConfig) -> Classifiers:
    """The members as free labels, with some of the other members' examples as implied negatives."""
    classed = set[str]().union(*task.positives)
    examples = [digest for digest in task.digests if digest in classed]
    implied = Annotation(Answer.NO, Origin.IMPLIED, action=0)
    kept = []
    for own in task.annotations:
        others = [digest for digest in examples if digest not in own]
        kept.append({**own, **dict.fromkeys(others[: config.regression.max_implied_negatives], implied)})
    fits = _binary_fits(task, kept, task.names.for_one_vs_rest if task.names else (), config)
    return Classifiers.concatenate([fit.classifier for fit in fits])


def _binary_fits(
    task: GroupTask,
    annotations: Sequence[Mapping[str, Annotation]],
    zero_shot: Sequence[Classifiers],
    config: LearnerConfig,
) -> Iterator[Fit]:
    is_trusted = bool(task.names and task.names.are_trusted)
    for own, prior in itertools.zip_longest(annotations, zero_shot):
        features = task.features.take(np.array([task.row_of[digest] for digest in own], int))
        yield learner.fit(training_set(own, features, prior, is_trusted), task.sample, config)
