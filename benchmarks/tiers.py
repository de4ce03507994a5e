"""The three sizes of SigLIP 2 side by side, from names alone, through the public functions.

python benchmarks/tiers.py DATA --sets=SETS                             # on `things`' test images
python benchmarks/tiers.py DATA --sets=SETS --develop --shifts -.1 0 .1  # for a preset's calibration

DATA and SETS are as in photo_sets.py. The unlabelled images are 800 of `things`' training images. `--develop` scores
on those, without the held-out labels, and `--shifts` moves the calibration's midpoint. F1 is at the tagger's own
thresholds. Intervals are 95%, over the labels that are on five or more of the scored images.
"""

import argparse
import dataclasses

import name_lists
import names
import numpy as np

import laso_tf
import photo_sets
from laso_tf import blas
from laso_tf.backbones import presets
from laso_tf.evaluation.precision import Counts, average_precision

TIERS = (presets.DEFAULT, presets.DETAILED, presets.FAST)
SAMPLE = 800


def shifted(preset, shift):
    calibration = preset.learner.zero_shot_calibration
    calibration = dataclasses.replace(calibration, midpoint=calibration.midpoint + shift)
    learner = dataclasses.replace(preset.learner, zero_shot_calibration=calibration)
    return dataclasses.replace(preset, learner=learner)


def tagged(backbone, labels, sample, test):
    """(images, labels) scores and tags."""
    rows = list(
        laso_tf.tag(laso_tf.teach(name=labels, unlabelled=sample.files, backbone=backbone), test.files)
    )
    scores = np.array([[row.scores[label] for label in labels] for row in rows])
    return scores, np.array([np.isin(labels, row.labels) for row in rows])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--sets", required=True)
    parser.add_argument("--develop", action="store_true")
    parser.add_argument("--itself", action="store_true", help="take the scored images as the unlabelled ones")
    parser.add_argument("--backbones", nargs="+", choices=TIERS, default=TIERS)
    parser.add_argument("--shifts", nargs="+", type=float, default=[0.0])
    settings = parser.parse_args()
    blas.keep_one_thread()
    training = photo_sets.load(settings.data, "things", training=True, sets=settings.sets)
    sample = training.take(np.random.default_rng(0).permutation(len(training.files))[:SAMPLE])
    test = sample if settings.develop else photo_sets.load(settings.data, "things", False, sets=settings.sets)
    sample = test if settings.itself else sample
    held_out = photo_sets.NEW["things"].split(",") if settings.develop else []
    labels = [label for label in test.names if label not in held_out]
    truth = test.only(labels).truth.astype(np.int8)
    is_scored = truth.sum(axis=0) >= names.MIN_POSITIVES
    absent = list(name_lists.absent(settings.develop))[::3]

    rows, first = [], None
    for backbone in settings.backbones:
        preset = presets.PRESETS[backbone]
        for shift in settings.shifts:
            presets.PRESETS[backbone] = shifted(preset, shift)
            scores, tags = tagged(backbone, labels, sample, test)
            results = np.array([average_precision(scores, truth), Counts.of(tags, truth).f1])[:, is_scored]
            first = results if first is None else first
            false_tags = 10 * tagged(backbone, absent, sample, test)[1].mean(axis=0)
            cells = [*map(names.interval, [*results, *(results - first)]), names.interval(false_tags, 2)]
            rows.append([f"{backbone} {shift:+}" if shift else backbone, *cells])
    header = ["", "mAP", "F1", "mAP, less the first", "F1, less the first", "an absent name's tags in 1,000"]
    names.show(f"`things`, {is_scored.sum()} labels", rows, header)


if __name__ == "__main__":
    main()
