"""Simulates the ways in which a user teaches a label, on the development sets. The learner is called on arrays."""

import dataclasses
from collections import Counter
from collections.abc import Sequence

import numpy as np
import scipy.special
from development import CONFIG, MEANINGLESS_NAMES, VOCABULARY, DevelopmentSet
from tabulate import tabulate

import photo_sets
from laso_tf import progress
from laso_tf.data import episodes
from laso_tf.evaluation.precision import average_precision
from laso_tf.learning import learner, questions, zero_shot
from laso_tf.learning.annotations import Origin, TrainingSet
from laso_tf.learning.calibration import Decision
from laso_tf.learning.classifiers import Classifiers
from laso_tf.learning.config import LearnerConfig
from laso_tf.learning.sample import UnlabelledSample

KINDS = {
    "name only": 0,
    "5-shot": 2,
    "5-shot, fewest images": 1,
    "1-shot": 1,
    "wrong name": 1,
    "no name": 1,
    "no name, positives": 0.5,
    "positives": 1,
    "hard negatives": 0.5,
    "corrected": 1,
    "two wrong corrections": 0.5,
    "two labels": 1,
    "two labels, no sample": 0.5,
    "10 answers": 1,
    "50 answers": 1,
    "50 answers, a tenth wrong": 1,
}
"""Each kind of task has this weight in each collection, however many tasks there are of it."""
COCO_WEIGHT = 3
"""Most users have everyday photos. Its labels are those that names find least well, which are small objects."""
MAX_LABELS = 32
LABELS_PER_EPISODE = 16


@dataclasses.dataclass(frozen=True)
class Outcome:
    ap: float
    f1: float
    decision: Decision


@dataclasses.dataclass
class Task:
    """One label's annotations of these `rows` of the sample.

    `fit` sets the rest, which does not depend on `AveragingConfig`. `test_logits` are (images, candidates).
    """

    collection: str
    kind: str
    rows: np.ndarray
    positive: np.ndarray
    origins: np.ndarray
    zero_shot: Classifiers | None
    test_truth: np.ndarray
    inferred_origins: np.ndarray = dataclasses.field(init=False)
    candidates: learner.Candidates = dataclasses.field(init=False)
    test_logits: np.ndarray = dataclasses.field(init=False)

    @property
    def has_sample(self) -> bool:
        return not self.kind.endswith("no sample")

    def training_set(self, sample: UnlabelledSample) -> TrainingSet:
        return TrainingSet(sample.features.take(self.rows), self.positive, self.origins, self.zero_shot)

    def fit(self, sample: UnlabelledSample) -> None:
        unlabelled = sample if self.has_sample else None
        data = learner.with_inferred_origins(self.training_set(sample), unlabelled, sample.config)
        self.inferred_origins = data.origins
        self.candidates = learner.fit_candidates(data, unlabelled, sample.config)

    def predict(self, logits: np.ndarray, config: LearnerConfig = CONFIG) -> tuple[np.ndarray, Decision]:
        """The ensemble's log-odds, from (images, candidates) logits."""
        ensemble = learner.average(self.candidates, self.positive, self.inferred_origins, config)
        return logits @ ensemble.weights + ensemble.shift, ensemble.decision

    def outcome(self, config: LearnerConfig) -> Outcome:
        logits, decision = self.predict(self.test_logits, config)
        ranked = self.test_truth[np.argsort(-logits)]
        ap = (ranked.cumsum() / np.arange(1, len(ranked) + 1))[ranked].mean()
        tagged = scipy.special.expit(logits) >= decision.threshold
        f1 = 2 * (tagged & self.test_truth).sum() / (tagged.sum() + self.test_truth.sum())
        return Outcome(ap, f1, decision)


def simulate(data: DevelopmentSet) -> list[Task]:
    """Fitted and scored tasks of every kind."""
    data = data.split()
    tasks = _Simulator(data).tasks()
    score(tasks, data.test)
    return tasks


def score(tasks: Sequence[Task], test: UnlabelledSample) -> None:
    """Fifty tasks share each pass over the test images' regions."""
    for start in range(0, len(tasks), 50):
        some = tasks[start : start + 50]
        logits = test.logits(Classifiers.concatenate([task.candidates.classifiers for task in some]))
        ends = np.cumsum([len(task.candidates.priors) for task in some])
        for task, own in zip(some, np.split(logits, ends[:-1], axis=1), strict=True):
            task.test_logits = own.copy()


def figures(tasks: Sequence[Task], config: LearnerConfig) -> np.ndarray:
    """(tasks, 2): AP and F1."""
    return np.array([(each.ap, each.f1) for each in (task.outcome(config) for task in tasks)])


def weights(tasks: Sequence[Task]) -> np.ndarray:
    sizes = Counter((task.kind, task.collection) for task in tasks)
    shares = np.array([KINDS[task.kind] / sizes[task.kind, task.collection] for task in tasks])
    return shares * [COCO_WEIGHT if task.collection == "coco" else 1 for task in tasks]


def table(tasks: Sequence[Task], results: np.ndarray) -> str:
    """The means of the tasks' `figures`, by kind and collection."""
    names = list(dict.fromkeys(task.collection for task in tasks))

    def cell(kind: str, name: str) -> str:
        own = [(task.kind, task.collection) == (kind, name) for task in tasks]
        return "{:.1f} / {:.1f}".format(*100 * results[own].mean(axis=0))

    rows = [[kind, *(cell(kind, name) for name in names)] for kind in KINDS]
    return tabulate(rows, ["mAP / F1", *names], "github")


