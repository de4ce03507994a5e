"""The two protocols: `plain`, from the LaSO paper's text, and `authors`, from its released code."""

import numpy as np

from laso_tf.data import pairs
from laso_tf.data.labels import PRESENT

PROTOCOLS = ("plain", "authors")
JACKKNIFE_GROUPS = 10


def draw_pairs(protocol: str, labels: np.ndarray, count: int, rng: np.random.Generator) -> np.ndarray:
    """`plain` pairs any two images; `authors` pairs two that share one of `labels`, if any do."""
    if protocol == "plain":
        return pairs.uniform(len(labels), count, rng)
    sharing = pairs.SharingPairs(labels)
    return sharing.draw(count, rng) if sharing else np.empty((0, 2), int)


def image_weights(protocol: str, labels: np.ndarray) -> np.ndarray:
    """How much each single image counts: under `authors`, as if each label's images were drawn equally."""
    if protocol == "plain":
        return np.ones(len(labels))
    present = labels == PRESENT
    return present @ (1 / np.maximum(present.sum(axis=0), 1))


def is_query(protocol: str, expected: np.ndarray, pool_labels: np.ndarray) -> np.ndarray:
    """Which expected sets are retrieval queries: the non-empty, and under `authors` only those in the pool."""
    wanted = expected == PRESENT
    usable = np.asarray(wanted.any(axis=1))
    if protocol == "authors":
        in_pool = {row.tobytes() for row in np.packbits(pool_labels == PRESENT, axis=1)}
        usable &= np.array([row.tobytes() in in_pool for row in np.packbits(wanted, axis=1)], bool)
    return usable


def jackknife_weights(sources: np.ndarray) -> np.ndarray:
    """(items, 1 + groups): all ones, then without the items that use an image of each group in turn.

    Pairs that share an image are not independent, so intervals leave out images rather than pairs.
    """
    groups = sources[:, :, None] % JACKKNIFE_GROUPS == np.arange(JACKKNIFE_GROUPS)
    return np.column_stack([np.ones(len(sources)), ~groups.any(axis=1)]).astype(np.float32)
