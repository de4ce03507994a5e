"""Tags from the same names in each language, through the public functions.

python benchmarks/languages.py DATA --sets=SETS  # 20 labels, on the test images of `things`
python benchmarks/languages.py DATA --develop    # 42 others, on COCO's training images

DATA and SETS are as in photo_sets.py. The unlabelled images are COCO's training images, and translated_names.tsv is
model-translated. Figures are percentages, F1 is at the tagger's own thresholds, and intervals are 95%, over labels.
"""

import argparse
import csv
import pathlib

import numpy as np
from names import interval, show

import laso_tf
import photo_sets
from laso_tf import blas
from laso_tf.backbones.word_lists import ENGLISH, languages
from laso_tf.evaluation.precision import Counts, average_precision


def measure(names, language, unlabelled, test):
    """(labels, 2): AP and F1."""
    tagger = laso_tf.teach(name=names, language=language, unlabelled=unlabelled)
    rows = list(tagger.tag(test.files))
    scores = np.array([[row.scores[name] for name in names] for row in rows])
    tags = np.array([[name in row.labels for name in names] for row in rows])
    truth = test.truth.astype(np.int8)
    return np.c_[average_precision(scores, truth), Counts.of(tags, truth).f1]


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--sets")
    parser.add_argument("--develop", action="store_true")
    settings = parser.parse_args()
    blas.keep_one_thread()

    lines = pathlib.Path(__file__).with_name("translated_names.tsv").read_text("utf-8").splitlines()
    split = "develop" if settings.develop else "test"
    labels = [row for row in csv.DictReader(lines, delimiter="\t") if row["split"] == split]
    training = photo_sets.load(settings.data, "coco", training=True)
    if settings.develop:
        training, test = training.take(slice(800)), training.take(slice(800, None))
    else:
        test = photo_sets.load(settings.data, "things", training=False, sets=settings.sets)
    test = test.only([label[ENGLISH] for label in labels])

    results, rows = {}, []
    for code, language in languages().items():
        names = [label[code] for label in labels]
        results[code] = measure(names, code, training.files, test)
        row = [language.names[0], *map(interval, results[code].T)]
        if code != ENGLISH:
            row += map(interval, (results[code] - results[ENGLISH]).T)
            row += [
                f"{100 * mean:.1f}" for mean in measure(names, ENGLISH, training.files, test).mean(axis=0)
            ]
        rows.append(row + [""] * (7 - len(row)))
    header = ["", "mAP", "F1", "mAP less English", "F1 less English", "without --language: mAP", "F1"]
    show(f"{len(labels)} labels", rows, header)


if __name__ == "__main__":
    main()
