"""`Tagger`: the one object behind the commands, the page and the functions of `laso_tf`."""

import contextlib
import copy
import dataclasses
import os
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, Self

import numpy as np

from laso_tf import paths
from laso_tf.backbones import word_lists
from laso_tf.backbones.backbone import Backbone, agreed, pretrained
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.text import SIGLIP
from laso_tf.data import listing, sources
from laso_tf.data.options import ReadOptions
from laso_tf.data.refs import ImageRef
from laso_tf.data.sources import Images, Path
from laso_tf.embeddings import DEFAULT_MAX_GB
from laso_tf.embeddings.store import FeatureStore
from laso_tf.errors import UserError
from laso_tf.learning.annotations import Origin
from laso_tf.tagger import (
    asking,
    checks,
    editing,
    folder,
    keyword_list,
    prediction,
    purging,
    summary,
    teaching,
)
from laso_tf.tagger import examples as example_tables
from laso_tf.tagger import labels as label_values
from laso_tf.tagger.examples import AnnotationTable, ByLabel, Examples
from laso_tf.tagger.fitting import Fitter
from laso_tf.tagger.labels import NAME_USES, Label
from laso_tf.tagger.lesson import Lesson
from laso_tf.tagger.prediction import FittedLabel, Predictor, Tags
from laso_tf.tagger.record import Record
from laso_tf.tagger.relations import Relations
from laso_tf.tagger.truth import Truth

_ORIGINS = (Origin.PICKED, Origin.ASKED, Origin.CORRECTED)


