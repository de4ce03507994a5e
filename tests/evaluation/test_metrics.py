import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import average_precision_score

from laso_tf.data.labels import combine
from laso_tf.evaluation import logistic, protocols, retrieval
from laso_tf.evaluation.precision import average_precision, mean_average_precision
from laso_tf.runs.results import Estimate


@given(st.lists(st.tuples(st.integers(0, 4), st.integers(-1, 1), st.integers(0, 3)), min_size=1, max_size=40))
def test_average_precision_is_scikit_learns_with_ties_weights_and_unknowns(items):
    scores, labels, weights = np.array(items).T
    ours = average_precision(scores[:, None].astype(float), labels[:, None], weights.astype(float))[0]
    kept = (labels != -1) & (weights > 0)
    if (labels[kept] == 1).any():
        assert ours == pytest.approx(
            average_precision_score(labels[kept], scores[kept], sample_weight=weights[kept])
        )
    else:
        assert np.isnan(ours)


def test_a_label_with_no_positive_is_left_out_of_the_mean():
    scores, labels = np.array([[3.0, 1], [2, 2], [1, 3]]), np.array([[1, 0], [0, 0], [1, 0]])
    assert mean_average_precision(scores, labels) == pytest.approx((1 + 2 / 3) / 2)


def test_set_operations_are_unknown_only_where_they_could_go_either_way():
    a, b = np.repeat([1, 0, -1], 3), np.tile([1, 0, -1], 3)
    assert combine("intersection", a, b).tolist() == [1, 0, -1, 0, 0, 0, -1, 0, -1]
    assert combine("union", a, b).tolist() == [1, 1, 1, 1, 0, -1, 1, -1, -1]
    assert combine("subtraction", a, b).tolist() == [0, 1, -1, 0, 0, 0, 0, -1, -1]


def test_nearest_is_euclidean_and_leaves_out_the_sources():
    pool = np.float32([[0], [1], [2], [4], [9]])
    assert retrieval.nearest(np.float32([[1.4]]), pool, np.array([[1, 4]]), 5).tolist() == [[2, 0, 3]]


@pytest.mark.parametrize("tile", [1, 3, 16, 100])
def test_nearest_in_tiles_equals_a_full_sort_with_ties(tile, monkeypatch):
    monkeypatch.setattr(retrieval, "_TILE", tile)
    rng = np.random.default_rng(0)
    queries, pool = (rng.integers(3, size=(count, 3)).astype(np.float32) for count in (20, 40))
    left_out = rng.integers(40, size=(20, 2))
    distances = np.square(queries[:, None] - pool).sum(axis=2)
    np.put_along_axis(distances, left_out, np.inf, axis=1)
    expected = np.argsort(distances, axis=1, kind="stable")[:, :5]
    np.testing.assert_array_equal(retrieval.nearest(queries, pool, left_out, 5), expected)


def test_best_iou_by_hand():
    pool = np.array([[1, 0, 1], [1, -1, 0], [0, 0, 1]])
    # 1 of 3; then 1 of 1, the second label being unknown there; then nothing better.
    best = retrieval.best_iou(np.array([[1, 1, 0]]), np.array([[0, 1, 2]]), pool)
    np.testing.assert_allclose(best, [[1 / 3, 1, 1]])
    assert retrieval.diversity(np.array([4, 4, 7, 4])) == (2, 2.0)


def test_authors_pairs_share_a_label_drawn_evenly():
    labels = np.zeros((100, 3), np.int8)
    labels[:90, 0] = labels[90:93, 1] = labels[99, 2] = 1
    drawn = protocols.draw_pairs("authors", labels, 4000, np.random.default_rng(0))
    assert (drawn[:, 0] != drawn[:, 1]).all()
    assert (labels[drawn[:, 0]] & labels[drawn[:, 1]]).any(axis=1).all()
    assert labels[drawn[:, 0], 1].mean() == pytest.approx(0.5, abs=0.03)


def test_queries_and_weights_of_each_protocol():
    pool, expected = np.array([[1, 0], [1, 1], [0, 0]]), np.array([[0, 0], [0, 1], [1, 1]])
    assert protocols.is_query("plain", expected, pool).tolist() == [False, True, True]
    assert protocols.is_query("authors", expected, pool).tolist() == [False, False, True]
    assert protocols.image_weights("authors", pool).tolist() == [0.5, 1.5, 0]


def test_the_jackknife_of_a_mean_is_students_interval():
    values = np.random.default_rng(0).random(10)
    weights = protocols.jackknife_weights(np.arange(10)[:, None])
    jackknife = Estimate.of_jackknife(values @ weights / weights.sum(axis=0))
    assert jackknife.ci95 == pytest.approx(Estimate.of_samples(values).ci95)


def test_logistic_regression_is_scikit_learns_on_the_known_labels():
    rng = np.random.default_rng(0)
    x = rng.normal(size=(200, 6)).astype(np.float32)
    x = (x - x.mean(axis=0)) / np.sqrt(x.var(axis=0).sum())
    labels = (x[:, :2] + rng.normal(0, 0.3, (200, 2)) > 0.2).astype(np.int8)
    labels[::3, 1] = -1
    fitted = logistic.fit(x, labels, penalty=0.5)
    for label, known in enumerate((labels != -1).T):
        peer = LogisticRegression(C=2.0).fit(x[known], labels[known, label])
        np.testing.assert_allclose(fitted.probabilities(x)[:, label], peer.predict_proba(x)[:, 1], atol=0.01)


def test_the_analytic_choice_finds_forms_that_are_exact():
    labels = (np.random.default_rng(0).random((200, 5)) < 0.4).astype(np.int8)
    features = np.float32(labels * np.random.default_rng(1).uniform(0.5, 3, labels.shape))
    assert protocols.best_forms(features, labels, signed=True)["intersection"] in ("min", "product")
