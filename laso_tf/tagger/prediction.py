"""The one prediction path: from images to a row for each, with its scores, its tags and any error."""

import dataclasses
import functools
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set

import numpy as np

from laso_tf import blas, progress
from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.extractor import Extractor, Found
from laso_tf.backbones.word_lists import ENGLISH
from laso_tf.clips.pooling import ClipScores, Span
from laso_tf.clips.reader import ClipReader
from laso_tf.data.images import BadImage
from laso_tf.data.refs import ImageRef, file_key
from laso_tf.errors import UserError
from laso_tf.features import Features
from laso_tf.learning import decisions
from laso_tf.learning.classifiers import EMPTY_LOGIT, Classifiers
from laso_tf.learning.model import Group, Model
from laso_tf.learning.novelty import NoveltyDetector
from laso_tf.tagger import fitting, labels
from laso_tf.tagger.labels import Label, LabelFit
from laso_tf.tagger.migrations.file_digests import Matcher
from laso_tf.tagger.record import Record
from laso_tf.tagger.relations import Relations

COLUMNS = ("image", "labels", "scores", "unfamiliar", "error", "times")


@dataclasses.dataclass(frozen=True)
class Tags:
    """What a tagger says of one input.

    Attributes:
        labels: the likeliest first. Where a person has said yes or no of this image, they follow that.
        scores: the model's probability of every label, or NaN if there is an `error`.
        unfamiliar: whether the image is unlike all that the tagger has seen, or unlike a group's images. It then
            gets no label that was learned from examples, and none of that group.
        error: why the input could not be read as an image or a video.
        times: for a video, when each of its labels is seen, as starts and ends in seconds.
        best_ms: for a video, the time of every label's best frame, in milliseconds.
        is_annotated: whether the tagger has a yes or a no for it, which rules it out as a test image.
    """

    source: ImageRef
    labels: list[str]
    scores: dict[str, float]
    unfamiliar: bool = False
    error: str | None = None
    is_annotated: bool = False
    times: dict[str, list[Span]] | None = None
    best_ms: dict[str, int] | None = None

    @property
    def image(self) -> str:
        """Its path, or its file name in a dataset."""
        return self.source.name

    def __repr__(self) -> str:
        shown = ", ".join(f"{name}={getattr(self, name)!r}" for name in COLUMNS)
        return f"Tags({shown})"

    def picture(self, label: str) -> ImageRef:
        """What to show for a label: the image, or a video's best frame."""
        return self.source.frame_at(self.best_ms[label]) if self.best_ms else self.source

    def as_row(self) -> dict[str, object]:
        """By `COLUMNS`, as valid UTF-8, and with None in place of NaN."""
        return {
            "image": self.image.encode(errors="backslashreplace").decode(),
            "labels": self.labels,
            "scores": dict.fromkeys(self.scores) if self.error else self.scores,
            "unfamiliar": self.unfamiliar,
            "error": self.error,
            "times": None if self.times is None else self.spans(),
        }

    def spans(self) -> list[dict[str, object]]:
        """`times` as records of one form, which every table format can hold."""
        return [
            {"label": label, "start": start, "end": end}
            for label, spans in (self.times or {}).items()
            for start, end in spans
        ]


@dataclasses.dataclass(frozen=True)
class FittedLabel:
    """A label with its fit, and the threshold that is in force."""

    label: Label
    fit: LabelFit
    threshold: float

    @classmethod
    def read(cls, record: Record, label: Label, fit: LabelFit | None = None) -> "FittedLabel":
        fit = fit or record.fit(label.id)
        return cls(label, fit, record.threshold(label, fit))

    @property
    def tagged_share(self) -> float | None:
        """Of the unlabelled images that reach the threshold."""
        scores = self.fit.sample_scores
        return float(decisions.decide(scores, self.threshold).mean()) if len(scores) else None


@dataclasses.dataclass(frozen=True)
class Overrides:
    """People's explicit answers, which override the model.

    Attributes:
        answers: by label id, and then by digest. The latest on any frame of a clip holds for the clip.
        annotated: the images with any yes or no, even an implied one.
        matcher: finds the images whose answers are stored under another key than their digest.
    """

    answers: Mapping[str, Mapping[str, bool]] = dataclasses.field(default_factory=dict)
    annotated: Set[str] = frozenset()
    matcher: Matcher | None = None

    def recognising(self, images: Sequence[ImageRef], vectors: np.ndarray) -> "Overrides":
        """With every answer on these images under the image's digest."""
        digests = self.matcher.match(images, vectors) if self.matcher else {}
        if not digests:
            return self
        answers = {
            label: {digests.get(key, key): answer for key, answer in by_image.items()}
            for label, by_image in self.answers.items()
        }
        return Overrides(answers, {digests.get(key, key) for key in self.annotated}, self.matcher)

    def matrix(self, ids: Sequence[str], digests: Sequence[str]) -> np.ndarray:
        """The (images, labels) `answers` of `decisions.decide`."""
        matrix = np.full((len(digests), len(ids)), -1, np.int8)
        for row, digest in enumerate(digests):
            if digest in self.annotated:
                matrix[row] = [self.answers.get(id_, {}).get(digest, -1) for id_ in ids]
        return matrix


