"""The tree of clusters that hierarchical sampling walks, built in memory that grows linearly with the pool."""

import dataclasses

import numpy as np
import scipy.cluster.hierarchy
import scipy.spatial.distance

MAX_WARD = 4096  # Ward's method holds the distance between every two images.
_LLOYD_STEPS = 10
_SMALLEST_SHARE = 0.05  # Of a part that is cut in two. It bounds the tree's depth.


@dataclasses.dataclass(frozen=True)
class ClusterTree:
    """A binary tree. Its first nodes are the pool's rows, and every other node comes after its children.

    Attributes:
        children: (pool − 1, 2), of each inner node.
        parents: of each node; −1 for the root.
        order, starts, sizes: a node's rows are `order[start : start + size]`.
    """

    children: np.ndarray
    parents: np.ndarray
    order: np.ndarray
    starts: np.ndarray
    sizes: np.ndarray

    @classmethod
    def of(cls, vectors: np.ndarray) -> "ClusterTree":
        """Ward's tree of unit vectors. A pool of more than `MAX_WARD` is first cut into parts by repeated 2-means.

        Both methods lower the sum of squares within clusters, one from below and the other from above.
        """
        leaves, rng = len(vectors), np.random.default_rng(0)
        merges: list[list[int]] = []

        def root_of(rows: np.ndarray) -> int:
            if len(rows) == 1:
                return int(rows[0])
            if len(rows) > MAX_WARD:
                side = _two_means(vectors[rows], rng)
                merges.append([root_of(rows[side]), root_of(rows[~side])])
            else:
                nodes = np.r_[rows, leaves + len(merges) + np.arange(len(rows) - 1)]
                merges.extend(nodes[_ward(vectors[rows])].tolist())
            return leaves + len(merges) - 1

        root_of(np.arange(leaves))
        return cls._of_merges(merges)

    @classmethod
    def _of_merges(cls, merges: list[list[int]]) -> "ClusterTree":
        leaves, nodes = len(merges) + 1, 2 * len(merges) + 1
        parents, sizes, starts = np.full(nodes, -1), np.ones(nodes, int), np.zeros(nodes, int)
        for node, (left, right) in enumerate(merges, leaves):
            parents[left] = parents[right] = node
            sizes[node] = sizes[left] + sizes[right]
        for node, (left, right) in reversed(list(enumerate(merges, leaves))):
            starts[left], starts[right] = starts[node], starts[node] + sizes[left]
        return cls(np.array(merges), parents, np.argsort(starts[:leaves]), starts, sizes)

    def rows(self, node: int) -> np.ndarray:
        return self.order[self.starts[node] : self.starts[node] + self.sizes[node]]


def _ward(vectors: np.ndarray) -> np.ndarray:
    """(vectors − 1, 2) merges, numbered as in SciPy."""
    products = scipy.spatial.distance.squareform(vectors @ vectors.T, checks=False)
    merges = scipy.cluster.hierarchy.linkage(np.sqrt(np.maximum(2 - 2 * products, 0)), "ward")
    return np.asarray(merges[:, :2], int)


def _two_means(vectors: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A mask of one of two clusters, by Lloyd's algorithm from random halves. Neither cluster is tiny."""
    side = rng.permutation(len(vectors)) % 2 == 0
    for _ in range(_LLOYD_STEPS):
        first, second = (mask.astype(np.float32) @ vectors / np.float32(mask.sum()) for mask in (side, ~side))
        nearer = vectors @ (first - second) > (first @ first - second @ second) / 2
        if min(nearer.mean(), 1 - nearer.mean()) < _SMALLEST_SHARE:
            break
        side = nearer
    return side
