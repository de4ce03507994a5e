"""What each part of the few-shot learner is worth: the change of mAP and F1 when it alone is switched off.

python benchmarks/ablation.py DATA

DATA is as in photo_sets.py, and the tasks are those of lessons.py, on training images. Questions and corrections
stay those of the whole learner. Intervals are 95%, over collections.
"""

import argparse
import copy
import dataclasses
from collections.abc import Iterable
from typing import Any

import lessons
import numpy as np
import scipy.stats
from development import CONFIG, DevelopmentSet
from tabulate import tabulate

import photo_sets
from laso_tf import blas, progress
from laso_tf.learning.config import LearnerConfig
from laso_tf.learning.sample import UnlabelledSample


def changed(part: str, **fields: Any) -> LearnerConfig:
    return dataclasses.replace(CONFIG, **{part: dataclasses.replace(getattr(CONFIG, part), **fields)})


def without_prior(index: int) -> LearnerConfig:
    priors = list(CONFIG.regression.priors)
    priors[index] = dataclasses.replace(priors[index], log_odds=-1e4)
    return changed("regression", priors=tuple(priors))


REFITTED = {
    "whitening": changed("whitening", image_shrinkage=1e4),
    "pseudo-negatives": changed("regression", pseudo_negatives=0),
    "soft pooling": changed("regression", pooling_temperature=0),
    "label noise": changed("regression", label_noise=0),
    "recognising corrections": changed("regression", correction_share=2),
    "a correction's lower weight in the regression": changed("regression", correction_weight=1),
}
REWEIGHED = {
    "the prior that trusts the name": without_prior(0),
    "the prior that half trusts it": without_prior(1),
    "the nameless prior with regions": without_prior(2),
    "the nameless prior without regions": without_prior(3),
    "less trust in the name where images look alike": changed("averaging", log_odds_per_variance=0),
    "more trust in a name that splits the sample": changed("averaging", log_odds_per_separation=0),
    "less trust in a name that ranks the examples badly": changed("averaging", log_odds_per_deficit=0),
    "the prior on the prevalence": changed("averaging", prevalence_std=100),
    "the examples' share of positives": changed("averaging", share_weight=0),
    "the uncertain slope": changed("averaging", log_slope_std=0),
    "the cluster assumption": changed("averaging", separation_weight=0),
    "a negative example's lower weight": changed("averaging", negative_weight=1),
    "a correction's lower weight in the calibration": changed("averaging", correction_weight=1),
    "the least threshold": changed("threshold", minimum=0),
    "the guard against unrelated examples": changed("threshold", failing_rank=1),
}


def changes(data: DevelopmentSet, parts: Iterable[str]) -> dict[str, np.ndarray]:
    """For each part, (kinds, 2): the mean changes of AP and F1."""
    data = data.split()
    tasks = lessons.simulate(data)
    whole = lessons.figures(tasks, CONFIG)
    kinds = np.array([task.kind for task in tasks])
    found = {}
    for part in progress.bar(list(parts), "Ablating"):
        config, ablated = (REFITTED | REWEIGHED)[part], tasks
        if part in REFITTED:
            sample, ablated = UnlabelledSample(data.sample.features, config), [*map(copy.copy, tasks)]
            for task in ablated:
                task.fit(sample)
            lessons.score(ablated, data.test)
        differences = lessons.figures(ablated, config) - whole
        found[part] = 100 * np.array([differences[kinds == kind].mean(axis=0) for kind in lessons.KINDS])
    return found


def table(collections: list[dict[str, np.ndarray]]) -> str:
    """Every collection counts alike."""

    def cell(values: np.ndarray) -> str:
        """From (collections, 2) changes."""
        if len(values) < 2:
            return "{:+.1f} / {:+.1f}".format(*values[0])
        margins = scipy.stats.t.ppf(0.975, len(values) - 1) * scipy.stats.sem(values)
        return " / ".join(map("{:+.1f} ±{:.1f}".format, values.mean(axis=0), margins))

    rows = []
    for part in collections[0]:
        values = np.array([each[part] for each in collections])
        overall = np.average(values, axis=1, weights=list(lessons.KINDS.values()))
        worst = values.mean(axis=0).sum(axis=1).argmin()
        rows.append([part, cell(overall), list(lessons.KINDS)[worst], cell(values[:, worst])])
    return tabulate(
        rows, ["without", "all tasks: mAP / F1", "the task that loses most", "mAP / F1"], "github"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--collections", nargs="+", default=photo_sets.NAMES)
    parser.add_argument("--sets", help="the folder of the larger sets")
    parser.add_argument("--quick", action="store_true", help="only the parts that need no new regressions")
    arguments = parser.parse_args()
    blas.keep_one_thread()
    parts = REWEIGHED if arguments.quick else REFITTED | REWEIGHED
    collections = (
        DevelopmentSet.load(arguments.data, name, arguments.sets) for name in arguments.collections
    )
    print(table([changes(data, parts) for data in collections]))


if __name__ == "__main__":
    main()
