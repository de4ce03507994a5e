"""Sets aside a share of a split for validation, label by label."""

import hashlib

import numpy as np

from laso_tf.data.labels import ABSENT, PRESENT
from laso_tf.data.split import Split
from laso_tf.errors import UserError


def hold_out(split: Split, fraction: float, seed: int) -> tuple[Split, Split]:
    """Returns the images kept and the images set aside, each in their order in `split`.

    Iterative stratification (after Sechidis, Tsoumakas and Vlahavas, 2011): labels are dealt out from the
    rarest on, so that each is on both sides wherever two images allow it. A label's negatives count as a
    label too. Identical images move together. The random order comes from hashing the seed with each
    image's digest, so the result depends neither on a library's generator nor on the order of the images.
    """
    if not 0 < fraction < 1:
        raise UserError(f"The validation fraction must be between 0 and 1, not {fraction}.")
    keys = [
        hashlib.sha256(f"{seed}:{image.digest or id_}".encode(errors="replace")).hexdigest()[:24]
        for id_, image in zip(split.ids, split.images, strict=True)
    ]
    _, group_of, sizes = np.unique(keys, return_inverse=True, return_counts=True)
    if len(sizes) < 2:
        raise UserError("Setting images aside for validation takes two different images. Add more.")

    strata = []
    for column in np.ascontiguousarray(split.labels.T):
        for value in (PRESENT, ABSENT):
            has = np.zeros(len(sizes), bool)
            has[group_of[column == value]] = True
            # Common negatives fall on both sides by themselves.
            if has.any() and (value == PRESENT or has.sum() <= max(len(sizes) // 2, 200)):
                strata.append(np.flatnonzero(has))
    strata.sort(key=len)

    placed, aside = np.zeros(len(sizes), bool), np.zeros(len(sizes), bool)
    # First one image of each label for each side, lest the shares of other labels use a rare one up.
    for groups in strata:
        for side in (False, True):
            free = groups[~placed[groups]]
            if len(free) and not (placed[groups] & (aside[groups] == side)).any():
                placed[free[0]], aside[free[0]] = True, side
    wanted = max(1, min(round(fraction * len(split)), len(split) - 1))
    for groups in [*strata, np.arange(len(sizes))]:
        free = groups[~placed[groups]]
        share = wanted if len(groups) == len(sizes) else round(fraction * sizes[groups].sum())
        lack = min(share - sizes[groups[aside[groups]]].sum(), wanted - sizes[aside].sum())
        aside[free[np.cumsum(sizes[free]) <= lack]] = True
        placed[free] = True
    if aside.all() or not aside.any():
        aside[np.argmin(sizes)] ^= True
    return split.take(~aside[group_of]), split.take(aside[group_of])
