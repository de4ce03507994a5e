"""Made-up features: each image is a bag of things, each thing a direction in a few of its patches."""

import numpy as np

from laso_tf.directions import unit
from laso_tf.learning.features import ImageFeatures
from laso_tf.learning.known import Known

THINGS, WIDTH, CELLS = 24, 32, 9
DIRECTIONS = unit(np.random.default_rng(0).normal(size=(THINGS, WIDTH)))
NAME_VECTORS = np.eye(THINGS, 384, dtype=np.float32)


def images(count, seed, rates=0.08):
    """The features, and the (images, things) labels."""
    rng = np.random.default_rng(seed)
    labels = (rng.random((count, THINGS)) < rates).astype(np.int8)
    patches = 0.1 * rng.normal(size=(count, CELLS, WIDTH))
    for image, thing in np.argwhere(labels):
        patches[image, rng.integers(CELLS)] += DIRECTIONS[thing]
    vectors = patches.sum(axis=1) + 0.1 * rng.normal(size=(count, WIDTH))
    return ImageFeatures(vectors.astype(np.float32), patches.astype(np.float16)), labels


def known(labels):
    """Classifiers of every thing that are right, and sure."""
    noise = np.random.default_rng(1).random(labels.shape)
    names = [f"thing {number}" for number in range(THINGS)]
    return Known(names, NAME_VECTORS, np.log(0.8 * labels + 0.1 * noise).astype(np.float32))


def positives(labels, shots):
    """Rows with `shots` examples of each of the label columns."""
    return np.unique([np.flatnonzero(column)[:shots] for column in labels.T])
