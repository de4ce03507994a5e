"""What `show`, `teach` and `edit` say about a tagger, as text and as JSON."""

import dataclasses
import itertools
from collections.abc import Collection, Iterable
from typing import Any

from laso_tf.backbones.word_lists import ENGLISH, languages
from laso_tf.data import listing
from laso_tf.learning import precision
from laso_tf.learning.annotations import Origin
from laso_tf.learning.sample import MIN_SAMPLE
from laso_tf.tagger import checks
from laso_tf.tagger.labels import Answer
from laso_tf.tagger.prediction import FittedLabel, Predictor
from laso_tf.tagger.record import Record
from laso_tf.text_table import SCREEN_LINES, Table, shortened

_TEXT_COLUMNS = ("label", "one of", "learned as", "understood as", "synonyms", "description")
_WEAK_F1 = 0.5
_MAX_NOTES = 5  # Of one kind, such as groups.
_MAX_CHANGES = 10
_MAX_LABEL_ERRORS = 10
_MAX_LISTED_CHARACTERS = 80


def describe(predictor: Predictor, in_full: bool = False, first: Collection[str] = ()) -> str:
    """Unless it is `in_full`, it fits a screen: of many labels it has those with the ids `first`, and the commonest."""
    fitted = predictor.fitted
    if not fitted:
        return "The tagger has no labels. Add one with `laso teach --name`."
    rows = [_cells(each) for each in fitted]
    header = [column for column in rows[0] if any(row[column] != "-" for row in rows)]
    examples = {digest for id_ in predictor.ids for digest in predictor.overrides.answers[id_]}
    title = f"{listing.counted(len(rows), 'label')} from {listing.counted(len(examples), 'example')}"
    if predictor.unlabelled:
        title += f" and {predictor.unlabelled:,} unlabelled images"
    title += f", on {predictor.backbone.name}"
    if predictor.language != ENGLISH:
        title += f", in {languages()[predictor.language].names[0]}"
    lines = [[row[column] for column in header] for row in rows]
    table = Table(title, header, lines, sum(column in header for column in _TEXT_COLUMNS))
    if not in_full:
        table = table.for_a_screen(
            [(each.label.id in first, each.tagged_share or 0, each.fit.quality.positives) for each in fitted]
        )
    parts = [str(table)]

    def limited(notes: Iterable[str], what: str) -> list[str]:
        return list(notes) if in_full else _first_lines(notes, _MAX_NOTES, f"{what}: `laso show --all`")

    if len(table.lines) < len(rows):
        parts.append(f"Those are {SCREEN_LINES} of {len(rows):,}. `laso show --all` lists all.")
    if "understood as" in header:
        parts.append(
            "understood as: the nearest English words. If they miss your sense, use `laso edit --describe`."
        )
    if "found" in header:
        parts.append("found, false alarms: what the examples would have been given, had each been left out.")
    if "likely F1" in header:
        parts.append(
            "likely F1: an estimate, right about four times in five. `laso tag --truth` measures it."
        )
    if any(each.label.threshold for each in fitted):
        parts.append("* your own threshold. `laso edit --threshold=auto` frees it.")
    parts += limited(map(_describe_group, _groups(predictor)), "groups")
    if predictor.strictness:
        parts.append(f"The strictness is {predictor.strictness:g}. `laso edit --strictness=0` resets it.")
    parts += limited(filter(None, map(checks.describe, fitted)), "checks")
    if empty := [each.label.name for each in fitted if _knows_nothing(each, predictor)]:
        parts.append(f"Nothing is known of {some_names(empty)}, so it tags nothing. Give it examples.")
    if absent := [each.label.name for each in fitted if _was_not_found(each, predictor)]:
        parts.append(
            f"Not found in the unlabelled images: {some_names(absent)}. If it is there, describe it or give examples."
        )
    if weak := [each.label.name for each in fitted if _is_weak(each)]:
        parts.append(
            f"Do not rely on {some_names(weak)} yet. Describe it, add photos that show it large and clear, "
            "or answer questions in `laso label`."
        )
    if predictor.unlabelled < MIN_SAMPLE:
        parts.append(
            f"Give --unlabelled {MIN_SAMPLE} or more of your images: labels and thresholds get better."
        )
    return "\n".join(parts)


def some_names(names: Collection[str]) -> str:
    """As many as fit into a line, and the count of the others."""
    quoted = [repr(shortened(name)) for name in names]
    lengths = itertools.accumulate(len(name) + 2 for name in quoted)
    return listing.some(quoted, max(sum(length <= _MAX_LISTED_CHARACTERS for length in lengths), 1))


