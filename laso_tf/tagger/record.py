"""A tagger's record: an append-only log of actions, the embeddings to learn from, and each label's cached fit.

An action is one command, or one key press on the page. It changes settings and adds annotations. The current
state is the fold of the actions that are not undone, so undo and redo are exact. Images are known by their
digest, and labels by an id that outlives their name.
"""

import collections
import contextlib
import dataclasses
import json
import time
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from laso_tf.backbones.word_lists import ENGLISH
from laso_tf.errors import UserError
from laso_tf.learning import decisions
from laso_tf.learning.annotations import Origin
from laso_tf.learning.sample import MIN_SAMPLE
from laso_tf.tagger import label_settings, labels
from laso_tf.tagger.action_log import NOT_UNDONE, TAGGER, Action, ActionLog
from laso_tf.tagger.database import Damaged, Database
from laso_tf.tagger.labels import NAME_USES, Annotation, Answer, Check, Label, LabelFit, OwnThreshold
from laso_tf.tagger.relations import SEPARATOR, Relations


@dataclasses.dataclass(frozen=True)
class StoredBackbone:
    """`file` names its weights in the tagger's folder, unless they are public."""

    name: str
    image_size: int
    identity: str
    version: int
    file: str | None

    @property
    def features_key(self) -> str:
        return features_key(self.identity, self.version)


def features_key(identity: str, version: int) -> str:
    return f"{identity}-v{version}"


@contextlib.contextmanager
def transaction(db: Database, write: bool) -> Iterator["Record"]:
    """A write that would break an invariant is rolled back whole."""
    with db.transaction(write):
        record = Record(db)
        if write:
            clashes_before = record._current_labels().name_clashes
        yield record
        if write:
            record._finish(clashes_before)


