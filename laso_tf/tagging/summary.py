"""What `teach` prints about a tagger."""

from laso_tf.learning.teaching import ENOUGH_TO_CHECK, Quality
from laso_tf.table import Table
from laso_tf.tagging.tagger import Tagger

_HEADER = [
    "label",
    "examples",
    "negatives",
    "found",
    "false alarms",
    "expected F1",
    "would tag",
    "name",
    "threshold",
]


def describe(tagger: Tagger) -> str:
    qualities = tagger.taught.qualities
    rows = zip(tagger.labels, qualities, tagger.thresholds, strict=True)
    lines = [[label, *_cells(quality), f"{threshold:.2f}"] for label, quality, threshold in rows]
    shown = [column for column in range(len(_HEADER)) if any(line[column] != "-" for line in lines)]
    title = f"{len(tagger.labels)} label(s) from {len(tagger.examples.images):,} example(s)"
    if tagger.background:
        title += f" and {len(tagger.background.vectors):,} unlabelled images"
    parts = [str(Table(title, [_HEADER[c] for c in shown], [[line[c] for c in shown] for line in lines]))]
    if any(quality.found is not None for quality in qualities):
        parts.append("found, false alarms: each example was held out in turn, and tagged by the rest.")
    if any(quality.f1 is not None for quality in qualities):
        parts.append("expected F1: a rough guess, often 0.1 to 0.2 off. `laso tag --truth` measures it.")
    if any(quality.found is None for quality in qualities):
        parts.append(f"A label with fewer than {ENOUGH_TO_CHECK} examples cannot be checked.")
    if weak := [
        repr(label) for label, quality in zip(tagger.labels, qualities, strict=True) if _is_weak(quality)
    ]:
        parts.append(
            f"Do not rely on {', '.join(weak)} yet: it got most examples or most negatives wrong. "
            "Add photos that show it large and clear, or answer questions in `laso label`. "
            "If the name says it plainly, try --names=trust."
        )
    if not tagger.background:
        parts.append("Give --unlabelled a folder of your images: labels and thresholds get much better.")
    return "\n".join(parts)


def _is_weak(quality: Quality) -> bool:
    """A detector that fails on its own examples also mistakes how common the label is, and so overrates its F1."""
    if quality.found is None:
        return False
    return 2 * quality.found < quality.positives or 2 * (quality.false_alarms or 0) > quality.negatives


def _cells(quality: Quality) -> list[str]:
    trust = quality.name_trust
    return [
        str(quality.positives),
        str(quality.negatives),
        "-" if quality.found is None else f"{quality.found}/{quality.positives}",
        "-"
        if quality.found is None or not quality.negatives
        else f"{quality.false_alarms}/{quality.negatives}",
        "-" if quality.f1 is None else "low" if _is_weak(quality) else f"{quality.f1:.1f}",
        "-" if quality.share is None else f"{quality.share:.1%}",
        "-" if trust is None else "used" if trust > 0.7 else "partly" if trust > 0.2 else "unused",
    ]
