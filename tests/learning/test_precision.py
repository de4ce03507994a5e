import numpy as np
import pytest
import scipy.stats

from laso_tf.learning import precision
from laso_tf.learning.precision import UNANSWERED, Check


def run(scores, truth, target, seed=0):
    check, answers = Check(scores, target, 0.5, seed), np.full(len(scores), UNANSWERED)
    while (finding := check.finding(answers)).question is not None:
        assert answers[finding.question] == UNANSWERED
        answers[finding.question] = truth[finding.question]
    return finding, answers


def test_the_chance_of_passing_by_hand():
    # Two right: 0.25. Or one wrong of the first two, and then two right: 0.5 × 0.25.
    assert precision.chance_of_passing([2, 4], 0.5) == pytest.approx(0.375)
    assert (precision.fewest(0.95), precision.fewest(0.9)) == (45, 22)  # 0.95^45 and 0.9^22 are under 0.1.


def test_intervals_are_clopper_and_pearsons():
    for right, count in (0, 5), (7, 9), (45, 45):
        exact = scipy.stats.binomtest(right, count).proportion_ci(0.8)
        assert precision.interval(right, count) == pytest.approx((right / count, *exact))


@pytest.mark.parametrize("size", [25, 60, 600])
def test_a_precision_just_short_of_the_target_is_seldom_promised(size):
    """The worst case: every threshold is as tempting as any other, and none is good."""
    scores, promised = np.linspace(1, 0.5, size).round(4), np.zeros(2)
    for seed in range(400):
        truth = np.random.default_rng([seed, size]).random(size) < 0.899
        findings = run(scores, truth, 0.9, seed)[0], precision.of_table(scores, truth, 0.9, 0.5)
        promised += [finding.threshold is not None for finding in findings]
    assert (promised > 10).all() and (promised <= scipy.stats.binom.ppf(0.99, 400, 0.1)).all()


def test_a_good_label_keeps_its_recall_for_few_answers():
    scores = np.linspace(1, 0, 10_001).round(4) ** 3
    truth = np.arange(len(scores)) < 2000
    finding, answers = run(scores, truth, 0.9)
    tagged = scores >= finding.threshold
    assert truth[tagged].mean() >= 0.9 and (kept := tagged[truth].mean()) > 0.8
    assert (answers != UNANSWERED).sum() < 150
    _, low, high = precision.recall(scores, answers, finding.threshold)
    assert low <= kept <= high + 0.01 and high - low < 0.35
    assert (scores >= precision.of_table(scores, truth, 0.9, 0.5).threshold).sum() in range(2150, 2223)


def test_a_bad_label_is_given_up_quickly_and_too_few_images_at_once():
    scores = np.linspace(1, 0, 1000)
    finding, answers = run(scores, np.arange(1000) % 2, 0.95)
    assert finding.threshold is None and finding.judged == (answers != UNANSWERED).sum() < 15
    assert run(scores[:44], np.ones(44), 0.95)[0] == precision.Finding(None)


def test_equal_scores_stay_together():
    scores, truth = np.repeat([1.0, 0.9, 0.0], [100, 100, 100]), np.arange(300) < 130
    assert run(scores, truth, 0.9)[0].threshold == precision.of_table(scores, truth, 0.9, 0.5).threshold == 1
