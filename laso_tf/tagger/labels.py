"""The values that a tagger's record holds: labels, annotations, thresholds, checks and fits."""

import collections
import dataclasses
import difflib
import enum
import unicodedata
from collections.abc import Collection, Iterable, Mapping, Sequence

import numpy as np

from laso_tf.backbones.text import LabelText
from laso_tf.backbones.word_lists import ENGLISH
from laso_tf.data import listing
from laso_tf.errors import UserError
from laso_tf.learning.annotations import Origin, Quality
from laso_tf.learning.classifiers import Classifiers
from laso_tf.learning.novelty import NoveltyDetector
from laso_tf.learning.precision import Interval

MAX_IMAGES = 10_000
MAX_LABELS = 10_000
MAX_NAME = 100
MAX_PATH = 500
MAX_DESCRIPTION = 300
MAX_SYNONYMS = 20
MAX_STRICTNESS = 5
NAME_USES = ("check", "trust", "ignore")
"""How far a label's name counts: as far as its examples bear it out, always, or never."""


class Answer(enum.StrEnum):
    YES = "yes"
    NO = "no"
    SKIP = "skip"  # It teaches nothing, but the image is not asked about again.
    WITHDRAWN = "withdrawn"


@dataclasses.dataclass(frozen=True, slots=True)
class Annotation:
    """The current answer for one image and one label.

    Attributes:
        action: the number of the action that gave it.
        held_out: kept out of training until the label is next taught, so that a precision check stays valid.
    """

    answer: Answer
    origin: Origin
    action: int
    held_out: bool = False

    @property
    def is_explicit(self) -> bool:
        """Whether a person said yes or no outright. Such an answer overrides the model for its image."""
        return self.answer in (Answer.YES, Answer.NO) and self.origin != Origin.IMPLIED


@dataclasses.dataclass(frozen=True)
class OwnThreshold:
    """A threshold that a person set or checked, with its operating point at that time.

    Attributes:
        sample: the action whose unlabelled sample `tagged` refers to.
        tagged: a character for each image of that sample: `1` if it reached the threshold, `0` if not, and `-` if
            it had no score. It is empty if the label had not been fitted on a sample.
    """

    value: float
    sample: int = 0
    tagged: str = ""


@dataclasses.dataclass(frozen=True)
class Check:
    """A precision check of one fit.

    Attributes:
        fit_key: the `LabelFit.key` that it holds for.
        threshold: the lowest that was shown to give the target, or None if the check failed or is open.
        answers, size: how many answers it took, and how many images `precision` is about.
        right, judged: the counts behind `precision`.
    """

    target: float
    fit_key: str
    is_open: bool = True
    threshold: float | None = None
    answers: int = 0
    size: int = 0
    precision: Interval | None = None
    recall: Interval | None = None
    right: int = 0
    judged: int = 0


@dataclasses.dataclass(frozen=True)
class Label:
    """A label's settings.

    Attributes:
        id: it outlives a renaming.
        description: words for what it looks like, where the name alone does not say.
        meaning: the former name that it is still learned from, if it was renamed without relearning.
        synonyms: other names for it, which it is learned from and found by.
        group: the name of the group of exclusive labels that it is in, if any.
        or_none: whether an image may have no member of that group.
        position: labels are listed by it, and then by age.
        passed_check: the last one that passed. A later `check` that is open or has failed takes nothing from it.
        unexported: the levels of its path that are left out of a photo's flat keywords.
        language: the tagger's.
        accepted: whether a person has seen its tags in the page's overview, and is content. It changes no tag.
    """

    id: str
    name: str
    description: str = ""
    meaning: str = ""
    threshold: OwnThreshold | None = None
    check: Check | None = None
    position: float = float("inf")
    passed_check: Check | None = None
    synonyms: tuple[str, ...] = ()
    group: str = ""
    or_none: bool = False
    unexported: tuple[str, ...] = ()
    language: str = ENGLISH
    accepted: bool = False

    @property
    def text(self) -> LabelText:
        return LabelText(self.meaning or self.name, self.description, self.synonyms, self.language)


