"""The pool as the poster's learners see it: one vector for each image, and a prior's score."""

import dataclasses
import functools

import numpy as np
import scipy.cluster.hierarchy
import scipy.spatial.distance

from laso_tf.features import unit


@dataclasses.dataclass(frozen=True)
class Vectors:
    """(images, d) features of the pool and of the test images, centred on the pool and of length 1."""

    pool: np.ndarray
    test: np.ndarray

    @classmethod
    def of(cls, pool: np.ndarray, test: np.ndarray) -> "Vectors":
        centre = pool.mean(axis=0)
        return cls(unit(pool - centre), unit(test - centre))

    @functools.cached_property
    def gram(self) -> np.ndarray:
        return np.asarray(self.pool @ self.pool.T)

    @functools.cached_property
    def tree(self) -> np.ndarray:
        """(pool − 1, 2): the children of each inner node of Ward's cluster tree, numbered after the leaves."""

        products = scipy.spatial.distance.squareform(self.gram, checks=False)
        merges = scipy.cluster.hierarchy.linkage(np.sqrt(np.maximum(2 - 2 * products, 0)), "ward")
        return np.asarray(merges[:, :2], int)


@dataclasses.dataclass(frozen=True)
class Prior:
    """The zero-shot score `f_zs` of each image of the pool, and of each test image."""

    pool: np.ndarray
    test: np.ndarray

    @classmethod
    def none(cls, vectors: Vectors) -> "Prior":
        return cls(np.zeros(len(vectors.pool)), np.zeros(len(vectors.test)))

    @classmethod
    def scaled(cls, pool: np.ndarray, test: np.ndarray) -> "Prior":
        """With the pool's mean at 0, and its 99th percentile on the SVM's margin, 1."""
        centre = pool.mean()
        scale = max(float(np.quantile(pool, 0.99) - centre), float(pool.std()), 1e-12)
        return cls((pool - centre) / scale, (test - centre) / scale)
