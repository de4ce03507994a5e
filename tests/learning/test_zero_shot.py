"""Labels from names alone, on made-up features whose scores are on SigLIP's scale."""

import dataclasses

import numpy as np
import pytest

from laso_tf.evaluation.precision import Counts
from laso_tf.features import Features, unit
from laso_tf.learning import decisions, learner, rivals, zero_shot
from laso_tf.learning.annotations import TrainingSet
from laso_tf.learning.config import LearnerConfig, ZeroShotConfig
from laso_tf.learning.sample import UnlabelledSample

# These photos have no context for feedback to find.
CONFIG = LearnerConfig(zero_shot=ZeroShotConfig(feedback_weight=0))
WIDTH, REGIONS = 256, 9
WORDS = unit(np.random.default_rng(0).normal(size=(60, WIDTH))).astype(np.float32)
THING, UNUSED = WORDS[0], WORDS[-1]
RIVALS = CONFIG.zero_shot_rivals


def near(text, cosine, seed=0):
    """A unit vector with that cosine."""
    noise = np.random.default_rng(100 + seed).normal(size=WIDTH)
    return (cosine * text + np.sqrt(1 - cosine**2) * unit(noise - (noise @ text) * text)).astype(np.float32)


# As in a real vocabulary, a few words fit whatever the photos usually show.
VOCABULARY = np.array([*WORDS, *(near(WORDS[w], 0.6, 10 * w + n) for w in range(10, 50) for n in range(3))])


def photos(rates, count=600, seed=1):
    """Each `(direction, rate)` is in one region of some photos. Gives the features, and (photos, rates) truth."""
    rng = np.random.default_rng(seed)
    shown = rng.random((count, len(rates))) < [rate for _, rate in rates]
    content = WORDS[rng.integers(10, 50, (count, REGIONS))]
    for region, (direction, _) in enumerate(rates):
        content[shown[:, region], region] = direction
    common = unit(np.ones(WIDTH) - np.linalg.pinv(WORDS) @ WORDS @ np.ones(WIDTH))
    patches = 0.43 * content + 0.85 * common + 0.02 * rng.normal(size=content.shape)
    vectors = 0.12 * content.sum(axis=1) + 0.88 * common + 0.02 * rng.normal(size=(count, WIDTH))
    return Features(vectors.astype(np.float32), patches.astype(np.float32)), shown


def fitted(text, rates, vocabulary=None, others=None, config=CONFIG):
    sample = UnlabelledSample.normalising(photos(rates)[0], CONFIG)
    prior = zero_shot.classifier(text, sample, config, vocabulary, others)
    nothing = sample.features.take(slice(0))
    return learner.fit(TrainingSet(nothing, np.zeros(0, bool), np.zeros(0, str), prior), sample, CONFIG)


def tags(fit, features):
    return decisions.decide(decisions.probabilities(fit.classifier.logits(features)[:, 0]), fit.threshold)


def f1(fit, rates):
    features, shown = photos(rates, seed=2)
    return Counts.of(tags(fit, features)[:, None], shown[:, :1].astype(np.int8)).f1[0]


@pytest.mark.parametrize("rate", [0.01, 0.1, 0.5, 0.8])
def test_rare_and_common_labels_are_tagged_alike(rate):
    assert f1(fitted(THING, [(THING, rate)], VOCABULARY), [(THING, rate)]) > 0.9


def test_a_name_whose_best_images_only_resemble_it_tags_few():
    name, rates = near(THING, 0.45), [(THING, 0.1)]
    features, _ = photos(rates, seed=2)
    calibration = dataclasses.replace(CONFIG.zero_shot_calibration, per_peak_deficit=0)
    unguarded = dataclasses.replace(CONFIG, zero_shot_calibration=calibration)
    tagged = [
        tags(fitted(name, rates, VOCABULARY, config=each), features).sum() for each in (unguarded, CONFIG)
    ]
    assert tagged[0] >= 5 and tagged[1] <= tagged[0] / 2


def test_a_label_that_the_sample_lacks_is_still_tagged_where_it_is_plain():
    fit = fitted(THING, [(THING, 0)], VOCABULARY)
    assert not decisions.decide(fit.sample_scores, fit.threshold).any()
    assert f1(fit, [(THING, 0.05)]) > 0.9


