"""Completes a run's folder from a trained model: one of `laso train`, or one that a user has fitted."""

import dataclasses
import hashlib
import os
import tempfile
from collections.abc import Sequence
from typing import Any

import keras

from laso_tf import paths, storage
from laso_tf.data.dataset import Dataset
from laso_tf.embeddings.store import FeatureStore
from laso_tf.errors import UserError
from laso_tf.evaluation import logistic, protocols
from laso_tf.networks import OWN
from laso_tf.operators.traced import TracedOperators
from laso_tf.runs import results, summaries
from laso_tf.runs import run as files
from laso_tf.runs.config import RunConfig
from laso_tf.runs.heads import Heads, make_operators
from laso_tf.runs.partition import Partition, partition
from laso_tf.runs.run import MANIFEST, Run
from laso_tf.training.model import LasoModel

_OF_A_RUN = {
    *(MANIFEST, files.MODEL, files.BACKBONE, files.FEATURES, files.UNSEEN_CLASSIFIER, "checkpoints"),
    *(results.EVALUATE, results.FEWSHOT, results.ACTIVE, results.EPISODES, summaries.LOGS),
}


def save_run(
    model: LasoModel,
    data: str | os.PathLike[str],
    output: str | os.PathLike[str],
    labels: Sequence[str] | None = None,
    overwrite: bool = False,
    store: FeatureStore | None = None,
    **flags: Any,
) -> Run:
    """Writes a fitted model as a run, which `evaluate`, `fewshot`, `active`, `report` and `export` take.

    Args:
        data: the dataset whose training images the model was fitted on.
        output: the run's folder.
        labels: the names of the model's labels, in order. By default the dataset's, without the unseen ones.
        overwrite: whether to replace a run that is in `output`, with its results. Other files there stay.
        flags: those of `laso train` that say what is scored, such as `unseen` and `eval_split`. For a model
            with no backbone, also where its vectors came from: `backbone`, or `features`.
    """
    dataset, output = Dataset.open(paths.expanded(data)), paths.expanded(output)
    storage.check_output(output, lambda path: storage.exists(os.path.join(path, MANIFEST)), "a run", True)
    if storage.exists(os.path.join(output, MANIFEST)) and not overwrite:
        raise UserError(f"{output} holds a run. Pass overwrite=True to replace it and its results.")
    config = _config_of(model, flags)
    parts = partition(dataset, config)
    run = dataclasses.replace(
        Run.plan(output, config, dataset, parts),
        history=_history_of(model),
        fitted=hashlib.sha256(b"".join(each.tobytes() for each in model.get_weights())).hexdigest()[:16],
    )
    names = [name for name in dataset.labels if name not in config.unseen] if labels is None else list(labels)
    heads = _copy_of(model.heads, config, _columns(run, names, model.classifier.units))
    with storage.replacing_folder(output, _OF_A_RUN.__contains__, MANIFEST) as folder:
        staged = dataclasses.replace(run, path=folder)
        if model.backbone is None:
            copy_inputs(staged)
        else:
            _save(staged.file(files.BACKBONE), model.backbone)
        finish(staged, parts, store or FeatureStore(), heads)
    summaries.log_hyperparameters(run)
    return Run.open(output)


def _history_of(model: LasoModel) -> list[dict[str, float]]:
    """The logs of its last `fit`, without those that some epochs lack, as under `validation_freq`."""
    if not (history := getattr(model, "history", None)):
        return []
    whole = {name: values for name, values in history.history.items() if len(values) == len(history.epoch)}
    return [
        {"epoch": epoch + 1, **{name: float(values[row]) for name, values in whole.items()}}
        for row, epoch in enumerate(history.epoch)
    ]


