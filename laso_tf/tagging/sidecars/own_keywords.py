"""`laso teach --sidecars`, for labels that a tagger lacks: a library's keywords become labels, and its photos examples.

People give a keyword to only some of the photos that deserve it, so there are no negative examples.
"""

import collections
import dataclasses
import enum
import functools
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from laso_tf import blas, progress
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.text import ENGLISH, LabelText, TextEncoder
from laso_tf.data import listing, sources
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError
from laso_tf.features import unit
from laso_tf.learning.sample import MIN_SAMPLE, UnlabelledSample
from laso_tf.tagger import fitting, labels, name_likeness, proper_names, teaching
from laso_tf.tagger.keyword_list import Keyword
from laso_tf.tagger.proper_names import Reason
from laso_tf.tagging.sidecars import embedded, inventory, keywords, learning, sampling, screening
from laso_tf.tagging.sidecars.edits import Edit
from laso_tf.tagging.sidecars.inventory import Usage
from laso_tf.tagging.sidecars.keywords import Key

if TYPE_CHECKING:
    from laso_tf.tagger.tagger import Tagger

# With no negative examples the learner tags too much, and the photos that lack a keyword deserve it less often than
# the others. On the development labels of benchmarks/own_keywords.py, F1 is highest one step above 0.
_STRICTNESS = 1.0
_CURE = "To learn one all the same, teach with --sidecars and its --name."


class Obstacle(enum.Enum):
    """Why a keyword is left alone, where `Reason` has no word for it."""

    UNSEEN = enum.auto()
    REPEAT = enum.auto()
    NO_ROOM = enum.auto()
    NO_NAME = enum.auto()


_TITLES: dict[Reason | Obstacle, str] = {
    Reason.PERSON: "read as names",
    Reason.PLACE: "read as places",
    Reason.DATE: "dates",
    Reason.WORKFLOW: "ratings, workflow and equipment",
    Reason.HEADING: "headings",
    Obstacle.UNSEEN: "not seen in their photos, or on too few shoots to tell",
    Obstacle.REPEAT: "parts or synonyms of a path",
    Obstacle.NO_ROOM: "the rarest, for which a tagger has no room",
    Obstacle.NO_NAME: "too long for a label, or not printable",
}


@dataclasses.dataclass
class Lesson:
    """By keyword, in the library's spelling, with the commonest first.

    Attributes:
        examples: the photos that are taught, with their digests.
        photos: all that have the keyword.
        strictness: what the tagger should start with, unless a person says.
    """

    keywords: list[Keyword] = dataclasses.field(default_factory=list)
    examples: dict[str, list[ImageRef]] = dataclasses.field(default_factory=dict)
    photos: dict[str, list[ImageRef]] = dataclasses.field(default_factory=dict)
    left_alone: dict[str, Reason | Obstacle] = dataclasses.field(default_factory=dict)
    strictness: float | None = None

    def remember(self, tagger: "Tagger") -> None:
        """Once it is taught: notes these keywords, so that a later lesson learns only what has changed."""
        ids = dict(zip(map(labels.folded, tagger.labels), tagger.ids, strict=True))
        known = learning.Lesson(dict(zip(tagger.ids, tagger.labels, strict=True)))
        for name, examples in self.examples.items():
            if label := ids.get(labels.folded(name)):
                paths = {image.path for image in examples}
                known.learned += [learning.Finding(image, label, Edit(True), 0) for image in examples]
                known.passed += [(label, image) for image in self.photos[name] if image.path not in paths]
        known.remember(tagger)

    def report(self, dry_run: bool = False) -> list[str]:
        """A dry run lists every keyword."""
        count = len({image.path for examples in self.examples.values() for image in examples})
        verb = "Would learn" if dry_run else "Learned"
        lines = [f"{verb} {len(self.examples):,} of the library's keywords, from {count:,} photo(s)."]
        for name, examples in self.examples.items() if dry_run else ():
            lines.append(f"  {name}: {len(examples):,} of its {len(self.photos[name]):,} photo(s)")
        if self.left_alone:
            lines += [f"Left {len(self.left_alone):,} alone:", *self.list_left_alone(is_whole=dry_run)]
            lines.append(_CURE if dry_run else f"{_CURE} --dry_run, with a new --output, lists all.")
        return lines

    def list_left_alone(self, is_whole: bool = False) -> list[str]:
        lines = []
        for reason, title in _TITLES.items():
            if names := [repr(name) for name, own in self.left_alone.items() if own == reason]:
                lines.append(f"  {title}: {listing.some(names, len(names) if is_whole else 5)}")
        return lines


