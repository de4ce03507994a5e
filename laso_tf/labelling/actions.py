"""What a person can do on the page. Each is one action of the record, on disk before its method returns.

An action has a key from the page, so one that is sent twice counts once. It also says what the page was showing,
and means that, whatever has changed since.
"""

import collections
import contextlib
import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from laso_tf.data.refs import ImageRef, file_key
from laso_tf.errors import UserError
from laso_tf.labelling import classes, clips, selection
from laso_tf.labelling.checks import Checks
from laso_tf.labelling.classes import GroupSnapshot
from laso_tf.labelling.selection import Place, ShownAnswer
from laso_tf.labelling.snapshot import LabelSnapshot, existing_label
from laso_tf.labelling.training_images import TrainingImages
from laso_tf.labelling.views import Views
from laso_tf.labelling.worker import Worker
from laso_tf.learning.annotations import Origin
from laso_tf.tagger import editing, teaching
from laso_tf.tagger.keyword_list import Keyword
from laso_tf.tagger.labels import Answer, Label, LabelFit, clean_name, folded
from laso_tf.tagger.record import Action, Record


@dataclasses.dataclass(frozen=True)
class Target:
    """The label that an action is for, the action's key, and the name that was on screen, if any."""

    label: str
    key: str
    name: str | None = None


@dataclasses.dataclass
class Outcome:
    """What became of some answers.

    Attributes:
        overruled: how many were left out, as another window or command had answered otherwise.
        gone: how many were left out, as their image has left the folder.
        ended_check: whether they teach a label whose check held or was under way.
    """

    overruled: int = 0
    gone: int = 0
    ended_check: bool = False


@dataclasses.dataclass(frozen=True)
class Undone:
    """An action that was undone or redone. `changed` is False if it had been already. `answers` are by digest."""

    label: str
    summary: str
    changed: bool
    answers: dict[str, Answer]


