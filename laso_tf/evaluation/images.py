"""Which images a run is scored on."""

import dataclasses

import numpy as np

from laso_tf.data.dataset import Dataset
from laso_tf.data.labels import PRESENT, UNKNOWN
from laso_tf.data.split import Split
from laso_tf.errors import UserError
from laso_tf.runs.run import Run


@dataclasses.dataclass(frozen=True)
class Images:
    """The images to score, with the run's seen labels and then its unseen ones as the label columns.

    `is_own` says whether they are those that the run set aside.
    """

    split: Split
    dataset: Dataset
    split_name: str
    is_own: bool


def evaluation_images(run: Run, data: str | None = None, split: str | None = None) -> Images:
    """By default those that the run set aside. Another dataset's labels are matched by name."""
    dataset = Dataset.open(data) if data else run.dataset()
    is_own = dataset.fingerprint == run.data["fingerprint"] and split in (None, run.config.eval_split)
    if is_own:
        name, chosen = run.config.eval_split, run.partition(dataset.path).evaluation
    else:
        name = split or next(name for name in ("validation", "test", "train") if name in dataset.counts)
        chosen = dataset.split(name)
    columns = np.array(
        [dataset.labels.index(n) if n in dataset.labels else -1 for n in run.seen + run.unseen]
    )
    labels = np.pad(chosen.labels, ((0, 0), (0, 1)), constant_values=UNKNOWN)[:, columns]
    if not (labels == PRESENT).any() or len(chosen) < 3:
        raise UserError(
            f"The {name} split of {dataset.path} cannot be scored: it needs 3 images or more, and some of the "
            f"run's labels, such as {run.seen[0]!r}."
        )
    return Images(dataclasses.replace(chosen, labels=labels), dataset, name, is_own)
