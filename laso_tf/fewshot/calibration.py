"""From one label's scores to probabilities, a threshold and an estimate of quality, with no validation set.

The probability is `sigmoid(slope × (score − middle))`. Examples were picked because of their label, so they
do not show how common it is. Each is therefore taken as a draw from the unlabelled images, weighted by that
probability (the presence-only likelihood), which does show it: a common label's examples score like many of
the unlabelled images, and a rare one's above nearly all.
"""

import dataclasses

import numpy as np
import scipy.optimize
import scipy.special

USUAL_SLOPE, SLOPE_SPREAD = 1.4, 0.4  # The prior, for standard scores. The slope's spread is of its log.
USUAL_MIDDLE, MIDDLE_SPREAD = 3.2, 1.5
_BLIND_THRESHOLD = 0.4
_QUANTILES = 1000
_OPTIMISM = 0.87  # The F1 measured on practice labels, over the F1 that the probabilities promised.


@dataclasses.dataclass(frozen=True)
class Calibration:
    """`threshold` is a probability. The other two are None without unlabelled images.

    Attributes:
        share: of the unlabelled images that reach the threshold.
        f1: to expect on images like those.
    """

    slope: float
    middle: float
    threshold: float
    share: float | None = None
    f1: float | None = None


def calibrate(
    scores: np.ndarray, present: np.ndarray, asked: np.ndarray, others: np.ndarray | None
) -> Calibration:
    """The most probable calibration, with the threshold that has the highest expected F1.

    Args:
        scores: each example's, by a detector that was fitted without it. There may be none.
        present: whether it holds the label.
        asked: whether it was picked before its label was known, as a question is.
        others: the scores of the unlabelled images.
    """
    if others is not None:
        others = np.quantile(others, 1 - (np.arange(_QUANTILES) + 0.5) / _QUANTILES)
    signs = np.where(present, 1, -1)

    def cost(guess: np.ndarray) -> float:
        slope, middle = USUAL_SLOPE * np.exp(SLOPE_SPREAD * guess[0]), USUAL_MIDDLE + MIDDLE_SPREAD * guess[1]
        likelihood = scipy.special.log_expit(signs * slope * (scores - middle)).sum()
        if others is not None:
            rate = np.clip(scipy.special.expit(slope * (others - middle)).mean(), 1e-9, 1 - 1e-9)
            likelihood -= np.log(np.where(present, rate, 1 - rate))[~asked].sum()
        return float(guess @ guess / 2 - likelihood)

    best = scipy.optimize.minimize(cost, np.zeros(2), method="L-BFGS-B", bounds=[(-5, 5), (-6, 6)]).x
    slope, middle = (
        float(USUAL_SLOPE * np.exp(SLOPE_SPREAD * best[0])),
        float(USUAL_MIDDLE + MIDDLE_SPREAD * best[1]),
    )
    if others is None:
        return Calibration(slope, middle, _BLIND_THRESHOLD)
    chances = scipy.special.expit(slope * (others - middle))
    f1 = float(np.max(2 * chances.cumsum() / (np.arange(1, len(chances) + 1) + chances.sum())))
    # F1 is highest where the threshold is half of it (Lipton et al., 2014). The floor is for a label that the
    # unlabelled images hardly hold, whose least unlikely images must not be tagged for want of better.
    threshold = round(max(f1 / 2, 0.15), 3)
    return Calibration(slope, middle, threshold, float((chances >= threshold).mean()), _OPTIMISM * f1)