def _first_lines(lines: Iterable[str], most: int, what: str) -> list[str]:
    lines = list(lines)
    return lines if len(lines) <= most + 1 else [*lines[:most], f"And {len(lines) - most:,} more {what}."]


def as_json(predictor: Predictor) -> dict[str, Any]:
    def check(fitted: FittedLabel) -> dict[str, Any] | None:
        if not fitted.label.check:
            return None
        fields = ("target", "threshold", "answers", "precision", "recall")
        return {"state": checks.state(fitted)} | {name: getattr(fitted.label.check, name) for name in fields}

    entries = [
        {
            "id": each.label.id,
            "name": each.label.name,
            "learned_as": each.label.text[0],
            "understood_as": list(each.fit.nearest_words),
            "description": each.label.description,
            "synonyms": each.label.synonyms,
            "unexported": each.label.unexported,
            "group": each.label.group if each.fit.is_member else None,
            "threshold": each.threshold,
            "own_threshold": each.label.threshold is not None,
            "would_tag": each.tagged_share,
            "rivals": list(each.fit.rivals),
            "quality": dataclasses.asdict(each.fit.quality),
            "check": check(each),
        }
        for each in predictor.fitted
    ]
    return {
        "backbone": predictor.backbone.name,
        "language": predictor.language,
        "unlabelled": predictor.unlabelled,
        "strictness": predictor.strictness,
        "labels": entries,
        "groups": _groups(predictor),
    }


def _groups(predictor: Predictor) -> list[dict[str, Any]]:
    """`accuracy` is the examples' leave-one-out estimate, with its 95% interval."""
    qualities = {each.label.id: each.fit.quality for each in (*predictor.fitted, *predictor.supporting)}
    found = []
    for name, members in predictor.relations.groups.items():
        validated = [qualities[label.id] for label in members if qualities[label.id].found is not None]
        count = sum(quality.positives for quality in validated)
        right = sum(quality.found or 0 for quality in validated)
        found.append(
            {
                "name": name,
                "labels": [label.name for label in members],
                "or_none": members[0].or_none,
                "examples": count,
                "accuracy": precision.interval(right, count, risk=0.025) if count else None,
            }
        )
    return found


def _describe_group(group: dict[str, Any]) -> str:
    text = f"{group['name']}: an image gets one of {len(group['labels'])} labels{', or none' * group['or_none']}."
    if not group["accuracy"]:
        return text
    accuracy = "{:.0%} ({:.0%} to {:.0%})".format(*group["accuracy"])
    return f"{text} Cross-validated accuracy on its {group['examples']:,} examples: {accuracy}."


def label_errors(record: Record, predictor: Predictor) -> list[dict[str, Any]]:
    images, names = record.image_names(), dict(zip(predictor.ids, predictor.labels, strict=True))
    rows: list[dict[str, Any]] = []
    for each in predictor.fitted:
        answers = predictor.overrides.answers[each.label.id]
        for digest, probability in each.fit.suspects.items():
            if digest not in answers or digest not in images or probability < 0.5:
                continue
            if answers[digest] and each.fit.quality.found is None:  # Too few positives to judge each other.
                continue
            annotation = record.annotations(each.label.id).get(digest)
            if annotation and annotation.origin == Origin.CORRECTED:
                continue
            rows.append(
                {
                    "image": images[digest],
                    "label": each.label.name,
                    "answer": "yes" if answers[digest] else "no",
                    "likelier": names.get(each.fit.confusions.get(digest, "")),
                    "probability": probability,
                }
            )
    return sorted(rows, key=lambda row: -row["probability"])


def label_errors_table(rows: list[dict[str, Any]]) -> str:
    lines = [
        [row["image"], f"{'not ' * (row['answer'] == 'no')}{row['label']}", row["likelier"] or "the opposite"]
        for row in rows[:_MAX_LABEL_ERRORS]
    ]
    title = "Examples whose label is probably wrong"
    if len(rows) > len(lines):
        title += f": the first {len(lines)} of {len(rows):,}, which `laso show --json` lists"
    return str(Table(title, ["image", "given as", "likelier"], lines, keys=3)).rstrip()


