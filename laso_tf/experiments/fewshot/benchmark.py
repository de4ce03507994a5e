"""The few-shot benchmark: every method on the same episodes, under both protocols."""

import dataclasses
import functools
import os
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from laso_tf import progress, storage
from laso_tf.data import episodes as episode_files
from laso_tf.data.labels import PRESENT
from laso_tf.embeddings.store import FeatureStore
from laso_tf.errors import UserError
from laso_tf.evaluation.protocols import PROTOCOLS
from laso_tf.experiments import user_methods
from laso_tf.experiments.fewshot import augmentations
from laso_tf.experiments.fewshot.augmentations import AUGMENTATIONS
from laso_tf.experiments.fewshot.learners import LEARNERS, WITH_SIGLIP, Prediction, of_user
from laso_tf.experiments.fewshot.task import Task, practice_task, unseen_task
from laso_tf.runs import results, summaries
from laso_tf.runs.results import Estimate, Row
from laso_tf.runs.run import Run

METHODS = (*AUGMENTATIONS, *LEARNERS)
PRACTICE_EPISODES = 5


@dataclasses.dataclass(frozen=True)
class FewShotPlan:
    """With no `methods`, all that suit the run. `episodes` is a file, which replaces `shots`, `count` and `seed`."""

    methods: Sequence[str] = ()
    shots: Sequence[int] = (1, 5)
    count: int = 10
    seed: int = 0
    episodes: str | None = None
    data: str | None = None


def benchmark(run: Run, store: FeatureStore, plan: FewShotPlan, output: str | None = None) -> dict[str, Any]:
    """Adds the results to `output`, by default the run's `fewshot.json`, and gives all that it then holds."""
    methods = user_methods.resolve(plan.methods or _usual_methods(run), METHODS)
    path, episodes_path = files_of(run, output)
    storage.check_output(
        episodes_path, lambda found: b'"episodes"' in storage.read_bytes(found), "a file of episodes"
    )
    if not run.unseen:
        raise UserError(f"{run.path} has no unseen labels to learn. Train with --unseen=LABEL,LABEL.")
    parts = run.partition(plan.data)
    ids = parts.training.ids
    if plan.episodes:
        episodes = episode_files.load(plan.episodes, ids)
    else:
        episodes = episode_files.draw_many(
            parts.training.labels[:, parts.unseen], plan.shots, plan.count, plan.seed
        )
    task = unseen_task(run, parts, run.extractor(store), episodes)
    if not (task.test.labels == PRESENT).any():
        raise UserError(
            f"No evaluation image of {run.path} holds an unseen label, so there is nothing to test."
        )
    practice = functools.cache(
        lambda: practice_task(run, parts, task.extractor, list(episodes), PRACTICE_EPISODES)
    )
    # Read only if some row needs it, as a file of another run's episodes would be refused.
    before = functools.cache(
        lambda: episode_files.load(episodes_path, ids) if storage.exists(episodes_path) else {}
    )

    def is_comparable(content: dict[str, Any], row: Row) -> bool:
        if content.get("run", run.fingerprint) != run.fingerprint:
            return False
        if (shots := row["shots"]) not in episodes:
            return True
        return (row.get("episodes") or _fingerprint(before().get(shots, []))) == _fingerprint(episodes[shots])

    with storage.locked(path):
        kept = results.earlier(
            path, lambda row: row["method"] in methods and row["shots"] in episodes, is_comparable
        )
        others = {row["shots"] for row in kept.get("results", ())} - set(episodes)
        saved = {shots: before()[shots] for shots in others if shots in before()} | episodes
        content = results.joined(kept, _measure(task, practice, methods))
        content["differences"] = results.latest(
            [*kept.get("differences", ()), *_differences(content["results"])]
        )
        episode_files.save(episodes_path, saved, ids)
        results.write(path, content | {"run": run.fingerprint})
        summaries.log_results(run, path, content["results"])
    return content


def files_of(run: Run, output: str | None) -> tuple[str, str]:
    """Where the results go, and where their episodes do."""
    if output and storage.absolute(output) != run.file(results.FEWSHOT):
        return output, os.path.splitext(output)[0] + ".episodes.json"
    return run.file(results.FEWSHOT), run.file(results.EPISODES)


def _usual_methods(run: Run) -> list[str]:
    reading_images = ("basic", "default") if run.config.features else ()
    return [
        method for method in METHODS if method not in WITH_SIGLIP and not method.startswith(reading_images)
    ]


def _measure(
    task: Task, practice: Callable[[], Task], methods: Mapping[str, user_methods.UserMethod | None]
) -> dict[str, list[Row]]:
    rows, rates = [], []
    for method, shots in progress.bar(
        [(m, shots) for m in methods for shots in task.episodes], "Few-shot methods"
    ):
        if method in AUGMENTATIONS:
            rate = augmentations.best_rate(practice(), method, shots)
            rates.append({"method": method, "shots": shots, "learning_rate": rate})
            predictions = [
                Prediction(scores[0]) for scores in augmentations.scores(task, method, shots, [rate])
            ]
        else:
            learn = functools.partial(of_user, own) if (own := methods[method]) else LEARNERS[method]
            predictions = [learn(task, episode) for episode in task.episodes[shots]]
        keys = {"labels": "unseen", "shots": shots, "episodes": _fingerprint(task.episodes[shots])}
        precisions = np.transpose([task.score(prediction.scores) for prediction in predictions])
        rows += [
            Estimate.of_samples(values).row(
                "mAP", method, protocol=protocol, **keys, by_episode=values.tolist()
            )
            for protocol, values in zip(PROTOCOLS, precisions, strict=True)
        ]
        if f1s := [task.macro_f1(p.tagged) for p in predictions if p.tagged is not None]:
            rows.append(Estimate.of_samples(f1s).row("macro_f1", method, protocol="plain", **keys))
    return {"results": rows, "learning_rates": rates}


def _differences(rows: Sequence[Row]) -> Iterator[Row]:
    """An augmentation is compared with the same SGD without it, and a learner with logistic regression."""
    for row in (row for row in rows if "by_episode" in row):
        keys, baseline = results.keys_of(row), "none" if row["method"] in AUGMENTATIONS else "logistic"
        for other in results.select(rows, **keys | {"method": baseline}) if row["method"] != baseline else ():
            paired = Estimate.of_samples(np.subtract(row["by_episode"], other["by_episode"]))
            yield paired.row(**{key: keys[key] for key in keys if key != "episodes"}, minus=baseline)


def _fingerprint(episodes: Sequence[np.ndarray]) -> str:
    return results.fingerprint([sorted(rows.tolist()) for rows in episodes])