class _Simulator:
    def __init__(self, data: DevelopmentSet) -> None:
        self._data = data
        self._rng = np.random.default_rng(0)
        self._priors = [
            zero_shot.classifier(each, data.sample, CONFIG, VOCABULARY) for each in data.text_embeddings
        ]
        self._tasks: list[Task] = []

    def tasks(self) -> list[Task]:
        data = self._data
        logits = data.sample.logits(Classifiers.concatenate(self._priors[: len(data.labels)]))
        hardest = np.argsort(average_precision(logits, data.truth.astype(np.int8)))[:MAX_LABELS]
        count = max(len(hardest) // LABELS_PER_EPISODE, 1)
        groups = [hardest[start::count] for start in range(count)]
        for columns in progress.bar(groups * (3 if len(hardest) < 10 else 1), data.name):
            self._add_episodes(columns)
            for column in columns:
                self._add_positives(column)
                self._add_answers(column)
        return self._tasks

    def _add_episodes(self, columns: np.ndarray) -> None:
        one_shot, five_shot, *more = (self._draw(columns, shots) for shots in (1, 5, 5, 5))
        fewest = photo_sets.fewest_images(self._data.truth[:, columns], 5, self._rng)
        for position, column in enumerate(columns):
            prior, other = self._priors[column], columns[position - len(columns) // 2]
            meaningless = len(self._data.labels) + position % len(MEANINGLESS_NAMES)
            pair = self._draw(np.array([column, other]), 5)
            alone = zero_shot.classifier(self._data.text_embeddings[column], None, CONFIG, VOCABULARY)
            for kind, rows, start in (
                *(("5-shot", rows, prior) for rows in (five_shot, *more)),
                ("5-shot, fewest images", fewest, prior),
                ("1-shot", one_shot, prior),
                ("wrong name", five_shot, self._priors[other if position % 2 else meaningless]),
                ("no name", five_shot, None),
                ("two labels", pair, prior),
                ("two labels, no sample", pair, alone),
            ):
                origins = np.where(self._data.truth[rows, column], Origin.PICKED, Origin.IMPLIED)
                self._add(kind, column, rows, origins, start)

    def _add_positives(self, column: int) -> None:
        """Five positives; then five negatives that score high, or ten of the label's own mistakes."""
        truth, prior = self._data.truth[:, column], self._priors[column]
        picked = self._rng.permutation(np.flatnonzero(truth))[:5]
        origins = [Origin.PICKED] * len(picked)
        self._add("no name, positives", column, picked, origins, None)
        before = self._add("positives", column, picked, origins, prior)
        logits, decision = before.predict(before.candidates.sample_logits)
        hard = self._rng.permutation(np.argsort(np.where(truth, np.inf, -logits))[:15])[:5]
        errors = np.flatnonzero((scipy.special.expit(logits) >= decision.threshold) != truth)
        errors = self._rng.permutation(np.setdiff1d(errors, picked))[:10]
        for kind, rows, origin in (
            ("hard negatives", hard, Origin.PICKED),
            ("corrected", errors, Origin.GIVEN),
        ):
            self._add(kind, column, np.r_[picked, rows], origins + [origin] * len(rows), prior)

    def _add_answers(self, column: int) -> None:
        truth, sample, prior = self._data.truth[:, column], self._data.sample, self._priors[column]
        name_only = self._add("name only", column, np.zeros(0, int), [], prior)
        slips = np.array([self._rng.choice(np.flatnonzero(truth == value)) for value in (True, False)])
        self._add("two wrong corrections", column, slips, [Origin.CORRECTED] * 2, prior, ~truth)
        noisy = truth ^ (self._rng.random(len(truth)) < 0.1)
        for answers, suffix in (truth, ""), (noisy, ", a tenth wrong"):
            task = name_only
            for batch in 10, 20, 20:
                logits, _ = task.predict(task.candidates.sample_logits)
                excluded = np.isin(np.arange(len(truth)), task.rows)
                new = questions.choose(
                    logits, sample.features.vectors, excluded, task.training_set(sample), batch
                )
                rows = np.r_[task.rows, new]
                kind = f"{len(rows)} answers{suffix}"
                task = self._add(kind, column, rows, [Origin.ASKED] * len(rows), prior, answers)

    def _draw(self, columns: np.ndarray, shots: int) -> np.ndarray:
        return episodes.draw(self._data.truth[:, columns].astype(np.int8), shots, self._rng)

    def _add(
        self,
        kind: str,
        column: int,
        rows: np.ndarray,
        origins: Sequence[Origin] | np.ndarray,
        prior: Classifiers | None,
        answers: np.ndarray | None = None,
    ) -> Task:
        """Fits a task, and keeps it if it is one of the `KINDS`."""
        data = self._data
        positive = (data.truth[:, column] if answers is None else answers)[rows]
        task = Task(
            data.name, kind, rows, positive, np.array(origins, str), prior, data.test_truth[:, column]
        )
        task.fit(data.sample)
        if kind in KINDS:
            self._tasks.append(task)
        return task
