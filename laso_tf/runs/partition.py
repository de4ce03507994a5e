"""Which labels a run may learn, which images it may train on, and which it is scored on."""

import dataclasses
import difflib
import functools

import numpy as np

from laso_tf.data.dataset import Dataset
from laso_tf.data.labels import PRESENT, learnable
from laso_tf.data.split import Split, hold_out
from laso_tf.errors import UserError
from laso_tf.runs.config import RunConfig

_STAND_INS = 16


@dataclasses.dataclass(frozen=True)
class Partition:
    """A dataset as one run sees it.

    Attributes:
        names: the dataset's label names.
        seen, unseen: indices into `names`. A label that no usable image has, or that all have, is in neither.
        training: all images that are not for evaluation. Episodes and active-learning pools come from here.
        trainable: mask of those that hold no unseen label, the only ones that the model may be trained on.
        evaluation: the images that results are measured on.
        monitoring: the images that TensorBoard's curves are measured on; never the test split.
    """

    names: tuple[str, ...]
    seen: np.ndarray
    unseen: np.ndarray
    training: Split
    trainable: np.ndarray
    evaluation: Split
    monitoring: Split

    @functools.cached_property
    def seen_training(self) -> Split:
        """The trainable images, with only the seen labels' columns."""
        return self.training.take(self.trainable).with_labels(self.seen)


def partition(dataset: Dataset, config: RunConfig) -> Partition:
    unseen = np.array([_index(dataset, name) for name in config.unseen], int)
    training = dataset.split("train")
    if "validation" in dataset.counts:
        monitoring = dataset.split("validation")
    else:
        training, monitoring = hold_out(training, config.validation_fraction, seed=0)
    if config.develop:
        training = training.take(~_holds_any(training, unseen))
        unseen = stand_in_labels(training.labels)
        training, monitoring = hold_out(training, 0.3, seed=0)
    on_test = config.eval_split == "test" and not config.develop
    evaluation = dataset.split("test") if on_test else monitoring
    trainable = ~_holds_any(training, unseen)
    seen = np.flatnonzero(learnable(training.labels[trainable]))
    if not len(seen):
        raise UserError(
            f"{dataset.path} has no label to learn: none is both present on one training image and absent "
            "from another. Add labelled images, or name fewer --unseen labels."
        )
    if min(len(evaluation), len(monitoring)) < 3:
        raise UserError(f"{dataset.path} leaves fewer than 3 images to evaluate on. Add images.")
    unseen = unseen[learnable(training.labels[:, unseen])]
    return Partition(dataset.labels, seen, unseen, training, trainable, evaluation, monitoring)


def stand_in_labels(labels: np.ndarray) -> np.ndarray:
    """Up to 16 of the labels, and a quarter at most, to play new ones while settings are chosen.

    They are spread evenly by frequency over those that are neither very rare nor on most images.
    """
    counts = (labels == PRESENT).sum(axis=0)
    usable = np.flatnonzero(learnable(labels))
    middling = usable[(counts[usable] >= 40) & (counts[usable] <= len(labels) / 4)]
    wanted = min(_STAND_INS, max(len(usable) // 4, 1))
    ranked = sorted(middling if len(middling) >= wanted else usable, key=lambda label: counts[label])
    return np.sort([ranked[int((i + 0.5) * len(ranked) / wanted)] for i in range(wanted) if ranked]).astype(
        int
    )


def _holds_any(split: Split, labels: np.ndarray) -> np.ndarray:
    return np.asarray((split.labels[:, labels] == PRESENT).any(axis=1))


def _index(dataset: Dataset, name: str) -> int:
    if name not in dataset.labels:
        close = difflib.get_close_matches(name, dataset.labels, n=1)
        cure = (
            f"Did you mean {close[0]!r}?"
            if close
            else "`laso describe` lists its labels; --unseen= names none."
        )
        raise UserError(
            f"--unseen, or the --recipe, names {name!r}, which is no label of {dataset.path}. {cure}"
        )
    return dataset.labels.index(name)
