"""Tags from names alone, through the public functions.

python benchmarks/names.py DATA --sets=SETS            # all rows
python benchmarks/names.py DATA --sets=SETS --develop  # on training images and seen labels only

DATA and SETS are as in photo_sets.py. Figures are percentages, and F1 is at the tagger's own thresholds. Intervals
are 95%, over labels. The unlabelled images are a collection's training images, except where a row says otherwise.
fit_zero_shot.py has the ablation.
"""

import argparse
import csv
import functools
import itertools
import json
import pathlib

import name_lists
import numpy as np
from PIL import Image

import laso_tf
import photo_sets
from laso_tf import blas
from laso_tf.backbones import text
from laso_tf.backbones.extractor import Extractor
from laso_tf.data import sources
from laso_tf.evaluation.precision import Counts, average_precision
from tags import interval, show

LOOK_ALIKES = {
    "snowboard": "skis",
    "skis": "snowboard",
    "bear": "teddy bear",
    "truck": "bus",
    "motorcycle": "bicycle",
    "skateboard": "surfboard",
    "cow": "sheep",
    "handbag": "suitcase",
}
SYNONYMS = {"couch": "sofa", "airplane": "plane", "tv": "television", "motorcycle": "motorbike"}
COMMON = ("person", "bottle", "chair")
MISSING = ("dog", "train", "pizza", "elephant", "umbrella", "laptop", "kite", "clock")
MIN_POSITIVES = 5  # A label on fewer test images is taught, but left out of the first table.
PLAIN_AREA = 0.05  # The share of the image from which an object counts as plainly shown.


