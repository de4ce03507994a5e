"""Few-shot episodes: a few training images for each new label, drawn, saved and loaded by image id."""

from collections.abc import Sequence

import numpy as np

from laso_tf import storage
from laso_tf.data.labels import PRESENT
from laso_tf.errors import UserError

FORMAT_VERSION = 1

Episodes = dict[int, list[np.ndarray]]
"""For each number of shots, each episode's row numbers."""


def draw(labels: np.ndarray, shots: int, rng: np.random.Generator) -> np.ndarray:
    """Rows that hold each label `shots` times, or as often as it occurs.

    An image counts for all its labels. One that takes a label past `shots` is used only if no other serves.
    """
    rows = np.flatnonzero((labels == PRESENT).any(axis=1))
    present = labels[rows] == PRESENT
    counts, free = np.zeros(labels.shape[1], int), np.ones(len(rows), bool)
    while len(short := np.flatnonzero((counts < shots) & present[free].any(axis=0))):
        holders = np.flatnonzero(free & present[:, rng.choice(short)])
        excess = present[holders][:, counts >= shots].sum(axis=1)
        chosen = rng.choice(holders[excess == excess.min()])
        counts += present[chosen]
        free[chosen] = False
    return rows[~free]


def draw_many(labels: np.ndarray, shots: Sequence[int], count: int, seed: int) -> Episodes:
    return {k: [draw(labels, k, np.random.default_rng([seed, k, i])) for i in range(count)] for k in shots}


def save(path: str, episodes: Episodes, ids: Sequence[str]) -> None:
    by_id = {shots: [[ids[row] for row in rows] for rows in group] for shots, group in episodes.items()}
    storage.write_json(path, {"format_version": FORMAT_VERSION, "episodes": by_id})


def load(path: str, ids: Sequence[str]) -> Episodes:
    """Reads `{"episodes": {"5": [[id, ...], ...]}}`, where the keys are the numbers of shots."""
    content = storage.read_versioned(path, FORMAT_VERSION, required=False)
    groups = content.get("episodes")
    if not _is_well_formed(groups):
        raise UserError(f'{path} holds no episodes. Write {{"episodes": {{"SHOTS": [[ID, ...], ...]}}}}.')
    row_of = {image_id: row for row, image_id in enumerate(ids)}
    try:
        return {
            int(shots): [np.unique([row_of[str(image_id)] for image_id in episode]) for episode in group]
            for shots, group in content["episodes"].items()
        }
    except KeyError as error:
        raise UserError(
            f"{path} names the image {error.args[0]}, which is not among the run's training images. "
            "Use episodes that were drawn from the same dataset."
        ) from error


def _is_well_formed(groups: object) -> bool:
    def is_filled_list(value: object) -> bool:
        return isinstance(value, list) and bool(value)

    return (
        isinstance(groups, dict)
        and bool(groups)
        and all(shots.isdecimal() and int(shots) > 0 for shots in groups)
        and all(is_filled_list(group) and all(map(is_filled_list, group)) for group in groups.values())
    )