def _config_of(model: LasoModel, flags: dict[str, Any]) -> RunConfig:
    family = type(model.operators)
    weights: dict[str, Any] = {
        f"{name}_weight": model.loss_factors.get(name, 0.0) for name in ("symmetry", "collapse", "retrieval")
    }
    settings: dict[str, Any] = {
        "operator": f"{family.__module__}:{family.__name__}",
        "distillation": model.distillation,
    }
    says_source = not {"backbone", "features"}.isdisjoint(flags)
    if model.backbone is None and not says_source:
        raise UserError("Say where the model's vectors came from: pass backbone=NAME or features=FILE.npz.")
    if model.backbone is not None:
        if says_source:
            raise UserError("The model has its own backbone. Leave out `backbone` and `features`.")
        side = model.backbone.inputs[0].shape[1] or 0
        settings |= {"backbone": OWN, "image_size": side, "joint": True, "end_to_end": model.end_to_end}
    return RunConfig(**weights | settings | flags)


def _columns(run: Run, names: list[str], count: int) -> list[int]:
    """The model's output for each of the run's seen labels."""
    if trained := [name for name in names if name in run.config.unseen]:
        raise UserError(f"The model has learned {trained[0]!r}, so that label cannot be unseen.")
    if len(names) != count:
        raise UserError(
            f"The model has {count} labels, not {len(names)}. Name them in `labels`, and the others in `unseen`."
        )
    if lacking := [name for name in run.seen if name not in names]:
        raise UserError(f"The model lacks the dataset's label {lacking[0]!r}. Add that to `unseen`.")
    return [names.index(name) for name in run.seen]


def copy_inputs(run: Run) -> None:
    """Gives a run on frozen features its own copy of a user's features, or of weights that are not public."""
    config = run.config
    if config.features:
        if not storage.exists(run.file(files.FEATURES)):
            storage.write_bytes(run.file(files.FEATURES), storage.read_bytes(config.features))
    elif run.has_own_backbone and not storage.exists(path := run.file(files.BACKBONE)):
        if config.weights.endswith(".keras"):
            # Byte for byte, so that the features that are stored for that file serve this run too.
            storage.write_bytes(path, storage.read_bytes(config.weights))
        else:
            keras.utils.set_random_seed(config.seed)
            _save(path, config.initial_backbone().build())


def finish_training(run: Run, parts: Partition, store: FeatureStore, model: LasoModel) -> Run:
    """Saves copies that are in float32 and free of the strategy, however the model was trained."""
    if model.backbone is not None:
        backbone = run.config.initial_backbone().build()
        backbone.set_weights(model.backbone.get_weights())
        _save(run.file(files.BACKBONE), backbone)
    return finish(run, parts, store, _copy_of(model.heads, run.config, list(range(len(run.seen)))))


def finish(run: Run, parts: Partition, store: FeatureStore, heads: Heads) -> Run:
    """Saves the heads, fits the classifier that scores unseen labels, and chooses the analytic baseline."""
    _save(run.file(files.MODEL), heads.model)
    vectors = run.extractor(store).vectors(parts.training.images)
    if vectors.shape[1] != heads.length:
        raise UserError(
            f"The model takes vectors of length {heads.length}, and these have {vectors.shape[1]}."
        )
    features = heads.embed(vectors)
    if run.unseen:
        unseen = logistic.fit_tuned(features, parts.training.labels[:, parts.unseen])
        storage.write_arrays(
            run.file(files.UNSEEN_CLASSIFIER), {"kernel": unseen.kernel, "bias": unseen.bias}
        )
    analytic = protocols.best_forms(features[parts.trainable], parts.seen_training.labels, run.config.signed)
    run = dataclasses.replace(run, analytic=analytic)
    run.save()
    return run


def _copy_of(heads: Heads, config: RunConfig, columns: list[int]) -> Heads:
    """With only those outputs of the classifier."""
    if config.has_own_operators:
        operators = TracedOperators.of(heads.operators, heads.length)
    else:
        operators = make_operators(config)
    copy = Heads.create(operators, heads.length, len(columns))
    copy.standardize.set_weights(heads.standardize.get_weights())
    copy.operators.set_weights(heads.operators.get_weights())
    copy.dense.set_weights([weight[..., columns] for weight in heads.dense.get_weights()])
    return copy


def _save(path: str, model: keras.Model) -> None:
    with tempfile.TemporaryDirectory() as folder:
        local = os.path.join(folder, "model.keras")
        model.save(local)
        storage.write_bytes(path, storage.read_bytes(local))
