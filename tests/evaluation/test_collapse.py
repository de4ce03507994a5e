import numpy as np
import pytest

from laso_tf.evaluation import collapse
from laso_tf.evaluation.protocols import ScoredImages

RNG = np.random.default_rng(0)
POOL = ScoredImages(
    RNG.normal(size=(200, 8)).astype(np.float32), RNG.integers(2, size=(200, 3), dtype=np.int8)
)


def measure(operator, pool=POOL):
    return collapse.measure(pool, operator, np.random.default_rng(0))


def test_a_linear_operators_sensitivities_are_its_weights():
    signs = measure(lambda a, b: a - 0.25 * b)
    assert [signs["sensitivity_a"], signs["sensitivity_b"]] == pytest.approx([1, 0.25])
    assert signs["distinct"] > 100 and signs["top_share"] < 0.05


def test_a_constant_retrieves_one_image_unless_that_is_a_source():
    signs = measure(lambda a, b: np.ones_like(a))
    assert signs["sensitivity_a"] == signs["sensitivity_b"] == 0
    assert signs["distinct"] <= 3 and signs["top_share"] > 0.95


def test_identical_features_and_images_that_share_no_label():
    assert measure(np.add, ScoredImages(np.ones_like(POOL.features), POOL.labels))["sensitivity_a"] == 0
    assert measure(np.add, ScoredImages(POOL.features[:3], np.eye(3, dtype=np.int8))) == {}
