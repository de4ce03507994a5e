"""`laso edit --purge`: rewrites a record's log as its current state, and deletes all that only the history needed."""

import collections
import dataclasses
from collections.abc import Mapping

import numpy as np

from laso_tf.tagger.labels import Annotation, Label
from laso_tf.tagger.record import Record


def purge(record: Record) -> None:
    """Images whose annotations have all gone leave the unlabelled sample too."""
    current = {label: record.annotations(label.id) for label in record.labels()}
    fits = {label: record.fit(label.id) for label in current if label.threshold}
    thresholds = {label: record.threshold(label, fit) for label, fit in fits.items()}
    old_rows = {digest: row for row, digest in enumerate(record.training_sample())}
    annotated = set[str]().union(*current.values())
    names = record.image_names()
    sample = [digest for digest in record.sample() if digest in annotated or digest not in names]
    backbone, name_use, strictness = record.backbone, record.name_use, record.strictness
    language = record.language

    record.clear_log()
    record.set_backbone(backbone)
    record.set_name_use(name_use)
    record.set_strictness(strictness)
    record.set_language(language)
    record.set_sample(sample)
    kept_rows = np.array([old_rows[digest] for digest in record.training_sample()], int)
    for position, label in enumerate(current):
        own = None
        if label in fits:
            scores = fits[label].sample_scores
            own = record.operating_point(thresholds[label], scores[kept_rows] if len(scores) else scores)
        record.restore(dataclasses.replace(label, threshold=own, position=position))
    _annotate_again(record, current, names)
    record.delete_all_but(annotated.union(sample), [label.id for label in current])


def _annotate_again(
    record: Record, current: Mapping[Label, Mapping[str, Annotation]], names: Mapping[str, str]
) -> None:
    """Keeps the order of the actions, which says whether held-out annotations have been released."""
    groups: dict[tuple[Annotation, Label], dict[str, str]] = collections.defaultdict(dict)
    for label, annotations in current.items():
        for digest, annotation in annotations.items():
            groups[annotation, label][digest] = names[digest]
    previous = None
    for annotation, label in sorted(groups, key=lambda group: group[0].action):
        if annotation.action != previous:
            record.begin("a purge", undoable=False)
            previous = annotation.action
        record.annotate(
            label, groups[annotation, label], annotation.answer, annotation.origin, annotation.held_out
        )
