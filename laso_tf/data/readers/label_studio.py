"""Label Studio's JSON: a list of tasks, each with an image and its annotations or predictions."""

import collections
from collections.abc import Sequence
from typing import Any

from laso_tf.data import listing
from laso_tf.data.locator import looks_like_image
from laso_tf.data.readers.annotations import Annotations, Entry, Source, questions_among, scalar, yes_or_no
from laso_tf.data.readers.document import Document

SUFFIXES: tuple[str, ...] = (".json",)

Answer = set[tuple[str, str]]  # What one person chose for a task, each after its `Choices` tag's name or "".


def recognises(file: Document, source: Source) -> bool:
    first = next(iter(_tasks(file)), None)
    return (
        isinstance(first, dict)
        and isinstance(first.get("data"), dict)
        and not first.keys().isdisjoint(["annotations", "completions", "predictions"])
    )


def read(files: Sequence[Document], source: Source) -> Annotations:
    annotations = Annotations("Label Studio JSON")
    given: list[tuple[Entry, list[Answer]]] = []
    for file in files:
        try:
            given += _read_file(file, source)
        except (KeyError, TypeError, AttributeError, IndexError) as error:
            raise file.error(f"not a list of Label Studio tasks ({error!r}). Export it as JSON.") from error
    choices = collections.defaultdict(set)
    for control, choice in (pair for _, answers in given for answer in answers for pair in answer):
        choices[control].add(choice)
    questions = sorted(filter(None, questions_among(choices)))
    if questions:
        source.note(f"Yes-or-no questions are labels of their own name: {listing.some(questions)}.")
    for entry, answers in given:
        entry.is_list = bool(answers) and (not questions or len(questions) < len(choices))
        _fill(entry, answers, questions, source)
        annotations.entries.append(entry)
    return annotations


def labels_in(value: dict[str, Any]) -> list[str]:
    """The labels of one result: choices, a taxonomy's leaves, or the labels of a region of any shape."""
    labels = [path[-1] for path in value.get("taxonomy") or ()]
    is_region = "x" in value or "points" in value  # Choices on a region are its attributes.
    for key, names in value.items():
        if key.endswith("labels") or (key == "choices" and not is_region):
            labels += names if isinstance(names, list) else [names]
    return [scalar(label) for label in labels]


def _tasks(file: Document) -> list[Any]:
    return file.json if isinstance(file.json, list) else [file.json]


def _read_file(file: Document, source: Source) -> list[tuple[Entry, list[Answer]]]:
    tasks = _tasks(file)
    answers = [
        [a for a in task.get("annotations") or task.get("completions") or () if not a.get("was_cancelled")]
        for task in tasks
    ]
    if not any(answers):
        answers = [(task.get("predictions") or [])[-1:] for task in tasks]
        source.note(f"{file.name} has no annotations, so each task's last prediction gives its labels.")
    entries = []
    for number, (task, given) in enumerate(zip(tasks, answers, strict=True), 1):
        names = _image_names(task["data"], source)
        if not names:
            raise file.error(f"task {number} names no image in its `data`. Export an image project.")
        entry = Entry(names, file, id=None if task.get("id") is None else scalar(task["id"]))
        entries.append((entry, [_answer(annotation.get("result") or ()) for annotation in given]))
    return entries


def _answer(results: Sequence[dict[str, Any]]) -> Answer:
    return {
        (scalar(result.get("from_name", "")) if "choices" in result["value"] else "", label)
        for result in results
        for label in labels_in(result.get("value", {}))
    }


def _fill(entry: Entry, answers: Sequence[Answer], questions: Sequence[str], source: Source) -> None:
    if not answers:
        source.note("Tasks that were skipped or not yet annotated have all their labels unknown.")
        return
    votes = [{choice for control, choice in answer if control not in questions} for answer in answers]
    entry.present = tuple(set.intersection(*votes))
    entry.unknown = disputed = [*set.union(*votes).difference(entry.present)]
    for question in questions:
        replies = {
            yes_or_no(choice) for answer in answers for control, choice in answer if control == question
        }
        disputed = disputed + [question] * (len(replies) > 1)
        entry.answer({question: replies.pop() if len(replies) == 1 else None})
    if disputed:
        source.note("A label on which a task's annotations disagree is unknown for that image.")


def _image_names(data: dict[str, Any], source: Source) -> list[str]:
    """Projects name their image field freely, and keep other addresses and text beside it."""
    texts = {key.lower(): value.strip() for key, value in data.items() if isinstance(value, str)}
    if texts.get("image", "").startswith("data:") and "video" in texts:  # As `laso tag` shows a clip.
        return [texts["video"]]
    usual = [texts[key] for key in ("image", "img", "image_url") if texts.get(key)]
    return (
        usual
        or list(filter(looks_like_image, texts.values()))
        or list(filter(source.images.holds, texts.values()))
        or [text for text in texts.values() if "://" in text]
    )