@dataclasses.dataclass(frozen=True, repr=False)
class Predictor:
    """An immutable snapshot of a tagger, with all that tagging needs and no training data. It can be pickled.

    Attributes:
        retired_ids: the ids of labels that were removed.
        history: the keys of its actions, oldest first, which tell it from a copy that has changed since.
        unlabelled: the size of the unlabelled sample.
        supporting: labels that are in no output, but that enter the decisions on those that are.
        stored_version: the version of the backbone's code that the labels were fitted on, if not the present one.
    """

    backbone: Backbone
    fitted: Sequence[FittedLabel] = ()
    overrides: Overrides = Overrides()
    novelty: NoveltyDetector | None = None
    retired_ids: Sequence[str] = ()
    unlabelled: int = 0
    stored_version: int | None = None
    history: Sequence[str] = ()
    strictness: float = 0.0
    supporting: Sequence[FittedLabel] = ()
    language: str = ENGLISH

    @classmethod
    def read(cls, record: Record, backbone: Backbone) -> "Predictor":
        annotated = record.annotated()
        answers = {
            label.id: {
                file_key(digest): answer for digest, answer in record.explicit_answers(label.id).items()
            }
            for label in record.labels()
        }
        version = record.backbone.version
        return cls(
            backbone,
            [FittedLabel.read(record, label) for label in record.labels()],
            Overrides(answers, set(map(file_key, annotated)), Matcher.of(record, annotated)),
            record.novelty(),
            record.retired_ids(),
            len(record.sample()),
            None if version == backbone.version else version,
            record.history(),
            record.strictness,
            language=record.language,
        )

    @functools.cached_property
    def labels(self) -> list[str]:
        """The labels' names, in the order of every output."""
        return [each.label.name for each in self.fitted]

    @functools.cached_property
    def ids(self) -> list[str]:
        return [each.label.id for each in self.fitted]

    @functools.cached_property
    def _columns(self) -> dict[str, int]:
        return {name: column for column, name in enumerate(self.labels)}

    @functools.cached_property
    def _model_ids(self) -> list[str]:
        return [each.label.id for each in (*self.fitted, *self.supporting)]

    @functools.cached_property
    def thresholds(self) -> np.ndarray:
        return np.array([each.threshold for each in self.fitted], float)

    @functools.cached_property
    def relations(self) -> Relations:
        return Relations([each.label for each in (*self.fitted, *self.supporting)])

    @functools.cached_property
    def model(self) -> Model:
        """Its first columns are `labels`, and the rest are the supporting ones."""
        fitting.require_current(self.backbone, self.stored_version or self.backbone.version)
        fitted = [*self.fitted, *self.supporting]
        fits = [each.fit for each in fitted]
        column_of = {each.label.id: column for column, each in enumerate(fitted)}
        groups = []
        for members in self.relations.groups.values():
            # A member that has not been fitted with the others yet stays out.
            columns = [column_of[label.id] for label in members if fits[column_of[label.id]].is_member]
            gates = [fits[column].gate or Classifiers.empty() for column in columns]
            stricter = Classifiers.concatenate(gates).scaled(1, -self.strictness * math.log(2))
            has_gates = any(fits[column].gate for column in columns)
            novelty = next((fits[column].novelty for column in columns if fits[column].novelty), None)
            groups += [Group(columns, stricter if has_gates else None, novelty)] if columns else []
        fallback = None
        if any(fit.fallback for fit in fits):
            uncapped = Classifiers.empty().scaled(1, -4 * EMPTY_LOGIT)
            fallback = Classifiers.concatenate([fit.fallback or uncapped for fit in fits])
        return Model(
            Classifiers.concatenate([fit.classifier for fit in fits]),
            np.array([each.threshold for each in fitted], float),
            fallback,
            self.novelty,
            groups,
            {
                column_of[parent]: [column_of[label.id] for label in below]
                for parent, below in self.relations.descendants.items()
            },
        )

    @property
    def uses_regions(self) -> bool:
        model = self.model
        return any(
            each and each.uses_regions for each in (model.classifiers, *(g.gates for g in model.groups))
        )

    def __getitem__(self, name: str) -> FittedLabel:
        if name not in self._columns:
            name = labels.find([each.label for each in self.fitted], name).name
        return self.fitted[self._columns[name]]

    def only(self, names: str | Sequence[str] | None) -> "Predictor":
        """With just these labels, in this order, which get the same tags as before. None keeps all."""
        if names is None:
            return self
        if not len(names):
            raise UserError("--labels names no label. Name some, or leave it out for all of them.")
        chosen = {
            each.label.id: each
            for each in map(self.__getitem__, [names] if isinstance(names, str) else names)
        }
        needed = self.relations.needed_for(each.label for each in chosen.values()).difference(chosen)
        supporting = [each for each in (*self.fitted, *self.supporting) if each.label.id in needed]
        return dataclasses.replace(self, fitted=list(chosen.values()), supporting=supporting, retired_ids=())

    def stream(
        self, images: Sequence[ImageRef], extractor: Extractor, show_progress: bool = True
    ) -> Iterator[Tags]:
        """A row for every image, in order and in bounded memory."""
        with progress.bar(None, "Tagging", len(images), unit="image", disable=not show_progress) as bar:
            for found in extractor.chunks(images, patches=self.uses_regions):
                yield from self._rows(ClipReader(extractor).read_through(found), extractor)
                bar.update(len(found.images) + len(found.bad))

    def log_odds(self, features: Features) -> np.ndarray:
        """(images, labels), of which the scores are the `decisions.probabilities`."""
        with blas.one_thread():
            return self.model.forward(features)[0][:, : len(self.fitted)]

    def score_clip(self, clip: ImageRef, extractor: Extractor) -> ClipScores:
        """Over the `model`'s columns. Raises `BadImage` if the clip cannot be read."""
        return ClipReader(extractor).scores(clip, self.model, self.uses_regions)

    def scores(self, features: Features) -> np.ndarray:
        return decisions.probabilities(self.log_odds(features))

    def answers(self, label: str) -> dict[str, bool]:
        """By digest, what people's answers settle for the label with this id, through its group and its kin too."""
        ids = self._model_ids
        digests = list(set[str]().union(*(self.overrides.answers.get(id_, ()) for id_ in ids)))
        settled = self.model.with_implied_answers(self.overrides.matrix(ids, digests))[:, ids.index(label)]
        return {
            digest: answer > 0
            for digest, answer in zip(digests, settled.tolist(), strict=True)
            if answer >= 0
        }

    def failure(self, image: ImageRef, reason: str) -> Tags:
        return Tags(image, [], dict.fromkeys(self.labels, math.nan), error=reason)

    def _rows(self, found: Found, extractor: Extractor) -> Iterator[Tags]:
        readable = iter(self._tags(found.images, found.features) if found.images else ())
        unreadable = (self.failure(image, reason) for image, reason in found.bad)
        for is_readable in found.is_readable:
            tags = next(readable if is_readable else unreadable)
            yield self._clip_tags(tags.source, extractor) if is_readable and tags.source.is_clip else tags

    def _clip_tags(self, clip: ImageRef, extractor: Extractor) -> Tags:
        try:
            scores = self.score_clip(clip, extractor)
        except BadImage as error:
            return self.failure(clip, str(error))
        digest = file_key(str(clip.digest))
        present = scores.decide(self.overrides.matrix(self._model_ids, [digest])[0])
        labels, probabilities = self._by_name(present, decisions.probabilities(scores.log_odds))
        return Tags(
            clip,
            labels,
            probabilities,
            unfamiliar=scores.is_unfamiliar,
            is_annotated=digest in self.overrides.annotated,
            times={label: scores.spans(self._columns[label]) for label in labels},
            best_ms=dict(zip(self.labels, scores.best_ms.tolist(), strict=False)),
        )

    def _tags(self, images: Sequence[ImageRef], features: Features) -> Iterator[Tags]:
        digests = [str(image.digest) for image in images]
        with blas.one_thread():
            log_odds, unfamiliar = self.model.forward(features)
            overrides = self.overrides.recognising(images, features.vectors)
        scores = decisions.probabilities(log_odds)
        present = self.model.decide(scores, overrides.matrix(self._model_ids, digests))
        for row, image in enumerate(images):
            yield Tags(
                image,
                *self._by_name(present[row], scores[row]),
                unfamiliar=bool(unfamiliar[row]),
                is_annotated=digests[row] in overrides.annotated,
            )

    def _by_name(self, present: np.ndarray, scores: np.ndarray) -> tuple[list[str], dict[str, float]]:
        """One input's tags, the likeliest first, and its scores, without the supporting labels."""
        columns = np.flatnonzero(present[: len(self.fitted)])
        ranked = columns[np.argsort(-scores[columns], kind="stable")]
        by_label = dict(zip(self.labels, scores[: len(self.fitted)].tolist(), strict=True))
        return [self.labels[column] for column in ranked], by_label


def note_errors(rows: Iterable[Tags]) -> Iterator[Tags]:
    """Passes the rows on, and names each unreadable input on standard error."""
    for tags in rows:
        if tags.error:
            note_error(tags)
        yield tags


def note_error(tags: Tags) -> None:
    progress.note(f"Skipped {tags.image}: {tags.error}")


def requiring_an_image(rows: Iterable[Tags], source: str) -> Iterator[Tags]:
    """Passes the rows on, and fails at their end if none could be read, so that no result is replaced."""
    has_image = False
    for tags in rows:
        has_image |= not tags.error
        yield tags
    if not has_image:
        raise UserError(f"No file of {source} could be read as an image, so nothing was written.")
