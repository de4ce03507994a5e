"""Zero-shot priors: `f_zs = Σ β_k f_k` over known classifiers, for several choices of β, or example images."""

import dataclasses
from collections.abc import Collection

import numpy as np
import scipy.special

from laso_tf.experiments.active import svm
from laso_tf.experiments.active.vectors import Prior, Vectors

NAME_SHARPNESS = 20.0
EXAMPLES, NEGATIVES = 12, 200


@dataclasses.dataclass(frozen=True)
class Classifiers:
    """Known labels, with their (images, labels) scores on the pool and on the test images."""

    names: list[str]
    pool: np.ndarray
    test: np.ndarray

    def mixed(self, beta: np.ndarray) -> Prior:
        """Each classifier is first given a variance of 1 over the pool, so that only β weighs it."""
        weights = beta / (self.pool.std(axis=0) + 1e-9)
        return Prior.scaled(self.pool @ weights, self.test @ weights)


def costa(together: np.ndarray, known: np.ndarray, new: float) -> np.ndarray:
    """β after Mensink et al., CVPR 2014: Dice's `2 c_nk / (c_n + c_k)`, squared, and scaled to sum to 1.

    Args:
        together, known: for each known label, the images that hold it with the new label, and at all.
        new: the images that hold the new label.
    """
    dice = np.square(2 * together / np.maximum(known + new, 1))
    return np.asarray(dice / (dice.sum() or 1))


def attribute(names: list[str], related: Collection[str]) -> np.ndarray:
    """β is 1 for the related labels, and 0 for the rest."""
    return np.array([name in related for name in names], float)


def name(known: np.ndarray, new: np.ndarray) -> np.ndarray:
    """β is a softmax of the likeness of the (labels, 384) known names to the (384,) new one."""
    return np.asarray(scipy.special.softmax(NAME_SHARPNESS * known @ new))


def examples(vectors: Vectors, positives: np.ndarray, rng: np.random.Generator) -> Prior:
    """The poster's image search: an SVM of (examples, d) vectors against random images of the pool."""
    x = np.vstack([positives, vectors.pool[rng.permutation(len(vectors.pool))[:NEGATIVES]]])
    yes = np.arange(len(x)) < len(positives)
    weights = svm.solve((x @ x.T).astype(np.float64), yes, np.zeros(len(x))).coefficients @ x
    return Prior.scaled(vectors.pool @ weights, vectors.test @ weights)
