"""Scores a tagger against true labels, on the images that it was not taught with."""

import dataclasses

import numpy as np

from laso_tf.data import sources
from laso_tf.data.dataset import is_dataset
from laso_tf.data.labels import PRESENT
from laso_tf.data.listing import some
from laso_tf.data.options import ReadOptions
from laso_tf.errors import UserError
from laso_tf.evaluation.precision import Counts, average_precision
from laso_tf.table import Table
from laso_tf.tagging.stream import Tags
from laso_tf.tagging.tagger import Tagger


@dataclasses.dataclass
class Truth:
    """The tagger's labels that the annotations have too, and their values for each image by its digest."""

    labels: list[str]
    values: dict[str | None, np.ndarray]
    _met: dict[str | None, tuple[list[float], list[bool]]] = dataclasses.field(default_factory=dict)

    @classmethod
    def read(cls, path: str, images: str, tagger: Tagger) -> "Truth":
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
        pairs = zip(split.images, rows, strict=True)
        return cls(labels, {image.digest: row for image, row in pairs if image.digest not in taught})

    def add(self, tags: Tags) -> None:
        if tags.source.digest in self.values:
            given = [label in tags.labels for label in self.labels]
            self._met[tags.source.digest] = [tags.scores[label] for label in self.labels], given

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
        named = zip(self.labels, (truth == PRESENT).sum(axis=0), figures, strict=True)
        lines = [[label, str(count), *map(_percent, row)] for label, count, row in named]
        if len(scored := np.nan_to_num(figures[counts.present > 0])):
            lines.append(["mean", "", *map(_percent, scored.mean(axis=0))])
        title = f"Against the true labels of {len(truth):,} images, the tagger's own examples left out (%)"
        return str(Table(title, ["label", "true", "AP", "precision", "recall", "F1"], lines))


def _percent(value: float) -> str:
    return "-" if np.isnan(value) else f"{100 * value:.1f}"
