import numpy as np
import pytest
import scipy.special

from laso_tf.data.labels import UNKNOWN
from laso_tf.evaluation.precision import mean_average_precision
from laso_tf.experiments.fewshot import prototypes
from laso_tf.learning import calibration, correction, default, prior, teaching
from laso_tf.learning.background import Background
from laso_tf.learning.counts import Counts
from laso_tf.learning.prior import Names
from tests.experiments.fewshot import world

POOL, LABELS = world.images(600, seed=1)
TEST, TRUTH = world.images(600, seed=2)
BACKGROUND = Background.of(POOL, world.known(LABELS))
NEW = np.arange(12)


def episode(shots):
    rows = world.positives(LABELS[:, NEW], shots)
    labels = np.full((len(rows), len(NEW)), UNKNOWN, np.int8)
    for label in NEW:
        labels[np.flatnonzero(LABELS[rows, label])[:shots], label] = 1
    return BACKGROUND.space.embed(POOL.take(rows)), labels


def mean_precision(detectors):
    return mean_average_precision(detectors.logits(BACKGROUND.space.embed(TEST)), TRUTH[:, NEW])


def test_a_right_name_picks_the_label_out_of_one_example_and_a_wrong_one_is_set_aside():
    right, wrong = Names(world.NAME_VECTORS[NEW]), Names(world.NAME_VECTORS[NEW + 12])
    examples, labels = episode(1)
    named, unnamed = (mean_precision(default.fit(BACKGROUND, examples, labels, n)) for n in (right, None))
    assert named > unnamed + 0.1
    examples, labels = episode(5)
    assert prior.trust(BACKGROUND, examples, labels == 1, right).mean() > 0.9
    assert prior.trust(BACKGROUND, examples, labels == 1, wrong).max() < 0.3
    misled, unnamed = (mean_precision(default.fit(BACKGROUND, examples, labels, n)) for n in (wrong, None))
    assert misled > unnamed - 0.01


def test_a_label_is_learned_from_its_own_column_alone():
    examples, labels = episode(3)
    together, alone = (default.fit(BACKGROUND, examples, part, None) for part in (labels, labels[:, :1]))
    assert np.allclose(together.patch[:, :1], alone.patch, atol=1e-3)


def test_thresholds_work_without_negatives():
    examples, labels = episode(5)
    taught = teaching.teach(teaching.Lesson(examples, labels, labels > 1, True, BACKGROUND))
    chances = scipy.special.expit(taught.detectors.logits(BACKGROUND.space.embed(TEST)))
    assert Counts.of(chances >= taught.thresholds, TRUTH[:, NEW]).f1.mean() > 0.74
    assert {(quality.positives, quality.negatives) for quality in taught.qualities} == {(5, 0)}


def test_examples_with_nothing_in_common_are_not_found():
    examples, labels = (
        BACKGROUND.space.embed(world.images(10, seed=5, rates=0.04)[0]),
        np.ones((10, 1), np.int8),
    )
    (quality,) = teaching.teach(teaching.Lesson(examples, labels, labels > 1, True, BACKGROUND)).qualities
    assert quality.found <= 5


@pytest.mark.parametrize("rate", [0.02, 0.4])
def test_calibration_finds_how_common_a_label_is(rate):
    rng = np.random.default_rng(0)
    present = rng.random(4000) < rate
    scores = rng.normal(size=4000) + 4 * present
    scores = (scores - scores.mean()) / scores.std()
    own = scores[present][:30]
    result = calibration.calibrate(own, np.ones(30, bool), np.zeros(30, bool), scores)
    assert result.share == pytest.approx(rate, rel=0.3)


def test_the_prototype_weights_by_hand():
    # Two positives weigh 1/2 each; the one negative shares its weight with the origin.
    labels = np.int8([[1, 0], [1, UNKNOWN], [0, 0], [UNKNOWN, 0]])
    assert prototypes.contrast(labels).T.tolist() == [[0.5, 0.5, -0.5, 0], [0, 0, 0, 0]]


@pytest.mark.parametrize("count", [4, 60])
def test_the_correction_is_where_the_gradient_vanishes(count):
    rng = np.random.default_rng(0)
    inputs, targets, mean = rng.normal(size=(count, 8)), rng.random(count) < 0.4, rng.normal(size=8)
    variances = np.linspace(0.5, 4, 8)
    weights = correction.most_probable(inputs, targets, mean, variances)
    gradient = inputs.T @ (scipy.special.expit(inputs @ weights) - targets) + (weights - mean) / variances
    assert np.abs(gradient).max() < 0.01


def test_counts_leave_out_unknown_labels():
    counts = Counts.of(np.array([[True], [True], [True], [False]]), np.int8([[1], [0], [UNKNOWN], [1]]))
    assert (counts.precision, counts.recall, counts.f1) == ([0.5], [0.5], [0.5])


def test_calibration_is_the_same_for_float32_scores():
    others = np.random.default_rng(0).normal(size=500).astype(np.float32)
    own, yes = np.sort(others)[-50::10], np.ones(5, bool)
    single, double = (
        calibration.calibrate(own.astype(t), yes, ~yes, others.astype(t)) for t in (np.float32, float)
    )
    assert single == double


def test_examples_that_the_detector_cannot_see_do_not_tag_everything():
    scores, present = np.array([0.4, -0.7, -0.8, -0.6, -0.8, -1.3, -1.7, -3.1, -1.9]), np.arange(9) < 5
    others = np.random.default_rng(0).normal(size=500)
    assert calibration.calibrate(scores, present, np.zeros(9, bool), others).share < 0.05
