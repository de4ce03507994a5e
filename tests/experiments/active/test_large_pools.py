import tracemalloc

import numpy as np
import pytest
import scipy.cluster.hierarchy

from laso_tf.experiments.active import benchmark, cluster_tree, strategies
from laso_tf.experiments.active.cluster_tree import ClusterTree
from laso_tf.experiments.active.learners import Svm
from laso_tf.features import unit
from tests.experiments.active import pools

POOL = 12_000
BYTES_AN_IMAGE = 4000  # One row of a matrix of all pairs would take 48,000.


def peak_bytes(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("name", benchmark.POSTER)
def test_no_strategy_holds_all_pairs(name, monkeypatch):
    monkeypatch.setattr(cluster_tree, "MAX_WARD", 500)
    vectors, prior, labels, _ = pools.vectors(POOL)
    method = benchmark.POSTER[name]

    def simulate():
        learner = method.learner(vectors, prior)
        list(strategies.simulate(method.strategy(learner, np.random.default_rng(0)), labels, [20]))
        assert len(learner.rows) == 20 and np.isfinite(learner.test_scores()).all()

    assert peak_bytes(simulate) < POOL * BYTES_AN_IMAGE


def test_nor_does_the_svm_of_all_labels():
    vectors, prior, labels, test_labels = pools.vectors(POOL)
    svm = Svm(vectors, prior)
    svm.tell(range(POOL), labels)
    assert peak_bytes(svm.test_scores) < POOL * BYTES_AN_IMAGE
    assert np.mean((svm.test_scores() > 0) == test_labels) > 0.95


def test_a_small_pools_tree_is_wards():
    x = pools.vectors()[0].pool
    np.testing.assert_array_equal(ClusterTree.of(x).children, scipy.cluster.hierarchy.ward(x)[:, :2])


@pytest.mark.parametrize("noise", [0, 0.05])
def test_a_large_pools_tree_holds_each_image_once_and_keeps_clusters_whole(monkeypatch, noise):
    monkeypatch.setattr(cluster_tree, "MAX_WARD", 30)
    rng = np.random.default_rng(0)
    kinds = rng.integers(4, size=401)
    tree = ClusterTree.of(unit(np.eye(4, 8)[kinds] + noise * rng.normal(size=(401, 8))).astype(np.float32))
    assert sorted(tree.children.ravel()) == list(range(800))
    clusters = {frozenset(tree.rows(node).tolist()) for node in range(801)}
    assert all(frozenset(np.flatnonzero(kinds == kind).tolist()) in clusters for kind in range(4))
