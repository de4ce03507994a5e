"""The learner on made-up features, where a label's name is its true direction, blurred."""

import numpy as np
import pytest
import scipy.special

from laso_tf.evaluation.precision import Counts, average_precision
from laso_tf.features import Features, unit
from laso_tf.learning import constants, guesses, learner, questions, regression
from laso_tf.learning.detectors import Detectors
from laso_tf.learning.lessons import Lesson
from laso_tf.learning.sample import Sample
from tests.learning import world


class Folder:
    """Unlabelled images and test images in which thing 0 has this rate."""

    def __init__(self, rate=0.08):
        rates = np.r_[rate, np.full(world.THINGS - 1, 0.08)]
        self.images, labels = world.images(600, 1, rates)
        self.sample, self.truth = world.sample(600, 1, rates), labels[:, 0] > 0
        self.test, self.test_truth = world.images(1500, 2, rates)

    def name(self, thing=0):
        """On the scale of SigLIP's scores, which reach about 1."""
        direction = unit(
            world.DIRECTIONS[thing] + 0.08 * np.random.default_rng(thing).normal(size=world.WIDTH)
        )
        return guesses.named(0.35 * direction, self.sample)

    def lesson(self, rows=(), origin="picked", guess=None, yes=None, trusted=False):
        rows = np.array(rows, int)
        yes = self.truth[rows] if yes is None else yes
        return Lesson(self.images.take(rows), yes, np.broadcast_to(origin, len(rows)), guess, trusted)

    def examples(self, count=5):
        return np.flatnonzero(self.truth)[:count]

    def score(self, fit):
        """AP, and F1 at the fit's own threshold."""
        chances, truth = scipy.special.expit(fit.detector.logits(self.test)), self.test_truth[:, :1]
        return average_precision(chances, truth)[0], Counts.of(chances >= fit.threshold, truth).f1[0]

    def ask(self, guess, count, wrong=0.0):
        answers, rows = self.truth ^ (np.random.default_rng(0).random(600) < wrong), []
        while True:
            lesson = self.lesson(rows, "asked", guess, answers[rows])
            fit = learner.fit(lesson, self.sample)
            if len(rows) >= count:
                return fit, np.array(rows), answers[rows]
            logits, closed = fit.detector.logits(self.images)[:, 0], np.isin(np.arange(600), rows)
            rows += questions.choose(logits, self.images.vectors, closed, lesson, 10).tolist()


@pytest.fixture(scope="module")
def folder():
    return Folder()


@pytest.mark.parametrize("rate", [0.02, 0.08, 0.7])
def test_thresholds_hold_for_rare_labels_and_common_ones(rate):
    folder = Folder(rate)
    fit = learner.fit(folder.lesson(folder.examples(), guess=folder.name()), folder.sample)
    assert folder.score(fit)[1] > 0.8 and 0.5 < fit.chances.mean() / folder.truth.mean() < 2
    assert fit.quality.f1[0] < folder.score(fit)[1] and fit.quality.found >= 3


def test_examples_that_share_nothing_do_not_make_a_label_common(folder):
    _, labels = world.images(600, 1)
    rows = [np.flatnonzero(labels[:, thing] & (labels.sum(axis=1) == 1))[0] for thing in range(1, 6)]
    fit = learner.fit(folder.lesson(rows, yes=np.ones(5, bool)), folder.sample)
    assert (fit.chances >= fit.threshold).mean() < 0.05 and fit.quality.found <= 1


def test_a_name_alone_tags_its_label_and_nothing_where_that_is_absent(folder):
    assert folder.score(learner.fit(folder.lesson(guess=folder.name()), folder.sample))[1] > 0.8
    without = Folder(0)
    fit = learner.fit(without.lesson(guess=without.name()), without.sample)
    assert (fit.chances >= fit.threshold).mean() < 0.01


def test_a_wrong_name_is_found_out_unless_it_is_trusted(folder):
    right, wrong, none, trusted = (
        learner.fit(folder.lesson(folder.examples(10), guess=guess, trusted=trusted), folder.sample)
        for guess, trusted in [
            (folder.name(), False),
            (folder.name(5), False),
            (None, False),
            (folder.name(5), True),
        ]
    )
    assert right.quality.name_trust > 0.7 > 0.3 > wrong.quality.name_trust and none.quality.name_trust is None
    assert folder.score(wrong)[0] > folder.score(none)[0] - 0.03 > folder.score(trusted)[0]