class Record(ActionLog):
    """The record within one `transaction`. Call `begin` before changing settings or annotations."""

    def __init__(self, db: Database) -> None:
        super().__init__(db)
        self._classes: dict[str, dict[str, tuple[Label, int | None]]] = {}

    # Invariants

    def _finish(self, clashes_before: Mapping[str, str]) -> None:
        if len(clashes := self._current_labels().name_clashes) > len(clashes_before):
            name = next(name for id_, name in clashes.items() if id_ not in clashes_before)
            raise UserError(
                f"Two labels would be called {name!r}. Rename or remove the one that has that name already."
            )
        labels.check_size(labels=len(self.labels()))
        if self._begun and len(self._images()) > labels.MAX_IMAGES:
            labels.check_size(images=len(self.annotated()))

    # The tagger's settings

    @property
    def backbone(self) -> StoredBackbone:
        if not (stored := self._setting("backbone")):
            raise Damaged("it names no backbone")
        return StoredBackbone(**stored[1])

    def set_backbone(self, backbone: StoredBackbone) -> None:
        self._put(TAGGER, "backbone", dataclasses.asdict(backbone))

    @property
    def name_use(self) -> str:
        """One of `NAME_USES`."""
        stored = self._setting("names")
        return stored[1] if stored else NAME_USES[0]

    def set_name_use(self, use: str) -> None:
        if use not in NAME_USES:
            raise UserError(f"names={use!r} is not one of {', '.join(NAME_USES)}.")
        if use != self.name_use:
            self._put(TAGGER, "names", use)

    @property
    def strictness(self) -> float:
        stored = self._setting("strictness")
        return stored[1] if stored else 0.0

    def set_strictness(self, strictness: float) -> None:
        if not abs(strictness) <= labels.MAX_STRICTNESS:
            most = labels.MAX_STRICTNESS
            raise UserError(
                f"{strictness!r} is no strictness. Give a number from -{most} to {most}; 0 is the default."
            )
        if strictness != self.strictness:
            self._put(TAGGER, "strictness", strictness)

    @property
    def language(self) -> str:
        """The code of the language that the labels' names are read in."""
        stored = self._setting("language")
        return stored[1] if stored else ENGLISH

    def set_language(self, code: str) -> None:
        if code != self.language:
            self._put(TAGGER, "language", code)

    def sample(self) -> list[str]:
        """The digests of the unlabelled images, in the order of their `stable_key`."""
        stored = self._setting("sample")
        return list(dict.fromkeys(map(self._current, stored[1]))) if stored else []

    def training_sample(self) -> list[str]:
        """Those of `sample` that labels are fitted on: the ones with embeddings, if they are enough."""
        if "training sample" not in self._cache:
            embedded = self.embedded(self.backbone.features_key)
            usable = [digest for digest in self.sample() if digest in embedded]
            self._cache["training sample"] = usable if len(usable) >= MIN_SAMPLE else []
        return self._cache["training sample"]

    def set_sample(self, digests: Iterable[str]) -> None:
        if (keys := sorted(map(self.stable_key, set(digests)))) != [*map(self.stable_key, self.sample())]:
            self._put(TAGGER, "sample", keys)

    def _sample_of(self, action: int) -> list[str]:
        """The digests of the sample that an action set, whether or not it is undone."""
        if ("sample", action) not in self._cache:
            query = "SELECT * FROM settings WHERE action = ? AND owner = ? AND field = 'sample'"
            rows = list(self.db.checked(query, action, TAGGER))
            self._cache["sample", action] = [*map(self._current, json.loads(rows[-1][3]))] if rows else []
        return self._cache["sample", action]

    # Labels

    def labels(self) -> list[Label]:
        return list(self._current_labels().labels)

    def label(self, id_: str) -> Label | None:
        return self.relations().by_id.get(id_)

    def relations(self) -> Relations:
        return self._current_labels().relations

    def _current_labels(self) -> label_settings.CurrentLabels:
        if "labels" not in self._cache:
            self._cache["labels"] = label_settings.read(self.db, self.language)
        return self._cache["labels"]

    def retired_ids(self) -> list[str]:
        """Of the labels that were removed or undone, whose keywords may still be in sidecars."""
        ever = {row[0] for row in self.db.execute("SELECT owner FROM settings WHERE owner != ?", (TAGGER,))}
        return sorted(ever - {label.id for label in self.labels()})

    def former_names(self) -> list[Label]:
        """Each current label under every name that it has had."""
        ids = {label.id for label in self.labels()}
        rows = self.db.checked(f"SELECT settings.* FROM settings {NOT_UNDONE} AND field = 'name'")
        return [Label(id_, json.loads(name)) for _, id_, _, name in rows if id_ in ids and json.loads(name)]

    def add_labels(self, names: Sequence[str], by_synonym: bool = True) -> list[Label]:
        """The label of each name, or perhaps of each synonym, which is made if there is none."""
        alike = collections.defaultdict(list)
        for label in self.labels():
            for name in label.name, *(label.synonyms if by_synonym else ()):
                alike[labels.folded(name)].append(label)
        found = []
        for name in names:
            candidates = alike[labels.folded(name)]
            if not candidates:
                candidates.append(Label(uuid.uuid4().hex[:12], labels.clean_name(name)))
                self._put(candidates[0].id, "name", candidates[0].name)
            found.append(labels.find(candidates, name))
        return found

    def restore(self, label: Label) -> None:
        """Writes all of a label's settings as they are, under its id."""
        for field, value in dataclasses.asdict(label).items():
            if field not in ("id", "language") and value not in (None, "", (), float("inf")):
                self._put(label.id, field, value)

    def rename(self, label: Label, name: str, relearn: bool | None = None) -> None:
        """Unless it is to `relearn`, the label keeps its meaning. By default only a respelling is relearned."""
        name, meaning = labels.clean_name(name), label.text.name
        if relearn is None:
            relearn = self.name_use == "ignore" or labels.is_respelling(meaning, name)
        self._update(label, name=name, meaning="" if relearn or meaning == name else meaning)

    def describe(self, label: Label, description: str) -> None:
        self._update(label, description=labels.clean_description(description))

    def set_synonyms(self, label: Label, synonyms: Sequence[str]) -> None:
        cleaned = {labels.folded(name): labels.clean_name(name) for name in synonyms if name.strip()}
        cleaned.pop(labels.folded(label.name), None)
        if len(cleaned) > labels.MAX_SYNONYMS:
            raise UserError(f"A label may have {labels.MAX_SYNONYMS} synonyms at most. Give fewer.")
        self._update(label, synonyms=tuple(cleaned.values()))

    def set_unexported(self, label: Label, levels: Sequence[str]) -> None:
        """They are kept as the label spells them."""
        wanted = set(map(labels.folded, levels))
        own = (level.strip() for level in label.name.split(SEPARATOR))
        self._update(label, unexported=tuple(level for level in own if labels.folded(level) in wanted))

    def set_group(self, members: Sequence[Label], group: str, or_none: bool | None = None) -> None:
        """Puts labels into a group, new or not, or with "" frees them. `or_none` is set for the whole group."""
        ids = {label.id for label in members}
        others = [
            each for each in self.labels() if group and labels.folded(each.group) == labels.folded(group)
        ]
        group = others[0].group if others else group and labels.clean_name(group)
        ids.update(label.id for label in others)
        members = [label for label in self.labels() if label.id in ids]
        if or_none is None:
            or_none = any(label.or_none for label in others)
        if group and len(members) < 2:
            raise UserError(f"The group {group!r} needs two labels or more. For one, leave out --one_of.")
        for label in members:
            self._update(label, group=group, or_none=bool(group) and or_none)
        self._classes.clear()
        if group:
            self._group_classes(members, refuse_two=True)

    def move(self, label: Label, position: int) -> None:
        self._update(label, position=position)

    def set_accepted(self, label: Label, accepted: bool) -> None:
        self._update(label, accepted=accepted)

    def remove(self, label: Label) -> None:
        self._put(label.id, "removed", True)

    def set_check(self, label: Label, check: Check | None) -> None:
        self._put(label.id, "check", check and dataclasses.asdict(check))

    def _update(self, label: Label, **fields: Any) -> None:
        for field, value in fields.items():
            if value != getattr(label, field):
                self._put(label.id, field, value)

    # Thresholds

    def set_threshold(self, label: Label, value: float | None, fit: LabelFit | None = None) -> None:
        """Sets the label's own threshold, at its operating point under `fit` or the stored fit. None frees it."""
        own = None
        if value is not None:
            if not 0 <= value <= 1:
                raise UserError(
                    f"{value!r} is no threshold. Give a number from 0 to 1, such as 0.7, or `auto`."
                )
            own = self.operating_point(value, (fit or self.fit(label.id)).sample_scores)
        if own != label.threshold:
            self._put(label.id, "threshold", own and dataclasses.asdict(own))

    def operating_point(self, value: float, sample_scores: np.ndarray) -> OwnThreshold:
        """`sample_scores` are those of `training_sample`."""
        sample, stored = self.training_sample(), self._setting("sample")
        is_tagged = decisions.decide(sample_scores, value)
        if not (stored and len(sample) == len(sample_scores) and is_tagged.any() and 0 < value < 1):
            return OwnThreshold(value)
        marks = dict(zip(sample, np.where(is_tagged, "1", "0").tolist(), strict=True))
        return OwnThreshold(value, stored[0], "".join(marks.get(d, "-") for d in self._sample_of(stored[0])))

    def threshold(self, label: Label, fit: LabelFit) -> float:
        """The threshold in force: the fitted one, or the label's own at the same operating point as when it was set.

        A refit changes the scores' scale. So an own threshold moves, as little as it can, to tag as many of the
        same unlabelled images as it did. Images with a person's answer do not count, since it overrides the model.
        """
        own = label.threshold
        if own is None:
            return fit.threshold if fit.is_member else decisions.stricter(fit.threshold, self.strictness)
        if not own.tagged or fit.classifier.is_empty or len(self.training_sample()) != len(fit.sample_scores):
            return own.value
        marks = dict(zip(self._sample_of(own.sample), own.tagged, strict=False))
        answered = self.explicit_answers(label.id)
        shared = {
            row: marks[digest] == "1"
            for row, digest in enumerate(self.training_sample())
            if marks.get(digest, "-") != "-" and digest not in answered
        }
        return decisions.threshold_for_count(fit.sample_scores[list(shared)], sum(shared.values()), own.value)

    # Annotations

    def annotate(
        self, label: Label, images: Mapping[str, str], answer: Answer, origin: Origin, held_out: bool = False
    ) -> None:
        """`images` are names by digest. An empty name keeps the one that the record has.

        A yes for a member of a group turns an earlier yes for another member into a no.
        """
        if not images:
            return
        numbers = [self._image_number(digest, name) for digest, name in images.items()]
        row = label.id, answer.value, origin.value, int(held_out), json.dumps(numbers, separators=(",", ":"))
        if members := self.relations().group_of(label):
            self._reclassify(members, label, images, answer, origin, held_out)
        self.db.insert("annotations", self._action_number(), *row)

    def _reclassify(
        self,
        members: Sequence[Label],
        label: Label,
        images: Mapping[str, str],
        answer: Answer,
        origin: Origin,
        held_out: bool,
    ) -> None:
        if origin == Origin.IMPLIED or answer == Answer.SKIP:
            return
        classes = self._group_classes(members)
        for digest in images:
            earlier, action = classes.get(digest, (label, None))
            if answer == Answer.YES and earlier.id != label.id:
                if action == self._action_number():
                    raise self._two_classes(digest, earlier, label)
                self.annotate(earlier, {digest: ""}, Answer.NO, origin, held_out)
            if answer == Answer.YES:
                classes[digest] = label, self._action_number()
            elif earlier.id == label.id:
                classes.pop(digest, None)

    def _group_classes(
        self, members: Sequence[Label], refuse_two: bool = False
    ) -> dict[str, tuple[Label, int | None]]:
        """By digest, the member that an image has a yes for, and the action that said so."""
        if (group := members[0].group) not in self._classes or refuse_two:
            classes: dict[str, tuple[Label, int | None]] = {}
            for label in members:
                for digest, annotation in self.annotations(label.id, implied=False).items():
                    if annotation.answer == Answer.YES:
                        if digest in classes and refuse_two:
                            raise self._two_classes(digest, classes[digest][0], label)
                        classes[digest] = label, annotation.action
            if refuse_two:
                return classes
            self._classes[group] = classes
        return self._classes[group]

    def _two_classes(self, digest: str, first: Label, second: Label) -> UserError:
        return UserError(
            f"{self.image_names()[digest]} has a yes for both {first.name!r} and {second.name!r}, but a group's labels "
            "exclude each other. Give it one, or keep one of them out of the group."
        )

    def annotations(self, label: str, implied: bool = True) -> dict[str, Annotation]:
        """The current ones by digest, oldest first. Neither an implied no nor a skip replaces an explicit answer."""
        return _fold(self._log(label, implied))

    def training_annotations(self, label: str, implied: bool = True) -> dict[str, Annotation]:
        """The positives and negatives that a fit may see.

        Held-out annotations stay out until a later one teaches the label, since a precision check holds only for
        the model that was checked. Until then, the fit still sees any annotation that they replace.
        """
        log = list(self._log(label, implied))
        taught = _yes_or_no(_fold(entry for entry in log if not entry[0].held_out))
        last_taught = max((each.action for each in taught.values()), default=0)
        if not any(each.held_out and each.action <= last_taught for each, _ in log):
            return taught
        return _yes_or_no(_fold(e for e in log if not e[0].held_out or e[0].action <= last_taught))

    def held_out(self, label: str) -> list[str]:
        """The images whose current annotation the fit may not see yet."""
        current = _yes_or_no(self.annotations(label))
        trained = self.training_annotations(label)
        return [digest for digest in current | trained if current.get(digest) != trained.get(digest)]

    def explicit_answers(self, label: str) -> dict[str, bool]:
        current = self.annotations(label, implied=False)
        return {digest: each.answer == Answer.YES for digest, each in current.items() if each.is_explicit}

    def annotated(self) -> set[str]:
        """The images that have a yes or a no, even an implied one, for some label."""
        found: set[str] = set()
        for label in self.labels():
            found.update(self.explicit_answers(label.id))
        # Lists imply noes for nearly every pair of image and label, so those are read only if they can add an image.
        unsure = set(self.image_names()) - found
        for label in self.labels():
            if unsure:
                current = self.annotations(label.id)
                implied = {
                    digest for digest in unsure & current.keys() if current[digest].answer == Answer.NO
                }
                found |= implied
                unsure -= implied
        return found

    def answer_counts(self, label: str) -> collections.Counter[str]:
        """By digest, how often a person has answered, skipped or withdrawn it for this label."""
        return collections.Counter(digest for _, digests in self._log(label, False) for digest in digests)

    def answer_stamps(self) -> dict[str, int]:
        """For each label that has answers, a number that differs when they do. It is quick for any number of labels."""
        stamps = f"SELECT label, sum(checksum) AS stamp FROM annotations {NOT_UNDONE} AND origin != 'implied'"
        query = f"SELECT json_group_object(label, stamp) FROM ({stamps} GROUP BY label)"
        return dict(json.loads(self.db.execute(query).fetchone()[0]))

    def last_changed(self, label: str) -> dict[str, float]:
        """By digest, the time of the last action that annotated it for this label, even one that is undone."""
        query = "SELECT time, images FROM annotations JOIN actions ON action = number WHERE label = ?"
        rows = self.db.execute(f"{query} AND origin != 'implied' ORDER BY annotations.rowid", (label,))
        return {digest: when for when, numbers in rows for digest in self._digests(numbers)}

    def answers_in(self, action: Action) -> dict[str, Answer]:
        """By digest, what one action said, whether or not that is still current."""
        rows = self.db.checked("SELECT * FROM annotations WHERE action = ?", action.number)
        return {digest: Answer(row[2]) for row in rows for digest in self._digests(row[5])}

    def image_names(self) -> dict[str, str]:
        """By digest, the name under which each image was last annotated."""
        rows = self.db.execute("SELECT digest, CAST(name AS BLOB) FROM images ORDER BY number")
        return {self._current(key): (name or b"").decode(errors="surrogatepass") for key, name in rows}

    def _log(self, label: str, implied: bool) -> Iterator[tuple[Annotation, list[str]]]:
        query = f"SELECT annotations.* FROM annotations {NOT_UNDONE} AND label = ? AND origin != ?"
        rows = self.db.checked(f"{query} ORDER BY annotations.rowid", label, "" if implied else "implied")
        for action, _, answer, origin, held_out, numbers in rows:
            yield Annotation(Answer(answer), Origin(origin), action, bool(held_out)), self._digests(numbers)

    def _digests(self, numbers: str) -> list[str]:
        images = self._images()
        try:
            return [images[number] for number in json.loads(numbers)]
        except KeyError as error:
            raise Damaged("an annotated image is missing") from error

    def _images(self) -> dict[int, str]:
        if "images" not in self._cache:
            rows = self.db.execute("SELECT number, digest FROM images")
            self._cache["images"] = {number: self._current(key) for number, key in rows}
        return self._cache["images"]

    def _image_number(self, digest: str, name: str) -> int:
        numbered = self._cache.setdefault("numbered", {})
        if digest not in numbered:
            (numbered[digest],) = self.db.execute(
                "INSERT INTO images VALUES (NULL, ?, ?) ON CONFLICT (digest) "
                "DO UPDATE SET name = iif(length(excluded.name), excluded.name, name) RETURNING number",
                (self.stable_key(digest), name.encode(errors="surrogatepass")),
            ).fetchone()
            self._images()[numbered[digest]] = digest
        return numbered[digest]

    def clear_log(self) -> None:
        """Deletes every action. Only their keys remain, and the ids of all labels, as retired ones."""
        ids = [*self.retired_ids(), *(label.id for label in self.labels())]
        history = self.history()
        for table in "actions", "settings", "annotations", "images":
            self.db.execute(f"DELETE FROM {table}")
        self._cache.clear()
        self.begin("a purge", undoable=False)
        self._put(TAGGER, "purged", {"keys": history, "time": time.time()})
        for id_ in ids:
            self._put(id_, "name", "")


def _fold(log: Iterable[tuple[Annotation, list[str]]]) -> dict[str, Annotation]:
    current: dict[str, Annotation] = {}
    for annotation, digests in log:
        is_weak = not annotation.is_explicit and annotation.answer != Answer.WITHDRAWN
        for digest in digests:
            if not (is_weak and digest in current and current[digest].is_explicit):
                current.pop(digest, None)
                if annotation.answer != Answer.WITHDRAWN:
                    current[digest] = annotation
    return current


def _yes_or_no(annotations: Mapping[str, Annotation]) -> dict[str, Annotation]:
    return {digest: each for digest, each in annotations.items() if each.answer in (Answer.YES, Answer.NO)}
