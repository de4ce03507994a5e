import functools

import numpy as np
import pytest

from laso_tf.data.labels import UNKNOWN
from laso_tf.experiments.active import benchmark, strategies
from laso_tf.experiments.active.default import Default, Taught
from laso_tf.experiments.active.learners import Gp, Prior, Svm, Vectors
from laso_tf.experiments.active.strategies import Hierarchical
from tests.experiments.active import pools

VECTORS, PRIOR, LABELS, _ = pools.vectors(60)
embedded = functools.cache(lambda: pools.embedded(60, 0.2))


def make(name, seed=0, prior=PRIOR):
    rng = np.random.default_rng(seed)
    if name == "default":
        return Default(Taught(*embedded()[:2], None), rng)
    method = benchmark.POSTER[name]
    return method.strategy(method.learner(VECTORS, prior), rng)


def asked(strategy, count, batch=1, labels=LABELS):
    list(strategies.simulate(strategy, labels, [count], batch))
    return strategy.learner.rows


@pytest.mark.parametrize("name", [*benchmark.POSTER, "default"])
class TestContract:
    def test_a_seed_repeats_the_questions(self, name):
        assert asked(make(name), 20) == asked(make(name), 20)

    @pytest.mark.parametrize("prior", [PRIOR, Prior.none(VECTORS)])
    def test_batches_are_whole_until_the_pool_is_used_up(self, name, prior):
        strategy, sizes = make(name, prior=prior), []
        strategy.learner.closed[:5] = True
        while len(rows := strategy.ask(12)):
            strategy.learner.tell(rows, LABELS[rows])
            sizes.append(len(rows))
        assert sizes == [12, 12, 12, 12, 7] and sorted(strategy.learner.rows) == list(range(5, 60))

    def test_hidden_labels_do_not_matter(self, name):
        rows = asked(make(name), 15)
        others = np.where(np.isin(np.arange(60), rows), LABELS, 1 - LABELS)
        assert asked(make(name), 15, labels=others) == rows

    def test_answers_of_one_kind_and_bad_counts(self, name):
        assert (
            len(asked(make(name), 25, 4, 0 * LABELS)) == len(asked(make(name), 25, 4, 0 * LABELS + 1)) == 25
        )
        with pytest.raises(ValueError, match="one question or more"):
            make(name).ask(0)


@pytest.mark.parametrize("name", ["mcle", "gp_variance", "gp_impact"])
def test_ties_are_broken_at_random(name):
    assert len({int(make(name, seed, Prior.none(VECTORS)).ask()[0]) for seed in range(8)}) > 4


def test_mcle_takes_the_top_during_burn_in_or_a_shortage_of_yes_and_else_the_margin():
    strategy, zones = make("mcle"), set()
    learner = strategy.learner
    for turn in range(40):
        scores, (row,) = np.where(learner.closed, np.nan, learner.scores), strategy.ask()
        positive = turn < 10 or learner.yes.mean() < 0.5
        assert row == (np.nanargmax(scores) if positive else np.nanargmin(np.abs(scores)))
        zones.add(bool(positive))
        learner.tell([row], [turn < 7 or LABELS[row]])
    assert zones == {True, False}


def test_the_running_likelihood_on_paper():
    strategy = make("mcle_likelihood")
    for answer in True, False:
        strategy.learner.tell(strategy.ask(), [answer])
    # F+, as (no, yes): (.5, .5) + (0, 1) → (.25, .75); then + (.5, .5) → (.375, .625).
    assert strategy.likelihoods().tolist() == [[0.5, 0.5], [0.375, 0.625]]


def test_gp_variance_asks_about_the_direction_not_yet_seen():
    x = np.eye(2, dtype=np.float32)[[0, 0, 0, 1]]
    gp = Gp(Vectors(x, x), Prior(np.zeros(4), np.zeros(4)))
    gp.tell([0], [True])
    assert benchmark.POSTER["gp_variance"].strategy(gp, np.random.default_rng(0)).ask().tolist() == [3]


def test_hierarchical_sampling_leaves_a_pure_cluster_for_a_mixed_one():
    rng = np.random.default_rng(0)
    x = (np.repeat(np.eye(2, 8), 300, axis=0) + 0.05 * rng.normal(size=(600, 8))).astype(np.float32)
    labels = np.r_[np.zeros(300, int), rng.random(300) < 0.75]
    vectors = Vectors.of(x, x)
    rows = asked(Hierarchical(Svm(vectors, Prior.none(vectors)), rng), 200, labels=labels)
    assert np.mean(np.array(rows[100:]) >= 300) > 0.7


def test_the_person_skips_unknown_labels_and_errs_as_often_as_told():
    assert sorted(asked(make("random"), 50, labels=np.where(np.arange(60) < 20, LABELS, UNKNOWN))) == list(
        range(20)
    )
    wrong = strategies.mistaken(np.zeros(10_000, np.int8), 0.1, np.random.default_rng(0))
    assert wrong.mean() == pytest.approx(0.1, abs=0.01)
