"""Small pools in which the label is one direction."""

import numpy as np

from laso_tf.experiments.active.learners import Prior, Vectors
from tests.learning import world


def vectors(count=120, seed=0):
    """The vectors, a fair prior, and the labels of the pool and of the test images."""
    rng = np.random.default_rng(seed)
    x = rng.normal(size=(2 * count, 12)).astype(np.float32)
    labels = (x[:, 0] + 0.2 * x[:, 1] > 0.9).astype(np.int8)
    guess = x[:, 0] + x[:, 2]
    made = Vectors.of(x[:count], x[count:])
    return made, Prior.scaled(guess[:count], guess[count:]), labels[:count], labels[count:]


def embedded(count=600, rates=0.08):
    """A pool of `world`'s images, the same as a sample, and its labels."""
    features, labels = world.images(count, 0, rates)
    return features, world.sample(count, 0, rates), labels