class Benchmark:
    def __init__(self, settings):
        self._settings = settings
        self.collections = [n for n in settings.collections if n in photo_sets.available(settings.sets)]
        self.everyday = "things" if "things" in self.collections else "coco"

    @functools.cache  # noqa: B019  (There is one instance.)
    def split(self, name):
        """The unlabelled files, and the labelled images to score on. `things` is taught on COCO's photos."""
        data, sets = self._settings.data, self._settings.sets
        training = photo_sets.load(data, name, training=True, sets=sets)
        if self._settings.develop:
            training, test = training.take(slice(0, None, 2)), training.take(slice(1, None, 2))
        else:
            test = photo_sets.load(data, name, training=False, sets=sets)
        if name == "things":
            training = photo_sets.load(data, "coco", training=True)
        return training, test

    def labels(self, name):
        test = self.split(name)[1]
        held_out = photo_sets.NEW.get(name, "").split(",")
        labels = [label for label, column in zip(test.names, test.truth.T, strict=True) if column.any()]
        if self._settings.develop:
            return [label for label in labels if label not in held_out]
        return held_out if name == "celeba" else labels

    def tagged(self, name, labels, unlabelled=None):
        """(images, labels) scores and tags on a collection's test images, and the tagger."""
        training, test = self.split(name)
        tagger = laso_tf.teach(name=list(labels), unlabelled=unlabelled or training.files)
        rows = list(laso_tf.tag(tagger, test.files))
        scores = np.array([[row.scores[label] for label in labels] for row in rows])
        return scores, np.array([[label in row.labels for label in labels] for row in rows]), tagger

    @functools.cache  # noqa: B019
    def all_labels(self, name, on_itself=False):
        unlabelled = self.split(name)[1].files if on_itself else None
        return self.tagged(name, self.labels(name), unlabelled)[:2]

    def truth(self, name, labels=None):
        return self.split(name)[1].only(labels or self.labels(name)).truth.astype(np.int8)

    def whole_image(self, name):
        """The cosine of the image with "a photo of a NAME.", which has no threshold."""
        extractor = Extractor(text.SIGLIP)
        prompts = [text.prompts(label)[1] for label in self.labels(name)]
        texts = text.TextEncoder(text.SIGLIP, extractor.store).encode(prompts)
        return extractor.vectors(sources.list_images(self.split(name)[1].files)) @ texts.T

    def names(self):
        rows = []
        for name in self.collections:
            labels, truth = self.labels(name), self.truth(name)
            baseline = average_precision(self.whole_image(name), truth)
            for on_itself in (False, True)[: 1 + (name == "things")]:
                scores, tags = self.all_labels(name, on_itself)
                ap, f1 = average_precision(scores, truth), Counts.of(tags, truth).f1
                is_new = np.isin(labels, photo_sets.NEW.get(name, "").split(","))
                for kept in [truth.sum(axis=0) >= MIN_POSITIVES, *[is_new] * int(0 < is_new.mean() < 1)]:
                    title = f"{name}, {kept.sum()} labels" + ", itself as unlabelled" * on_itself
                    rows.append([title, *(interval(x[kept]) for x in (ap, f1, baseline, ap - baseline))])
        show("From the name alone", rows, ["", "mAP", "F1", "whole image: mAP", "lead"])

    def common(self):
        name, test = self.everyday, self.split(self.everyday)[1]
        tags = dict(zip(self.labels(name), self.all_labels(name)[1].T, strict=True))
        truths = {label: self.truth(name, [label])[:, 0] for label in COMMON if label in tags}
        for label, truth in name_lists.broad(test).items():
            truths[label] = truth
            tags[label] = self.tagged(name, [label])[1][:, 0]
        rows = []
        for label, truth in truths.items():
            f1 = Counts.of(tags[label][:, None], truth[:, None]).f1[0]
            rows.append([label, f"{100 * f1:.1f}", tags[label][truth >= 0].sum(), (truth == 1).sum()])
        show(f"Common labels and broad names, on `{name}`", rows, ["", "F1", "tagged", "true"])

    def absent(self):
        lists = {"exotic": name_lists.absent(self._settings.develop)}
        if not self._settings.develop:
            lists["everyday"] = name_lists.ABSENT_EVERYDAY.split(", ")
        rows = []
        for (kind, names), on_itself in itertools.product(lists.items(), (False, True)):
            unlabelled = self.split(self.everyday)[1].files if on_itself else None
            _, tags, tagger = self.tagged(self.everyday, names, unlabelled)
            not_found = np.mean([not each.tagged_share for each in tagger.predictor.fitted])
            title = kind + ", itself as unlabelled" * on_itself
            rows.append([title, interval(10 * tags.mean(axis=0), 2), f"{100 * not_found:.0f}"])
        show(f"Absent names, on `{self.everyday}`", rows, ["", "false tags in 1,000 photos", "not found"])

    def missing(self):
        """Labels that the unlabelled images lack, and the images to tag do not."""
        if self.everyday != "things":
            return
        training, test = self.split("things")
        without = training.take(~training.only(MISSING).truth.any(axis=1))
        tags = self.tagged("things", MISSING, without.files)[1]
        truth = self.truth("things", MISSING) > 0
        is_plain = largest_boxes(self._settings.sets, test.files, MISSING) >= PLAIN_AREA
        shares = {"recall where it is plain": is_plain, "recall": truth, "tagged without it": ~truth}
        rows = [[title, interval((tags & x).sum(axis=0) / x.sum(axis=0))] for title, x in shares.items()]
        show("Labels that are missing from the unlabelled images", rows, ["", "result"])

    def rivals(self):
        name, labels = self.everyday, self.labels(self.everyday)
        together = dict(zip(labels, self.all_labels(name)[1].T, strict=True))
        rows = []
        for label, other in LOOK_ALIKES.items():
            if label in together and other in together:
                truth = self.truth(name, [label, other])
                only_other = (truth[:, 1] > 0) & (truth[:, 0] == 0)
                both = self.tagged(name, [label])[1][:, 0], together[label]
                rows.append([f"`{label}` on {only_other.sum()} with `{other}`"])
                rows[-1] += [tags[only_other].sum() for tags in both]
                rows[-1] += [f"{100 * Counts.of(tags[:, None], truth[:, :1]).f1[0]:.0f}" for tags in both]
        show("Look-alikes", rows, ["", "tagged: alone", "among all labels", "F1: alone", "among all labels"])

        truth = self.truth(name, list(SYNONYMS))
        lists = list(SYNONYMS), [*SYNONYMS, *SYNONYMS.values()]
        alone, beside = (Counts.of(self.tagged(name, x)[1][:, : len(SYNONYMS)], truth).f1 for x in lists)
        print(f"\nA synonym that is taught as a label of its own changes F1 by {interval(beside - alone)}.")

    def paths(self):
        rows = []
        for name, paths in self._paths().items():
            labels, truth = self.labels(name), self.truth(name)
            results = self.all_labels(name), self.tagged(name, [paths[label] for label in labels])[:2]
            leaves, nested = (np.c_[average_precision(s, truth), Counts.of(t, truth).f1] for s, t in results)
            rows.append([name, *map(interval, (nested - leaves).T)])
        show("Paths against their plain leaves", rows, ["", "mAP", "F1"])

    def _paths(self):
        (file,) = pathlib.Path(self._settings.data, "coco", "annotations").glob("instances_val2017*")
        categories = json.loads(file.read_text())["categories"]
        paths = {
            self.everyday: {each["name"]: f"{each['supercategory']}|{each['name']}" for each in categories}
        }
        if "groceries" in self.collections:
            lines = pathlib.Path(self._settings.sets, "groceries", "keywords.txt").read_text().splitlines()
            paths["groceries"] = {line.rpartition("|")[2]: line for line in lines}
        return paths


def largest_boxes(sets, files, labels):
    """(files, labels): the share of each image of `things` that the label's largest box covers."""
    rows = {pathlib.Path(file).name: row for row, file in enumerate(files)}
    shares = np.zeros((len(files), len(labels)))
    with open(pathlib.Path(sets, "things", "boxes.csv"), newline="", encoding="utf-8") as file:
        for box in csv.DictReader(file):
            if box["image"] in rows and box["label"] in labels:
                at = rows[box["image"]], labels.index(box["label"])
                x1, y1, x2, y2 = (float(box[key]) for key in ("x1", "y1", "x2", "y2"))
                with Image.open(files[at[0]]) as image:
                    shares[at] = max(shares[at], (x2 - x1) * (y2 - y1) / (image.width * image.height))
    return shares


def main():
    collections = [name for name in (*photo_sets.NAMES, *photo_sets.LARGER) if name != "subjects"]
    rows = ["names", "common", "absent", "missing", "rivals", "paths"]
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--sets")
    parser.add_argument("--develop", action="store_true")
    parser.add_argument("--rows", nargs="+", choices=rows, default=rows)
    parser.add_argument("--collections", nargs="+", choices=collections, default=collections)
    settings = parser.parse_args()
    blas.keep_one_thread()
    benchmark = Benchmark(settings)
    for row in settings.rows:
        getattr(benchmark, row)()


if __name__ == "__main__":
    main()
