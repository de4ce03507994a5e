"""The tags after teaching, through its public functions, with one setting for all collections.

python benchmarks/tags.py DATA            # all rows
python benchmarks/tags.py DATA --quick    # fewer images and episodes
python benchmarks/tags.py DATA --develop  # on training images and seen labels only

DATA and `--sets` are as in photo_sets.py.
Figures are percentages under the `plain` protocol, and F1 is at the tagger's own
thresholds. Intervals are 95%, over episodes, or over labels where there is no episode. names.py scores names alone.
"""

import argparse
import csv
import dataclasses
import functools
import pathlib
import shutil
import tempfile

import numpy as np
import scipy.stats
from sklearn.linear_model import LogisticRegression
from tabulate import tabulate

import laso_tf
import photo_sets
from laso_tf import blas, progress
from laso_tf.backbones import text
from laso_tf.backbones.extractor import Extractor
from laso_tf.data import episodes, sources
from laso_tf.evaluation.precision import Counts, average_precision

PAIRS = ("cat dog", "horse pizza", "bus laptop", "airplane banana", "bird vase", "boat broccoli")
ROWS = ("examples", "variants", "ten", "answers", "common", "subjects")


@dataclasses.dataclass(frozen=True)
class Score:
    """Each is (labels,). `covered` is whether the stated range held the F1, or NaN if none was stated."""

    ap: np.ndarray
    f1: np.ndarray
    covered: np.ndarray

    @classmethod
    def of(cls, scores, tagged, truth, ranges=None):
        f1 = Counts.of(tagged, truth.astype(np.int8)).f1
        low, high = np.array([each or (np.nan, np.nan) for each in ranges or [None] * len(f1)]).T
        covered = np.where(np.isnan(low), np.nan, (low <= f1.round(2)) & (f1.round(2) <= high))
        return cls(average_precision(scores, truth.astype(np.int8)), f1, covered)


