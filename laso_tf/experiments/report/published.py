"""Published figures, in percent.

Those of Alfassy et al., "LaSO", CVPR 2019, are on full datasets, with backbones trained from scratch. `ACTIVE` is
from the poster of Gavves et al., ICCV 2015, on HSUN.
"""

from collections.abc import Collection

from laso_tf.runs.run import Run

Cells = dict[str, str]


def _operations(*values: object) -> Cells:
    return dict(zip(("intersection", "union", "subtraction", "none"), map(str, values), strict=False))


CLASSIFICATION = {
    "coco": {"seen": _operations(77, 81, 43, 75), "unseen": _operations(48, 61, 14, 79)},
    "celeba": {"seen": _operations(48, 75, 69, 79)},
}
RETRIEVAL = {
    "coco": {
        "seen": _operations("70 / 79 / 82", "61 / 71 / 74", "19 / 32 / 40", "56 / 72 / 76"),
        "unseen": _operations("47 / 71 / 78", "44 / 64 / 71", "21 / 40 / 51", "56 / 75 / 81"),
    }
}
ANALYTIC = {
    "coco": {"analytic": _operations(74.7, 76.5, 29.0), "learned": _operations(77, 81, 43)},
    "celeba": {"analytic": _operations(52, 47, 37), "learned": _operations(48, 75, 69)},
}
LOSSES = {
    "coco": {
        "neither": _operations(72, 78, 34),
        "symmetry": _operations(76, 81, 39),
        "both": _operations(77, 81, 43),
    },
    "celeba": {"both": _operations(48, 75, 69)},
}
FEWSHOT = {
    "coco": {
        "none": {"1": "39.2", "5": "49.4"},
        "basic": {"1": "39.2", "5": "52.7"},
        "mixup": {"1": "40.2", "5": "54.0"},
        "analytic_union": {"1": "44.5", "5": "55.6"},
        "learned_union": {"1": "45.3", "5": "58.1"},
    }
}

ACTIVE_ANSWERS = range(0, 301, 50)
ACTIVE_ALL_LABELS = "38.3"
ACTIVE = {  # By the poster's name for a line, and the method and priors that stand for it here.
    ("MCLE, dataset prior", "mcle", ("costa",)): "25.5 31.5 33.7 34.8 34.6 35.5 36.1",
    (
        "MCLE, external prior",
        "mcle",
        ("imagenet_name", "external_costa"),
    ): "27.0 28.9 32.7 34.1 33.6 34.8 35.8",
    ("BBAL", "bbal", ("none",)): "15.8 24.1 27.6 30.9 32.2 32.8 32.5",
    ("hierarchical", "hierarchical", ("none",)): "8.9 15.6 19.9 22.1 23.4 23.0 24.6",
    ("GP mean", "gp_mean", ("none",)): "15.4 28.2 31.9 34.0 35.0 36.1 36.5",
    ("GP variance", "gp_variance", ("none",)): "15.4 20.1 20.6 21.6 22.6 24.0 24.4",
    ("GP impact", "gp_impact", ("none",)): "15.4 25.1 28.6 30.5 31.6 32.7 34.5",
    ("GP EMOC", "gp_emoc", ("none",)): "15.4 27.7 31.0 32.0 32.8 33.2 33.7",
}


def dataset_of(labels: Collection[str]) -> str:
    """`coco` or `celeba` if those are among that dataset's labels, and otherwise nothing."""
    if {"bicycle", "stop sign", "frisbee", "microwave"} <= set(labels):
        return "coco"
    return "celeba" if {"5_o_Clock_Shadow", "Wearing_Necktie"} <= set(labels) else ""


def benchmark_of(run: Run) -> str:
    """`coco` or `celeba` if the run has the LaSO paper's split of that dataset's labels, and otherwise nothing."""
    if len(run.unseen) == 16 and dataset_of(run.unseen) == "coco":
        return "coco"
    return "celeba" if not run.unseen and dataset_of(run.seen) == "celeba" else ""
