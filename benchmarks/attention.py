"""Whether the labels that the page's overview marks for attention are the ones with wrong tags.

python benchmarks/attention.py DATA [SETS]

Labels are taught from their names on the evaluation images. The rule was chosen on training images.
"""

import sys

import numpy as np

import laso_tf
import photo_sets
from laso_tf.labelling.summaries import UNSURE_BELOW
from laso_tf.text_table import Table

_DRAWS = 2000


def mean_with_interval(values: np.ndarray) -> str:
    """The 95% interval is a bootstrap over labels."""
    if not len(values):
        return "-"
    means = np.random.default_rng(0).choice(values, (_DRAWS, len(values))).mean(axis=1)
    return "{:.2f} ({:.2f} to {:.2f})".format(values.mean(), *np.percentile(means, [2.5, 97.5]))


def line(name: str, labelled: photo_sets.Labelled) -> list[str]:
    tagger = laso_tf.Tagger().teach(name=labelled.names, unlabelled=labelled.files)
    scores = tagger.predict_proba(labelled.files)
    tagged = scores >= tagger.thresholds
    counts = tagged.sum(axis=0)
    precision = (tagged & labelled.truth).sum(axis=0)[counts > 0] / counts[counts > 0]
    is_marked = (scores * tagged).sum(axis=0)[counts > 0] / counts[counts > 0] < UNSURE_BELOW
    rarest = np.argsort(counts[counts > 0], kind="stable")[: is_marked.sum()]
    parts = precision[is_marked], precision[~is_marked], precision[rarest]
    return [name, f"{is_marked.sum()} of {len(precision)}", *map(mean_with_interval, parts)]


if __name__ == "__main__":
    data, sets = sys.argv[1], sys.argv[2] if len(sys.argv) > 2 else None
    names = [
        name for name in ("things", "scenes", "groceries", "aerial") if name in photo_sets.available(sets)
    ]
    lines = [line(name, photo_sets.load(data, name, training=False, sets=sets)) for name in names]
    print(
        Table(
            "Mean precision of labels", ["", "marked", "those", "the others", "as many of the rarest"], lines
        )
    )
