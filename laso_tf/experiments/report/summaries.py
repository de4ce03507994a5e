"""What the commands print when they have measured something."""

from typing import Any

from laso_tf.experiments.report.tables import pivot
from laso_tf.runs.results import select

_MAIN_METHODS = ("real", "analytic", "learned", "label_space")


def of_evaluation(content: dict[str, Any]) -> str:
    rows = sorted(
        (row for row in content["results"] if row["method"] in _MAIN_METHODS),
        key=lambda row: (row["protocol"] != "plain", row["labels"], _MAIN_METHODS.index(row["method"])),
    )
    down = ("protocol", "labels", "method")
    differences = [row for row in content["differences"] if row["method"] == "learned"]
    tables = [
        pivot("mAP (%, with 95% intervals)", select(rows, metric="mAP"), down, ["operation"]),
        pivot("Retrieval, IoU@1 (%)", select(rows, metric="iou@1"), down, ["operation"]),
        pivot("learned minus analytic, mean of the operations", differences, down[:2], ["metric"]),
    ]
    forms = ", ".join(f"{operation} {form}" for operation, form in content["analytic"].items())
    return "\n".join([*filter(None, map(str, tables)), f"analytic: {forms}"])


def of_fewshot(content: dict[str, Any]) -> str:
    across = ["protocol", "shots"]
    metrics = dict.fromkeys(row["metric"] for row in content["results"])
    tables = [
        pivot(f"Few-shot {metric} on unseen labels (%, with 95% intervals)", rows, ["method"], across)
        for metric in metrics
        if (rows := select(content["results"], metric=metric))
    ]
    differences = select(content["differences"], metric="mAP")
    tables.append(pivot("Paired differences in mAP", differences, ["method", "minus"], across))
    return "\n".join(filter(None, map(str, tables)))
