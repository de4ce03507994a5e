"""The figures of Alfassy et al., "LaSO", CVPR 2019, in percent: full datasets, backbones from scratch."""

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
    }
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


def benchmark_of(run: Run) -> str:
    """`coco` or `celeba` if the run has that benchmark's labels, and otherwise nothing."""
    if len(run.unseen) == 16 and {"bicycle", "stop sign", "frisbee", "microwave"} <= set(run.unseen):
        return "coco"
    return "celeba" if not run.unseen and {"5_o_Clock_Shadow", "Wearing_Necktie"} <= set(run.seen) else ""
