"""Chooses a few of each keyword's photos, from as many shoots as it can, within a budget."""

import collections
import os
from collections.abc import Collection, Hashable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from laso_tf.data.refs import ImageRef

_Keyword = TypeVar("_Keyword", bound=Hashable)
_FEWEST = 3  # Photos for a keyword that has so many. Rather than go below, the rarest keywords are left out.
_RUN_LENGTH = 50


def runs(images: Sequence[ImageRef]) -> np.ndarray:
    """(images,): a number for each run of neighbours in one folder. Without dates, that is a guess at a shoot."""
    counts = collections.Counter[str]()
    numbers: dict[tuple[str, int], int] = {}
    found = []
    for image in images:
        folder = os.path.dirname(image.path)
        found.append(numbers.setdefault((folder, counts[folder] // _RUN_LENGTH), len(numbers)))
        counts[folder] += 1
    return np.array(found, int)


def choose(
    rows: Mapping[_Keyword, Sequence[int]],
    shoots: np.ndarray,
    budget: int,
    most: int = 20,
    preferred: Collection[int] = (),
) -> dict[_Keyword, list[int]]:
    """For each keyword that there is room for, up to `most` of its rows, and `budget` different rows in all.

    Args:
        shoots: a number for each row.
        preferred: rows that are embedded anyway. Within a shoot they go first, as do other keywords' choices.
    """
    counts = np.array([len(own) for own in rows.values()], int)
    quota = most
    while quota > _FEWEST and np.minimum(counts, quota).sum() > budget:
        quota -= 1
    rng = np.random.default_rng(0)
    is_embedded = np.zeros(len(shoots), bool)
    is_embedded[list(preferred)] = True
    chosen: dict[_Keyword, list[int]] = {}
    used: set[int] = set()
    for keyword in sorted(rows, key=lambda keyword: -len(rows[keyword])):
        own = rng.permutation(rows[keyword])
        own = own[np.argsort(~is_embedded[own], kind="stable")]
        own = own[np.argsort(_turns(shoots[own]), kind="stable")[:quota]].tolist()
        if len(used) + len(set(own) - used) <= budget:
            chosen[keyword] = sorted(own)
            used.update(own)
            is_embedded[own] = True
    return chosen


def _turns(shoots: np.ndarray) -> list[int]:
    """For each photo, how many of its shoot come before it."""
    counts = collections.Counter[int]()
    turns = []
    for shoot in shoots.tolist():
        turns.append(counts[shoot])
        counts[shoot] += 1
    return turns
