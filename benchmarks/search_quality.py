"""Scores `laso search`'s own operators on labelled images, beside arithmetic on whole images.

python benchmarks/search_quality.py --input=coco/annotations/instances_val2017.json --images=coco/val2017

Intervals are 95%, from resampling the labels: queries that share one are not independent.
"""

import itertools
import pathlib
from collections.abc import Mapping, Sequence

import numpy as np
from absl import app, flags

from laso_tf import progress
from laso_tf.backbones import text, vocabulary
from laso_tf.backbones.extractor import Extractor
from laso_tf.data import sources
from laso_tf.data.labels import OPERATIONS, PRESENT, combine
from laso_tf.data.options import ReadOptions
from laso_tf.embeddings.store import FeatureStore
from laso_tf.evaluation.precision import average_precision
from laso_tf.experiments.active.task import COCO_RELATED
from laso_tf.features import Features, unit
from laso_tf.learning.classifiers import Classifiers
from laso_tf.learning.sample import UnlabelledSample
from laso_tf.operators.expressions import Operation, Words
from laso_tf.runs.run import Run
from laso_tf.searching.algebra import Query
from laso_tf.searching.index import Index

_INPUT = flags.DEFINE_string("input", None, "COCO's annotations, or a dataset made of them.")
_IMAGES = flags.DEFINE_string("images", None, "The folder of the images.")
_RUN = flags.DEFINE_string(
    "run", None, "A run on SigLIP. Only its operators are then compared with search's."
)
_ENGINE = flags.DEFINE_string("engine", "auto", "What runs the backbone.")
_PAIRS = flags.DEFINE_integer("pairs", 10, "Pairs of images for each label.")
_MIN_IMAGES = 20  # Images that a label needs; a pair of labels needs half as many.