class Actions:
    """Threads may share it. Labels are named by their ids, and images by their digests."""

    def __init__(self, worker: Worker, views: Views, checks: Checks, training_images: TrainingImages) -> None:
        self._worker = worker
        self._pool = worker.pool
        self._views = views
        self._checks = checks
        self._training_images = training_images

    def is_recorded(self, key: str) -> bool:
        """An action that changed nothing is not."""
        with self._worker.tagger.reading() as record:
            return record.action(key) is not None

    def reads_names(self) -> bool:
        with self._worker.tagger.reading() as record:
            return self._worker.fitter.reads_names(record)

    def add_labels(self, keywords: Sequence[Keyword], key: str, strictness: float | None = None) -> str:
        """Gives the id of one of them, which is an existing label's if only the case differs.

        `strictness` is set only if they are the tagger's first labels, since it would change the others' tags.
        """
        if not (names := [keyword.name for keyword in keywords]):
            raise UserError("Give a name for the label.")
        with self._worker.changing() as record:
            if action := record.action(key):
                return record.label_changed_by(action)
            record.begin(
                f"adding {names[0] if len(names) == 1 else f'{len(names)} labels'}", key, on_page=True
            )
            if strictness is not None and not record.labels():
                record.set_strictness(strictness)
            labels = record.add_labels(names)
            for label, keyword in zip(labels, keywords, strict=True):
                if keyword.unexported:
                    record.set_unexported(label, keyword.unexported)
        self._worker.invalidate(labels[0].id)
        return labels[0].id

    def accept(self, target: Target, accepted: bool) -> None:
        with self._changing(target.label, refit=False) as record:
            if label := _label_unless_done(record, target):
                summary = f"{'accepting' if accepted else 'reopening'} {label.name}"
                record.begin(summary, target.key, on_page=True)
                record.set_accepted(label, accepted)

    def edit(self, target: Target, **changes: Any) -> None:
        """`changes` are `rename`, `relearn`, `describe` and `remove`, as `Tagger.edit` takes them."""
        subjects = {"remove": "removal", "rename": "name", "describe": "description", "relearn": "relearning"}
        subject = next((words for field, words in subjects.items() if field in changes), "name")
        with self._changing(target.label) as record:
            if label := _label_unless_done(record, target):
                record.begin(f"the {subject} of {label.name}", target.key, on_page=True)
                editing.change(record, label, **changes)

    def set_threshold(
        self, target: Target, value: float | None, fit_key: str | None, replaces: str | None
    ) -> None:
        """None frees it.

        Args:
            fit_key: the fit whose counts the slider showed. The threshold gets its operating point under that one.
            replaces: an earlier move of the slider, which this one continues, so that one undo takes back both.
        """
        with self._changing(target.label, refit=False) as record:
            if not (label := _label_unless_done(record, target)):
                return
            last = record.last_action_on(label.id)
            if last and last.on_page and last.key == replaces:
                record.undo(last)
                label = existing_label(record, label.id)
            record.begin(f"the threshold of {label.name}", target.key, on_page=True)
            fit = None if value is None else self._fit_on_screen(record, label, fit_key)
            record.set_threshold(label, value, fit)

    def answer(self, target: Target, answers: Mapping[str, ShownAnswer], place: Place) -> Outcome:
        outcome = Outcome()
        with self._changing(target.label) as record:
            if not (label := _label_unless_done(record, target)):
                return outcome
            snapshot = LabelSnapshot.read(record, self._worker, label.id)
            accepted = self._still_valid(snapshot, answers, place, outcome)
            if not accepted:
                return outcome
            record.begin(f"{_in_words(accepted)} for {label.name}", target.key, on_page=True)
            teaches = self._annotate(record, snapshot, accepted, place)
            outcome.ended_check = teaches and snapshot.is_under_check
            if place == Place.CHECK:
                self._checks.advance(record, LabelSnapshot.read(record, self._worker, label.id))
        self._views.drop_questions(label.id, answers)
        if teaches:
            self._training_images.note_teaching(target.key)
        return outcome

    def choose(
        self,
        target: Target,
        group_key: str,
        choice: str,
        shown: Mapping[str, str | None],
        place: Place,
        frames: Mapping[str, int | None] | None = None,
    ) -> Outcome:
        """Gives some images one class of the label's group, or `classes.NONE` or `classes.SKIP`.

        Args:
            group_key: the `classes.group_key` of the members on screen.
            shown: by digest, the earlier choice that the page was showing.
            frames: by a clip's digest, the time of the frame that it was showing.
        """
        outcome = Outcome()
        with self._changing(target.label) as record:
            if not (label := _label_unless_done(record, target)):
                return outcome
            snapshot = LabelSnapshot.read(record, self._worker, label.id)
            _require_same_group(snapshot.members, group_key)
            group = GroupSnapshot.read(record, snapshot)
            names = {classes.NONE: "none", classes.SKIP: "unsure"} | {m.id: m.name for m in snapshot.members}
            if not group or choice not in names:
                raise UserError("That is no class of this group.")
            rows = []
            for digest, was in shown.items():
                if (row := self._pool.row(digest)) is None:
                    outcome.gone += 1
                elif group.choices.get(row) == was:
                    rows.append(row)
                elif group.choices.get(row) != choice:
                    outcome.overruled += 1
            if not rows:
                return outcome
            many = f" for {len(rows)} images" if len(rows) > 1 else ""
            record.begin(f"the choice of {names[choice]}{many}", target.key, on_page=True)
            held_out = snapshot.is_under_check and place != Place.QUESTION
            times = {self._pool.digest(row): (frames or {}).get(self._pool.digest(row)) for row in rows}
            images = self._pictures(record, snapshot, times)
            self._record_choice(record, group, list(images.values()), choice, place, held_out)
            teaches = choice != classes.SKIP and not held_out
            outcome.ended_check = teaches and snapshot.is_under_check
        self._views.drop_questions(label.id, shown)
        if teaches:
            self._training_images.note_teaching(target.key)
        return outcome

    def regroup(
        self,
        target: Target,
        group_key: str | None,
        name: str,
        joining: Sequence[str],
        leaving: Sequence[str],
        or_none: bool,
    ) -> None:
        """Makes or changes the label's group. `group_key` is None if it was shown as free. With no member it ends."""
        with self._changing(target.label) as record:
            if not (label := _label_unless_done(record, target)):
                return
            relations = record.relations()
            before = relations.group_of(label)
            _require_same_group(before, group_key)
            added = [existing_label(record, id_) for id_ in dict.fromkeys(joining)]
            if taken := [each.name for each in added if relations.group_of(each)]:
                raise UserError(f"{taken[0]} is in a group already.")
            members = [*(each for each in before if each.id not in leaving), *added]
            if len(members) == 1:
                raise UserError("A group needs two labels or more. Tick another, or none.")
            name = clean_name(name) if members else label.group
            if folded(name) in (folded(other) for other in relations.groups if other != label.group):
                raise UserError(f"The tagger has a group {name!r} already. Choose another name.")
            record.begin(f"the grouping of {name}", target.key, on_page=True)
            record.set_group([each for each in before if each.id in leaving or name != label.group], "")
            if members:
                record.set_group(members, name, or_none)

    def learn_held_out(self, target: Target) -> None:
        """Gives the held-out answers again, this time to learn from."""
        with self._changing(target.label) as record:
            if not (label := _label_unless_done(record, target)):
                return
            record.begin(f"learning from the answers for {label.name}", target.key, on_page=True)
            for member in record.relations().group_of(label) or [label]:
                _release_held_out(record, member)
        self._training_images.note_teaching(target.key)

    def check(self, target: Target, precision: float | None) -> None:
        """Begins a check, or with no precision stops it."""
        with self._changing(target.label) as record:
            if not (label := _label_unless_done(record, target)):
                return
            subject = "end" if precision is None else "start"
            record.begin(f"the {subject} of the check of {label.name}", target.key, on_page=True)
            if precision is not None:
                self._checks.start(record, LabelSnapshot.read(record, self._worker, label.id), precision)
            snapshot = LabelSnapshot.read(record, self._worker, label.id)
            self._checks.advance(record, snapshot, stop=precision is None)

    def undo(self, key: str, redo: bool = False, done_under: str | None = None) -> Undone:
        """Later actions stay in force. `done_under` is the label that was on screen when the action was done."""
        with self._worker.changing() as record:
            action = record.action(key)
            if not (action and action.on_page):
                raise UserError("There is nothing to undo: the tagger's history does not have that step.")
            label = record.label_changed_by(action)
            if done_under and _are_in_one_group(record, label, done_under):
                label = done_under
            changed = action.is_undone == redo
            if changed:
                _undo_or_redo(record, action, label, redo)
                self._training_images.follow(record, action, undone=not redo)
            answers = {file_key(digest): each for digest, each in record.answers_in(action).items()}
        self._worker.invalidate(label)
        self._views.ask_again(label, answers)
        return Undone(label, action.summary, changed, answers)

    @contextlib.contextmanager
    def _changing(self, label: str, refit: bool = True) -> Iterator[Record]:
        """A failure may come after the record is written, so the worker looks at the label in any case."""
        try:
            with self._worker.changing() as record:
                yield record
        finally:
            self._worker.invalidate(label, refit)

    def _fit_on_screen(self, record: Record, label: Label, key: str | None) -> LabelFit:
        stored = record.fit(label.id)
        scored = self._worker.scored.get(label.id)
        for fit in stored, *(scored.history if scored else ()):
            if key in (None, fit.key) and len(fit.sample_scores) == len(stored.sample_scores):
                return fit
        raise UserError(
            "The label has been learned again since those counts were shown. Set the threshold again."
        )

    def _still_valid(
        self, snapshot: LabelSnapshot, answers: Mapping[str, ShownAnswer], place: Place, outcome: Outcome
    ) -> dict[str, ShownAnswer]:
        """The others are counted in `outcome`."""
        accepted = {}
        for digest, given in answers.items():
            row = self._pool.row(digest)
            # "Unsure" counts as a wrong tag, which an image that could not be shown is not.
            if row is None or (
                place == Place.CHECK and given.answer == Answer.SKIP and not self._pool.verify(row)
            ):
                outcome.gone += 1
            elif (current := snapshot.answers.get(row)) == given.was:
                accepted[digest] = given
            elif (current or Answer.WITHDRAWN) != given.answer:
                outcome.overruled += 1
        return accepted

    def _pictures(
        self, record: Record, snapshot: LabelSnapshot, times: Mapping[str, int | None]
    ) -> dict[str, ImageRef]:
        """By digest, what an answer is stored on. For a clip that is the frame shown, or one that has its answer."""
        images = {
            digest: clips.shown(self._pool.images[self._pool.find(digest)], ms)
            for digest, ms in times.items()
        }
        if not any(image.is_clip for image in images.values()):
            return images
        labels = snapshot.members or [snapshot.label]
        answered = clips.answered_frames([record.annotations(label.id, implied=False) for label in labels])
        return images | {
            digest: images[digest].known_as(answered[digest]) for digest in images.keys() & answered
        }

    def _record_choice(
        self,
        record: Record,
        group: GroupSnapshot,
        images: list[ImageRef],
        choice: str,
        place: Place,
        held_out: bool,
    ) -> None:
        """A skip is kept with the label on screen, and "none" is a no for every member."""
        members = group.member.members
        rows = [self._pool.find(str(image.digest)) for image in images]
        self._worker.tagger.keep_private(images)
        names = {str(image.digest): image.name for image in images}
        if choice == classes.SKIP:
            record.annotate(group.member.label, names, Answer.SKIP, Origin.ASKED)
            return
        # A changed answer is still on an image that was selected as before.
        origins = dict.fromkeys(names, Origin.ASKED if place == Place.QUESTION else Origin.CORRECTED)
        for earlier in {group.choices.get(row) for row in rows}.intersection(group.ids):
            for digest, each in record.annotations(str(earlier), implied=False).items():
                if digest in names and each.answer == Answer.YES and each.origin != Origin.SAMPLED:
                    origins[digest] = each.origin
        answer = Answer.NO if choice == classes.NONE else Answer.YES
        for origin in dict.fromkeys(origins.values()):
            chosen = {digest: name for digest, name in names.items() if origins[digest] == origin}
            for member in members:
                if choice in (classes.NONE, member.id):
                    record.annotate(member, chosen, answer, origin, held_out)
        teaching.keep_features(record, self._pool.extractor, images)

    def _annotate(
        self, record: Record, snapshot: LabelSnapshot, answers: Mapping[str, ShownAnswer], place: Place
    ) -> bool:
        """Gives whether any of the answers teaches the label."""
        images = self._pictures(record, snapshot, {digest: given.ms for digest, given in answers.items()})
        self._worker.tagger.keep_private(list(images.values()))
        groups: dict[tuple[Answer, Origin, bool], dict[str, str]] = collections.defaultdict(dict)
        for digest, given in answers.items():
            key = str(images[digest].digest)
            origin, held_out = selection.classify(snapshot, key, given, place)
            groups[given.answer, origin, held_out][key] = images[digest].name
        for (answer, origin, held_out), names in groups.items():
            if place == Place.QUESTION:  # Skipping a repeated question leaves the first answer standing.
                record.annotate(snapshot.label, names, answer, origin, held_out)
            else:
                _replace(record, snapshot.label, names, answer, origin, held_out)
        decided = [
            images[digest] for digest, given in answers.items() if given.answer in (Answer.YES, Answer.NO)
        ]
        teaching.keep_features(record, self._pool.extractor, decided)
        return any(answer in (Answer.YES, Answer.NO) and not held_out for answer, _, held_out in groups)


