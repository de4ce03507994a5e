"""Scores a tagger against true labels, on the images that it was not taught with."""

import collections
import dataclasses
from collections.abc import Sequence
from typing import Any

import numpy as np

from laso_tf.data import sources
from laso_tf.data.dataset import is_dataset
from laso_tf.data.labels import PRESENT, UNKNOWN
from laso_tf.data.listing import some
from laso_tf.data.options import ReadOptions
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError
from laso_tf.evaluation.precision import Counts, average_precision
from laso_tf.learning import precision
from laso_tf.tagger.labels import Label, folded
from laso_tf.tagger.prediction import Predictor, Tags
from laso_tf.tagger.relations import path_of
from laso_tf.text_table import Table

_RISK = 0.025  # At each end of an interval.
_DRAWS = 400
_DRAWS_AT_ONCE = 50
_MAX_MATRIX = 20
_MAX_CONFUSIONS = 15
_METRICS = {"ap": "AP", "precision": "precision", "recall": "recall", "f1": "F1"}


@dataclasses.dataclass
class Truth:
    """The tagger's labels that the annotations have too, and their values for each image, by digest."""

    labels: list[str]
    values: dict[str | None, np.ndarray]
    images: list[ImageRef]
    groups: dict[str, list[str]]
    _predictions: dict[str | None, tuple[list[float], list[bool]]] = dataclasses.field(default_factory=dict)
    _tags: dict[str | None, list[str]] = dataclasses.field(default_factory=dict)

    @classmethod
    def read(cls, path: str, predictor: Predictor, options: ReadOptions) -> "Truth":
        """A label is found by its name in any case, by a synonym, or by the last part of its path.

        A true child is a true parent.
        """
        images = None if is_dataset(path) else options.images
        known = tuple(predictor.labels)
        options = dataclasses.replace(options, images=images, skip_bad_images=True, known_labels=known)
        try:
            names, split = sources.read_examples(path, options)
        except UserError as error:
            if "--format" in str(error):
                raise UserError(
                    f"{error}\nThat flag is `laso convert`'s: give its dataset as --truth."
                ) from error
            raise
        columns = _columns(names, predictor)
        labels = [label for label in predictor.labels if columns[label]]
        if not labels:
            raise UserError(
                f"{path} has none of the tagger's labels ({some(predictor.labels)}). Check their spelling."
            )
        rows = np.column_stack([split.labels[:, columns[label]].max(axis=1) for label in labels])
        values = {image.digest: row for image, row in zip(split.images, rows, strict=True)}
        groups = {
            name: [label.name for label in members if label.name in predictor.labels]
            for name, members in predictor.relations.groups.items()
        }
        return cls(labels, values, list(split.images), groups)

    def add(self, tags: Tags) -> None:
        if tags.source.digest in self.values and not (tags.error or tags.is_annotated):
            self._tags[tags.source.digest] = tags.labels
            scores = [tags.scores[label] for label in self.labels]
            self._predictions[tags.source.digest] = scores, [label in tags.labels for label in self.labels]

    def scored(self, label: str) -> tuple[np.ndarray, np.ndarray]:
        """The probability of each image whose true label is known, and whether it has the label."""
        column = self.labels.index(label)
        scores = np.array([scores[column] for scores, _ in self._predictions.values()], float)
        truth = np.array([self.values[digest][column] for digest in self._predictions], int)
        return scores[truth != UNKNOWN], truth[truth != UNKNOWN] == PRESENT

    def metrics(self) -> dict[str, Any]:
        """For JSON. Each metric has a `value` from 0 to 1 and a 95% `interval`, either of which may be null."""
        if not self._predictions:
            return {"images": 0, "labels": [], "mean": None, "groups": []}
        truth = np.array([self.values[digest] for digest in self._predictions])
        scores, tagged = (np.array(part) for part in zip(*self._predictions.values(), strict=True))
        counts = Counts.of(tagged, truth)
        values = np.column_stack(
            [average_precision(scores, truth), counts.precision, counts.recall, counts.f1]
        )
        draws = _bootstrap(scores, tagged, truth)
        entries = []
        for column, label in enumerate(self.labels):
            right, given, present = (int(n[column]) for n in (counts.right, counts.tagged, counts.present))
            jaccard = _exact_interval(right, given + present - right)
            intervals = [
                _quantiles(draws[column, 0]),
                _exact_interval(right, given),
                _exact_interval(right, present),
                jaccard and [2 * end / (1 + end) for end in jaccard],  # F1 rises with the Jaccard index.
            ]
            entries.append(
                {"name": label, "true": present, "tagged": given} | _named(values[column], intervals)
            )
        mean = None
        if (occurs := counts.present > 0).any():
            intervals = [_quantiles(each) for each in draws[occurs].mean(axis=0)]
            mean = _named(np.nan_to_num(values[occurs]).mean(axis=0), intervals)
        return {"images": len(truth), "labels": entries, "mean": mean, "groups": self._group_metrics()}

    def _group_metrics(self) -> list[dict[str, Any]]:
        """Over the images whose true class is known. `confusion[true][tagged]` has a last row and column for none."""
        found = []
        for name, members in self.groups.items():
            known = [
                (members.index(label), column) for column, label in enumerate(self.labels) if label in members
            ]
            confusion = np.zeros((len(members) + 1,) * 2, int)
            for digest, tags in self._tags.items() if known else ():
                values = [(member, self.values[digest][column]) for member, column in known]
                true = [member for member, value in values if value == PRESENT]
                if len(true) == 1 or (not true and all(value != UNKNOWN for _, value in values)):
                    tagged = next((members.index(label) for label in tags if label in members), -1)
                    confusion[true[0] if true else -1, tagged] += 1
            if count := int(confusion.sum()):
                right = int(np.trace(confusion))
                accuracy = {"value": right / count, "interval": _exact_interval(right, count)}
                found.append(
                    {
                        "name": name,
                        "images": count,
                        "accuracy": accuracy,
                        "labels": members,
                        "confusion": confusion.tolist(),
                    }
                )
        return found

    def report(self) -> str:
        metrics = self.metrics()
        if not metrics["images"]:
            return (
                "No tagged image has true labels, apart from the tagger's own examples, so nothing is scored."
            )
        entries = metrics["labels"]
        lines = [
            [each["name"], str(each["true"]), *(_percent(**each[key]) for key in _METRICS)]
            for each in entries
        ]
        title = (
            f"Against the true labels of {metrics['images']:,} images, the tagger's own examples left out "
            "(%, with 95% intervals)"
        )
        table = Table(title, ["label", "true", *_METRICS.values()], lines)
        table = table.for_a_screen([each["true"] for each in entries])
        notes = []
        if len(table.lines) < len(lines):
            notes.append(
                f"Those are the commonest of {len(lines):,} labels, and the mean of all. --json has each."
            )
        if sum(each["true"] > 0 for each in entries) > 1:
            table.lines.append(["mean", "", *(_percent(**metrics["mean"][key]) for key in _METRICS)])
        return "\n".join([str(table), *notes, *map(_confusion_table, metrics["groups"])])


