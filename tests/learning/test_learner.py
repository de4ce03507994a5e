"""The learner on made-up features, where a label's name is its true direction, blurred."""

import dataclasses

import numpy as np
import pytest
import scipy.special

from laso_tf.evaluation.precision import Counts, average_precision
from laso_tf.features import Features, unit
from laso_tf.learning import calibration, learner, questions, regression, zero_shot
from laso_tf.learning.annotations import TrainingSet
from laso_tf.learning.calibration import Histogram
from laso_tf.learning.classifiers import Classifiers
from laso_tf.learning.config import GaussianPrior
from laso_tf.learning.sample import UnlabelledSample
from tests.learning import world
from tests.learning.world import CONFIG


def fitted(data, sample):
    return learner.fit(data, sample, CONFIG)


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
        return zero_shot.classifier(0.35 * direction, self.sample, CONFIG)

    def data(self, rows=(), origin="picked", prior=None, yes=None, trusted=False):
        rows = np.array(rows, int)
        yes = self.truth[rows] if yes is None else yes
        return TrainingSet(self.images.take(rows), yes, np.broadcast_to(origin, len(rows)), prior, trusted)

    def examples(self, count=5):
        return np.flatnonzero(self.truth)[:count]

    def score(self, fit):
        """AP, and F1 at the fit's own threshold."""
        chances, truth = scipy.special.expit(fit.classifier.logits(self.test)), self.test_truth[:, :1]
        return average_precision(chances, truth)[0], Counts.of(chances >= fit.threshold, truth).f1[0]

    def ask(self, prior, count, wrong=0.0):
        answers, rows = self.truth ^ (np.random.default_rng(0).random(600) < wrong), []
        while True:
            data = self.data(rows, "asked", prior, answers[rows])
            fit = fitted(data, self.sample)
            if len(rows) >= count:
                return fit, np.array(rows), answers[rows]
            logits, closed = fit.classifier.logits(self.images)[:, 0], np.isin(np.arange(600), rows)
            rows += questions.choose(logits, self.images.vectors, closed, data, 10).tolist()


@pytest.fixture(scope="module")
def folder():
    return Folder()


@pytest.mark.parametrize("rate", [0.02, 0.08, 0.7])
def test_thresholds_hold_for_rare_labels_and_common_ones(rate):
    folder = Folder(rate)
    fit = fitted(folder.data(folder.examples(), prior=folder.name()), folder.sample)
    assert folder.score(fit)[1] > 0.8 and 0.5 < fit.sample_scores.mean() / folder.truth.mean() < 2
    assert fit.quality.found >= 3


def test_a_range_for_the_f1_is_stated_only_once_it_is_narrow(folder):
    for rows in (), folder.examples(1):
        assert (
            fitted(
                folder.data(rows, prior=None if len(rows) else folder.name()), folder.sample
            ).quality.f1_range
            is None
        )
    fit, _, _ = folder.ask(folder.name(), 60)
    low, high = fit.quality.f1_range
    assert low <= folder.score(fit)[1] <= high <= low + 0.3


def test_the_noes_of_a_table_count_like_those_that_a_list_implies():
    folder = Folder(0.5)
    rows = np.r_[folder.examples(), np.flatnonzero(~folder.truth)[:30]]
    table, lists = (
        fitted(folder.data(rows, origins), folder.sample)
        for origins in ("picked", np.where(folder.truth[rows], "picked", "implied"))
    )
    np.testing.assert_array_equal(table.sample_scores, lists.sample_scores)


def test_the_share_of_positive_examples_bounds_the_prevalence_from_above_more_than_from_below():
    histogram = Histogram.of(np.random.default_rng(0).normal(size=500))

    def prevalence(positives, negatives):
        # The examples' scores say nothing, so only their numbers count.
        config = dataclasses.replace(
            CONFIG, averaging=dataclasses.replace(CONFIG.averaging, likelihood_floor=1e6)
        )
        positive = np.arange(positives + negatives) < positives
        origins = np.where(positive, "picked", "implied")
        posterior = calibration.posterior(histogram, np.zeros(len(positive)), positive, origins, -2, config)
        return scipy.special.logit(posterior.weights @ posterior.probabilities @ histogram.shares)

    # Each share is two units of log-odds from the prior.
    rare, unknown, common = prevalence(5, 270), prevalence(5, 0), prevalence(5, 5)
    assert unknown - rare > 3 * (common - unknown) > 0


@pytest.mark.parametrize("shows_in_regions", [True, False])
def test_a_label_learns_whether_it_shows_in_a_region_or_in_the_whole_image(folder, shows_in_regions):
    other, _ = world.images(600, 3)
    vectors = other.vectors if shows_in_regions else folder.images.vectors
    patches = folder.images.patches if shows_in_regions else other.patches
    images = Features(vectors, patches.copy())
    rows = np.r_[folder.examples(20), np.flatnonzero(~folder.truth)[:40]]
    data = TrainingSet(images.take(rows), folder.truth[rows], np.full(len(rows), "picked"))
    classifier = fitted(data, UnlabelledSample.normalising(images, CONFIG)).classifier
    region_term = classifier.region_scores(images).max(axis=1).std()
    image_term = (unit(vectors) @ classifier.image_weights).std()
    assert (region_term > 2 * image_term) if shows_in_regions else (image_term > 2 * region_term)