def _label_unless_done(record: Record, target: Target) -> Label | None:
    """None if the action is in the record already. An answer is about the name that was shown, so that must stand."""
    if record.action(target.key):
        return None
    label = existing_label(record, target.label)
    if target.name not in (None, label.name):
        raise UserError(
            f"Nothing was saved: another window or command has renamed {target.name} to {label.name}."
        )
    return label


def _require_same_group(members: Sequence[Label], shown_key: str | None) -> None:
    if shown_key != (classes.group_key(members) if members else None):
        raise UserError("Nothing was saved: another window or command has changed the group's classes.")


def _are_in_one_group(record: Record, first: str, second: str) -> bool:
    label = record.label(first)
    return bool(label and any(each.id == second for each in record.relations().group_of(label)))


def _undo_or_redo(record: Record, action: Action, label: str, redo: bool) -> None:
    """It refuses a change that nobody would see, and one that would take later actions away with their label."""
    before = record.relations().by_id
    if redo:
        record.redo(action)
    else:
        record.undo(action)
    if label not in before and not record.label(label):
        raise UserError(f"That step was {action.summary}, and its label has been removed since.")
    gone = [] if redo else [each for each in before.values() if not record.label(each.id)]
    if changed := next((each for each in gone if record.last_action_on(each.id)), None):
        raise UserError(f"{changed.name} has been taught since you added it. To remove it, click its name.")


def _release_held_out(record: Record, label: Label) -> None:
    current = record.annotations(label.id)
    groups = collections.defaultdict(list)
    for digest in record.held_out(label.id):
        if annotation := current.get(digest):
            groups[annotation.answer, annotation.origin].append(digest)
        else:
            groups[Answer.WITHDRAWN, Origin.ASKED].append(digest)
    for (answer, origin), digests in groups.items():
        _replace(record, label, dict.fromkeys(digests, ""), answer, origin, held_out=False)


def _replace(
    record: Record, label: Label, names: Mapping[str, str], answer: Answer, origin: Origin, held_out: bool
) -> None:
    """As `Record.annotate`, but a skip also replaces a yes or a no."""
    if answer == Answer.SKIP:
        record.annotate(label, names, Answer.WITHDRAWN, origin, held_out)
    record.annotate(label, names, answer, origin, held_out)


def _in_words(answers: Mapping[str, ShownAnswer]) -> str:
    if len(answers) > 1:
        return f"{len(answers)} answers"
    (given,) = answers.values()
    return "a withdrawal" if given.answer == Answer.WITHDRAWN else f"a {given.answer}"
