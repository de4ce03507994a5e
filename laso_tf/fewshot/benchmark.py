"""The few-shot benchmark: every method on the same episodes, under both protocols."""

import dataclasses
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
from laso_tf.fewshot import sgd
from laso_tf.fewshot.augmentations import AUGMENTATIONS
from laso_tf.fewshot.task import Task, practice_task, unseen_task
from laso_tf.runs.results import Estimate, Row
from laso_tf.runs.run import Run

METHODS = tuple(AUGMENTATIONS)
BASELINES = ("none",)
PRACTICE_EPISODES = 5


@dataclasses.dataclass(frozen=True)
class Settings:
    """`episodes` is a file of episodes, which then replaces `shots`, `count` and `seed`."""

    methods: Sequence[str] = METHODS
    shots: Sequence[int] = (1, 5)
    count: int = 10
    seed: int = 0
    episodes: str | None = None
    data: str | None = None


def benchmark(run: Run, store: FeatureStore, settings: Settings) -> tuple[dict[str, Any], Task]:
    """The content of `fewshot.json`, and the task with the episodes that were used."""
    if unknown := [method for method in settings.methods if method not in METHODS]:
        raise UserError(f"There is no method {unknown[0]!r}. Choose from {', '.join(METHODS)}.")
    if not run.unseen:
        raise UserError(f"{run.path} has no unseen labels to learn. Train with --unseen=LABEL,LABEL.")
    parts, extractor = run.partition(settings.data), Extractor(run.backbone, store)
    if settings.episodes:
        episodes = episode_files.load(settings.episodes, parts.training.ids)
    else:
        labels = parts.training.labels[:, parts.unseen]
        episodes = episode_files.draw_many(labels, settings.shots, settings.count, settings.seed)
    task = unseen_task(run, parts, extractor, episodes)
    if not (task.test.labels == PRESENT).any():
        raise UserError(
            f"No evaluation image of {run.path} holds an unseen label, so there is nothing to test."
        )
    practice = practice_task(run, parts, extractor, list(episodes), PRACTICE_EPISODES)
    measured, rates = {}, []
    cases = [(method, shots) for method in dict.fromkeys(settings.methods) for shots in episodes]
    for method, shots in progress.bar(cases, "Few-shot methods"):
        rate = sgd.best_rate(practice, method, shots)
        rates.append({"method": method, "shots": shots, "learning_rate": rate})
        measured[method, shots] = np.array(
            [task.score(s[0]) for s in sgd.scores(task, method, shots, [rate])]
        )
    differences = [
        {**row, "minus": baseline}
        for (method, shots), values in measured.items()
        for baseline in BASELINES
        if method != baseline and (baseline, shots) in measured
        for row in _rows(method, shots, values - measured[baseline, shots])
    ]
    rows = [row for (method, shots), values in measured.items() for row in _rows(method, shots, values)]
    return {"results": rows, "differences": differences, "learning_rates": rates}, task


def _rows(method: str, shots: int, values: np.ndarray) -> list[Row]:
    """`values` is (episodes, protocols)."""
    return [
        Estimate.of_samples(column).row("mAP", method, protocol=protocol, labels="unseen", shots=shots)
        for protocol, column in zip(PROTOCOLS, values.T, strict=True)
    ]
