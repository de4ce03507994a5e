"""Results files: `{"results": [row, ...]}`, with other sections beside the rows."""

import dataclasses
import hashlib
import json
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import scipy.special

from laso_tf import storage
from laso_tf.errors import UserError

FORMAT_VERSION = 1
EVALUATE = "evaluate.json"
FEWSHOT = "fewshot.json"
ACTIVE = "active.json"
EPISODES = "episodes.json"

Row = dict[str, Any]


@dataclasses.dataclass(frozen=True)
class Estimate:
    """A value, and the half-width of its 95% interval where there is one."""

    value: float
    ci95: float | None

    @classmethod
    def of_samples(cls, samples: Sequence[float] | np.ndarray) -> "Estimate":
        """The mean of independent samples, with Student's interval."""
        count = len(samples)
        if count < 2:
            return cls(float(np.mean(samples)), None)
        return cls(
            float(np.mean(samples)),
            float(scipy.special.stdtrit(count - 1, 0.975) * np.std(samples, ddof=1) / count**0.5),
        )

    @classmethod
    def of_jackknife(cls, values: np.ndarray) -> "Estimate":
        """From the value on all the data, followed by its values with each group left out in turn."""
        groups = len(values) - 1
        error = np.sqrt((groups - 1) * np.var(values[1:]))
        return cls(float(values[0]), float(scipy.special.stdtrit(groups - 1, 0.975) * error))

    def row(self, metric: str, method: str, **keys: Any) -> Row:
        return {"metric": metric, "method": method, **keys, "value": self.value, "ci95": self.ci95}


def check_output(path: str) -> None:
    """Refuses, before the work is done, to replace anything but earlier results."""
    storage.check_output(path, _holds_results, "a results file", is_folder=False)


def _holds_results(path: str) -> bool:
    try:
        return "results" in read(path)
    except UserError:
        return False


def write(path: str, content: Mapping[str, Any]) -> None:
    storage.write_json(path, {"format_version": FORMAT_VERSION, **content})


def earlier(
    path: str, is_replaced: Callable[[Row], bool], is_comparable: Callable[[dict[str, Any], Row], bool]
) -> dict[str, list[Row]]:
    """Each section's rows in `path` that new results will not replace. Call it before the work.

    `is_comparable` is given the file's content and a row. One that was measured in another way can neither be
    mixed with the new ones nor dropped, so it is refused.
    """
    check_output(path)
    content = read(path) if storage.exists(path) and storage.read_bytes(path) else {}
    lists = {name: rows for name, rows in content.items() if isinstance(rows, list)}
    kept = {name: [row for row in rows if not is_replaced(row)] for name, rows in lists.items()}
    if others := [row["method"] for row in kept.get("results", ()) if not is_comparable(content, row)]:
        raise UserError(
            f"{path} also holds results of {','.join(dict.fromkeys(others))}, which were measured with other "
            "flags. Repeat those flags, give another --output, or delete the file."
        )
    return kept


def joined(kept: Mapping[str, list[Row]], sections: Mapping[str, list[Row]]) -> dict[str, Any]:
    """New rows after the `earlier` ones."""
    return {name: [*kept.get(name, ()), *sections.get(name, ())] for name in {**sections, **kept}}


def keys_of(row: Row) -> Row:
    """What says which figure a row holds."""
    return {
        key: value for key, value in row.items() if key not in ("value", "ci95", "jackknife", "by_episode")
    }


def latest(rows: Sequence[Row]) -> list[Row]:
    """Of the rows with the same keys, the last."""
    return list({frozenset(keys_of(row).items()): row for row in rows}.values())


def fingerprint(content: Any) -> str:
    """Of what JSON can hold, to tell whether two results were measured on the same thing."""
    return hashlib.sha256(json.dumps(content).encode()).hexdigest()[:16]


def read(path: str) -> dict[str, Any]:
    return storage.read_versioned(path, FORMAT_VERSION)


def select(rows: Sequence[Row], **keys: Any) -> list[Row]:
    return [row for row in rows if all(row.get(key) == value for key, value in keys.items())]
