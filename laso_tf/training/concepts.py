"""Concepts: linear detectors of what recurs in images, found without labels."""

from collections.abc import Callable

import numpy as np

from laso_tf.features import unit
from laso_tf.runs.linear import Linear

_IMAGES, _PATCHES = 4000, 30_000
_SHARE = 0.03  # Of the images, those taken to show a concept.
_SHARPNESS, _THRESHOLD = 2.0, 2.5  # A detector's logit is sharpness × (standard score − threshold).


def find(features: np.ndarray, patches: Callable[[np.ndarray], np.ndarray], count: int, seed: int) -> Linear:
    """Clusters patches, and fits a detector of the images that come closest to each cluster.

    Args:
        features: (images, d) standardised features, which the detectors read.
        patches: gives the (rows, cells, channels) patches of the given rows.
    """
    rng = np.random.default_rng(seed)
    rows = np.sort(rng.permutation(len(features))[:_IMAGES])
    grids = patches(rows)
    cells = grids.reshape(-1, grids.shape[-1])
    sample = cells[rng.permutation(len(cells))[:_PATCHES]].astype(np.float32)
    cell_centre, whiten = sample.mean(axis=0), _whitener(sample, shrinkage=0.3)
    clusters = _spherical_kmeans(unit((sample - cell_centre) @ whiten), min(count, len(sample)), rng)
    closeness = np.stack([(unit((grid - cell_centre) @ whiten) @ clusters.T).max(axis=0) for grid in grids])
    shows = (closeness >= np.quantile(closeness, 1 - _SHARE, axis=0)).astype(np.float32)
    centre, whiten = features[rows].mean(axis=0), _whitener(features[rows], shrinkage=1.0)
    centred = features[rows] - centre
    kernel = whiten @ (whiten.T @ (centred.T @ shows))
    kernel *= _SHARPNESS / ((centred @ kernel).std(axis=0) + 1e-6)
    return Linear(kernel, -centre @ kernel - np.float32(_SHARPNESS * _THRESHOLD))


def _whitener(samples: np.ndarray, shrinkage: float) -> np.ndarray:
    variances, axes = np.linalg.eigh(np.cov(samples.T))
    return (axes / np.sqrt(variances + shrinkage * variances.mean() + 1e-12)).astype(np.float32)


def _spherical_kmeans(points: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    centres = points[rng.choice(len(points), count, replace=False)]
    for _ in range(5):
        sums = 1e-3 * centres
        np.add.at(sums, (points @ centres.T).argmax(axis=1), points)
        centres = unit(sums)
    return centres
