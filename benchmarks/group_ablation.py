"""What each part of the groups' learner is worth, and its accuracy on collections that its constants have not met.

python benchmarks/group_ablation.py DATA --sets=SETS

DATA and SETS are as in photo_sets.py. Only training images are read, and none of the held-out labels. The learner
is called on arrays. Figures are the accuracy in percent, and intervals are 95%, over collections.
"""

import argparse
import dataclasses
import functools

import numpy as np
from development import CONFIG, VOCABULARY
from tabulate import tabulate

import photo_sets
from fit_constants import coordinate_search
from laso_tf import blas, progress
from laso_tf.backbones import text
from laso_tf.backbones.extractor import Extractor
from laso_tf.data import sources
from laso_tf.features import Features
from laso_tf.learning import groups, learner, rivals, zero_shot
from laso_tf.learning.annotations import Origin, TrainingSet
from laso_tf.learning.classifiers import Classifiers
from laso_tf.learning.sample import UnlabelledSample
from tags import interval

COLLECTIONS = {
    "birds": ("birds", None),
    "groceries": ("groceries", None),
    "coffee": ("coffee", None),
    "steel": ("steel", None),
    "animals": ("coco", "cat,dog,horse,sheep,cow,elephant,bear,zebra,giraffe"),
    "vehicles": ("coco", "car,motorcycle,airplane,bus,train,truck"),
}
"""Each has the images of a photo set that show exactly one of these labels, or of all."""
KINDS = {
    "names": (0, 1.0),
    "names, a quarter present": (0, 0.25),
    "1 example": (1, 1.0),
    "5 examples": (5, 1.0),
    "5 examples, a quarter present": (5, 0.25),
}
"""The examples of each class, and the share of the classes that the unlabelled and the test images hold."""
PARTS = {
    "the name's best region": {"region_weight": 1e-6},
    "subtracting the name's background": {"background_share": 0},
    "the Gaussians": {"gaussian_scale": 1e-6},
    "expectation–maximisation": {"em_steps": 1},
    "the classes' shares": {"share_weight": 0},
    "fitting the three weights": {"weight_precision": 1e6},
    "the one-vs-rest classifiers": {"one_vs_rest_weight": 0},
}
STEPS = {
    "name_scale": 10,
    "background_share": 0.15,
    "gaussian_scale": 0.2,
    "shrinkage": 0.4,
    "share_weight": 0.25,
}
MAX_IMAGES = 1600
DRAWS = 3


@dataclasses.dataclass(frozen=True)
class Task:
    """The test images' arrays are as `data`'s. `one_vs_rest` has their logits, if there are examples."""

    collection: str
    kind: str
    data: groups.GroupData
    vectors: np.ndarray
    name_scores: np.ndarray
    classes: np.ndarray
    one_vs_rest: np.ndarray | None

    def logits(self, config):
        fit = groups.fit(self.data, config)
        logits = self.name_scores @ fit.name_weights + self.vectors @ fit.weights + fit.bias
        if self.one_vs_rest is None:
            return logits
        return logits + config.one_vs_rest_weight * (self.one_vs_rest - logits)

    def accuracy(self, config):
        return np.mean(self.logits(config).argmax(axis=1) == self.classes)


