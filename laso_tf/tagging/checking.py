"""A check of a label's precision, as the record keeps it in `Label.check`, and in words.

It holds `target`, and the `inputs` of the fit that it is of. Once it is over it also holds `threshold`, which is
None if the target was not shown, `answers`, and where they are known the intervals `recall` and `precision`,
which is that of the best `size` images.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from laso_tf.errors import UserError
from laso_tf.learning import precision
from laso_tf.learning.precision import Finding, Interval
from laso_tf.tagging.record import Record
from laso_tf.tagging.tagger import Learned


def target(given: float | str) -> float:
    """From 0.95 or `95%`."""
    text = str(given).strip()
    try:
        value = round(float(text.removesuffix("%")) / (100 if text.endswith("%") else 1), 6)
    except ValueError:
        value = -1
    if not precision.LEAST_TARGET <= value <= precision.MOST_TARGET:
        raise UserError(
            f"{text[:20]!r} is no precision to check. Give {precision.LEAST_TARGET} to {precision.MOST_TARGET}, "
            "such as 0.95 or 95%."
        )
    return value


def begun(learned: Learned, wanted: float) -> dict[str, Any]:
    return {"target": wanted, "inputs": learned.inputs}


def conclude(
    record: Record,
    action: int,
    learned: Learned,
    wanted: float,
    finding: Finding,
    answers: int,
    recall: Interval | None,
) -> None:
    """Records the result, and makes its threshold the label's own if it has one."""
    share = precision.interval(finding.right, finding.judged) if finding.judged else None
    result = {
        "threshold": finding.threshold,
        "answers": answers,
        "size": finding.size,
        "precision": share,
        "recall": recall,
    }
    record.put(action, learned.label.id, check=begun(learned, wanted) | result)
    if finding.threshold is not None:
        record.put(action, learned.label.id, threshold=finding.threshold)


def conclude_from_table(
    record: Record, action: int, learned: Learned, wanted: float, scores: np.ndarray, right: np.ndarray
) -> None:
    """From the (images,) probabilities and true labels of images that the label was not fitted on."""
    finding, recall = precision.of_table(scores, right, wanted, learned.fitted_threshold), None
    if finding.threshold is not None:
        recall = precision.interval(finding.right, int(right.sum()))
    conclude(record, action, learned, wanted, finding, len(scores), recall)


def state(learned: Learned, inputs: str | None = None) -> str | None:
    """`open`, `holds`, `failed` or `outdated`. `inputs` are those of the next fit, if that may differ."""
    if not (check := learned.label.check):
        return None
    if check["inputs"] != (inputs or learned.inputs):
        return "outdated"
    if "threshold" not in check:
        return "open"
    if check["threshold"] is None:
        return "failed"
    return "holds" if check["threshold"] == learned.threshold else "outdated"


def describe(learned: Learned) -> str | None:
    """A sentence or two on the label's check, if it has had one."""
    if not (check := learned.label.check):
        return None
    name, wanted = repr(learned.label.name), f"{100 * check['target']:g}% precision"
    match state(learned):
        case "open":
            return f"{name}: a check for {wanted} is under way in `laso label`."
        case "outdated":
            return f"{name}: the check for {wanted} is out of date, as the label has changed since."
        case "failed" if check["precision"]:
            return (
                f"{name}: no threshold was shown to give {wanted}. Of its best {check['size']:,} matches, "
                f"{_percent(check['precision'])} were right."
            )
        case "failed":
            return (
                f"{name}: no threshold was shown to give {wanted}, which takes at least "
                f"{precision.fewest(check['target'])} right tags on images that were not taught."
            )
    return (
        f"{name}: at least {wanted} at the threshold {check['threshold']:g}, with {1 - precision.RISK:.0%} "
        f"confidence, from {check['answers']:,} answers. Precision {_percent(check['precision'])}, "
        f"recall {_percent(check['recall'])}."
    )


def _percent(interval: Sequence[float]) -> str:
    return "{:.0%} ({:.0%} to {:.0%})".format(*interval)