class Bench:
    """Images whose features are held in memory, so that hundreds of queries share one pass."""

    def __init__(self, index: Index, features: Features, labels: Sequence[str], truth: np.ndarray) -> None:
        self.index = index
        self.sample = UnlabelledSample.normalising(features, text.SIGLIP.preset.learner)
        self.labels = labels
        self.truth = truth

    def word_pairs(self) -> None:
        together = self.truth.T.astype(int) @ self.truth
        pairs = [
            p for p in itertools.permutations(range(len(self.labels)), 2) if together[p] >= _MIN_IMAGES // 2
        ]
        conditions = [self.index.query(Words(label), {}).required[0] for label in self.labels]
        logits = self._logits([condition.classifier for condition in conditions])
        assert self.index.extractor
        encoder = text.TextEncoder(text.SIGLIP, self.index.extractor.store)
        no_cosines = np.zeros(len(logits))
        baselines = {
            "the names' vectors": encoder.encode(self.labels),
            "those of 'a photo of a'": encoder.encode([f"a photo of a {label}." for label in self.labels]),
        }
        for title, sign in ("{a} + {b}", 1), ("{a} - {b}", -1):
            apart = [(a, b) for a, b in pairs if together[a, a] - together[a, b] >= _MIN_IMAGES // 2]
            chosen = np.array([(a, b) for a, b in pairs if a < b] if sign > 0 else apart)
            a, b = chosen.T
            truth = self.truth[:, a] & (self.truth[:, b] == (sign > 0))
            terms = [(conditions[one], conditions[other]) for one, other in chosen]
            queries = [
                Query(required=t) if sign > 0 else Query(required=t[:1], excluded=t[1:]) for t in terms
            ]
            scores = {
                "search": np.transpose(
                    [q.scores(no_cosines, logits[:, p]) for q, p in zip(queries, chosen, strict=True)]
                )
            }
            for name, vectors in baselines.items():
                scores[f"arithmetic on {name}"] = self.index.vectors @ (vectors[a] + sign * vectors[b]).T
            values = {name: average_precision(each, truth.astype(np.int8)) for name, each in scores.items()}
            _print(f"AP of {title}, {len(chosen)} pairs of names", values, chosen)

    def intersections(self, labels: Sequence[str], title: str) -> None:
        """Of pairs of images that have exactly one label in common, equally many for each label."""
        a, b, shared = self._sharing_pairs([self.labels.index(label) for label in labels]).T
        queries = [
            self.index.query(Operation("intersection", "a", "b"), self._named(one, other))
            for one, other in progress.bar(list(zip(a, b, strict=True)), "Intersections")
        ]
        vectors = self.index.vectors
        centred = unit(vectors - vectors.mean(axis=0))
        scores = {
            "search": self._scores(queries),
            "a + b": (centred[a] + centred[b]) @ centred.T,
            "a alone": centred[a] @ centred.T,
        }
        values = {
            name: self.truth[self._first_ten(each, a, b), shared[:, None]].mean(axis=1)
            for name, each in scores.items()
        }
        _print(
            f"Share of the first ten of a & b that hold the shared label, {title}, {len(a)} pairs",
            values,
            shared[:, None],
        )
        explanations = {"search": [self.index.explain(query) for query in queries]}
        known = vocabulary.of(text.SIGLIP)
        nearest = np.argsort(-(vectors[a] + vectors[b]) @ known.embeddings.T)[:, :5]
        explanations["the words nearest to a + b"] = [[known.words[word] for word in row] for row in nearest]
        for kinds in (False, True) if self.index.vocabulary is known else ():
            right = [vocabulary.words_for(self.labels[label], kinds) for label in shared]
            named = {
                k: np.array([bool(r & {*w}) for r, w in zip(right, v, strict=True)])
                for k, v in explanations.items()
            }
            _print(f"Five words name it{' or a kind of it' * kinds}, {title}", named, shared[:, None])

    def against_run(self, run: Run) -> None:
        """The paper's measure of retrieval, on pairs that share one label, for search's operators and a run's."""
        a, b, shared = self._sharing_pairs(range(len(self.labels))).T
        learned = Index(self.index.images, self.index.vectors, run, self.index.extractor)
        for operation in OPERATIONS:
            wanted = combine(operation, *self.truth[[a, b]].astype(np.int8)) == PRESENT
            values = {}
            rows = np.flatnonzero(wanted.any(axis=1))
            for name, index in ("search", self.index), ("the run's operators", learned):
                queries = [index.query(Operation(operation, "a", "b"), self._named(a[r], b[r])) for r in rows]
                held = self.truth[self._first_ten(self._scores(queries), a[rows], b[rows])]
                own = wanted[rows, None]
                values[name] = ((held & own).sum(axis=2) / (held | own).sum(axis=2)).mean(axis=1)
            _print(f"Mean IoU of the first ten, {operation}, {len(rows)} pairs", values, shared[rows, None])

    def _scores(self, queries: Sequence[Query]) -> np.ndarray:
        """Of queries that all have one classifier, or all have none."""
        logits = np.zeros((len(self.truth), 0), np.float32)
        if len(queries[0].classifiers.bias):
            logits = self._logits([query.classifiers for query in queries])
        return np.array(
            [
                q.scores(self.index.corpus.cosines(q.direction), logits[:, at : at + 1])
                for at, q in enumerate(queries)
            ]
        )

    def _first_ten(self, scores: np.ndarray, a: np.ndarray, b: np.ndarray) -> np.ndarray:
        scores[np.arange(len(a)), a] = scores[np.arange(len(a)), b] = -np.inf
        return np.argsort(-scores)[:, :10]

    def _sharing_pairs(self, labels: Sequence[int]) -> np.ndarray:
        found = []
        for label in labels:
            if len(rows := np.flatnonzero(self.truth[:, label])) >= _MIN_IMAGES:
                a, b = np.random.default_rng(label).choice(rows, (2, 3000))
                good = np.flatnonzero((a != b) & ((self.truth[a] & self.truth[b]).sum(axis=1) == 1))
                found += [(a[at], b[at], label) for at in good[: _PAIRS.value]]
        return np.array(found)

    def _named(self, a: int, b: int) -> dict[str, Features]:
        return {name: self.sample.features.take(slice(row, row + 1)) for name, row in (("a", a), ("b", b))}

    def _logits(self, classifiers: Sequence[Classifiers]) -> np.ndarray:
        groups = (classifiers[start : start + 200] for start in range(0, len(classifiers), 200))
        return np.hstack([self.sample.logits(Classifiers.concatenate(group)) for group in groups])


def _print(title: str, values: Mapping[str, np.ndarray], labels: np.ndarray) -> None:
    """`values` are each query's, the first being search's, and `labels` the (queries, k) labels that they use."""
    used, places = np.unique(labels, return_inverse=True)
    draws = np.random.default_rng(0).multinomial(len(used), np.full(len(used), 1 / len(used)), 2000)
    weights = draws[:, places.reshape(labels.shape)].prod(axis=2)

    def estimate(each: np.ndarray) -> str:
        low, high = np.quantile(weights @ each / np.maximum(weights.sum(axis=1), 1), [0.025, 0.975])
        return f"{100 * each.mean():.1f} ({100 * low:.1f} to {100 * high:.1f})"

    print(title)
    for name, each in values.items():
        lead = f"; search's lead is {estimate(1.0 * values['search'] - each)}" if name != "search" else ""
        print(f"  {name}: {estimate(each)}{lead}", flush=True)


def unseen_labels() -> list[str]:
    """The LaSO paper's sixteen."""
    lines = pathlib.Path(COCO_RELATED).read_text().splitlines()
    return [line.split("\t")[0] for line in lines]


def main(_: list[str]) -> None:
    labels, split = sources.read_examples(_INPUT.value, ReadOptions(images=_IMAGES.value))
    extractor = Extractor(text.SIGLIP, FeatureStore(engine=_ENGINE.value))
    found = extractor.features(split.images, patches=True).refuse_unreadable()
    index = Index(found.images, found.features.vectors, extractor=extractor)
    bench = Bench(index, found.features, labels, split.labels == PRESENT)
    print(f"{len(index):,} images")
    if _RUN.value:
        return bench.against_run(Run.open(_RUN.value))
    bench.word_pairs()
    bench.intersections(labels, "all labels")
    bench.intersections(unseen_labels(), "16 labels, in the vocabulary")
    index.vocabulary = vocabulary.of(text.SIGLIP).without(unseen_labels())
    bench.intersections(unseen_labels(), "the same 16 unseen")


if __name__ == "__main__":
    flags.mark_flag_as_required("input")
    app.run(main)