def annotations(record: Record, fitted: FittedLabel) -> list[dict[str, Any]]:
    """A label's current annotations, the yeses first."""
    names, order = record.image_names(), list(Answer)
    current = sorted(
        record.annotations(fitted.label.id).items(), key=lambda item: order.index(item[1].answer)
    )
    return [
        {
            "image": names[digest],
            "answer": each.answer.value,
            "origin": each.origin.value,
            "doubted": digest in fitted.fit.suspects,
        }
        for digest, each in current
    ]


def annotations_table(name: str, rows: list[dict[str, Any]]) -> str:
    lines = [
        [row["image"], row["answer"], row["origin"], "doubted" if row["doubted"] else ""] for row in rows
    ]
    table = Table(f"Annotations of {name!r}", ["image", "answer", "origin", ""], lines, keys=4)
    return str(table) or "It has no examples."


def changes(before: Predictor, after: Predictor) -> list[str]:
    """A line for each label that differs, and for the unlabelled images. Many plain changes share one line."""
    old = dict(zip(before.ids, before.fitted, strict=True))
    kept = set(after.ids)
    lines = []
    if removed := [each.label.name for id_, each in old.items() if id_ not in kept]:
        lines.append(f"Removed {some_names(removed)}.")
    if added := [each.label.name for each in after.fitted if each.label.id not in old]:
        lines.append(f"Added {some_names(added)}.")
    notable, plain = [], {}
    for now in after.fitted:
        if not (was := old.get(now.label.id)):
            continue
        old_facts, new_facts = _facts(was, before), _facts(now, after)
        found = [
            f"{what} {old_facts[what]} → {new}" for what, new in new_facts.items() if new != old_facts[what]
        ]
        if found or was.fit.key != now.fit.key:
            line = " ".join(
                [f"{now.label.name!r}: {', '.join(found) or 'learned again'}.", *remarks(was, now)]
            )
            is_edited = dataclasses.replace(was.label, language=now.label.language) != now.label
            if is_edited or threshold_remarks(was, now):
                notable.append(line)
            else:
                plain[now.label.name] = line
        elif was.label.check != now.label.check:
            notable.append(checks.describe(now) or f"{now.label.name!r} has no check any more.")
    room = max(_MAX_CHANGES - len(notable), 0)
    lines += _first_lines(notable, _MAX_CHANGES, "labels have changed") + list(plain.values())[:room]
    if unlisted := list(plain)[room:]:
        lines.append(f"Learned again too: {some_names(unlisted)}.")
    groups_before, groups_now = (
        {group["name"]: group for group in _groups(each)} for each in (before, after)
    )
    regrouped = [
        _describe_group(group) for name, group in groups_now.items() if group != groups_before.get(name)
    ]
    regrouped += [f"{name} is no longer a group." for name in groups_before if name not in groups_now]
    lines += _first_lines(regrouped, _MAX_NOTES, "groups have changed")
    if before.fitted and before.language != after.language:
        lines.append(f"Language of all labels: {before.language} → {after.language}.")
    if before.strictness != after.strictness:
        lines.append(f"Strictness: {before.strictness:g} → {after.strictness:g}.")
    if before.fitted and before.unlabelled != after.unlabelled:
        lines.append(f"Unlabelled images: {before.unlabelled:,} → {after.unlabelled:,}.")
    return lines or ["Nothing changed."]


def taught_ids(before: Predictor, after: Predictor) -> set[str]:
    """Of the labels that are new, or whose settings or answers differ."""
    old = {each.label.id: each.label for each in before.fitted}
    return {
        id_
        for id_, each in zip(after.ids, after.fitted, strict=True)
        if old.get(id_) != each.label or before.overrides.answers[id_] != after.overrides.answers[id_]
    }


def remarks(was: FittedLabel, now: FittedLabel) -> list[str]:
    """What a person might not expect of a change to a label."""
    found = []
    is_refitted = was.fit.key != now.fit.key
    if was.label.name != now.label.name and now.label.meaning == was.label.text[0]:
        found.append(
            f"It still means {now.label.meaning!r}; `laso edit --relearn` learns it from the new name."
        )
    elif was.label.text[0] != now.label.text[0] and is_refitted:
        found.append(f"It is now learned from the words {now.label.text[0]!r}, so its tags may differ.")
    if new_rivals := [repr(words) for words in now.fit.rivals if words not in was.fit.rivals]:
        found.append(f"It now competes with {listing.some(new_rivals)}.")
    return found + threshold_remarks(was, now)


