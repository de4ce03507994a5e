"""Growing, scanning and selecting from arrays with a row for each image."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from laso_tf import cpus

Rows = np.ndarray | range
"""Row numbers in ascending order. A `range` has a step of 1, and lets arrays be sliced instead of copied."""


def appended(buffer: np.ndarray | None, length: int, rows: np.ndarray, capacity: int) -> np.ndarray:
    """Writes `rows` after the first `length` rows of `buffer`, or of a larger copy if it is full, and returns that."""
    end = length + len(rows)
    if buffer is None or end > len(buffer):
        larger = np.empty((max(capacity, 2 * length, end), *rows.shape[1:]), rows.dtype)
        if buffer is not None:
            larger[:length] = buffer[:length]
        buffer = larger
    buffer[length:end] = rows
    return buffer


def map_blocks(count: int, size: int, function: Callable[[slice], np.ndarray]) -> np.ndarray:
    """Concatenates `function`'s results for slices of `size` of the `count` rows, computed on all cores."""
    if count <= size:
        return function(slice(count))
    blocks = (slice(start, start + size) for start in range(0, count, size))
    with ThreadPoolExecutor(cpus.count()) as pool:
        return np.concatenate(list(pool.map(function, blocks)))


def top_k(rows: Rows, scores: np.ndarray, k: int) -> np.ndarray:
    """The `k` rows with the highest scores, in their original order. Ties go to the earlier row."""
    if k >= len(rows):
        return np.asarray(rows)
    cutoff = np.partition(scores, -k)[-k]
    above = np.flatnonzero(scores > cutoff)
    tied = np.flatnonzero(scores == cutoff)[: k - len(above)]
    positions = np.sort(np.concatenate([above, tied]))
    return positions + rows.start if isinstance(rows, range) else rows[positions]
