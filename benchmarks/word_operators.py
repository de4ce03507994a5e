"""Trains the LaSO operators with no annotation, on the words of search's vocabulary, and scores them.

python benchmarks/word_operators.py --data=coco

The measure is `laso evaluate`'s `plain` mAP on the paper's 16 unseen labels, as a mean of the three operations.
Operators trained on labels see no image with one of those. Operators trained on words see every training
image, since nothing says what it holds. Intervals are 95%, from a jackknife over ten groups of images.
"""

import functools
from collections.abc import Sequence

import keras
import numpy as np
import scipy.special
from absl import app, flags
from search_quality import unseen_labels, without

from laso_tf import progress
from laso_tf.backbones import text
from laso_tf.backbones.extractor import Extractor
from laso_tf.data import pairs
from laso_tf.data.dataset import Dataset
from laso_tf.data.labels import OPERATIONS, PRESENT, combine
from laso_tf.data.split import Split
from laso_tf.evaluation import logistic, protocols
from laso_tf.operators import forms
from laso_tf.operators.layers import HybridOperators
from laso_tf.runs.heads import Heads
from laso_tf.runs.results import Estimate
from laso_tf.searching import vocabulary
from laso_tf.training.model import FusedAdam, LasoModel

_DATA = flags.DEFINE_string("data", None, "A dataset made from COCO.")
_STEPS = flags.DEFINE_integer("steps", 200, "Of 128 pairs each.")
_WORDS, _FOR_CHOOSING, _ALIKE, _BATCH, _PAIRS = 400, 300, 0.7, 128, 30_000


def word_labels(known: vocabulary.Vocabulary, extractor: Extractor, split: Split) -> np.ndarray:
    """(images, words) probabilities, of the words that stand out most in some images, less near repeats."""
    scores = known.scores(extractor.features(split.images[:_FOR_CHOOSING], patches=True).features)
    chosen: list[int] = []
    for word in np.argsort(scores.mean(axis=0) - np.quantile(scores, 0.98, axis=0)):
        if len(chosen) < _WORDS and (known.directions[chosen] @ known.directions[word] < _ALIKE).all():
            chosen.append(word)
    few = known.only(np.isin(np.arange(len(known.words)), chosen))
    scores = np.vstack([few.scores(found.features) for found in extractor.chunks(split.images)])
    return scipy.special.expit(9 * (scores - scores.mean(axis=0) - 0.5))


def trained(vectors: np.ndarray, labels: np.ndarray, restraint: float) -> Heads:
    keras.utils.set_random_seed(0)
    operators = HybridOperators(forms.usual(signed=True), restraint=restraint)
    model = LasoModel(labels.shape[1], vectors.shape[1], operators=operators, symmetry_weight=0)
    model.adapt(vectors, logistic.fit(vectors, labels))
    model.classifier.trainable = False
    model.compile(FusedAdam(keras.optimizers.schedules.CosineDecay(2e-3, _STEPS.value)))
    rng = np.random.default_rng(0)
    rows = pairs.uniform(len(vectors), _BATCH * _STEPS.value, rng)
    sharing = rng.random(len(rows)) < 0.25
    rows[sharing] = pairs.SharingPairs((labels > 0.5).astype(np.int8)).draw(sharing.sum(), rng)
    for batch in progress.bar(rows.reshape(_STEPS.value, -1), "Training"):
        model.train_on_batch(vectors[batch], labels[batch].astype(np.float32))
    return model.heads


def compare(names: Sequence[str], training: Split, evaluation: Split, extractor: Extractor) -> None:
    unseen = np.isin(names, unseen_labels())
    vectors, tested = extractor.vectors(training.images), extractor.vectors(evaluation.images)
    classifier = logistic.fit_tuned(vectors, training.labels[:, unseen])
    sources = pairs.uniform(len(tested), _PAIRS, np.random.default_rng(0))
    (a, b), truth = sources.T, evaluation.labels[:, unseen]
    weights, p = protocols.jackknife_weights(sources), classifier.probabilities(tested)

    def mean_ap(operation: str, scores: np.ndarray) -> np.ndarray:
        ap = protocols.jackknife_ap(scores, combine(operation, truth[a], truth[b]), weights)
        return 100 * np.nanmean(ap, axis=0)

    def of_operator(features: np.ndarray, operation: str, operator: protocols.Operator) -> np.ndarray:
        pool = protocols.ScoredImages(features, truth)
        return mean_ap(operation, pool.logits(operator, sources, classifier))

    centred, usual = tested - vectors.mean(axis=0), forms.usual(signed=True)
    low = np.array([of_operator(centred, op, functools.partial(forms.apply, usual[op])) for op in OPERATIONS])
    high = np.array([mean_ap(op, forms.on_probabilities(op, p[a], p[b])) for op in OPERATIONS])
    print(f"{' / '.join(OPERATIONS)}\nanalytic: {low[:, 0].round(1)}\nlabel_space: {high[:, 0].round(1)}")
    seen_only = ~(training.labels[:, unseen] == PRESENT).any(axis=1)
    teachers = {
        "words, less the unseen names": lambda: word_labels(without(unseen_labels()), extractor, training),
        "seen labels": lambda: training.labels[seen_only][:, ~unseen],
        "all words": lambda: word_labels(vocabulary.load(), extractor, training),
    }
    for name, labels in teachers.items():
        heads = (
            trained(vectors[seen_only], labels(), 1) if "labels" in name else trained(vectors, labels(), 50)
        )
        features = heads.embed(tested)
        own = np.array([of_operator(features, op, functools.partial(heads.apply, op)) for op in OPERATIONS])
        closed = Estimate.of_jackknife(100 * (own - low).sum(axis=0) / (high - low).sum(axis=0))
        print(
            f"learned from {name}: {own[:, 0].round(1)}; % of the gap closed: {closed.value:.0f} ±{closed.ci95:.0f}",
            flush=True,
        )


def main(_: list[str]) -> None:
    dataset = Dataset.open(_DATA.value)
    compare(dataset.labels, dataset.split("train"), dataset.split("validation"), Extractor(text.SIGLIP))


if __name__ == "__main__":
    flags.mark_flag_as_required("data")
    app.run(main)
