"""From a refiner's answers to what a tagger holds of a label: probabilities, a threshold and a quality."""

import numpy as np
import scipy.special

from laso_tf.learning import calibration
from laso_tf.learning.detectors import Detectors
from laso_tf.learning.refiner import Refiner
from laso_tf.learning.teaching import ENOUGH_TO_CHECK, Quality, Taught

_FOLDS = 3


def finish(refiner: Refiner, rows: np.ndarray, yes: np.ndarray, asked: np.ndarray) -> Taught:
    """It ranks images exactly as `refiner.detectors(rows, yes)` does. `asked` is as in a `Lesson`."""
    checked = yes.sum() >= ENOUGH_TO_CHECK
    fold_of = np.where(yes, yes.cumsum(), (~yes).cumsum()) % _FOLDS
    fitted = refiner.detectors(rows, yes)
    for fold in range(_FOLDS if checked else 0):
        fitted = fitted.join(refiner.detectors(rows[fold_of != fold], yes[fold_of != fold]))
    others = fitted.logits(refiner.background.images)
    mean, spread = others.mean(axis=0), others.std(axis=0) + 1e-6
    fitted, others = fitted.scaled(1 / spread, -mean / spread), (others[:, 0] - mean[0]) / spread[0]
    used = slice(None if checked else 0)
    held_out = _held_out(fitted, refiner, rows[used], fold_of[used])
    result = calibration.calibrate(held_out, yes[used], asked[used], others)
    found = false_alarms = f1 = None
    if checked:
        tagged = scipy.special.expit(result.slope * (held_out - result.middle)) >= result.threshold
        found, false_alarms, f1 = int(tagged[yes].sum()), int(tagged[~yes].sum()), result.f1
    quality = Quality(int(yes.sum()), int((~yes).sum()), found, false_alarms, result.share, f1)
    detectors = fitted.take(slice(1)).scaled(result.slope, -result.slope * result.middle)
    return Taught(detectors, np.array([result.threshold]), [quality])


def _held_out(fitted: Detectors, refiner: Refiner, rows: np.ndarray, fold_of: np.ndarray) -> np.ndarray:
    """Each answered image's score by the detector that was fitted without it."""
    return fitted.logits(refiner.pool.take(rows))[np.arange(len(rows)), 1 + fold_of]