def test_a_name_is_trusted_less_where_all_images_look_alike_unless_it_splits_them():
    def trust(separation, variance):
        return learner.NameEvidence(0, separation, variance).trust_log_odds(CONFIG.averaging)

    assert trust(0.1, 0.001) == trust(0.1, 0.1) < 0 < trust(0.1, 0.4) == trust(0.1, 0.9)
    assert trust(0.8, 0.001) > trust(0.1, 0.4)


def test_examples_that_share_nothing_do_not_make_a_label_common(folder):
    _, labels = world.images(600, 1)
    rows = [np.flatnonzero(labels[:, thing] & (labels.sum(axis=1) == 1))[0] for thing in range(1, 6)]
    fit = fitted(folder.data(rows, yes=np.ones(5, bool)), folder.sample)
    assert (fit.sample_scores >= fit.threshold).mean() < 0.05 and fit.quality.found <= 1


def test_a_named_label_that_is_nearly_everywhere_is_not_taken_for_unrelated_examples():
    folder = Folder(0.9)
    fit = fitted(folder.data(folder.examples(), prior=folder.name(5)), folder.sample)
    assert (fit.sample_scores >= fit.threshold).mean() > 0.3


def test_examples_of_something_that_the_sample_lacks_tag_none_of_it():
    rng = np.random.default_rng(0)
    vectors = (world.DIRECTIONS[0] + 0.02 * rng.normal(size=(3, world.WIDTH))).astype("f4")
    examples = Features(vectors, vectors[:, None].repeat(world.CELLS, axis=1))
    fit = fitted(TrainingSet(examples, np.ones(3, bool), np.full(3, "picked")), Folder(0).sample)
    assert not (fit.sample_scores >= fit.threshold).any()
    assert (scipy.special.expit(fit.classifier.logits(examples)) >= fit.threshold).all()


def test_a_name_alone_tags_its_label_and_nothing_where_that_is_absent(folder):
    assert folder.score(fitted(folder.data(prior=folder.name()), folder.sample))[1] > 0.8
    without = Folder(0)
    fit = fitted(without.data(prior=without.name()), without.sample)
    assert (fit.sample_scores >= fit.threshold).mean() < 0.01


def test_a_wrong_name_is_found_out_unless_it_is_trusted(folder):
    right, wrong, none, trusted = (
        fitted(folder.data(folder.examples(10), prior=prior, trusted=trusted), folder.sample)
        for prior, trusted in [
            (folder.name(), False),
            (folder.name(5), False),
            (None, False),
            (folder.name(5), True),
        ]
    )
    assert right.quality.name_trust > 0.7 > 0.3 > wrong.quality.name_trust and none.quality.name_trust is None
    assert folder.score(wrong)[0] > folder.score(none)[0] - 0.03 > folder.score(trusted)[0]


def test_corrections_leave_a_right_name_trusted(folder):
    prior = folder.name()
    logits = prior.logits(folder.images)[:, 0]
    hardest = np.r_[
        np.argsort(np.where(folder.truth, logits, 99))[:5],
        np.argsort(np.where(folder.truth, 99, -logits))[:5],
    ]
    before, after = (fitted(folder.data(rows, "corrected", prior), folder.sample) for rows in ((), hardest))
    assert after.quality.name_trust > 0.7 and folder.score(after)[1] > folder.score(before)[1] - 0.05


@pytest.mark.parametrize("origin", ["corrected", "picked"])
def test_answers_of_unknown_origin_are_corrections_only_if_they_contradict_the_rest(folder, origin):
    prior = folder.name()
    logits = prior.logits(folder.images)[:, 0]
    rows = np.r_[np.argsort(-logits)[:4], np.argsort(logits)[:4]]
    yes = (logits[rows] < 0) == (origin == "corrected")
    given, known = (fitted(folder.data(rows, each, prior, yes), folder.sample) for each in ("given", origin))
    np.testing.assert_array_equal(given.sample_scores, known.sample_scores)


@pytest.mark.parametrize("thing", [0, 5, None])
def test_questions_teach_under_the_right_name_a_wrong_one_or_none(folder, thing):
    fit, rows, _ = folder.ask(None if thing is None else folder.name(thing), 100)
    assert folder.score(fit)[0] > 0.7 and len(set(rows)) == 100


def test_wrong_answers_are_borne_and_doubted(folder):
    fit, rows, answers = folder.ask(folder.name(), 80, wrong=0.1)
    is_wrong = answers != folder.truth[rows]
    assert (
        folder.score(fit)[0] > 0.9
        and average_precision(fit.error_probabilities[:, None], is_wrong[:, None].astype("i1")) > 0.6
    )


