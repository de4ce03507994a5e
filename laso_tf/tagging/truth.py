"""Scores a tagger against true labels, on the images that it was not taught with."""

import dataclasses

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
from laso_tf.table import Table
from laso_tf.tagging.stream import Tags
from laso_tf.tagging.tagger import Tagger

_RISK = 0.025  # At each end of an interval.
_DRAWS, _DRAWS_AT_ONCE = 400, 50


@dataclasses.dataclass
class Truth:
    """The tagger's labels that the annotations have too, and their values for each image by its digest."""

    labels: list[str]
    values: dict[str | None, np.ndarray]
    images: list[ImageRef]
    _met: dict[str | None, tuple[list[float], list[bool]]] = dataclasses.field(default_factory=dict)

    @classmethod
    def read(cls, path: str, images: str | None, tagger: Tagger) -> "Truth":
        try:
            names, split = sources.read_examples(
                path, ReadOptions(None if is_dataset(path) else images, skip_bad_images=True)
            )
        except UserError as error:
            raise UserError(
                f"{error}\nIf it needs flags, run `laso convert`, and give the dataset as --truth."
            ) from error
        labels = [label for label in tagger.labels if label in names]
        if not labels:
            raise UserError(
                f"{path} has none of the tagger's labels ({some(tagger.labels)}). Check their spelling."
            )
        rows, taught = split.labels[:, [names.index(label) for label in labels]], tagger.spoken_of
        kept = [
            (image, row) for image, row in zip(split.images, rows, strict=True) if image.digest not in taught
        ]
        return cls(labels, {image.digest: row for image, row in kept}, [image for image, _ in kept])

    def add(self, tags: Tags) -> None:
        if tags.source.digest in self.values:
            given = [label in tags.labels for label in self.labels]
            self._met[tags.source.digest] = [tags.scores[label] for label in self.labels], given

    def scored(self, label: str) -> tuple[np.ndarray, np.ndarray]:
        """The probability of each image whose true label is known, and whether it has the label."""
        column = self.labels.index(label)
        scores = np.array([met[0][column] for met in self._met.values()], float)
        truth = np.array([self.values[digest][column] for digest in self._met], int)
        return scores[truth != UNKNOWN], truth[truth != UNKNOWN] == PRESENT

    def report(self) -> str:
        if not self._met:
            return (
                "No tagged image has true labels, apart from the tagger's own examples, so nothing is scored."
            )
        truth = np.array([self.values[digest] for digest in self._met])
        scores, given = (np.array(part) for part in zip(*self._met.values(), strict=True))
        counts = Counts.of(given, truth)
        figures = np.column_stack(
            [average_precision(scores, truth), counts.precision, counts.recall, counts.f1]
        )
        drawn, lines = _resampled(scores, given, truth), []
        for column, label in enumerate(self.labels):
            right, tagged, present = (int(n[column]) for n in (counts.right, counts.tagged, counts.present))
            ranges = [_ends(drawn[column, 0]), _share(right, tagged), _share(right, present)]
            if overlap := _share(right, tagged + present - right):
                overlap = [2 * end / (1 + end) for end in overlap]
            lines.append([label, str(present), *map(_percent, figures[column], [*ranges, overlap])])
        if (shown := counts.present > 0).sum() > 1:
            means, ranges = np.nan_to_num(figures[shown]).mean(axis=0), _means(drawn[shown])
            lines.append(["mean", "", *map(_percent, means, ranges)])
        title = (
            f"Against the true labels of {len(truth):,} images, the tagger's own examples left out "
            "(%, with 95% intervals)"
        )
        return str(Table(title, ["label", "true", "AP", "precision", "recall", "F1"], lines))


def _resampled(scores: np.ndarray, given: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """(labels, 4, draws): AP, precision, recall and F1 under random weights of the images (a Bayesian bootstrap)."""
    rng, present, parts = np.random.default_rng(0), truth == PRESENT, []
    masks = [mask.T.astype(np.float32) for mask in (given & present, given & (truth != UNKNOWN), present)]
    for _ in range(_DRAWS // _DRAWS_AT_ONCE):
        weights = rng.standard_exponential((len(truth), _DRAWS_AT_ONCE), np.float32)
        right, tagged, true = (mask @ weights for mask in masks)
        shares = [right / np.maximum(count, 1e-9) for count in (tagged, true, (tagged + true) / 2)]
        parts.append(np.stack([average_precision(scores, truth, weights), *shares], axis=1))
    return np.concatenate(parts, axis=2)


def _means(drawn: np.ndarray) -> list[list[float] | None]:
    return [_ends(draws) for draws in drawn.mean(axis=0)]


def _ends(draws: np.ndarray) -> list[float] | None:
    """None if the draws cannot vary, as when a few examples are all ranked first."""
    return list(np.quantile(draws, [_RISK, 1 - _RISK])) if np.ptp(draws) > 1e-4 else None


def _share(right: int, count: int) -> list[float] | None:
    """Exact, which a bootstrap is not near 0 or 1. F1 rises with the share of right among tagged or true."""
    return list(precision.interval(right, count, _RISK)[1:]) if count else None


def _percent(value: float, ends: list[float] | None) -> str:
    if np.isnan(value):
        return "-"
    return f"{100 * value:.1f}" + (f" ({100 * ends[0]:.0f}-{100 * ends[1]:.0f})" if ends else "")
