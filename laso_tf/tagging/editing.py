"""`laso edit`: looks after a tagger's labels. Each call is one action, which the next can undo."""

import dataclasses
import os
from collections.abc import Sequence

from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.store import FeatureStore
from laso_tf.data import listing, sources
from laso_tf.data.sources import Images, Path
from laso_tf.errors import UserError
from laso_tf.learning.lessons import Origin
from laso_tf.tagging import checking, fitting, folder, stream, summary
from laso_tf.tagging import record as records
from laso_tf.tagging.record import Answer, Label, Record
from laso_tf.tagging.tagger import Tagger
from laso_tf.tagging.truth import Truth

AUTO = "auto"


def edit(
    tagger: Path,
    label: str | None = None,
    *,
    rename: str | None = None,
    describe: str | None = None,
    threshold: float | str | None = None,
    precision: float | str | None = None,
    truth: Path | None = None,
    images: Path | None = None,
    forget: Images | None = None,
    remove: bool = False,
    undo: bool = False,
    store: FeatureStore | None = None,
) -> Tagger:
    """Changes the tagger in a folder, and gives it.

    Args:
        label: the one to change.
        rename: its new name. It keeps its examples and its threshold, and is learned again under that name.
        describe: words for what it looks like, or "" for none.
        threshold: a probability that stays whatever is taught later, or `auto` for the fitted one.
        precision: such as 0.95 or `95%`. It sets the lowest threshold that `truth` shows to give it, with 90%
            confidence, for `label` or else for each label there.
        truth, images: true labels of a random sample, as anything that `laso convert` reads, and their folder.
        forget: images whose answers are withdrawn, for `label` or else for all. One that has gone is named as
            `laso show` lists it.
        remove: takes the label away.
        undo: takes back the last `teach` or `edit`, or the last answer on the page.
    """
    path, store = os.fspath(tagger), store or FeatureStore()
    changes_label = remove or any(value is not None for value in (rename, describe, threshold))
    if any(value is not None for value in (precision, truth, images)):
        if precision is None or truth is None or changes_label or undo or forget is not None:
            raise UserError("Give --precision with --truth, and with no other change.")
        return _check(path, label, checking.target(precision), os.fspath(truth), images, store)
    if undo == (changes_label or forget is not None):
        raise UserError(
            "Give --undo by itself, or any of --rename, --describe, --threshold, --precision, --forget and --remove."
        )
    if changes_label and label is None:
        raise UserError("Say which label to change, with --label.")
    with folder.changing(path) as record:
        before, notes = Tagger.read(record, fitting.backbone_of(record, path), record.labels()), []
        if undo:
            if not (last := record.last_action()):
                raise UserError(f"{path} has nothing to undo.")
            record.undo(last.number)
            notes.append(f"Undid {last.summary}.")
        else:
            chosen = record.labels() if label is None else [records.find(record.labels(), label)]
            action = record.begin(f"editing {listing.some([each.name for each in chosen])}")
            if forget is not None:
                _forget(record, action, chosen, forget, store)
            if changes_label:
                change(record, action, chosen[0], rename, describe, threshold, remove)
        backbone = fitting.backbone_of(record, path)
        fitting.Fitter(backbone, store).refit(record)
        after = Tagger.read(record, backbone, record.labels())
    return dataclasses.replace(after, changes=[*notes, *summary.changes(before, after)])


def change(
    record: Record,
    action: int,
    label: Label,
    rename: str | None = None,
    describe: str | None = None,
    threshold: float | str | None = None,
    remove: bool = False,
) -> None:
    """Checks and records a label's new settings, as `edit` takes them."""
    if rename is not None:
        others = [other for other in record.labels() if other.id != label.id]
        if taken := records.named(others, name := records.label_name(rename)):
            raise UserError(
                f"The tagger has a label {taken.name!r} already. Remove it, or choose another name."
            )
        record.put(action, label.id, name=name)
    if describe is not None:
        record.put(action, label.id, description=records.description(describe))
    if threshold is not None:
        record.put(action, label.id, threshold=None if threshold == AUTO else _probability(threshold))
    if remove:
        record.put(action, label.id, removed=True)


def _check(
    path: str, label: str | None, wanted: float, source: str, images: Path | None, store: FeatureStore
) -> Tagger:
    """The images are scored before the tagger is locked, so the check is of the fit that scored them."""
    opened = folder.load(path)
    opened = opened if label is None else opened.only([label])
    truth = Truth.read(source, None if images is None else os.fspath(images), opened)
    for tags in stream.stream(opened, truth.images, Extractor(opened.backbone, store), stream.note_skipped):
        truth.add(tags)
    if not any(len(truth.scored(name)[0]) for name in truth.labels):
        raise UserError(f"The tagger was taught with all the images of {source}. Give true labels of others.")
    with folder.changing(path) as record:
        action = record.begin(f"the check of {listing.some(truth.labels)}")
        for name in truth.labels:
            checking.conclude_from_table(record, action, opened[name], wanted, *truth.scored(name))
        after = Tagger.read(record, opened.backbone, record.labels())
    checked = {opened[name].label.id for name in truth.labels}
    lines = [checking.describe(each) for each in after.learned if each.label.id in checked]
    return dataclasses.replace(after, changes=list(filter(None, lines)))


def _probability(given: float | str) -> float:
    try:
        if 0 <= (value := float(given)) <= 1:
            return value
    except ValueError:
        pass
    raise UserError(f"{given!r} is no threshold. Give a number from 0 to 1, such as 0.7, or `{AUTO}`.")


def _forget(
    record: Record, action: int, labels: Sequence[Label], images: Images, store: FeatureStore
) -> None:
    standing = {label.id: record.statements(label.id) for label in labels}
    names = {
        d: name for d, name in record.image_names().items() if any(d in each for each in standing.values())
    }
    digests: set[str] = set()
    for given in images if isinstance(images, list | tuple) else [images]:
        path = os.fspath(given) if isinstance(given, str | os.PathLike) else None
        found = set()
        if path is None or os.path.exists(path):
            found = {
                d for d in store.digests(sources.list_images(given)) if isinstance(d, str) and d in names
            }
        if path is not None and not found:  # The file may have gone, or have been edited since.
            end = os.sep + os.path.normpath(path)
            found = {digest for digest, name in names.items() if (os.sep + name).endswith(end)}
            if len({names[digest] for digest in found}) > 1:
                choices = listing.some(sorted(names[digest] for digest in found))
                raise UserError(f"{path} may be any of {choices}. Give more of its path.")
        if not found:
            what = path or "that image"
            raise UserError(f"Nothing was said of {what}. `laso show --label` lists a label's examples.")
        digests |= found
    for label_id, statements in standing.items():
        record.say(
            action, label_id, sorted(digests.intersection(statements)), Answer.WITHDRAWN, Origin.PICKED
        )