class Tagger:
    """A multi-label image classifier that learns from names, a few examples, and yes-or-no answers.

        tagger = Tagger().teach(name=["dog", "surfboard"], unlabelled="photos")
        tagger.predict(["a.jpg", "b.jpg"])  # (images, labels) bool, in the order of `tagger.labels`
        tagger.save("tagger")

    Wherever images go, folders, paths, bytes, PIL images and arrays do. Each change is one action, which happens
    wholly or not at all, and can be undone. Methods that change the tagger return it, and `changes` says what
    they did.

    Args:
        path: its folder, which is opened if it holds a tagger. Every change is saved there at once. With none,
            it lives in memory until `save`.
        backbone: for a new tagger; SigLIP 2 by default. `teach` moves a tagger to another.
        cache_dir, cache_gb, engine: where embeddings are cached and what computes them, as the commands' flags.
        store: a `FeatureStore` to use in place of those three.
    """

    def __init__(
        self,
        path: Path | None = None,
        *,
        backbone: Backbone | str | None = None,
        cache_dir: Path | None = None,
        cache_gb: float = DEFAULT_MAX_GB,
        engine: str = "auto",
        store: FeatureStore | None = None,
    ) -> None:
        self.store = store or FeatureStore(paths.expanded(cache_dir) if cache_dir else None, cache_gb, engine)
        self.changes: list[str] = []
        self._changed_ids: set[str] = set()
        self._caches_memory_images = bool(store or cache_dir)
        self._home = folder.InMemory() if path is None else folder.Folder(paths.expanded(path))
        self._fitter: Fitter | None = None
        self._predictor: Predictor | None = Predictor(pretrained(backbone) if backbone else SIGLIP)
        if self.exists:
            self.reload()
            if backbone:
                agreed({"the tagger": self.backbone, "--backbone": pretrained(backbone)})
        elif path is not None:
            folder.check_output(paths.expanded(path))

    @classmethod
    def open(cls, path: Path, **options: Any) -> Self:
        """Opens a saved tagger, and fails if there is none. `options` are those of the constructor."""
        folder.require(paths.expanded(path))
        return cls(path, **options)

    def save(self, path: Path) -> Self:
        """Copies the tagger, with its history, into a new folder. Later changes are saved there."""
        path = paths.expanded(path)
        if not (self.path and os.path.realpath(path) == os.path.realpath(self.path) and self.exists):
            if not self.exists:
                self._home = folder.InMemory()
                with self.writing():
                    pass
            home = folder.Folder(path)
            home.start_from(self._home)
            self._home = home
        return self.reload()

    def reload(self) -> Self:
        """Catches up with what other processes have changed in its folder. Each change does that too."""
        with self.reading() as record:
            self._predictor = self.snapshot(record)
        return self

    # What it is

    @property
    def path(self) -> str | None:
        return self._home.path

    @property
    def exists(self) -> bool:
        """Whether it has a record yet, which its first change makes."""
        return self._home.exists

    @property
    def predictor(self) -> Predictor:
        """An immutable snapshot, which can be pickled."""
        return self._predictor or self.reload().predictor

    @property
    def backbone(self) -> Backbone:
        return self.predictor.backbone

    @property
    def labels(self) -> list[str]:
        """The labels' names, in the order of every output."""
        return list(self.predictor.labels)

    @property
    def language(self) -> str:
        """The code of the language that the labels' names are read in."""
        return self.predictor.language

    @property
    def classes_(self) -> np.ndarray:
        """`labels`, under scikit-learn's name."""
        return np.array(self.labels, object)

    @property
    def thresholds(self) -> np.ndarray:
        """An image gets a label where its probability is at least this, unless a person said otherwise."""
        return self.predictor.thresholds.copy()

    @property
    def ids(self) -> list[str]:
        """Each label's id, which a renaming does not change."""
        return list(self.predictor.ids)

    @property
    def retired_ids(self) -> Sequence[str]:
        """Of the labels that were removed."""
        return self.predictor.retired_ids

    @property
    def history(self) -> Sequence[str]:
        """The keys of its actions, oldest first."""
        return self.predictor.history

    def __getitem__(self, name: str) -> FittedLabel:
        return self.predictor[name]

    def __repr__(self) -> str:
        return f"Tagger(labels={self.labels!r}, backbone={self.backbone.name!r})"

    def _repr_pretty_(self, printer: Any, _: bool) -> None:
        printer.text(self.show())

    def __getstate__(self) -> dict[str, Any]:
        return self.__dict__ | {"_fitter": None}

    def show(self, label: str | None = None, *, in_full: bool = False, changed_first: bool = False) -> str:
        """A table of the labels and their quality, with the probable label errors or one label's annotations.

        Unless it is `in_full`, it has the commonest of many labels, perhaps after those that were last changed.
        """
        first = self._changed_ids if changed_first else ()
        table = summary.describe(self.predictor.only(label), in_full or label is not None, first)
        if label is None:
            return "\n\n".join(filter(None, [table, summary.label_errors_table(self.label_errors())]))
        return f"{table}\n\n{summary.annotations_table(self[label].label.name, self.annotations(label))}"

    def label_errors(self) -> list[dict[str, Any]]:
        """The examples whose label is probably wrong, the likeliest first.

        Each has its `image`, `label`, `answer` and `probability` of being wrong, and in a group the `likelier` label.
        Corrections are left out: each contradicts the model, however right it is.
        """
        if not any(each.fit.suspects for each in self.predictor.fitted):
            return []
        with self.reading() as record:
            return summary.label_errors(record, self.predictor)

    def annotations(self, label: str) -> list[dict[str, Any]]:
        """The `image`, `answer` and `origin` of all that is said of a label, and whether each is `doubted`."""
        fitted = self[label]
        with self.reading() as record:
            return summary.annotations(record, fitted)

    # Predicting

    def tag(self, images: Images, labels: str | Sequence[str] | None = None) -> Iterator[Tags]:
        """A row for every input, in order, as they are asked for. One that cannot be read has an `error`.

        If all images are in memory and no cache was named, nothing touches the disk once the network is loaded.
        """
        predictor, listed = self.predictor.only(labels), sources.list_images(images)
        extractor = Extractor(self.backbone, self.store)
        if not self._caches_memory_images:
            extractor = extractor.unstored_if_in_memory(listed)
        return prediction.note_errors(predictor.stream(listed, extractor))

    def predict(self, images: Images) -> np.ndarray:
        """(images, labels) bool. A person's answer overrides the model. An unreadable image gets no label."""
        names = self.labels
        rows = [
            [name in given for name in names] for given in (set(tags.labels) for tags in self.tag(images))
        ]
        return np.array(rows, bool).reshape(len(rows), len(names))

    def predict_proba(self, images: Images) -> np.ndarray:
        """(images, labels): the model's probabilities. An unreadable image gets NaN."""
        rows = [list(tags.scores.values()) for tags in self.tag(images)]
        return np.array(rows, float).reshape(len(rows), len(self.labels))

    def ask(
        self, images: Images, count: int = 5, *, labels: str | Sequence[str] | None = None
    ) -> dict[str, list[ImageRef]]:
        """For each label, the `count` images whose answers should teach it most. An image's `name` is its path.

        Give the answers to `teach` as `{label: {image: True | False}}`, with `origin="asked"`.
        """
        predictor, listed = self.predictor.only(labels), sources.list_images(images)
        if count < 1:
            raise UserError(f"count is {count}. Ask for at least one image.")
        pool = asking.score(predictor, listed, Extractor(self.backbone, self.store))
        with self.reading() as record:
            return asking.choose(pool, predictor, record, self.fitter(record), count)

    # Teaching

    def fit(
        self,
        images: Images,
        y: Any,
        *,
        labels: Sequence[str] | None = None,
        unlabelled: Images | None = None,
        one_of: str | None = None,
        or_none: bool = False,
    ) -> Self:
        """Learns from these annotations alone: earlier ones are withdrawn, and other labels removed.

        Args:
            y: a label or a list of labels for each image, or an (images, labels) matrix of 1, 0, and −1 or NaN
                for unknown.
            labels: the names of a matrix's columns. A data frame has its own.
            unlabelled: images like those to be tagged. They make the thresholds much better.
            one_of, or_none: for multi-class problems, as in `teach`.
        """
        table = example_tables.of_targets(images, y, labels)

        def start_over(record: Record, taught: list[Label]) -> None:
            editing.clear(record, keep=taught)
            record.set_group(taught, one_of or "", or_none)

        return self._teach(Lesson(table, unlabelled=unlabelled, configure=start_over))

    def partial_fit(
        self, images: Images, y: Any, *, labels: Sequence[str] | None = None, unlabelled: Images | None = None
    ) -> Self:
        """As `fit`, but it adds to what the tagger knows. A matrix's columns are by default the tagger's labels."""
        if labels is None and not hasattr(y, "columns"):
            labels = self.labels
        return self._teach(Lesson(example_tables.of_targets(images, y, labels), unlabelled=unlabelled))

    def teach(
        self,
        examples: Examples | None = None,
        *,
        name: teaching.Names = (),
        keywords: keyword_list.Keywords | None = None,
        language: str | None = None,
        unlabelled: Images | None = None,
        origin: str | None = None,
        corrections: ByLabel | None = None,
        subtract: Images | None = None,
        backbone: Backbone | str | None = None,
        names: str | None = None,
        one_of: str | None = None,
        or_none: bool | None = None,
        synonyms: Mapping[str, Sequence[str]] | None = None,
        strictness: float | None = None,
        reading: ReadOptions | None = None,
    ) -> Self:
        """Learns labels from their names, from examples, or from both. It forgets nothing.

        Args:
            examples: anything that `laso convert` reads; images of the one `name`; or a mapping from each label to
                its images, or to `{image: True | False | None}` for yes, no, and withdrawing an answer.
            name: a label, several, or a mapping from each to a description of what it looks like.
            keywords: a keyword list, as a file or as its lines: Lightroom's export, `A|B` lines, or plain names.
            language: of all the tagger's names and descriptions, such as `de`. It is kept for later lessons.
            unlabelled: images like those to be tagged. They join the tagger's own.
            origin: how the examples were chosen: `picked`, `asked` or `corrected`. By default lists are picked,
                and the learner infers the origin of single answers.
            corrections: further answers, as a mapping, whose origin is `corrected`.
            subtract: images with none of the labels, which show what the examples share by accident.
            backbone: moves the tagger to it, which takes `unlabelled`.
            names: `check` (the default), `trust` or `ignore`: how far a label's name counts.
            one_of: makes the lesson's labels a group of that name, or adds them to it. An image gets exactly one.
            or_none: whether an image may have none of that group.
            synonyms: by label, other names for it.
            strictness: for all fitted thresholds. Each step above 0 doubles the odds that a tag needs.
            reading: how to read `examples`, with the folder of its images.
        """
        if names not in (None, *NAME_USES):
            raise UserError(f"names={names!r} is not one of {', '.join(NAME_USES)}.")
        if origin not in (None, *_ORIGINS):
            raise UserError(f"origin={origin!r} is not one of {', '.join(_ORIGINS)}.")
        language = None if language is None else word_lists.language_code(language)
        backbone = pretrained(backbone) if backbone else None
        described = teaching.descriptions(name)
        listed = keyword_list.KeywordList()
        if keywords is not None:
            listed = keyword_list.read(
                keywords,
                reading.encoding if reading else None,
                lambda paths: teaching.screen(
                    paths, backbone or self.backbone, language or self.language, self.store
                ),
            )
        if strictness is None and not self.exists:
            strictness = listed.strictness
        table = AnnotationTable()
        if examples is not None:
            known = (*self.labels, *described, *(keyword.name for keyword in listed.keywords))
            reading = dataclasses.replace(reading or ReadOptions(), known_labels=known)
            table = example_tables.read(examples, list(described), self.labels, reading)
        if origin:
            table = table.with_origin(Origin(origin))
        if corrections is not None:
            table = table.joined(
                example_tables.of_mapping(corrections, ReadOptions()).with_origin(Origin.CORRECTED)
            )
        if subtract is not None:
            table = teaching.with_negatives(table, list(described), sources.list_photos(subtract), self.store)
        if not (self.exists or table.labels or described or listed.keywords or unlabelled is not None):
            raise UserError("There is nothing to teach. Give a --name, --keywords or --examples.")
        if or_none is not None and one_of is None:
            raise UserError("--or_none is for a group. Give its name as --one_of.")

        def configure(record: Record, taught: list[Label]) -> None:
            known = record.labels()
            for label, others in (synonyms or {}).items():
                editing.change(record, label_values.find(known, label), synonyms=others)
            if one_of is not None:
                parents = Relations(taught).descendants
                members = [label for label in taught if label.id not in parents]
                record.set_group(members, label_values.clean_name(one_of), or_none)
            if strictness is not None:
                record.set_strictness(strictness)

        self._teach(
            Lesson(table, described, listed.keywords, unlabelled, backbone, names, language, configure)
        )
        self.changes += listed.notes
        if table.looks_exclusive and not any(self[label].label.group for label in table.labels):
            self.changes.append(
                "Each example has exactly one of these labels. If that holds for every image, teach them with "
                "--one_of=NAME, which tags much better. Add --or_none if an image may have none."
            )
        return self

    def _teach(self, lesson: Lesson) -> Self:
        current = self.reload().predictor if self.exists else Predictor(lesson.backbone or self.backbone)
        prepared = lesson.prepare(current, self._home, self.store)
        self._predictor = current
        with self.changing(lesson.summary) as record:
            notes = prepared.add_to(record, self._home)
            self.fitter(record).refit(record, upgrade=True)
            notes += summary.cautions(record, self.fitter(record).reads_names(record))
        self.changes += notes
        return self

    # Editing

    def edit(
        self,
        label: str | None = None,
        *,
        rename: str | None = None,
        relearn: bool | None = None,
        describe: str | None = None,
        threshold: float | str | None = None,
        forget: Images | None = None,
        remove: bool = False,
        synonyms: str | Sequence[str] | None = None,
        one_of: str | None = None,
        group: str | None = None,
        or_none: bool | None = None,
        strictness: float | None = None,
    ) -> Self:
        """Changes a label, a group, or the whole tagger.

        Args:
            rename: its new name. It keeps its meaning, and so its tags, unless the name is only respelled.
            relearn: whether it is learned from the name that it then has, whatever that is.
            describe: words for what it looks like, or "" for none.
            threshold: a probability, whose operating point outlasts later teaching, or `auto` for the fitted one.
            forget: images whose answers are withdrawn, for `label` or else for all. One that has gone is named as
                `show` lists it.
            remove: takes the label away.
            synonyms: its other names, in place of those that it has.
            one_of: the group to put it in, or "" for none.
            group: in place of `label`, a group to `rename`, to `remove` without its labels, or to give `or_none`.
            strictness: for all fitted thresholds. Each step above 0 doubles the odds that a tag needs.
        """
        only_for_labels = (relearn, describe, threshold, synonyms, one_of)
        changes_label = remove or any(value is not None for value in (rename, *only_for_labels))
        if group is not None:
            if any(value is not None for value in (label, forget, *only_for_labels)):
                raise UserError(
                    "--group goes with --rename, --remove and --or_none. For the rest, give --label."
                )
        elif or_none is not None:
            raise UserError("Say which group may have none, with --group.")
        elif changes_label and label is None:
            raise UserError("Say which label to change, with --label.")
        elif not (changes_label or forget is not None or strictness is not None):
            raise UserError("Say what to change. `laso edit --help` lists the flags.")
        with self.changing(f"editing {label or group or 'all labels'}") as record:
            chosen = record.labels() if label is None else [label_values.find(record.labels(), label)]
            if strictness is not None:
                record.set_strictness(strictness)
            if forget is not None:
                editing.forget(record, chosen, forget, self.store)
            if group is not None:
                editing.change_group(record, group, rename, or_none, remove)
            elif changes_label:
                if one_of is not None:
                    record.set_group(chosen, one_of)
                editing.change(record, chosen[0], rename, relearn, describe, remove=remove, synonyms=synonyms)
            if threshold is not None:
                self.fitter(record).refit(
                    record
                )  # The threshold is meant for the scores after the other edits.
                editing.change(record, chosen[0], threshold=threshold)
        return self

    def check(
        self,
        precision: float | str,
        truth: Path,
        *,
        label: str | None = None,
        reading: ReadOptions | None = None,
    ) -> Self:
        """Sets the lowest threshold that true labels show to give this precision, with 90% confidence.

        Args:
            precision: such as 0.95 or `95%`.
            truth: true labels of a random sample, as anything that `laso convert` reads.
            label: the one to check; by default each that `truth` has.
            reading: how to read `truth`, with the folder of its images.
        """
        target = checks.parse_target(precision)
        with self.changing("a refit"):  # The check must be of a fit that is up to date.
            pass
        predictor = self.predictor.only(label)
        table = Truth.read(paths.expanded(truth), predictor, reading or ReadOptions())
        for name in table.labels:
            checks.require_checkable(predictor.relations, predictor[name].label)
        for tags in prediction.note_errors(
            predictor.stream(table.images, Extractor(self.backbone, self.store))
        ):
            table.add(tags)
        if not any(len(table.scored(name)[0]) for name in table.labels):
            raise UserError(
                f"The tagger was taught with all the images of {truth}. Give true labels of others."
            )
        with self.changing(f"the check of {listing.some(table.labels)}") as record:
            for name in table.labels:
                checks.conclude_from_table(record, predictor[name], target, *table.scored(name))
        checked = {predictor[name].label.id for name in table.labels}
        self.changes = [
            str(checks.describe(each)) for each in self.predictor.fitted if each.label.id in checked
        ]
        return self

    def undo(self) -> Self:
        """Takes back the last lesson, edit, or answer on the page."""
        with self.changing("an undo") as record:
            if not (action := record.last_action()):
                raise UserError(f"{self.path or 'The tagger'} has nothing to undo.")
            record.undo(action)
        self.changes.insert(0, f"Undid {action}.")
        return self

    def redo(self) -> Self:
        """Brings back what the last undo took back, if nothing has been changed since."""
        with self.changing("a redo") as record:
            if not (action := record.last_undone()):
                raise UserError(f"{self.path or 'The tagger'} has nothing to redo.")
            record.redo(action)
        self.changes.insert(0, f"Redid {action}.")
        return self

    def purge(self) -> Self:
        """Deletes the history, with the names and embeddings of forgotten examples. It cannot be undone."""
        with self.changing("a purge") as record:
            purging.purge(record)
        self._home.remove_leftovers()
        self.changes.insert(
            0, "Deleted the history, and all that only it held. Nothing before this can be undone."
        )
        return self

    # The record, for the page and for the sidecars

    def reading(self) -> contextlib.AbstractContextManager[Record]:
        """The record as it is now. It takes no lock and writes nothing."""
        return self._home.reading()

    @contextlib.contextmanager
    def writing(self, publish: bool = True) -> Iterator[Record]:
        """The record, to change wholly or not at all, with no refit. The caller begins an action, and fits.

        Without `publish`, tagger.json may wait for a later change. It takes long to write for many labels.
        """
        with self._home.writing(self._predictor.backbone if self._predictor else SIGLIP, publish) as record:
            yield record
        self._predictor = None

    @contextlib.contextmanager
    def changing(self, action: str) -> Iterator[Record]:
        """`writing` as one action of that summary. It then refits what is out of date, and sets `changes`."""
        with self.writing() as record:
            before = self.snapshot(record)
            record.begin(action)
            yield record
            self.fitter(record).refit(record)
            after = self.snapshot(record)
        self._predictor = after
        self.changes = summary.changes(before, after)
        self._changed_ids = summary.taught_ids(before, after)

    def keep_private(self, images: Sequence[ImageRef]) -> None:
        """Closes its folder to users who cannot read these images. Call it before they go into the record."""
        self._home.keep_private(images)

    def snapshot(self, record: Record) -> Predictor:
        return Predictor.read(record, self._home.backbone(record))

    def fitter(self, record: Record) -> Fitter:
        """For the record's backbone. It is kept, with the unlabelled sample that it has in memory."""
        backbone = self._home.backbone(record)
        if not (self._fitter and self._fitter.backbone == backbone):
            self._fitter = Fitter(backbone, self.store)
        return self._fitter


def opened(tagger: Tagger | Path, store: FeatureStore | None = None) -> Tagger:
    """For functions that read a tagger or its folder. With a `store`, it is a view that uses that one."""
    if not isinstance(tagger, Tagger):
        return Tagger.open(tagger, store=store)
    if store is None:
        return tagger
    view = copy.copy(tagger)
    view.store = store
    view._caches_memory_images = True
    return view
