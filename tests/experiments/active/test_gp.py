import numpy as np
import pytest
import scipy.stats

from laso_tf.experiments.active import strategies
from laso_tf.experiments.active.learners import NOISE, Gp
from laso_tf.experiments.active.strategies import GpEmoc, GpImpact
from tests.experiments.active import pools

VECTORS, PRIOR, LABELS, _ = pools.vectors(40)
KERNEL = VECTORS.pool.astype(float) @ VECTORS.pool.T + 1
ROWS = list(range(20))


def refit(rows, y):
    """The weights and the pool's mean, from nothing."""
    weights = np.linalg.solve(KERNEL[np.ix_(rows, rows)] + NOISE * np.eye(len(rows)), y - PRIOR.pool[rows])
    return weights, PRIOR.pool + KERNEL[:, rows] @ weights


@pytest.mark.parametrize("block", [1, 120, 1 << 16])
def test_updates_impact_and_emoc_match_refitting_by_brute_force(monkeypatch, block):
    monkeypatch.setattr(strategies, "_BLOCK", block)
    gp, rng, y = Gp(VECTORS, PRIOR), np.random.default_rng(0), 2.0 * LABELS[ROWS] - 1
    impact, emoc = GpImpact(gp, rng), GpEmoc(gp, rng)
    for rows in np.split(np.array(ROWS), [1, 2, 9]):
        gp.tell(rows, LABELS[rows])
        utilities = impact.utilities(), emoc.utilities()
    weights, mean = refit(ROWS, y)
    explained = KERNEL[ROWS] * np.linalg.solve(KERNEL[:20, :20] + NOISE * np.eye(20), KERNEL[ROWS])
    variances = KERNEL.diagonal() - explained.sum(axis=0)
    np.testing.assert_allclose([gp.scores, gp.variances], [mean, variances], atol=1e-4)
    expected = PRIOR.test + (VECTORS.test @ VECTORS.pool[ROWS].T + 1) @ weights
    np.testing.assert_allclose(gp.test_scores(), expected, atol=1e-4)
    for row in range(20, 40):
        chance, changes = scipy.stats.norm.cdf(mean[row] / np.sqrt(variances[row] + NOISE)), np.zeros(2)
        for answer, share in (1, chance), (-1, 1 - chance):
            new_weights, new_mean = refit([*ROWS, row], np.r_[y, answer])
            changes += (
                share * np.r_[np.abs(new_weights - np.r_[weights, 0]).sum(), np.abs(new_mean - mean).mean()]
            )
        np.testing.assert_allclose([utility[row] for utility in utilities], changes, rtol=2e-3)