def _columns(names: Sequence[str], predictor: Predictor) -> dict[str, list[int]]:
    """By label, the columns of the annotations that say it is present."""
    by_name: dict[str, list[int]] = {}
    for column, name in enumerate(names):
        by_name.setdefault(folded(name), []).append(column)
    labels = [each.label for each in (*predictor.fitted, *predictor.supporting)]
    leaves = collections.Counter(path_of(label.name)[-1:] for label in labels)

    def own(label: Label) -> list[int]:
        leaf = path_of(label.name)[-1:]
        spellings = {*map(folded, (label.name, *label.synonyms)), *(leaf if leaves[leaf] == 1 else ())}
        return [column for spelling in spellings for column in by_name.get(spelling, ())]

    below = predictor.relations.descendants
    return {
        label.name: [c for each in (label, *below.get(label.id, ())) for c in own(each)] for label in labels
    }


def _confusion_table(group: dict[str, Any]) -> str:
    """The whole matrix while it fits a screen, and otherwise its largest cells off the diagonal."""
    names, confusion = [*group["labels"], "(none)"], np.array(group["confusion"])
    title = f"{group['name']}: accuracy {_percent(**group['accuracy'])} on {group['images']:,} images."
    if len(group["labels"]) <= _MAX_MATRIX:
        lines = [
            [f"{row + 1} {name}", *(str(count or ".") for count in confusion[row])]
            for row, name in enumerate(names)
        ]
        header = ["", *(str(number) for number in range(1, len(names) + 1))]
        return str(Table(f"{title} Rows are true classes, and columns tags.", header, lines))
    errors = confusion - np.diag(confusion.diagonal())
    worst = zip(
        *np.unravel_index(np.argsort(-errors, axis=None, kind="stable")[:_MAX_CONFUSIONS], errors.shape),
        strict=True,
    )
    lines = [
        [names[true], names[tagged], str(errors[true, tagged])]
        for true, tagged in worst
        if errors[true, tagged]
    ]
    heading = f"{title} Its commonest confusions; --json has the whole matrix."
    return str(Table(heading, ["true", "tagged", "images"], lines, keys=2)) or title


def _named(values: np.ndarray, intervals: list[list[float] | None]) -> dict[str, Any]:
    return {
        key: {"value": None if np.isnan(value) else float(value), "interval": interval}
        for key, value, interval in zip(_METRICS, values, intervals, strict=True)
    }


def _bootstrap(scores: np.ndarray, tagged: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(labels, 4, draws): AP, precision, recall and F1 under random weights of the images (a Bayesian bootstrap)."""
    rng = np.random.default_rng(0)
    present = truth == PRESENT
    masks = [mask.T.astype(np.float32) for mask in (tagged & present, tagged & (truth != UNKNOWN), present)]
    parts = []
    for _ in range(_DRAWS // _DRAWS_AT_ONCE):
        weights = rng.standard_exponential((len(truth), _DRAWS_AT_ONCE), np.float32)
        right, given, true = (mask @ weights for mask in masks)
        shares = [right / np.maximum(count, 1e-9) for count in (given, true, (given + true) / 2)]
        parts.append(np.stack([average_precision(scores, truth, weights), *shares], axis=1))
    return np.concatenate(parts, axis=2)


def _quantiles(draws: np.ndarray) -> list[float] | None:
    """None if the draws cannot vary, as when a few positives are all ranked first."""
    return np.quantile(draws, [_RISK, 1 - _RISK]).tolist() if np.ptp(draws) > 1e-4 else None


def _exact_interval(right: int, count: int) -> list[float] | None:
    """Clopper and Pearson's. A bootstrap is too narrow near 0 and 1."""
    return list(precision.interval(right, count, _RISK)[1:]) if count else None


def _percent(value: float | None, interval: list[float] | None) -> str:
    if value is None:
        return "-"
    return f"{100 * value:.1f}" + (f" ({100 * interval[0]:.0f}-{100 * interval[1]:.0f})" if interval else "")
