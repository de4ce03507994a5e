"""Edits of a label, which `Tagger` and the page share."""

import os
from collections.abc import Sequence

from laso_tf import paths
from laso_tf.data import listing, sources
from laso_tf.data.sources import Images
from laso_tf.embeddings.store import FeatureStore
from laso_tf.errors import UserError
from laso_tf.learning.annotations import Origin
from laso_tf.tagger import teaching
from laso_tf.tagger.labels import Answer, Label, clean_name, folded
from laso_tf.tagger.record import Record

AUTO = "auto"


def change(
    record: Record,
    label: Label,
    rename: str | None = None,
    relearn: bool | None = None,
    describe: str | None = None,
    threshold: float | str | None = None,
    remove: bool = False,
    synonyms: str | Sequence[str] | None = None,
) -> None:
    """Records a label's new settings, as `Tagger.edit` takes them."""
    if rename is not None or relearn is not None:
        record.rename(label, label.name if rename is None else rename, relearn)
    if describe is not None:
        record.describe(label, describe)
    if synonyms is not None:
        record.set_synonyms(label, [synonyms] if isinstance(synonyms, str) else synonyms)
    if threshold is not None:
        record.set_threshold(label, _parse_threshold(threshold))
    if remove:
        record.remove(label)


def change_group(record: Record, name: str, rename: str | None, or_none: bool | None, remove: bool) -> None:
    """Removing a group frees its labels."""
    groups = record.relations().groups
    if not (members := next((each for key, each in groups.items() if folded(key) == folded(name)), None)):
        raise UserError(
            f"The tagger has no group {name!r}. Its groups are: {listing.some(list(groups)) or 'none'}."
        )
    if rename is not None and folded(rename) != folded(name) and folded(rename) in map(folded, groups):
        raise UserError(f"The tagger has a group {rename!r} already. Choose another name.")
    or_none = members[0].or_none if or_none is None else or_none
    if rename is not None or remove:
        record.set_group(members, "")
    if not remove:
        record.set_group(members, members[0].group if rename is None else clean_name(rename), or_none)


def _parse_threshold(given: float | str) -> float | None:
    """None for `auto`."""
    try:
        return None if given == AUTO else float(given)
    except ValueError:
        raise UserError(
            f"{given!r} is no threshold. Give a number from 0 to 1, such as 0.7, or `{AUTO}`."
        ) from None


def forget(record: Record, labels: Sequence[Label], images: Images, store: FeatureStore) -> None:
    """Withdraws these labels' annotations of the images. One that has gone is found by its recorded name."""
    digests: set[str] = set()
    for given in images if isinstance(images, list | tuple) else [images]:
        digests |= _annotated_among(record, labels, given, store)
    for label in labels:
        annotated = sorted(digests.intersection(record.annotations(label.id)))
        record.annotate(label, dict.fromkeys(annotated, ""), Answer.WITHDRAWN, Origin.PICKED)


def _annotated_among(record: Record, labels: Sequence[Label], given: Images, store: FeatureStore) -> set[str]:
    path = paths.expanded(given) if isinstance(given, str | os.PathLike) else None
    listed = sources.list_images(given) if path is None or os.path.exists(path) else []
    pairs = zip(listed, store.digests(listed), strict=True)
    images = [image.known_as(digest) for image, digest in pairs if isinstance(digest, str)]
    teaching.recognise(record, images, None)
    annotated = set[str]().union(*(record.annotations(label.id) for label in labels))
    found = annotated.intersection(image.digest for image in images)
    if path is not None and not found:  # The file may have gone, or have been edited since.
        names, ending = record.image_names(), os.sep + os.path.normpath(path)
        found = {digest for digest in annotated if (os.sep + names[digest]).endswith(ending)}
        if len(choices := sorted({names[digest] for digest in found})) > 1:
            raise UserError(f"{path} may be any of {listing.some(choices)}. Give more of its path.")
    if not found:
        raise UserError(
            f"Nothing was said of {path or 'that image'}. `laso show --label` lists a label's examples."
        )
    return found


def clear(record: Record, keep: Sequence[Label]) -> None:
    """Removes all labels but these, and withdraws the annotations, thresholds and checks of these."""
    kept = {label.id for label in keep}
    for label in record.labels():
        if label.id not in kept:
            record.remove(label)
            continue
        record.annotate(
            label, dict.fromkeys(record.annotations(label.id), ""), Answer.WITHDRAWN, Origin.PICKED
        )
        record.set_threshold(label, None)
        if label.check:
            record.set_check(label, None)
