"""The one learner: a label's detector from a first guess, statements and unlabelled images, in any mix."""

import numpy as np
import scipy.optimize
import scipy.special

from laso_tf.features import Features, unit
from laso_tf.learning import constants
from laso_tf.learning.detectors import Detectors
from laso_tf.learning.lessons import Fit, Lesson, Origin, Quality
from laso_tf.learning.sample import Sample


def fit(lesson: Lesson, sample: Sample | None) -> Fit:
    yes, guess = lesson.yes, lesson.guess
    counts = Quality(int(yes.sum()), int((~yes).sum()))
    if guess is None and not yes.any():
        return Fit(Detectors.never(), 0.5, counts, np.zeros(len(sample or ())), np.zeros(len(yes)))
    detector = guess
    if len(yes):
        images = Features(unit(lesson.images.vectors), unit(lesson.images.patches))
        pool = sample.images if sample else images.take(slice(0))
        vectors = np.vstack([images.vectors, pool.vectors])
        mean = vectors.mean(axis=0) if sample or not yes.all() else 0 * vectors[0]
        scale = np.sqrt(np.square(vectors - mean).sum(axis=1).mean()) + 1e-6
        named = (
            np.r_[guess.logits(images)[:, 0], guess.logits(pool)[:, 0]] if guess else np.zeros(len(vectors))
        )
        x = np.column_stack(
            [(vectors - mean) * (constants.VECTOR_SPREAD / scale), np.full(len(vectors), 2.0)]
        )
        offset, signs = named if guess else named - 3, np.where(yes, 1, -1)
        picked = (yes & (lesson.origins == Origin.PICKED)).sum() if sample else 0

        def cost(w: np.ndarray) -> tuple[float, np.ndarray]:
            f = x @ w + offset
            own, p = signs * f[: len(yes)], scipy.special.expit(f[len(yes) :])
            pulls = np.r_[-signs * scipy.special.expit(-own), picked * p * (1 - p) / (p.sum() + 1e-9)]
            loss = w @ w / 2 - scipy.special.log_expit(own).sum() + picked * np.log(p.sum() + 1e-9)
            return loss, pulls @ x + w

        w = scipy.optimize.minimize(cost, np.zeros(x.shape[1]), jac=True, method="L-BFGS-B").x
        vector = w[:-1] * constants.VECTOR_SPREAD / scale
        base = guess or Detectors.of(0 * vector, np.zeros(images.patches.shape[2]), -3)
        detector = Detectors.of(
            base.vector[:, 0] + vector, base.patch[:, 0], base.bias[0] + 2 * w[-1] - mean @ vector
        )
    assert detector
    chances = scipy.special.expit(detector.logits(sample.images)[:, 0]) if sample else np.zeros(0)
    ranked = np.sort(chances)[::-1]
    f1 = np.max(
        2 * ranked.cumsum() / (np.arange(1, len(ranked) + 1) + ranked.sum()), initial=0.1 if sample else 0.7
    )
    return Fit(detector, round(float(f1) / 2, 3), counts, chances, np.zeros(len(yes)))
