"""Retrieval by synthesized features: nearest images, the IoU of their labels, and diversity."""

import numpy as np

from laso_tf.data.labels import PRESENT, UNKNOWN

_BLOCK = 1 << 23  # Distances held at once.


def nearest(queries: np.ndarray, pool: np.ndarray, left_out: np.ndarray, k: int) -> np.ndarray:
    """(queries, k) rows of `pool`, nearest first by Euclidean distance.

    `left_out`, (queries, sources), gives the rows that each query was made from and may not retrieve.
    A pool too small for `k` gives fewer.
    """
    k = min(k, len(pool) - left_out.shape[1])
    half_norms = np.einsum("ij,ij->i", pool, pool) / 2
    result = np.empty((len(queries), k), int)
    step = max(_BLOCK // len(pool), 1)
    for start in range(0, len(queries), step):
        block = slice(start, start + step)
        closeness = queries[block] @ pool.T
        closeness -= half_norms
        np.put_along_axis(closeness, left_out[block], -np.inf, axis=1)
        for rank in range(k):
            result[block, rank] = closeness.argmax(axis=1)
            np.put_along_axis(closeness, result[block, rank, None], -np.inf, axis=1)
    return result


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
