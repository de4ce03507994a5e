"""A paper's experiments from start to finish, with one report: LaSO's loss ablation, or MCLE's comparisons."""

import dataclasses
import os
from collections.abc import Sequence

import keras

from laso_tf import progress, storage
from laso_tf.cluster import Cluster
from laso_tf.embeddings.store import FeatureStore
from laso_tf.errors import UserError
from laso_tf.evaluation import evaluator
from laso_tf.evaluation.evaluator import evaluation_images
from laso_tf.experiments import user_methods
from laso_tf.experiments.active import benchmark as active
from laso_tf.experiments.active.task import ActiveInputs, ActiveTask
from laso_tf.experiments.fewshot import benchmark
from laso_tf.experiments.fewshot.augmentations import AUGMENTATIONS
from laso_tf.experiments.report import page
from laso_tf.runs import results
from laso_tf.runs.config import RunConfig
from laso_tf.runs.run import Run
from laso_tf.training import trainer

REPORT = "report.html"


def ablation(config: RunConfig, seeds: int) -> dict[str, RunConfig]:
    """The runs of Table 4 by folder name, with the whole model first."""
    if not (config.symmetry_weight and config.collapse_weight):
        raise UserError("The ablation removes the symmetry and mode-collapse losses: give both a weight.")
    variants = {
        "both": config,
        "symmetry": dataclasses.replace(config, collapse_weight=0.0),
        "neither": dataclasses.replace(config, collapse_weight=0.0, symmetry_weight=0.0),
    }
    return {
        f"{name}-{seed}": dataclasses.replace(variant, seed=seed)
        for seed in range(config.seed, config.seed + seeds)
        for name, variant in variants.items()
    }


def reproduce(
    config: RunConfig,
    data: str,
    output: str,
    seeds: int,
    pairs: int,
    store: FeatureStore,
    fewshot_methods: Sequence[str] = (),
    cluster: Cluster | None = None,
) -> list[Run]:
    """LaSO's tables. Does whatever is not done yet in `output`, and writes the report there."""
    usual = [method for method in AUGMENTATIONS if method != "basic" or not config.features]
    plan = benchmark.FewShotPlan(fewshot_methods or usual, data=data)
    user_methods.resolve(plan.methods, benchmark.METHODS)  # A mistyped one is refused before the training.
    page.check_output(os.path.join(output, REPORT))
    cluster, runs = cluster or Cluster.detect(), list[Run]()
    for name, variant in ablation(config, seeds).items():
        progress.note(f"Run {len(runs) + 1} of {3 * seeds}: {name}")
        run = trainer.train(variant, data, os.path.join(output, name), store, cluster)
        if cluster.is_chief:
            _measure(run, plan, store, pairs, is_first=not runs)
        runs.append(dataclasses.replace(run))  # A copy, without the loaded model.
        keras.backend.clear_session()
    if cluster.is_chief:
        page.write(runs, os.path.join(output, REPORT))
    return runs


def reproduce_mcle(
    config: RunConfig,
    data: str,
    output: str,
    plan: active.ActivePlan,
    inputs: ActiveInputs,
    store: FeatureStore,
    cluster: Cluster | None = None,
) -> Run:
    """The same for the poster's priors, schedules and baselines. Each method is saved as it ends."""
    plan = dataclasses.replace(plan, methods=plan.methods or active.POSTER_NAMES)
    user_methods.resolve(plan.methods, active.NAMES)
    page.check_output(os.path.join(output, REPORT))
    cluster = cluster or Cluster.detect()
    run = trainer.train(config, data, os.path.join(output, "run"), store, cluster)
    if cluster.is_chief:
        task, path = ActiveTask(run, store, inputs), run.file(results.ACTIVE)
        waiting = active.unfinished(task, plan, path)
        for number, method in enumerate(waiting, len(plan.methods) - len(waiting) + 1):
            progress.note(f"Method {number} of {len(plan.methods)}: {method}")
            active.benchmark(task, dataclasses.replace(plan, methods=[method]), path)
        page.write([run], os.path.join(output, REPORT))
    return run


def _measure(run: Run, plan: benchmark.FewShotPlan, store: FeatureStore, pairs: int, is_first: bool) -> None:
    if not storage.exists(run.file(results.EVALUATE)):
        settings = evaluator.Sampling(pairs=pairs, all_forms=is_first)
        evaluator.save(run, evaluator.evaluate(run, evaluation_images(run, plan.data), store, settings))
    if is_first and run.unseen and not storage.exists(run.file(results.FEWSHOT)):
        benchmark.benchmark(run, store, plan)
