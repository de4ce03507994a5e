"""The few-shot benchmark: every method on the same episodes, under both protocols."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from laso_tf import progress
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.store import FeatureStore
from laso_tf.data import episodes as episode_files
from laso_tf.data.labels import PRESENT
from laso_tf.errors import UserError
from laso_tf.evaluation.protocols import PROTOCOLS
from laso_tf.experiments.fewshot import augmentations
from laso_tf.experiments.fewshot.augmentations import AUGMENTATIONS
from laso_tf.experiments.fewshot.learners import LEARNERS, WITH_SIGLIP, Prediction
from laso_tf.experiments.fewshot.task import Task, practice_task, unseen_task
from laso_tf.runs.results import Estimate, Row
from laso_tf.runs.run import Run

METHODS = (*AUGMENTATIONS, *LEARNERS)
PRACTICE_EPISODES = 5


@dataclasses.dataclass(frozen=True)
class FewShotPlan:
    """`episodes` is a file of episodes, which then replaces `shots`, `count` and `seed`."""

    methods: Sequence[str] = tuple(method for method in METHODS if method not in WITH_SIGLIP)
    shots: Sequence[int] = (1, 5)
    count: int = 10
    seed: int = 0
    episodes: str | None = None
    data: str | None = None


def benchmark(run: Run, store: FeatureStore, plan: FewShotPlan) -> tuple[dict[str, Any], Task]:
    """The content of `fewshot.json`, and the task with the episodes that were used."""
    if unknown := [method for method in plan.methods if method not in METHODS]:
        raise UserError(f"There is no method {unknown[0]!r}. Choose from {', '.join(METHODS)}.")
    if not run.unseen:
        raise UserError(f"{run.path} has no unseen labels to learn. Train with --unseen=LABEL,LABEL.")
    parts, extractor = run.partition(plan.data), Extractor(run.backbone, store)
    if plan.episodes:
        episodes = episode_files.load(plan.episodes, parts.training.ids)
    else:
        labels = parts.training.labels[:, parts.unseen]
        episodes = episode_files.draw_many(labels, plan.shots, plan.count, plan.seed)
    task = unseen_task(run, parts, extractor, episodes)
    if not (task.test.labels == PRESENT).any():
        raise UserError(
            f"No evaluation image of {run.path} holds an unseen label, so there is nothing to test."
        )
    methods = list(dict.fromkeys(plan.methods))
    practice = functools.cache(
        lambda: practice_task(run, parts, extractor, list(episodes), PRACTICE_EPISODES)
    )
    measured, rates, f1_rows = {}, [], []
    for method, shots in progress.bar(
        [(m, shots) for m in methods for shots in episodes], "Few-shot methods"
    ):
        if method in LEARNERS:
            predictions = [LEARNERS[method](task, rows) for rows in episodes[shots]]
        else:
            rate = augmentations.best_rate(practice(), method, shots)
            rates.append({"method": method, "shots": shots, "learning_rate": rate})
            predictions = [
                Prediction(scores[0]) for scores in augmentations.scores(task, method, shots, [rate])
            ]
        measured[method, shots] = np.array([task.score(prediction.scores) for prediction in predictions])
        if f1s := [task.macro_f1(p.tagged) for p in predictions if p.tagged is not None]:
            keys = {"protocol": "plain", "labels": "unseen", "shots": shots}
            f1_rows.append(Estimate.of_samples(f1s).row("macro_f1", method, **keys))
    differences = [
        {**row, "minus": baseline}
        for (method, shots), values in measured.items()
        if method != (baseline := _baseline(method)) and (baseline, shots) in measured
        for row in _rows(method, shots, values - measured[baseline, shots])
    ]
    rows = [row for (method, shots), values in measured.items() for row in _rows(method, shots, values)]
    return {"results": rows + f1_rows, "differences": differences, "learning_rates": rates}, task


def _baseline(method: str) -> str:
    """An augmentation is compared with the same SGD without it, and a learner with logistic regression."""
    return "logistic" if method in LEARNERS else "none"


def _rows(method: str, shots: int, values: np.ndarray) -> list[Row]:
    """`values` is (episodes, protocols)."""
    return [
        Estimate.of_samples(column).row("mAP", method, protocol=protocol, labels="unseen", shots=shots)
        for protocol, column in zip(PROTOCOLS, values.T, strict=True)
    ]