def threshold_remarks(was: FittedLabel, now: FittedLabel) -> list[str]:
    """What a change has done to a label's own threshold, and to its check."""
    found = []
    if was.fit.key != now.fit.key and now.label.threshold and was.label.threshold == now.label.threshold:
        if not now.label.threshold.tagged:
            found.append(
                "Your threshold keeps its value, but the scores have changed, so it may tag other images."
            )
        elif was.threshold != now.threshold:
            found.append(
                "Your threshold has moved with the scores, so that it tags as many images as before."
            )
    if checks.holding(was) and not checks.holding(now):
        found.append("Its precision check is out of date.")
    return found


def cautions(record: Record, reads_names: bool) -> list[str]:
    """What a lesson could not use."""
    notes = []
    if not reads_names and record.name_use != "ignore":
        notes.append(
            f"{record.backbone.name} has no text tower, so it learns from examples alone. For names to count, "
            "move the tagger with --backbone=siglip2_base."
        )
    answered = {digest for label in record.labels() for digest in record.explicit_answers(label.id)}
    if lacking := answered.difference(record.embedded(record.backbone.features_key)):
        notes.append(
            f"The answers on {len(lacking):,} image(s) are kept, but teach nothing until those images are "
            "given again, as --unlabelled."
        )
    return notes


def _facts(fitted: FittedLabel, predictor: Predictor) -> dict[str, str]:
    answers = predictor.overrides.answers[fitted.label.id]
    yeses = sum(answers.values())
    return {
        "name": repr(fitted.label.name),
        "description": repr(fitted.label.description),
        "synonyms": ", ".join(fitted.label.synonyms) or "none",
        "unexported": ", ".join(fitted.label.unexported) or "none",
        "understood as": ", ".join(fitted.fit.nearest_words) or "unknown",
        "yes": str(yeses),
        "no": str(max(fitted.fit.quality.negatives, len(answers) - yeses)),
        "threshold": _threshold(fitted),
        "would tag": _share(fitted),
    }


def _cells(fitted: FittedLabel) -> dict[str, str]:
    quality = fitted.fit.quality
    trust, f1 = quality.name_trust, quality.f1_range
    has_false_alarms = quality.false_alarms is not None and quality.negatives
    return {
        "label": fitted.label.name,
        "one of": fitted.label.group if fitted.fit.is_member else "-",
        "learned as": fitted.label.meaning or "-",
        "understood as": ", ".join(fitted.fit.nearest_words) or "-",
        "synonyms": ", ".join(fitted.label.synonyms) or "-",
        "description": fitted.label.description or "-",
        "yes": str(quality.positives),
        "no": str(quality.negatives),
        "found": "-" if quality.found is None else f"{quality.found}/{quality.positives}",
        "false alarms": f"{quality.false_alarms}/{quality.negatives}" if has_false_alarms else "-",
        "likely F1": "-" if f1 is None else f"{f1[0]:.2f} to {f1[1]:.2f}",
        "would tag": _share(fitted),
        "name": "-" if trust is None else "used" if trust > 0.7 else "partly" if trust > 0.2 else "unused",
        "threshold": _threshold(fitted),
    }


def _knows_nothing(fitted: FittedLabel, predictor: Predictor) -> bool:
    quality = fitted.fit.quality
    is_empty = fitted.fit.classifier.is_empty or (quality.name_trust is None and not quality.positives)
    return is_empty and fitted.label.id not in predictor.relations.descendants


def _was_not_found(fitted: FittedLabel, predictor: Predictor) -> bool:
    """Whether it is known by its name alone, and no unlabelled image would get it."""
    is_unseen = fitted.tagged_share == 0 and not fitted.fit.quality.positives
    return is_unseen and not (
        _knows_nothing(fitted, predictor) or fitted.label.id in predictor.relations.descendants
    )


def _is_weak(fitted: FittedLabel) -> bool:
    f1 = fitted.fit.quality.f1_range
    return f1 is not None and f1[1] < _WEAK_F1


def _share(fitted: FittedLabel) -> str:
    return "-" if fitted.tagged_share is None else f"{fitted.tagged_share:.1%}"


def _threshold(fitted: FittedLabel) -> str:
    """Near 0 and 1, two decimals would hide a change. A group's best label needs no threshold."""
    if fitted.fit.is_member and not fitted.label.threshold:
        return "-"
    digits = 2 if 0.01 <= fitted.threshold <= 0.99 or fitted.threshold in (0, 1) else 4
    return f"{fitted.threshold:.{digits}f}" + ("*" if fitted.label.threshold else "")