@dataclasses.dataclass(frozen=True)
class LabelFit:
    """What the learner last made of a label. The defaults are those of a label that was never fitted.

    Attributes:
        key: a digest of the data and of the configuration that it was fitted with.
        sample_scores: the probability of each image of the unlabelled sample.
        suspects: the annotations that are probably label errors, by digest, with that probability.
        fallback: caps its logit on an unfamiliar image. With none, the classifier stands there too.
        is_member: whether it was fitted in a group. Its logit then counts only against the other members', and its
            `sample_scores` are 0 where another wins.
        confusions: a member's examples that cross-validation gives to another, by digest, with that one's id.
        gate, novelty: a member's part of `learning.model.Group`. Only one member holds the group's detector.
        rivals: the words of the labels that a free one competes with.
        nearest_words: the English words nearest to its text, which show how that was understood.
    """

    key: str = ""
    classifier: Classifiers = dataclasses.field(default_factory=Classifiers.empty)
    threshold: float = 0.5
    quality: Quality = dataclasses.field(default_factory=Quality)
    sample_scores: np.ndarray = dataclasses.field(default_factory=lambda: np.zeros(0))
    suspects: Mapping[str, float] = dataclasses.field(default_factory=dict)
    fallback: Classifiers | None = None
    is_member: bool = False
    confusions: Mapping[str, str] = dataclasses.field(default_factory=dict)
    gate: Classifiers | None = None
    novelty: NoveltyDetector | None = None
    rivals: Sequence[str] = ()
    nearest_words: Sequence[str] = ()


def clean_name(text: str) -> str:
    """A path may be longer than a name, if none of its levels is."""
    is_path = isinstance(text, str) and "|" in text and max(map(len, text.split("|"))) <= MAX_NAME
    return _cleaned(text, MAX_PATH if is_path else MAX_NAME, "name for a label", may_be_empty=False)


def clean_description(text: str) -> str:
    return _cleaned(text, MAX_DESCRIPTION, "description", may_be_empty=True)


def _cleaned(text: str, most: int, what: str, may_be_empty: bool) -> str:
    if not isinstance(text, str):
        raise UserError(f"{text!r} is no {what}. Give text.")
    plain = " ".join(unicodedata.normalize("NFC", text).split())
    is_printable = not any(unicodedata.category(character) in ("Cc", "Cs") for character in plain)
    if not (is_printable and len(plain) <= most and (may_be_empty or plain not in ("", "?"))):
        raise UserError(f"{text[:most]!r} is no {what}. Give 1 to {most} printable characters.")
    return plain


def folded(name: str) -> str:
    """Names that differ only in case or spacing are the same label."""
    return " ".join(unicodedata.normalize("NFC", name).casefold().split())


def named(labels: Iterable[Label], name: str) -> Label | None:
    """The label of exactly that name, or else one whose name or synonym differs only in case or spacing."""
    wanted, labels = folded(name), list(labels)
    alike = [label for label in labels if folded(label.name) == wanted]
    alike = alike or [label for label in labels if wanted in map(folded, label.synonyms)]
    return next((label for label in alike if label.name == name), alike[0] if alike else None)


def find(labels: Collection[Label], name: str) -> Label:
    if not (label := named(labels, name)):
        known = listing.some([label.name for label in labels]) or "none"
        raise UserError(f"The tagger has no label {name[:MAX_NAME]!r}. Its labels are: {known}.")
    return label


def is_respelling(old: str, new: str) -> bool:
    """Whether two names differ by no more than a typing error, as `dgo` and `dog` do."""
    old, new = folded(old), folded(new)
    old_letters, new_letters = collections.Counter(old), collections.Counter(new)
    changed = max((old_letters - new_letters).total(), (new_letters - old_letters).total())
    return changed <= 1 + len(old) // 8 and difflib.SequenceMatcher(None, old, new).ratio() >= 0.6


def check_size(images: int = 0, labels: int = 0) -> None:
    for count, most, what in (images, MAX_IMAGES, "examples"), (labels, MAX_LABELS, "labels"):
        if count > most:
            raise UserError(
                f"{count:,} {what} are more than the {most:,} that a tagger holds. "
                "Give fewer, or use `laso train` for a large labelled set."
            )