def tasks_of(name, settings):
    source, labels = COLLECTIONS[name]
    photos = photo_sets.load(settings.data, source, training=True, sets=settings.sets)
    photos = photos.only(labels.split(",")) if labels else photos
    single = np.flatnonzero(photos.truth.sum(axis=1) == 1)
    photos = photos.take(np.random.default_rng(0).permutation(single)[:MAX_IMAGES])
    photos = photos.only(
        [n for n, count in zip(photos.names, photos.truth.sum(axis=0), strict=True) if count > 7]
    )
    photos = photos.take(photos.truth.any(axis=1))
    extractor = Extractor(text.SIGLIP)
    found = extractor.features(sources.list_images(photos.files), patches=True).features
    images = UnlabelledSample.normalising(found, CONFIG).features
    texts = np.array(
        text.TextEncoder(text.SIGLIP, extractor.store).embed_labels([(n, "") for n in photos.names])
    )
    scores = groups.name_scores(Classifiers(texts.T, texts.T, np.zeros(len(texts), np.float32)), images)
    classes, count = photos.truth.argmax(axis=1), len(texts)

    for kind, (shots, share) in KINDS.items():
        for draw in range(DRAWS if shots else 3 * DRAWS):
            rng = np.random.default_rng(draw)
            order = rng.permutation(len(classes))
            examples = np.concatenate([order[classes[order] == each][:shots] for each in range(count)])
            present = rng.permutation(count)[: max(round(share * count), 2)]
            others = order[np.isin(classes[order], present) & ~np.isin(order, examples)]
            unlabelled, test = np.array_split(others, 2)
            rows = np.r_[examples, unlabelled]
            # The learner keeps no more components than these, and projecting once saves most of its time.
            centred = images.vectors - images.vectors[rows].mean(axis=0)
            basis = np.linalg.eigh(centred[rows].T @ centred[rows])[1][:, -CONFIG.groups.components :]
            known = np.r_[classes[examples], np.full(len(unlabelled), groups.UNKNOWN)]
            data = groups.GroupData(
                centred[rows] @ basis, known, np.zeros((len(rows), count), bool), scores[rows]
            )
            one_vs_rest = None
            if shots:
                parts = images.take(examples), images.take(unlabelled), images.take(test)
                one_vs_rest = one_vs_rest_logits(texts, classes[examples], *parts)
            yield Task(name, kind, data, centred[test] @ basis, scores[test], classes[test], one_vs_rest)


def one_vs_rest_logits(texts, classes, examples: Features, unlabelled: Features, test: Features):
    sample, fits = UnlabelledSample(unlabelled, CONFIG), []
    order = np.random.default_rng(0).permutation(len(classes))
    for column, others in enumerate(rivals.choose(texts, CONFIG.zero_shot_rivals)):
        negatives = order[classes[order] != column][: CONFIG.regression.max_implied_negatives]
        rows = np.r_[np.flatnonzero(classes == column), negatives]
        positive = classes[rows] == column
        prior = zero_shot.classifier(texts[column], sample, CONFIG, VOCABULARY, texts[others])
        origins = np.where(positive, Origin.PICKED, Origin.IMPLIED)
        fits.append(learner.fit(TrainingSet(examples.take(rows), positive, origins, prior), sample, CONFIG))
    return UnlabelledSample(test, CONFIG).logits(Classifiers.concatenate([fit.classifier for fit in fits]))


def report(tasks):
    names = list(dict.fromkeys(task.collection for task in tasks))

    @functools.cache
    def accuracies(config):
        """(collections, kinds)."""
        found = {}
        for task in tasks:
            found.setdefault((task.collection, task.kind), []).append(task.accuracy(config))
        return np.array([[np.mean(found[name, kind]) for kind in KINDS] for name in names])

    whole, rows = accuracies(CONFIG.groups), []
    for part, fields in progress.bar(list(PARTS.items()), "Ablating"):
        changes = accuracies(dataclasses.replace(CONFIG.groups, **fields)) - whole
        worst = changes.mean(axis=0).argmin()
        rows.append([part, interval(changes.mean(axis=1)), list(KINDS)[worst], interval(changes[:, worst])])
    print(tabulate(rows, ["without", "all tasks", "the task that loses most", ""], "github"), flush=True)

    def fitted(kept):
        return coordinate_search(
            lambda config: -accuracies(config)[kept].mean(), CONFIG.groups, STEPS, passes=1
        )

    everything = np.arange(len(names))
    print(f"\n{fitted(everything)}\n")
    rows = [
        [name, 100 * whole[row].mean(), 100 * accuracies(fitted(everything != row))[row].mean()]
        for row, name in enumerate(names)
    ]
    print(tabulate(rows, ["", "as configured", "fitted on the others"], "github", floatfmt=".1f"))


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--sets")
    settings = parser.parse_args()
    blas.keep_one_thread()
    available = [
        name for name, (source, _) in COLLECTIONS.items() if source in photo_sets.available(settings.sets)
    ]
    report([task for name in progress.bar(available, "Simulating") for task in tasks_of(name, settings)])


if __name__ == "__main__":
    main()