def read_named(images: Sequence[ImageRef], extractor: Extractor, names: Collection[str], room: int) -> Lesson:
    """For labels that a person chose. `room` is how many more images the tagger holds."""
    usages = inventory.take(images)
    by_name = {name: usages.get(keywords.key(keywords.spelling(name))) for name in names}
    rows = {name: usage.rows for name, usage in by_name.items() if usage}
    chosen = sampling.choose(rows, sampling.runs(images), room // 2)
    readable = _embed(images, chosen, extractor)
    lesson = Lesson()
    for name, own in chosen.items():
        if examples := [readable[row] for row in own if row in readable]:
            lesson.examples[name] = examples
            lesson.photos[name] = [images[row] for row in rows[name]]
    return lesson


def read_all(
    images: Sequence[ImageRef], extractor: Extractor, uses_names: bool = True, language: str = ENGLISH
) -> Lesson:
    """For a new tagger, with each keyword that can be learned. Half of its room stays for later corrections."""
    if sum(map(sources.may_be_photo, images)) < MIN_SAMPLE:
        raise UserError(
            f"It takes {MIN_SAMPLE} photos to tell which keywords can be learned. Give more, or give each --name."
        )
    usages = dict(sorted(inventory.take(images).items(), key=lambda item: -len(item[1].rows)))
    if not usages:
        raise UserError(
            "These photos have no keywords of yours, in sidecars or in themselves. Have your photo manager write "
            "its keywords to the files, or give a --name or --keywords."
        )
    left_alone = _judge_words(usages, extractor, language)
    rows = {key: usage.rows for key, usage in usages.items() if key not in left_alone}
    screen = _Screen(images, extractor)
    chosen = sampling.choose(rows, screen.runs, labels.MAX_IMAGES // 2, preferred=screen.sample_rows)
    chosen = dict(list(chosen.items())[: labels.MAX_LABELS])
    left_alone |= dict.fromkeys(rows.keys() - chosen.keys(), Obstacle.NO_ROOM)
    readable = _embed(images, chosen, extractor)
    texts: dict[Key, np.ndarray] = {}
    if uses_names and extractor.backbone.reads_text:
        words = [LabelText(usages[key].name, language=language) for key in chosen]
        texts = dict(
            zip(chosen, TextEncoder(extractor.backbone, extractor.store).embed_labels(words), strict=True)
        )

    lesson = Lesson(strictness=_STRICTNESS)
    for key, own in progress.bar(chosen.items(), "Trying keywords", unit="keyword"):
        examples = {row: readable[row] for row in own if row in readable}
        if examples and screen.is_learnable(usages[key].name, examples, rows[key], texts.get(key)):
            usage = usages[key]
            lesson.keywords.append(Keyword(usage.name, unexported=usage.unexported))
            lesson.examples[usage.name] = list(examples.values())
            lesson.photos[usage.name] = [images[row] for row in rows[key]]
        else:
            left_alone[key] = Obstacle.UNSEEN
    lesson.keywords.sort(key=lambda keyword: keywords.key(keyword.name))
    lesson.left_alone = {usage.name: left_alone[key] for key, usage in usages.items() if key in left_alone}
    if not lesson.examples:
        lines = ["None of the keywords can be learned from the pictures:", *lesson.list_left_alone(), _CURE]
        raise UserError("\n".join(lines))
    return lesson


def _judge_words(
    usages: Mapping[Key, Usage], extractor: Extractor, language: str
) -> dict[Key, Reason | Obstacle]:
    """The keywords that are left alone whatever their photos show. A place where one always skis looks learnable."""
    translate = teaching.translator(extractor.backbone, language, extractor.store)
    by_path = proper_names.reasons([usage.name for usage in usages.values()], translate)
    found: dict[Key, Reason | Obstacle] = {}
    for key, usage in usages.items():
        if reason := usage.reason or by_path.get(usage.name):
            found[key] = reason
        elif not _is_label_name(usage.name):
            found[key] = Obstacle.NO_NAME
    found = dict.fromkeys(_repeats(usages), Obstacle.REPEAT) | found
    if extractor.backbone.reads_text:
        rest = {usage.name: key for key, usage in usages.items() if key not in found}
        by_likeness = name_likeness.reasons(list(rest), extractor.backbone, extractor.store, translate)
        found |= {rest[name]: reason for name, reason in by_likeness.items()}
    # An export has the leaf of `People|Rose` as a keyword of its own.
    leaves = {key[-1:]: reason for key, reason in found.items() if isinstance(reason, Reason)}
    return {key: leaves[key] for key in usages if key in leaves and not usages[key].in_hierarchy} | found


def _is_label_name(name: str) -> bool:
    try:
        return keywords.key(labels.clean_name(name)) == keywords.key(name)
    except UserError:
        return False


def _repeats(usages: Mapping[Key, Usage]) -> list[Key]:
    """The flat keywords that only repeat a path. As labels, they would be written at the top of the hierarchy.

    An export has a path's levels as keywords, and so does darktable's import. Lightroom writes synonyms beside it.
    """
    photos_by_level = collections.Counter[Key]()
    for usage in usages.values():
        for level in usage.name.split("|") if "|" in usage.name else ():
            photos_by_level[keywords.key(level)] += len(usage.rows)
    roots = {key[:1] for key, usage in usages.items() if "|" in usage.name}
    rows_of_paths = {tuple(usage.rows) for usage in usages.values() if usage.in_hierarchy}

    def is_repeat(key: Key, usage: Usage) -> bool:
        if usage.in_hierarchy:
            return key not in roots and len(usage.rows) <= photos_by_level[key]
        is_synonym = len(usage.rows) > 1 and tuple(usage.rows) in rows_of_paths
        return is_synonym or len(usage.rows) <= photos_by_level[key]

    return [key for key, usage in usages.items() if "|" not in usage.name and is_repeat(key, usage)]


def _embed(
    images: Sequence[ImageRef],
    chosen: Mapping[Key, list[int]] | Mapping[str, list[int]],
    extractor: Extractor,
) -> dict[int, ImageRef]:
    """Brings the chosen photos into the store, and gives those that can be read, by row."""
    rows = sorted({row for own in chosen.values() for row in own})
    found = extractor.features([images[row] for row in rows])
    found.note_unreadable()
    return {rows[place]: image for place, image in zip(found.rows.tolist(), found.images, strict=True)}


class _Screen:
    """Tries keywords against the unlabelled sample that the tagger will have."""

    def __init__(self, images: Sequence[ImageRef], extractor: Extractor) -> None:
        self.runs = sampling.runs(images)
        self._extractor = extractor
        self._time_taken = functools.cache(embedded.time_taken)
        row_of = {image.path: row for row, image in enumerate(images)}
        found = extractor.features(
            teaching.in_sample_order(images)[: teaching.SAMPLE_PER_LESSON], patches=True
        )
        if len(found.images) < MIN_SAMPLE:
            found.refuse_unreadable()
        self.sample_rows = [row_of[image.path] for image in found.images]
        self._sample = UnlabelledSample.normalising(found.features, extractor.backbone.preset.learner)

    def is_learnable(
        self, name: str, examples: Mapping[int, ImageRef], rows: Sequence[int], text: np.ndarray | None
    ) -> bool:
        """`rows` are of all the keyword's photos, and `text` is its embedding."""
        sample = self._sample
        features = (
            self._extractor.features(list(examples.values()), patches=True).refuse_unreadable().features
        )
        times = [self._time_taken(image.path) for image in examples.values()]
        is_other = ~np.isin(self.sample_rows, rows)
        with blas.one_thread():
            centred = unit(features.vectors) - sample.image_whitening.mean
            shoots = screening.shoots(times, self.runs[list(examples)], centred)
            if text is not None:
                classifier = fitting.zero_shot_classifier(text, self._extractor.backbone, sample)
                other_logits = sample.logits(classifier)[is_other, 0]
                logits = classifier.logits(features)[:, 0]
                if screening.name_fits(logits, shoots, other_logits, proper_names.may_be_title(name)):
                    return True
            return screening.examples_agree(features.vectors, shoots, sample, is_other)