class Collection:
    """A collection's lessons, each on a fresh copy of a tagger that holds its unlabelled images."""

    def __init__(self, name, settings, scratch):
        self.name, self.settings, self._scratch = name, settings, scratch
        training = photo_sets.load(settings.data, name, training=True, sets=settings.sets)
        self.labels = photo_sets.new_labels(name, training)
        if settings.develop:
            training, test = training.take(slice(0, None, 2)), training.take(slice(1, None, 2))
            if name in photo_sets.NEW:
                seen = [n for n in training.names if n not in self.labels]
                self.labels = [n for n in seen if training.only([n]).truth.sum() >= 12][1::3]
                training, test = training.only(seen), test.only(seen)
        else:
            test = photo_sets.load(settings.data, name, training=False, sets=settings.sets)
        self.training, self.test = training.take(slice(settings.images)), test.take(slice(settings.images))

    def start(self):
        return shutil.copytree(self._blank, f"{self._scratch}/lesson", dirs_exist_ok=True)

    @functools.cached_property
    def _blank(self):
        path = f"{self._scratch}/{self.name}"
        laso_tf.teach(name="thing", unlabelled=self.training.files, output=path)
        laso_tf.edit(path, "thing", remove=True)
        return path

    def score(self, tagger, labels, images=None):
        """The tagger's labels stand, in their order, for these."""
        test = self.test.take(slice(images)).only(labels)
        tags = list(laso_tf.tag(tagger, test.files))
        scores = np.array([list(each.scores.values()) for each in tags])
        tagged = np.array([[label in each.labels for label in tagger.labels] for each in tags])
        return Score.of(
            scores, tagged, test.truth, [each.fit.quality.f1_range for each in tagger.predictor.fitted]
        )

    def episode(self, labels, shots, seed):
        training = self.training.only(labels)
        return training.take(
            episodes.draw(training.truth.astype(np.int8), shots, np.random.default_rng(seed))
        )

    def fewest(self, seed):
        """Five examples of each label on as few images as possible, as a table with a yes or a no in every cell."""
        training = self.training.only(self.labels)
        episode = training.take(photo_sets.fewest_images(training.truth, 5, np.random.default_rng(seed)))
        columns = zip(episode.names, episode.truth.T.tolist(), strict=True)
        table = {name: dict(zip(episode.files, column, strict=True)) for name, column in columns}
        return self.score(laso_tf.teach(table, output=self.start()), self.labels)

    @functools.cached_property
    def named(self):
        return self.score(laso_tf.teach(name=self.labels, output=self.start()), self.labels)

    def taught(self, episode, called=None, **options):
        tagger = laso_tf.teach(lists(episode, called), output=self.start(), **options)
        return self.score(tagger, episode.names)

    def corrected(self, episode, seed):
        """The scores before and after ten of each label's own mistakes on the training images are put right."""
        path, training = self.start(), self.training.only(episode.names)
        tagger, rng = laso_tf.teach(lists(episode), output=path), np.random.default_rng(seed)
        before, tags = self.score(tagger, episode.names), list(laso_tf.tag(tagger, training.files))
        corrections = {}
        for label, truth in zip(episode.names, training.truth.T, strict=True):
            wrong = np.flatnonzero(truth != [label in each.labels for each in tags])
            corrections[label] = {training.files[row]: truth[row] for row in rng.permutation(wrong)[:10]}
        return before, self.score(laso_tf.teach(corrections, output=path), episode.names)

    def answered(self, stops, wrong):
        """The scores after each number of answers, from the names, with that share of the answers wrong."""
        path, training = self.start(), self.training.only(self.labels)
        flipped = np.random.default_rng(0).random(training.truth.shape) < wrong
        given = dict(zip(training.files, training.truth ^ flipped, strict=True))
        tagger, scores = laso_tf.teach(name=self.labels, output=path), {}
        for count in range(self.settings.batch, max(stops) + 1, self.settings.batch):
            asked = laso_tf.ask(path, training.files, self.settings.batch)
            answers = {n: {i: given[i.name][c] for i in asked[n]} for c, n in enumerate(self.labels)}
            tagger = laso_tf.teach(answers, origin="asked", output=path)
            if count in stops:
                scores[count] = self.score(tagger, self.labels)
        return scores

    def logistic(self, episode):
        """On SigLIP's standardised vector, with balanced classes and a threshold of one half."""
        x = EXTRACTOR.vectors(sources.list_images(episode.files))
        mean, spread = x.mean(axis=0), (x - x.mean(axis=0)).std() * np.sqrt(x.shape[1])
        model = LogisticRegression(C=10, class_weight="balanced")
        logits = np.column_stack(
            [
                model.fit((x - mean) / spread, yes).decision_function((self._test_vectors - mean) / spread)
                for yes in episode.truth.T
            ]
        )
        return Score.of(logits, logits > 0, self.test.only(episode.names).truth)

    @functools.cached_property
    def _test_vectors(self):
        return EXTRACTOR.vectors(sources.list_images(self.test.files))


def lists(episode, names=None):
    columns = zip(names or episode.names, episode.truth.T, strict=True)
    return {name: [episode.files[row] for row in np.flatnonzero(yes)] for name, yes in columns}


def interval(values, decimals=1):
    values = 100 * np.array(values, float)
    values = values[~np.isnan(values)]
    if not len(values):
        return "-"
    if len(values) < 2:
        return f"{values.mean():.{decimals}f}"
    margin = scipy.stats.t.ppf(0.975, len(values) - 1) * scipy.stats.sem(values)
    return f"{values.mean():.{decimals}f} ±{margin:.{decimals}f}"


def means(scores):
    """(episodes, 2): mAP and F1."""
    return np.array([[np.nanmean(score.ap), np.nanmean(score.f1)] for score in scores])


def cell(figures):
    return " / ".join(map(interval, np.transpose(figures)))


def show(title, rows, header=()):
    print(
        f"\n{title}\n\n{tabulate(rows, header or ('', 'result'), 'github', disable_numparse=True)}",
        flush=True,
    )


