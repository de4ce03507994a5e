import numpy as np
import pytest
import scipy.optimize
from sklearn.svm import SVC

from laso_tf.experiments.active import smo
from laso_tf.experiments.active.learners import Prior, Svm
from tests.experiments.active import pools


@pytest.mark.parametrize("c", [0.1, 1.0, 20.0])
def test_the_dual_is_that_of_a_general_solver(c):
    vectors, prior, labels, _ = pools.vectors(40)
    kernel, y = vectors.pool.astype(float) @ vectors.pool.T, 2.0 * labels - 1
    gain, q = 1 - y * prior.pool, kernel * np.outer(y, y)
    general = scipy.optimize.minimize(
        lambda a: (a @ q @ a / 2 - gain @ a, q @ a - gain),
        np.zeros(40),
        jac=True,
        method="SLSQP",
        bounds=[(0, c)] * 40,
        constraints=scipy.optimize.LinearConstraint(y, 0, 0),
        options={"ftol": 1e-12, "maxiter": 1000},
    )
    alpha = smo.solve(vectors.pool, labels > 0, prior.pool, c=c, tolerance=1e-7).coefficients * y
    assert alpha @ q @ alpha / 2 - gain @ alpha == pytest.approx(general.fun, abs=1e-5)
    np.testing.assert_allclose((alpha * y) @ vectors.pool, (general.x * y) @ vectors.pool, atol=2e-3)


@pytest.mark.parametrize("working_set", [4, 16, 1024])
def test_with_no_prior_it_is_scikit_learns_svc(monkeypatch, working_set):
    monkeypatch.setattr(smo, "WORKING_SET", working_set)
    vectors, _, labels, _ = pools.vectors()
    learner = Svm(vectors, Prior.none(vectors))
    learner.tell(range(120), labels)
    expected = SVC(kernel="linear", tol=1e-6).fit(vectors.pool, labels).decision_function(vectors.test)
    np.testing.assert_allclose(learner.test_scores(), expected, atol=5e-3)


def test_two_points_on_paper():
    # x = ±1 with offsets ±0.5: the margins need w = 0.5, so α = 0.25 each, and b = 0.
    solution = smo.solve(np.array([[1.0], [-1]]), np.array([True, False]), np.array([0.5, -0.5]))
    assert solution.coefficients.tolist() == [0.25, -0.25] and solution.bias == 0


def test_warm_starts_end_where_a_cold_one_does():
    vectors, prior, labels, _ = pools.vectors()
    warm, cold = Svm(vectors, prior), Svm(vectors, prior)
    for row in range(80):
        warm.tell([row], [labels[row]])
        assert np.isfinite(warm.scores).all()
    cold.tell(range(80), labels[:80])
    np.testing.assert_allclose(warm.scores, cold.scores, atol=0.01)


def test_the_prior_alone_ranks_until_both_answers_are_known_and_vanilla_drops_it():
    vectors, prior, labels, _ = pools.vectors()
    constant, vanilla, plain = (
        Svm(vectors, prior),
        Svm(vectors, prior, True),
        Svm(vectors, Prior.none(vectors)),
    )
    np.testing.assert_array_equal(vanilla.scores, prior.pool)
    constant.tell(np.flatnonzero(labels)[:3], [True] * 3)
    np.testing.assert_array_equal(constant.test_scores(), prior.test)
    for learner in vanilla, plain:
        learner.tell(range(30), labels[:30])
    np.testing.assert_allclose(vanilla.scores, plain.scores, atol=1e-6)