def test_corrections_leave_a_right_name_trusted(folder):
    guess = folder.name()
    logits = guess.logits(folder.images)[:, 0]
    hardest = np.r_[
        np.argsort(np.where(folder.truth, logits, 99))[:5],
        np.argsort(np.where(folder.truth, 99, -logits))[:5],
    ]
    before, after = (
        learner.fit(folder.lesson(rows, "corrected", guess), folder.sample) for rows in ((), hardest)
    )
    assert after.quality.name_trust > 0.7 and folder.score(after)[1] > folder.score(before)[1] - 0.05


@pytest.mark.parametrize("thing", [0, 5, None])
def test_questions_teach_under_the_right_name_a_wrong_one_or_none(folder, thing):
    fit, rows, _ = folder.ask(None if thing is None else folder.name(thing), 100)
    assert folder.score(fit)[0] > 0.7 and len(set(rows)) == 100


def test_wrong_answers_are_borne_and_doubted(folder):
    fit, rows, answers = folder.ask(folder.name(), 80, wrong=0.1)
    is_wrong = answers != folder.truth[rows]
    assert (
        folder.score(fit)[0] > 0.9
        and average_precision(fit.doubts[:, None], is_wrong[:, None].astype("i1")) > 0.6
    )


def test_a_label_with_no_guess_and_no_yes_tags_nothing(folder):
    fit = learner.fit(folder.lesson(np.flatnonzero(~folder.truth)[:9], "asked"), folder.sample)
    assert not (scipy.special.expit(fit.detector.logits(folder.test)) >= fit.threshold).any()


def test_with_no_unlabelled_images_a_pair_of_labels_leaves_other_images_alone(folder):
    _, labels = world.images(600, 1)
    rows = np.r_[folder.examples(), np.flatnonzero((labels[:, 1] > 0) & ~folder.truth)[:5]]
    fit = learner.fit(folder.lesson(rows, np.repeat(["picked", "implied"], 5)), None)
    assert (scipy.special.expit(fit.detector.logits(folder.test)) >= fit.threshold).mean() < 0.3


def test_a_student_on_other_features_copies_a_name(folder):
    turn = np.linalg.qr(np.random.default_rng(0).normal(size=(world.WIDTH,) * 2))[0].astype("f4")
    student, test = (
        Features(each.vectors @ turn, each.patches @ turn) for each in (folder.images, folder.test)
    )
    copy = guesses.copied(folder.name(), folder.sample, Sample.owning(student))
    assert average_precision(copy.logits(test), folder.test_truth[:, :1]) > 0.9


@pytest.mark.parametrize("count", [30, 200])  # Fewer images than weights, and more.
def test_held_out_logits_are_near_those_of_a_fit_without_the_image(folder, count):
    def fit(rows):
        sample, prior = folder.sample, Detectors.of(np.zeros(world.WIDTH), np.zeros(world.WIDTH), -3)
        metrics = sample.vector_metric, sample.patch_metric
        evidence = regression.Evidence(
            sample.images.take(rows), folder.truth[rows], np.ones(len(rows)), np.zeros(len(rows)), *metrics
        )
        return regression.fit(evidence, prior, (3, 0, constants.BIAS_SPREAD))

    rows = np.r_[folder.examples(8), np.flatnonzero(~folder.truth)[:count]]
    detector, held_out = fit(rows)
    exact = [fit(np.delete(rows, at))[0].logits(folder.images.take(rows[[at]]))[0, 0] for at in range(8)]
    fitted = detector.logits(folder.images.take(rows[:8]))[:, 0]
    assert np.abs(held_out[:8] - exact).mean() < 0.2 * np.abs(fitted - exact).mean()


def test_the_formula_on_paper():
    # The vector gives (3, 4)·(1, 0) / 5 = 0.6, the best patch (0, 2)·(0, 2) / 2 = 2, and the bias −1.
    image = Features(np.float32([[3, 4]]), np.float32([[[1, 0], [0, 2]]]))
    joined = Detectors.joined([Detectors.of([1, 0], [0, 2], -1), Detectors.never()])
    assert joined.logits(image)[0] == pytest.approx([1.6, -30])
