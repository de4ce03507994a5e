"""The `default` learner with one thing changed at a time, on a run's seen labels and training images only.

python benchmarks/teach_ablation.py RUN
"""

import dataclasses
import sys

import numpy as np
import tabulate

from laso_tf import progress
from laso_tf.backbones.extractor import Extractor
from laso_tf.data import episodes, pairs
from laso_tf.data.labels import OPERATIONS, PRESENT, combine
from laso_tf.data.split import hold_out
from laso_tf.directions import unit
from laso_tf.evaluation import logistic
from laso_tf.experiments.fewshot.task import Task
from laso_tf.learning import default, known, names
from laso_tf.learning.background import Background, Concepts
from laso_tf.learning.default import Ingredients
from laso_tf.learning.features import ImageFeatures
from laso_tf.learning.prior import Names
from laso_tf.learning.space import Space
from laso_tf.runs.results import Estimate
from laso_tf.runs.run import Run

GROUP, EPISODES, SHOTS, IMAGENET = 16, 4, (1, 5), 1000


class Experiment:
    def __init__(self, run):
        self.run, extractor = run, Extractor(run.backbone)
        seen = run.partition().seen_training
        training, test = hold_out(seen.take(np.random.default_rng(0).permutation(len(seen))), 0.4, seed=0)
        counts = (seen.labels == PRESENT).sum(axis=0)
        usable = [label for label in np.argsort(-counts) if 60 <= counts[label] <= len(seen) / 3]
        groups = max(len(usable) // GROUP, 1)
        chosen = np.array(usable)[
            np.linspace(0, len(usable) - 1, min(len(usable), groups * GROUP)).astype(int)
        ]
        self.tasks = []
        for labels in (chosen[group::groups] for group in range(groups)):
            drawn = episodes.draw_many(training.labels[:, labels], SHOTS, EPISODES, seed=7)
            parts = training.with_labels(labels), test.with_labels(labels)
            self.tasks.append(Task(run, extractor, [run.seen[label] for label in labels], *parts, drawn))
        self.training, self.test = (
            ImageFeatures.extract(extractor, part.images) for part in (training, test)
        )
        self.known = known.available(training.images, extractor.store, run)

    def prepare(self, patches=True, whitening=(0.0, 0.1), unlabelled=4000):
        pool = (self.training if patches else ImageFeatures.of_vectors(self.training.vectors)).take(
            slice(unlabelled)
        )
        verdicts = dataclasses.replace(
            self.known, log_probabilities=self.known.log_probabilities[:unlabelled]
        )
        self.background = Background.of(pool, verdicts, Space.of(pool, whitening))
        self.embedded_test = self.background.space.embed(self.test)

    def measure(self, predict):
        """(episodes, shots × protocols) mAP, where `predict(task, rows, number)` gives the test images' scores."""
        return np.hstack(
            [
                [
                    task.score(predict(task, rows, n))
                    for task in self.tasks
                    for n, rows in enumerate(task.episodes[k])
                ]
                for k in SHOTS
            ]
        )

    def baseline(self, task, rows, number):
        return logistic.fit(self.training.vectors[rows], task.training.labels[rows]).logits(self.test.vectors)

    def variant(self, ingredients=default.ALL, naming="checked", imagenet=True, own=True, synthesis=None):
        def predict(task, rows, number):
            background = self.knowing(task, imagenet, own)
            examples, labels = background.space.embed(self.training.take(rows)), task.training.labels[rows]
            if synthesis:
                examples, labels = self.synthesized(rows, examples, labels, *synthesis)
            texts = {
                "meaningless": [f"defect_{label}" for label in range(len(task.names))],
                "swapped": list(np.roll(task.names, 1 + 3 * number)),
            }.get(naming, task.names)
            named = None if naming == "ignored" else Names(names.encode(texts), naming != "trusted")
            return default.fit(background, examples, labels, named, ingredients).logits(self.embedded_test)

        return self.measure(predict)

    def knowing(self, task, imagenet, own):
        """The background, without the run's classifiers for the labels that play new ones."""
        full = self.background.concepts
        rows = [
            i for i, n in enumerate(full.names) if (imagenet if i < IMAGENET else own and n not in task.names)
        ]
        kept = Concepts(
            [full.names[i] for i in rows],
            full.name_vectors[rows],
            full.detectors.take(rows),
            full.presence[rows],
        )
        background = dataclasses.replace(self.background, concepts=kept if rows else None)
        background.__dict__.update({k: v for k, v in vars(self.background).items() if k != "concepts"})
        return background

    def synthesized(self, rows, examples, labels, operations, retrieve):
        """Adds the run's operators' results on pairs of examples, or the unlabelled images nearest to them."""
        heads, background = self.run.heads, self.background
        centre, scale = heads.standardize.get_weights()
        features, real = heads.embed(self.training.vectors[rows]), examples
        for operation in operations:
            a, b = pairs.uniform(len(rows), len(rows), np.random.default_rng(0)).T
            vectors = background.space.vector(
                (heads.apply(operation, features[a], features[b]) * scale + centre)[:, None]
            )
            if retrieve:
                likeness = unit(vectors[:, 0]) @ background.vectors.T
                likeness[:, rows[rows < len(background.vectors)]] = -1
                made = background.images.take(likeness.argmax(axis=1))
            else:  # The operators make no patches, so the result takes those of its sources, like a chessboard.
                from_b = (np.arange(real.patches.shape[1]) % 2 == 1) & (operation != "subtraction")
                made = ImageFeatures(
                    vectors[:, 0], np.where(from_b[:, None], real.patches[b], real.patches[a])
                )
            examples, labels = (
                examples.join(made),
                np.concatenate([labels, combine(operation, labels[a], labels[b])]),
            )
        return examples, labels


LEARNERS = {
    "names trusted": {"naming": "trusted"},
    "names ignored": {"naming": "ignored"},
    "names meaningless": {"naming": "meaningless"},
    "names swapped": {"naming": "swapped"},
    "no run": {"own": False},
    "no ImageNet head": {"imagenet": False},
    "no known classifiers": {"imagenet": False, "own": False},
    "no attention": {"ingredients": Ingredients(attention=False)},
    "no self-training": {"ingredients": Ingredients(self_training=False)},
    "no correction": {"ingredients": Ingredients(correction=False)},
    "add unions": {"synthesis": (["union"], False)},
    "add all three operations": {"synthesis": (OPERATIONS, False)},
    "the same, names ignored": {"synthesis": (OPERATIONS, False), "naming": "ignored"},
    "the same, names swapped": {"synthesis": (OPERATIONS, False), "naming": "swapped"},
    "add images retrieved by unions": {"synthesis": (["union"], True)},
    "add images retrieved by all three": {"synthesis": (OPERATIONS, True)},
}
SPACES = {
    "no patches": {"patches": False},
    "no whitening": {"whitening": (0.0, 0.0)},
    "strong whitening": {"whitening": (1.0, 1.0)},
    "500 unlabelled images": {"unlabelled": 500},
    "100 unlabelled images": {"unlabelled": 100},
}


def cells(values, sign=""):
    return [f"{100 * e.value:{sign}.1f} ±{100 * e.ci95:.1f}" for e in map(Estimate.of_samples, values.T)]


def main():
    experiment = Experiment(Run.open(sys.argv[1]))
    experiment.prepare()
    reference, results = (
        experiment.variant(),
        {"logistic regression": experiment.measure(experiment.baseline)},
    )
    for name, change in progress.bar(LEARNERS.items(), "Learners"):
        results[name] = experiment.variant(**change)
    for name, change in progress.bar(SPACES.items(), "Spaces"):
        experiment.prepare(**change)
        results[name] = experiment.variant()
    lines = [
        ["default", *cells(reference)],
        *([name, *cells(v - reference, "+")] for name, v in results.items()),
    ]
    for name in ("names meaningless", "names swapped"):
        lines.append([f"{name}, against ignored", *cells(results[name] - results["names ignored"], "+")])
    header = ["", *(f"{protocol} {shots}-shot" for shots in SHOTS for protocol in ("plain", "authors"))]
    print(f"{sum(len(task.names) for task in experiment.tasks)} labels, {len(reference)} episodes")
    print(tabulate.tabulate(lines, header, "github"))


if __name__ == "__main__":
    main()
