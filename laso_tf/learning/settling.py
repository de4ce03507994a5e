"""Whether answers still help, judged with no test labels: by how much the last ones changed the best matches."""

import numpy as np
import scipy.special

from laso_tf.learning.refiner import Refiner

WINDOW, EVERY = 25, 5
SETTLED = 0.05
_ENOUGH, _FEWEST_MATCHES, _SAMPLE = 5, 20, 20_000


def change(refiner: Refiner) -> float | None:
    """The share of the expected matches that were not among the best `WINDOW` answers ago; None if it is early."""
    earlier = refiner.yes[:-WINDOW]
    if min(earlier.sum(), (~earlier).sum()) < _ENOUGH:
        return None
    rows = np.arange(0, len(refiner.scores), len(refiner.scores) // _SAMPLE + 1)
    now, before = refiner.scores[rows], refiner.earlier_scores(len(earlier), rows)
    count = max(int(scipy.special.expit(now).sum()), _FEWEST_MATCHES)
    best = [np.argsort(-scores)[:count] for scores in (now, before)]
    return float(1 - np.isin(best[0], best[1]).mean())
