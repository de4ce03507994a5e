import numpy as np
import pytest
import scipy.optimize
import scipy.special

from laso_tf.evaluation.precision import mean_average_precision
from laso_tf.experiments.active import simulation
from laso_tf.experiments.active.strategies.default import Default
from laso_tf.learning import finishing, settling
from laso_tf.learning.posterior import Evidence
from laso_tf.learning.prior import Names
from laso_tf.learning.refiner import Refiner
from tests.experiments.active import pools
from tests.experiments.fewshot import world


def learn(name, count, rates=0.08, wrong=0.0):
    """Thing 0 under the name of thing `name`: the refiner, and the test images with their labels."""
    pool, background, labels = pools.embedded(rates=rates)
    rng = np.random.default_rng(0)
    refiner = Refiner(pool, background, None if name is None else Names(world.NAME_VECTORS[[name]]))
    list(simulation.simulate(Default(refiner, rng), simulation.mistaken(labels[:, 0], wrong, rng), [count]))
    test, truth = world.images(600, 1, rates)
    return refiner, background.space.embed(test), truth[:, :1]


def precision(refiner, test, truth):
    return mean_average_precision(
        refiner.detectors(np.array(refiner.rows, int), refiner.yes).logits(test), truth
    )


def test_the_gradient_is_the_costs():
    rng = np.random.default_rng(0)
    evidence = Evidence(rng.normal(size=(9, 3)), rng.normal(size=(9, 4, 2)), rng.random(9) < 0.5, 0.7)
    weights = rng.normal(size=6)
    expected = scipy.optimize.approx_fprime(weights, lambda w: evidence.cost(w)[0])
    np.testing.assert_allclose(evidence.cost(weights)[1], expected, atol=1e-5)


@pytest.mark.parametrize(("name", "wrong"), [(0, 0), (None, 0), (5, 0), (0, 0.1), (5, 0.1)])
def test_it_learns_under_its_own_name_none_or_a_wrong_one_and_from_wrong_answers(name, wrong):
    assert precision(*learn(name, 80, wrong=wrong)) > 0.8
    assert (precision(*learn(name, 0)) > 0.8) == (name == 0)


def test_a_label_on_half_of_the_images_is_not_presumed_absent():
    refiner, test, truth = learn(0, 60, rates=np.r_[0.5, np.full(world.THINGS - 1, 0.08)])
    taught = finishing.finish(refiner, np.array(refiner.rows), refiner.yes, np.ones(60, bool))
    tagged = scipy.special.expit(taught.detectors.logits(test)) >= taught.thresholds
    assert precision(refiner, test, truth) > 0.93 and (tagged == truth).mean() > 0.85


def test_what_is_saved_ranks_as_what_is_measured_and_depends_on_the_answers_alone():
    refiner, test, _ = learn(0, 40)
    rows, fresh = np.array(refiner.rows), Refiner(refiner.pool, refiner.background, refiner.names)
    saved = finishing.finish(fresh, rows, refiner.yes, np.ones(40, bool))
    pair = saved.detectors.logits(test)[:, 0], refiner.detectors(rows, refiner.yes).logits(test)[:, 0]
    assert np.corrcoef(*pair)[0, 1] > 0.99999
    assert (saved.qualities[0].positives, saved.qualities[0].negatives) == (
        refiner.yes.sum(),
        (~refiner.yes).sum(),
    )


def test_the_sign_waits_and_then_settles():
    assert settling.change(learn(0, 20)[0]) is None
    assert settling.change(learn(0, 150)[0]) <= settling.SETTLED