def test_wrong_yeses_among_many_noes_are_no_evidence_for_a_model_that_is_unsure():
    positive = np.arange(100) < 12
    sure, unsure = calibration.log_likelihoods(
        np.float32([[-8] * 100, [-2] * 100]), np.zeros(2), positive, np.full(100, "asked"), CONFIG
    ).sum(axis=1)
    assert sure > unsure


def test_negatives_that_score_far_below_the_sample_do_not_make_all_of_it_positive():
    histogram = Histogram.of(np.random.default_rng(0).normal(size=500))
    positive = np.arange(90) < 3
    scores, origins = np.where(positive, 3.0, -12.0), np.where(positive, "picked", "implied")
    posterior = calibration.posterior(histogram, scores, positive, origins, -2, CONFIG)
    assert posterior.weights @ posterior.probabilities @ histogram.shares < 0.7


def test_a_label_with_no_guess_and_no_yes_tags_nothing(folder):
    fit = fitted(folder.data(np.flatnonzero(~folder.truth)[:9], "asked"), folder.sample)
    assert not (scipy.special.expit(fit.classifier.logits(folder.test)) >= fit.threshold).any()


def test_with_no_unlabelled_images_a_pair_of_labels_leaves_other_images_alone(folder):
    _, labels = world.images(600, 1)
    rows = np.r_[folder.examples(), np.flatnonzero((labels[:, 1] > 0) & ~folder.truth)[:5]]
    fit = fitted(folder.data(rows, np.repeat(["picked", "implied"], 5)), None)
    assert (scipy.special.expit(fit.classifier.logits(folder.test)) >= fit.threshold).mean() < 0.3


@pytest.mark.parametrize("count", [30, 200])  # Fewer images than weights, and more.
def test_held_out_logits_are_near_those_of_a_fit_without_the_image(folder, count):
    def fit(rows):
        sample, zeros = folder.sample, Classifiers.single(np.zeros(world.WIDTH), np.zeros(world.WIDTH), 0)
        targets = sample.features.take(rows), folder.truth[rows], np.ones(len(rows)), np.zeros(len(rows))
        problem = regression.Problem(*targets, sample.image_whitening, sample.region_mean, bias_std=2)
        return regression.fit(problem, zeros, GaussianPrior(0, 3, 0), CONFIG.regression)

    rows = np.r_[folder.examples(8), np.flatnonzero(~folder.truth)[:count]]
    detector, held_out = fit(rows)
    exact = [fit(np.delete(rows, at))[0].logits(folder.images.take(rows[[at]]))[0, 0] for at in range(8)]
    fitted = detector.logits(folder.images.take(rows[:8]))[:, 0]
    assert np.abs(held_out[:8] - exact).mean() < 0.2 * np.abs(fitted - exact).mean()


def test_the_formula_on_paper():
    # The vector gives (3, 4)·(1, 0) / 5 = 0.6, the best patch (0, 2)·(0, 2) / 2 = 2, and the bias −1.
    image = Features(np.float32([[3, 4]]), np.float32([[[1, 0], [0, 2]]]))
    joined = Classifiers.concatenate([Classifiers.single([1, 0], [0, 2], -1), Classifiers.empty()])
    assert joined.logits(image)[0] == pytest.approx([1.6, -30])


def test_images_unlike_all_the_examples_are_not_taken_for_positives():
    """Ten look-alike classes in a library that mostly shows other things, which lie nearer to one of them."""
    rng = np.random.default_rng(0)
    kind, elsewhere, *classes = unit(rng.normal(size=(12, world.WIDTH)))

    def features(centres):
        vectors = unit(centres + 0.3 * unit(rng.normal(size=centres.shape))).astype(np.float32)
        return Features(vectors, vectors[:, None])

    members = kind + 0.25 * np.array(classes)
    others = np.tile(elsewhere + 0.3 * classes[0], (400, 1))
    sample = UnlabelledSample.normalising(features(np.vstack([np.repeat(members, 20, 0), others])), CONFIG)
    positive = np.arange(50) < 5
    origins = np.where(positive, "picked", "implied")
    fit = fitted(TrainingSet(features(np.repeat(members, 5, 0)), positive, origins, None), sample)
    tagged = fit.sample_scores >= fit.threshold
    assert tagged[:20].mean() > 0.9 and tagged[20:].mean() < 0.02


def test_a_name_loses_trust_if_the_examples_set_the_label_apart_from_others_of_its_kind(folder):
    """Five pets, with three photos each, all show thing 0, which the name fits. Each has two marks of its own."""
    rates = np.zeros((15, world.THINGS))
    rates[:, 0] = 1
    rates[:, 1:11] = np.eye(5).repeat(3, axis=0).repeat(2, axis=1)
    images, labels = world.images(15, 3, rates)
    data = TrainingSet(images, labels[:, 1] > 0, np.full(15, "picked"), folder.name())
    unguarded = dataclasses.replace(
        CONFIG, averaging=dataclasses.replace(CONFIG.averaging, log_odds_per_deficit=0)
    )
    before, after = (
        learner.fit(data, folder.sample, each).quality.name_trust for each in (unguarded, CONFIG)
    )
    assert after < 0.1 and after < before / 3
