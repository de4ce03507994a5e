"""Features in one bit a value, for approximate products with very many of them."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import numpy as np

from laso_tf.backbones import engines

_KEPT = {2: 0.87, 3: 0.94}  # By the bits of a weight, about what share of the weights' variance they keep.
# Signs keep 2/π of a normal value's variance. Without this and that, products would come out too small.
_UNSHRINK = np.pi / 2
_CELLS_AT_ONCE = 1 << 14
_CELLS_FOR_SPREAD = 4096


def placed(
    table: np.ndarray | None, start: int, rows: np.ndarray, capacity: int, axis: int = 0
) -> np.ndarray:
    """`table` with `rows` written from `start` on, along an axis. A longer copy is made when it is full."""
    end, before = start + rows.shape[axis], (slice(None),) * axis
    if table is None or end > table.shape[axis]:
        length = max(capacity, 2 * start, end)
        longer = np.empty((*rows.shape[:axis], length, *rows.shape[axis + 1 :]), rows.dtype)
        if table is not None:
            longer[*before, :start] = table[*before, :start]
        table = longer
    table[*before, start:end] = rows
    return table


def in_blocks(count: int, size: int, work: Callable[[slice], np.ndarray]) -> np.ndarray:
    """Joins what `work` gives for each slice of `count` rows. Blocks fit in a core's cache, and use all cores."""
    with ThreadPoolExecutor(engines.cores()) as pool:
        return np.concatenate(
            [*pool.map(work, (slice(at, at + size) for at in range(0, max(count, 1), size)))]
        )


class Signs:
    """For each cell of each image: on which side of the mean each value lies, and by how much on average.

    One thread may add while others read the rows that were there before. Weights are rounded to `planes` bits.
    """

    def __init__(self, capacity: int, planes: int) -> None:
        self._planes = planes
        self._capacity, self._count, self._recentre_at = capacity, 0, 0
        self._bits: np.ndarray | None = None  # (words, images, cells) uint64
        self._sizes: np.ndarray | None = None  # (images, cells)
        self._periods: np.ndarray | None = None  # (images,): which of the means it was coded against.
        self._means: list[np.ndarray] = []
        self._spread = np.zeros(0, np.float32)

    def add(self, values: np.ndarray) -> None:
        """(images, cells, width) float32. The mean is taken afresh whenever the count has doubled."""
        count, cells, width = values.shape
        if self._count >= self._recentre_at:
            some = values.reshape(-1, width)[:: -(-count * cells // _CELLS_FOR_SPREAD)]
            mean = some.sum(axis=0) / (len(some) + 1)
            spread = np.abs(some - mean).mean(axis=0) + 1e-9
            self._spread, self._recentre_at = spread / spread.mean(), 2 * (self._count + count)
            self._means.append(mean)
        centred = values - self._means[-1]
        bits = _packed(centred > 0).transpose(2, 0, 1)
        sizes = np.abs(centred, out=centred) @ np.full(
            width, _UNSHRINK / _KEPT[self._planes] / width, np.float32
        )
        periods = np.full(count, len(self._means) - 1, np.uint8)
        self._bits = placed(self._bits, self._count, bits, self._capacity, axis=1)
        self._sizes = placed(self._sizes, self._count, sizes, self._capacity)
        self._periods = placed(self._periods, self._count, periods, self._capacity)
        self._count += count

    def best(self, weights: np.ndarray, rows: np.ndarray | range) -> np.ndarray:
        """(rows, columns): about the greatest product of an image's cells with each of (width, columns) weights."""
        bits, sizes, periods = self._bits, self._sizes, self._periods
        assert bits is not None and sizes is not None and periods is not None
        columns = [_planes(column * self._spread, self._planes) for column in weights.T]
        offsets, step = np.array(self._means) @ weights, max(_CELLS_AT_ONCE // bits.shape[2], 1)

        def block(places: slice) -> np.ndarray:
            chosen = rows[places]
            at = slice(chosen.start, chosen.stop) if isinstance(chosen, range) else chosen
            words = (bits[:, at] if isinstance(at, slice) else bits.take(at, axis=1)).reshape(len(bits), -1)
            differing, size, found = np.empty_like(words), sizes[at], offsets.take(periods[at], axis=0)
            for column, planes in enumerate(columns):
                total = np.float32(len(weights) * sum(height for height, _ in planes))
                for height, plane in planes:
                    counts = np.bitwise_count(np.bitwise_xor(words, plane[:, None], out=differing))
                    total = total - 2 * height * counts.sum(axis=0, dtype=np.uint16)
                found[:, column] += (total.reshape(size.shape) * size).max(axis=1)
            return found

        return in_blocks(len(rows), step, block) if len(rows) else offsets[:0]


def _planes(weights: np.ndarray, count: int) -> list[tuple[np.float32, np.ndarray]]:
    """Heights and packed signs whose sum is about the weights."""
    planes, rest = [], weights.astype(np.float32)
    for _ in range(count):
        height = np.abs(rest).mean()
        planes.append((height, _packed(rest > 0)))
        rest = rest - np.where(rest > 0, height, -height)
    return planes


def _packed(flags: np.ndarray) -> np.ndarray:
    packed = np.packbits(flags, axis=-1)
    if short := -packed.shape[-1] % 8:
        packed = np.pad(packed, [(0, 0)] * (packed.ndim - 1) + [(0, short)])
    return packed.view(np.uint64)