def test_feedback_is_left_out_where_the_name_is_not_found():
    def feedback(rate):
        sample = UnlabelledSample.normalising(photos([(THING, rate)])[0], CONFIG)
        classifier, _ = zero_shot.adapted(THING, sample, LearnerConfig(), VOCABULARY)
        return np.linalg.norm(classifier.image_weights - classifier.region_weights / 3)

    assert feedback(0) < 1e-5 and feedback(0.1) > 0.1


def test_a_broad_name_needs_a_lower_score():
    def logit(specificity, nearest=0.6):
        vocabulary = np.array([near(THING, nearest), near(THING, 2 * specificity - nearest)])
        return zero_shot.classifier(THING, None, CONFIG, vocabulary).bias[0]

    assert logit(-0.02) > logit(0.05) + 1
    assert logit(-0.02, nearest=0.2) == logit(0.05)  # It is vague, and not broad.
    assert logit(0.05) == logit(0.1) == zero_shot.classifier(THING, None, CONFIG).bias[0]


@pytest.mark.parametrize("rate", [0, 0.02])
def test_a_rival_takes_its_own_images_from_a_look_alike(rate):
    rival = near(THING, 0.8)
    rates = [(THING, rate), (rival, 0.1)]
    features, shown = photos([(THING, 0.05), (rival, 0.1)], seed=2)
    only_rival = shown[:, 1] & ~shown[:, 0]
    assert tags(fitted(THING, rates, VOCABULARY), features)[only_rival].mean() > 0.4
    with_rival = tags(fitted(THING, rates, VOCABULARY, rival[None]), features)
    assert with_rival[only_rival].mean() < 0.1
    assert with_rival[shown[:, 0]].mean() > 0.9


def test_two_names_for_one_thing_both_keep_their_tags():
    names = near(THING, 0.93, 1), near(THING, 0.93, 2)
    for name, synonym in names, names[::-1]:
        assert f1(fitted(name, [(THING, 0.1)], VOCABULARY, synonym[None]), [(THING, 0.1)]) > 0.9


def test_the_contrast_with_one_rival():
    # The weight is 0.6 / (1 + 1/1.5) = 0.36, so the result is (1 − 0.36 × 0.6, −0.36 × 0.8) / (1 − 0.36 × 0.6).
    config = dataclasses.replace(RIVALS, strength=1.5, min_cosine=0.3, ramp=0.3)
    result, explained = rivals.contrast(np.array([1.0, 0]), np.array([[0.6, 0.8]]), config)
    np.testing.assert_allclose(result, [1, -0.288 / 0.784], rtol=1e-5)
    assert explained == pytest.approx(0.216)


def test_rivals_are_the_nearest_few_that_are_not_excluded():
    texts = np.array(
        [THING, *(near(THING, cosine, seed) for seed, cosine in enumerate([0.5, 0.9, 0.1, 0.7, 0.6]))]
    )
    assert rivals.choose(texts, RIVALS)[0] == [2, 4, 5, 1]
    assert rivals.choose(texts, dataclasses.replace(RIVALS, max_rivals=2))[0] == [2, 4]
    assert rivals.choose(texts, RIVALS, [{2}, *[()] * 5])[0] == [4, 5, 1]
    assert rivals.choose(texts[:1], RIVALS) == [[]]
    assert rivals.choose(texts[:0], RIVALS) == []


def test_rivals_depend_neither_on_order_nor_on_unrelated_labels():
    """More labels than one block holds, and all of one label's rivals are equally near."""
    texts = np.array([THING, *(near(THING, 0.7, seed) for seed in range(300))])
    order = np.random.default_rng(0).permutation(len(texts))
    shuffled = np.vstack([texts[order], UNUSED])
    before, after = rivals.choose(texts, RIVALS), rivals.choose(shuffled, RIVALS)
    assert len(before[0]) == RIVALS.max_rivals
    for new_row, old_row in enumerate(order):
        np.testing.assert_array_equal(shuffled[after[new_row]], texts[before[old_row]])