def with_examples(collections, covered):
    rows = []
    for each in progress.bar(collections, "Examples"):
        seeds = range(each.settings.episodes)
        drawn = [each.episode(each.labels, 5, seed) for seed in seeds]
        five = [each.taught(episode) for episode in drawn]
        covered.setdefault("five examples", []).extend(np.concatenate([score.covered for score in five]))
        name = means([each.named])
        others = [each.logistic(episode) for episode in drawn], [each.fewest(seed) for seed in seeds]
        figures = name, means(five), means(five) - name, *map(means, others)
        rows.append([each.name, *map(cell, figures)])
    header = ["", "name", "and five examples", "the gain", "logistic regression", "five on the fewest images"]
    show("With examples: mAP / F1", rows, header)


def with_variants(collections, covered):
    table, harms = {}, []
    for each in collections:
        labels, count = each.labels, len(each.labels)
        kinds = {}
        for seed in progress.bar(range(each.settings.episodes), each.name):
            five = each.episode(labels, 5, seed)
            before, after = each.corrected(five, seed)
            harms += list(after.f1 - before.f1)
            scores = {
                "name, five examples and ten corrections": after,
                "five examples, `--names=ignore`": each.taught(five, names="ignore"),
                "five examples, meaningless names": each.taught(five, [f"class_{n}" for n in range(count)]),
                "five examples, swapped names": each.taught(
                    five, [*labels[count // 2 :], *labels[: count // 2]]
                ),
                "name and one example": each.taught(each.episode(labels, 1, seed)),
            }
            for kind, score in scores.items():
                kinds.setdefault(kind, []).append(score)
            covered.setdefault("corrections", []).extend(after.covered)
        for kind, scores in kinds.items():
            table.setdefault(kind, []).append(cell(means(scores)))
    rows = [[kind, *cells] for kind, cells in table.items()]
    show("Other lessons: mAP / F1", rows, ["", *(each.name for each in collections)])
    harms = np.array(harms)[~np.isnan(harms)]
    figures = [["mean change of F1", interval(harms)], ["falls by over 5 points", interval(harms < -0.05)]]
    show(f"Ten corrections, in {len(harms)} cases", figures)


def with_ten_answers(collections, covered):
    rows = []
    for each in collections:
        before, after = each.named, each.answered((10,), 0)[10]
        covered.setdefault("ten answers", []).extend(after.covered)
        gains = np.c_[after.ap - before.ap, after.f1 - before.f1]
        rows.append([each.name, cell(means([before])), cell(means([after])), cell(gains)])
    show("Ten true answers: mAP / F1", rows, ["", "name", "and ten answers", "the gain"])


def with_answers(coco, covered):
    named = coco.named
    right, noisy = coco.answered((50, 100), 0), coco.answered((100,), 0.1)[100]
    covered["answers"] = [*right[50].covered, *right[100].covered, *noisy.covered]
    rows = [
        [title, cell(np.c_[score.ap, score.f1]), interval(score.ap - named.ap)]
        for title, score in {"50": right[50], "100": right[100], "100, one in ten wrong": noisy}.items()
    ]
    show(
        f"COCO, {len(coco.labels)} labels, from the name and answers",
        rows,
        ["answers", "mAP / F1", "mAP above the name"],
    )
    print(f"\nWith wrong answers it keeps {np.nanmean(noisy.ap) / np.nanmean(right[100].ap):.1%} of the mAP.")


def common_and_paired(coco):
    seeds = range(2 * coco.settings.episodes)
    people = [coco.taught(coco.episode(["person"], 5, seed)) for seed in seeds]
    rows = [["`person`, five examples", cell(means(people))]]
    for pair in map(str.split, PAIRS):
        if set(pair) <= set(coco.test.names):
            drawn = [coco.episode(pair, 5, seed) for seed in range(coco.settings.episodes)]
            scores = [coco.score(laso_tf.teach(lists(episode)), pair) for episode in drawn]
            rows.append([f"{' and '.join(pair)}, no unlabelled images", cell(means(scores))])
    show("COCO: mAP / F1", rows)


def subjects(coco):
    """Each subject from its three training photos, among the other subjects and COCO's dogs and cats."""
    settings = coco.settings
    own = [
        photo_sets.load(settings.data, "subjects", training, sets=settings.sets) for training in (True, False)
    ]
    with open(pathlib.Path(settings.sets, "subjects", "kinds.csv"), newline="", encoding="utf-8") as file:
        kinds = {row["subject_name"]: row["class"] for row in csv.DictReader(file)}
    names, training = own[0].names, own[0]
    unlabelled, others = (
        split.take(split.only(["dog", "cat"]).truth.any(axis=1)).files for split in (coco.training, coco.test)
    )
    files = own[1].files + others
    truth = np.pad(own[1].truth, ((0, len(others)), (0, 0)))
    pets = [name for name in names if kinds[name] in ("dog", "cat")]

    def score(labels, **options):
        tagger = laso_tf.teach(lists(training.only(labels)), unlabelled=unlabelled, **options)
        tags = list(laso_tf.tag(tagger, files))
        scores = np.array([[each.scores[label] for label in labels] for each in tags])
        tagged = np.array([[label in each.labels for label in labels] for each in tags])
        result = Score.of(scores, tagged, truth[:, [names.index(label) for label in labels]])
        return np.c_[result.ap, result.f1, tagged[-len(others) :].mean(axis=0)]

    together = score(names)
    is_pet = np.isin(names, pets)
    rows = [
        ["the pets, all subjects in one tagger", cell(together[is_pet])],
        ["the things, likewise", cell(together[~is_pet])],
        ["the pets, likewise with `--names=ignore`", cell(score(names, names="ignore")[is_pet])],
        ["each pet alone, under a name like `dog2`", cell(np.vstack([score([pet]) for pet in pets]))],
        ["each pet alone, `--names=ignore`", cell(np.vstack([score([pet], names="ignore") for pet in pets]))],
    ]
    show(f"Subjects among {len(others)} dogs and cats", rows, ["", "mAP / F1 / share of those that it tags"])


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data")
    parser.add_argument("--quick", action="store_true")
    parser.add_argument("--develop", action="store_true")
    parser.add_argument("--rows", nargs="+", choices=ROWS, default=ROWS)
    parser.add_argument("--collections", nargs="+", help="by default all that there are")
    parser.add_argument("--sets", help="the folder of the larger sets")
    parser.add_argument("--episodes", type=int, help="5, or 1 with --quick")
    parser.add_argument("--images", type=int, help="the most of each split: all, or 300 with --quick")
    parser.add_argument("--batch", type=int, default=10, help="answers between two fits")
    settings = parser.parse_args()
    settings.episodes = settings.episodes or (1 if settings.quick else 5)
    settings.images = settings.images or (300 if settings.quick else None)
    names = settings.collections or [
        name for name in photo_sets.available(settings.sets) if name != "subjects"
    ]
    blas.keep_one_thread()
    with tempfile.TemporaryDirectory() as scratch:
        collections, covered = [Collection(name, settings, scratch) for name in names], {}
        for each in collections:  # A part of a collection may lack a label.
            each.labels = [
                n for n in each.labels if all(s.only([n]).truth.any() for s in (each.training, each.test))
            ]
        if "examples" in settings.rows:
            with_examples(collections, covered)
        if "variants" in settings.rows:
            with_variants(collections, covered)
        if "ten" in settings.rows:
            with_ten_answers(collections, covered)
        for coco in [each for each in collections if each.name == "coco"]:
            if "answers" in settings.rows:
                with_answers(coco, covered)
            if "common" in settings.rows:
                common_and_paired(coco)
            if "subjects" in settings.rows and settings.sets and not settings.develop:
                subjects(coco)
        if covered:
            rows = [[kind, interval(~np.isnan(held)), interval(held)] for kind, held in covered.items()]
            show("The range of the F1", rows, ["", "is stated", "holds the true F1"])


EXTRACTOR = Extractor(text.SIGLIP)

if __name__ == "__main__":
    main()
