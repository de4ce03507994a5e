"""Retrieval by synthesized features: nearest images, the IoU of their labels, and diversity."""

import numpy as np

from laso_tf.data.labels import PRESENT, UNKNOWN

_TILE = 2048  # Distances are held for this many queries and this many images at once.


def nearest(queries: np.ndarray, pool: np.ndarray, left_out: np.ndarray, k: int) -> np.ndarray:
    """(queries, k) rows of `pool`, nearest first by Euclidean distance.

    `left_out`, (queries, sources), gives the rows that each query was made from and may not retrieve.
    A pool too small for `k` gives fewer.
    """
    k = min(k, len(pool) - left_out.shape[1])
    half_norms = np.einsum("ij,ij->i", pool, pool) / 2
    result = np.empty((len(queries), k), int)
    for start in range(0, len(queries), _TILE):
        block = slice(start, start + _TILE)
        result[block] = _nearest_in_tiles(queries[block], pool, half_norms, left_out[block], k)
    return result


def _nearest_in_tiles(
    queries: np.ndarray, pool: np.ndarray, half_norms: np.ndarray, left_out: np.ndarray, k: int
) -> np.ndarray:
    """Keeps the best `k` so far, and searches a tile only for the queries that it holds a better image for."""
    best, rows = np.full((len(queries), k), -np.inf), np.zeros((len(queries), k), int)
    for first in range(0, len(pool), _TILE):
        closeness = queries @ pool[first : first + _TILE].T
        closeness -= half_norms[first : first + _TILE]
        query, source = np.nonzero((left_out >= first) & (left_out < first + _TILE))
        closeness[query, left_out[query, source] - first] = -np.inf
        open_ = np.arange(len(queries))
        while len(open_):
            columns = closeness.argmax(axis=1)
            values = closeness[np.arange(len(open_)), columns]
            better = values > best[open_, -1]
            open_, closeness, columns = open_[better], closeness[better], columns[better]
            closeness[np.arange(len(open_)), columns] = -np.inf
            best[open_, -1], rows[open_, -1] = values[better], first + columns
            order = np.argsort(-best[open_], axis=1, kind="stable")
            best[open_], rows[open_] = (np.take_along_axis(x[open_], order, axis=1) for x in (best, rows))
    return rows


def iou(expected: np.ndarray, found: np.ndarray) -> np.ndarray:
    """Intersection over union of label sets on the last axis, without labels that either leaves unknown."""
    known = (expected != UNKNOWN) & (found != UNKNOWN)
    wanted, got = (expected == PRESENT) & known, (found == PRESENT) & known
    return (wanted & got).sum(axis=-1) / np.maximum((wanted | got).sum(axis=-1), 1)


def best_iou(expected: np.ndarray, neighbours: np.ndarray, pool_labels: np.ndarray) -> np.ndarray:
    """(queries, k): the best IoU among the first 1, 2, … k neighbours."""
    return np.maximum.accumulate(iou(expected[:, None], pool_labels[neighbours]), axis=1)


def diversity(retrieved: np.ndarray) -> tuple[int, float]:
    """How many distinct images were retrieved, and how often each was on average."""
    distinct = len(np.unique(retrieved))
    return distinct, retrieved.size / distinct
