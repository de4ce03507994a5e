"""What `show`, `teach` and `edit` say about a tagger."""

import os

from laso_tf.data import listing
from laso_tf.data.sources import Path
from laso_tf.learning import constants
from laso_tf.table import Table
from laso_tf.tagging import checking, folder
from laso_tf.tagging.record import Answer, Record
from laso_tf.tagging.tagger import Learned, Tagger

_HEADER = [
    "label",
    "description",
    "yes",
    "no",
    "found",
    "false alarms",
    "likely F1",
    "would tag",
    "name",
    "threshold",
]
_WEAK = 0.5


def show(tagger: Tagger | Path, label: str | None = None) -> str:
    """A table of the tagger's labels and their quality; with a label and a folder, its examples too."""
    if isinstance(tagger, Tagger):
        return describe(tagger if label is None else tagger.only([label]))
    path = os.fspath(tagger)
    with folder.reading(path) as record:
        opened = folder.snapshot(record, path)
        if label is None:
            return describe(opened)
        return f"{describe(opened.only([label]))}\n\n{_examples(record, opened[label])}"


def describe(tagger: Tagger) -> str:
    if not tagger.learned:
        return "The tagger has no labels. Add one with `laso teach --name`."
    lines = [_cells(each) for each in tagger.learned]
    shown = [column for column in range(len(_HEADER)) if any(line[column] != "-" for line in lines)]
    examples = {digest for label in tagger.ids for digest in tagger.words[label]}
    title = f"{len(lines)} label(s) from {len(examples):,} example(s)"
    title += f" and {tagger.unlabelled:,} unlabelled images" if tagger.unlabelled else ""
    header, lines = [_HEADER[c] for c in shown], [[line[c] for c in shown] for line in lines]
    parts = [str(Table(f"{title}, on {tagger.backbone.name}", header, lines, 1 + ("description" in header)))]
    if "found" in header:
        parts.append("found, false alarms: what the examples would have been given, had each been left out.")
    if "likely F1" in header:
        parts.append(
            "likely F1: an estimate, right about four times in five. `laso tag --truth` measures it."
        )
    if any(each.label.threshold is not None for each in tagger.learned):
        parts.append("* your own threshold. `laso edit --threshold=auto` frees it.")
    parts += filter(None, map(checking.describe, tagger.learned))
    if blank := [repr(each.label.name) for each in tagger.learned if not len(each.detector.vector)]:
        parts.append(f"Nothing is known of {listing.some(blank)}, so it tags nothing. Give it examples.")
    if weak := [
        repr(each.label.name) for each in tagger.learned if each.quality.f1 and each.quality.f1[1] < _WEAK
    ]:
        parts.append(
            f"Do not rely on {listing.some(weak)} yet. Describe it, add photos that show it large and clear, "
            "or answer questions in `laso label`."
        )
    if tagger.unlabelled < constants.MIN_SAMPLE:
        parts.append(
            f"Give --unlabelled {constants.MIN_SAMPLE} or more of your images: labels and thresholds get better."
        )
    return "\n".join(parts)


def changes(before: Tagger, after: Tagger) -> list[str]:
    """A line for each label that differs, and for the unlabelled images."""
    old = dict(zip(before.ids, before.learned, strict=True))
    lines = [f"Removed {each.label.name!r}." for id_, each in old.items() if id_ not in after.ids]
    if new := [repr(each.label.name) for each in after.learned if each.label.id not in old]:
        lines.append(f"Added {listing.some(new, 20)}.")
    for now in after.learned:
        if (was := old.get(now.label.id)) and (differences := _differences(was, now, before, after)):
            lines.append(f"{now.label.name!r}: {', '.join(differences)}.")
    if before.learned and before.unlabelled != after.unlabelled:
        lines.append(f"Unlabelled images: {before.unlabelled:,} → {after.unlabelled:,}.")
    return lines or ["Nothing changed."]


def cautions(record: Record, tagger: Tagger, reads_names: bool) -> list[str]:
    """What a lesson could not use."""
    notes, featured = [], record.featured(tagger.backbone.identity)
    if not reads_names and record.setting("names") != "ignore":
        notes.append(
            f"Names do not count yet: {tagger.backbone.name} learns them from --unlabelled images. "
            "Give those, or move the tagger with --backbone=siglip2_base."
        )
    if lacking := {digest for words in tagger.words.values() for digest in words} - featured:
        notes.append(
            f"The answers on {len(lacking):,} image(s) are kept, but teach nothing until those images are "
            "given again, as --unlabelled."
        )
    return notes


def _differences(was: Learned, now: Learned, before: Tagger, after: Tagger) -> list[str]:
    def facts(learned: Learned, tagger: Tagger) -> dict[str, str]:
        yeses = sum(tagger.words[learned.label.id].values())
        return {
            "name": repr(learned.label.name),
            "description": repr(learned.label.description),
            "yes": str(yeses),
            "no": str(max(learned.quality.noes, len(tagger.words[learned.label.id]) - yeses)),
            "threshold": _threshold(learned),
            "would tag": _share(learned),
        }

    old, new = facts(was, before), facts(now, after)
    found = [f"{what} {old[what]} → {new[what]}" for what in old if old[what] != new[what]]
    return found or (["learned again"] if was.inputs != now.inputs else [])


def _cells(learned: Learned) -> list[str]:
    quality, trust = learned.quality, learned.quality.name_trust
    return [
        learned.label.name,
        learned.label.description or "-",
        str(quality.yeses),
        str(quality.noes),
        "-" if quality.found is None else f"{quality.found}/{quality.yeses}",
        "-" if quality.false_alarms is None or not quality.noes else f"{quality.false_alarms}/{quality.noes}",
        "-" if quality.f1 is None else f"{quality.f1[0]:.2f} to {quality.f1[1]:.2f}",
        _share(learned),
        "-" if trust is None else "used" if trust > 0.7 else "partly" if trust > 0.2 else "unused",
        _threshold(learned),
    ]


def _share(learned: Learned) -> str:
    return "-" if learned.share is None else f"{learned.share:.1%}"


def _threshold(learned: Learned) -> str:
    return f"{learned.threshold:.2f}" + ("" if learned.label.threshold is None else "*")


def _examples(record: Record, learned: Learned) -> str:
    names, order = record.image_names(), list(Answer)
    statements = sorted(
        record.statements(learned.label.id).items(), key=lambda item: order.index(item[1].answer)
    )
    lines = [
        [names[digest], statement.answer, statement.origin, "doubted" if digest in learned.doubts else ""]
        for digest, statement in statements
    ]
    title = f"What was said of {learned.label.name!r}"
    return str(Table(title, ["image", "answer", "origin", ""], lines, keys=4)) or "It has no examples."
