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

_BLIND_SLOPE, _BLIND_SPREAD = 1.2, 2.0  # With no unlabelled images, scores are near to being logits already.
SLOPE_SPREAD, MIDDLE_SPREAD = (
    0.4,
    1.1,
)  # The prior's deviations: of the slope's log, and of the middle's logit.
_NORMAL, _CLEAR = (
    0.65,
    0.9,
)  # Shares of the variance that one cut explains: of a bell curve, and of two groups.
_BLIND_THRESHOLD = 0.4
_QUANTILES = 1000


@dataclasses.dataclass(frozen=True)
class Calibration:
    """`threshold` is a probability. The other two are None without unlabelled images.

    Attributes:
        share: of the unlabelled images that reach the threshold.
        f1: to expect on those images, if the probabilities are right.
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
        others: the unlabelled images' scores, which have a mean of 0 and a deviation of 1.
    """
    # The optimizer's finite differences are far below float32's resolution, where they would be noise.
    scores, others = scores.astype(np.float64), None if others is None else others.astype(np.float64)
    usual_slope, usual_middle, spread = _BLIND_SLOPE, 0.0, _BLIND_SPREAD
    floor = 0.15
    if others is not None:
        (usual_slope, usual_middle), spread = _expectation(others, int(present.sum())), MIDDLE_SPREAD
        if scores[present & ~asked].sum() < 0:
            # Examples that score below ordinary images show that the detector fails. The likelihood would
            # read them as saying that nearly every image has the label, and the best F1 is to tag widely.
            scores, present, asked, floor = scores[asked], present[asked], asked[asked], 0.5
        others = np.quantile(others, 1 - (np.arange(_QUANTILES) + 0.5) / _QUANTILES)
    signs = np.where(present, 1, -1)

    def line(guess: np.ndarray) -> tuple[float, float]:
        return float(usual_slope * np.exp(SLOPE_SPREAD * guess[0])), float(
            usual_middle + spread * guess[1] / usual_slope
        )

    def cost(guess: np.ndarray) -> float:
        slope, middle = line(guess)
        likelihood = scipy.special.log_expit(signs * slope * (scores - middle)).sum()
        if others is not None:
            rate = np.clip(scipy.special.expit(slope * (others - middle)).mean(), 1e-9, 1 - 1e-9)
            likelihood -= np.log(np.where(present, rate, 1 - rate))[~asked].sum()
        return float(guess @ guess / 2 - likelihood)

    best = scipy.optimize.minimize(cost, np.zeros(2), method="L-BFGS-B", bounds=[(-5, 5), (-15, 15)]).x
    slope, middle = line(best)
    if others is None:
        return Calibration(slope, middle, _BLIND_THRESHOLD)
    chances = scipy.special.expit(slope * (others - middle))
    f1 = float(np.max(2 * chances.cumsum() / (np.arange(1, len(chances) + 1) + chances.sum())))
    # F1 is highest where the threshold is half of it (Lipton et al., 2014). The floor is for a label that the
    # unlabelled images hardly hold, whose least unlikely images must not be tagged for want of better.
    threshold = round(max(f1 / 2, floor), 3)
    return Calibration(slope, middle, threshold, float((chances >= threshold).mean()), f1)


def _expectation(others: np.ndarray, examples: int) -> tuple[float, float]:
    """The slope and the middle to expect from the shape of the unlabelled images' scores.

    A rare label gives a long upper tail. A common one cannot reach a high standard score, however well it is found,
    but its images stand apart as a group. A small folder holds few kinds of image, so its labels are more common.
    The coefficients were fitted on practice labels, in folders of 50 to 4,000 images with rare and common labels.
    """
    descending = np.sort(others)[::-1][
        np.clip(examples, 1, 5) :
    ]  # The examples themselves may be among them.
    tail = np.clip(np.mean(((descending - descending.mean()) / (descending.std() + 1e-6)) ** 3), 0, 1.6)
    count, clarity = _best_cut(descending)
    while count > 5 and (inner := _best_cut(descending[:count]))[1] > _CLEAR and inner[0] > count / 10:
        count = inner[0]
    apart = max(clarity - _NORMAL, 0)
    middle = 2.3 + 0.8 * tail - 11.5 * apart + 0.7 * np.log10(len(others) / 1000)
    return float(np.exp(-0.43 + 0.38 * tail + 4 * apart)), float(
        max(middle, descending[count - 1 : count + 1].mean())
    )


def _best_cut(descending: np.ndarray) -> tuple[int, float]:
    """How many scores lie above the cut that explains most of their variance (Otsu's), and that share."""
    counts = np.arange(1, len(descending))
    between = np.cumsum(descending - descending.mean())[:-1] ** 2 / (counts * (len(descending) - counts))
    return int(counts[between.argmax()]), float(between.max() / (descending.var() + 1e-12))
