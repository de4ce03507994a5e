"""Trains a run from start to finish, or from wherever it was stopped."""

import contextlib
import dataclasses
import functools
import glob
import os
import tempfile
from collections.abc import Callable, Iterator
from typing import Any

import filelock
import keras
import numpy as np
import scipy.special
import tensorflow as tf

from laso_tf import progress, storage
from laso_tf.backbones.backbone import SCRATCH
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.store import FeatureStore
from laso_tf.cluster import Cluster
from laso_tf.data import images
from laso_tf.data.dataset import Dataset
from laso_tf.data.labels import PRESENT, UNKNOWN
from laso_tf.data.split import Split
from laso_tf.errors import UserError
from laso_tf.evaluation import logistic, protocols
from laso_tf.operators.layers import MlpOperators
from laso_tf.runs import run as files
from laso_tf.runs.config import RunConfig
from laso_tf.runs.heads import Heads
from laso_tf.runs.partition import Partition, partition
from laso_tf.runs.run import MANIFEST, Run
from laso_tf.training import concepts, loop
from laso_tf.training.adam import FusedAdam
from laso_tf.training.batches import Batches
from laso_tf.training.callbacks import Checkpointer, Logger, Monitor, RateSchedule
from laso_tf.training.model import LasoModel

LOGS = "logs"
_MONITORED_IMAGES = 600
_LOCK = ".lock"


def train(
    config: RunConfig,
    data: str,
    output: str,
    store: FeatureStore | None = None,
    cluster: Cluster | None = None,
) -> Run:
    """Trains on the dataset `data` into the folder `output`. Of several workers, only the chief writes."""
    cluster, store, dataset = cluster or Cluster.detect(), store or FeatureStore(), Dataset.open(data)
    groups = (config.shard_groups or cluster.workers) if config.joint else 1
    if config.batch_size % cluster.replicas or config.batch_size % groups:
        raise UserError(
            f"--batch_size must divide among {cluster.replicas} devices and {groups} shard groups."
        )
    existing_run(output, config, dataset.fingerprint)  # Refuses before anything is read or written.
    parts = partition(dataset, config)
    with locked(output) if cluster.is_chief else contextlib.nullcontext():
        run = existing_run(output, config, dataset.fingerprint) or Run.plan(output, config, dataset, parts)
        if run.finished:
            progress.note(f"{output} is already trained.")
            return run
        progress.note(
            f"Training on {len(parts.seen_training)} of {len(parts.training)} images, with {len(run.seen)} seen "
            f"labels and {len(run.unseen)} unseen."
        )
        model, heads, position = _fit(run, parts, store, cluster, groups)
        if cluster.is_chief:
            run = _finish(dataclasses.replace(run, history=position.history), parts, store, model, heads)
        cluster.exchange()
    return run


def _fit(
    run: Run, parts: Partition, store: FeatureStore, cluster: Cluster, groups: int
) -> tuple[LasoModel, Heads, loop.Position]:
    config, split = run.config, parts.seen_training
    if cluster.is_chief:
        run.save()  # First: a folder with other files and no manifest would be refused on resuming.
        if run.has_own_backbone and not config.joint and not storage.exists(run.backbone.weights):
            save_backbone(run.backbone.weights, None, config)
    cluster.exchange()
    extractor = None if config.joint else Extractor(run.backbone, store)
    vectors = extractor.shared(cluster).vectors(split.images) if extractor else None
    model, heads = assemble(config, cluster, split, vectors, extractor)
    position = loop.restore_checkpoint(run.file(loop.CHECKPOINT), model)
    if not cluster.agree(position.step):
        raise UserError(
            f"The workers see different checkpoints in {run.path}. Give them one shared --output."
        )
    timetable = loop.Timetable.of(config, len(split))
    if position.step:
        progress.note(f"Resuming at step {position.step} of {timetable.total}.")
    callbacks: list[keras.callbacks.Callback] = [RateSchedule(config, timetable, position)]
    with contextlib.ExitStack() as stack:
        if cluster.is_chief:
            writer = stack.enter_context(contextlib.closing(tf.summary.create_file_writer(run.file(LOGS))))
            rows = np.random.default_rng(0).permutation(len(parts.monitoring))[:_MONITORED_IMAGES]
            watched = parts.monitoring.take(rows).with_labels(parts.seen)
            callbacks += [
                Monitor(
                    heads, watched, run.seen, _current_features(model, heads, watched, extractor), writer
                ),
                Logger(position, writer),
                Checkpointer(run.file(loop.CHECKPOINT), position),
            ]
        loop.run(model, cluster, Batches(split, vectors, config, groups), timetable, position, callbacks)
    return model, heads, position


def _current_features(
    model: LasoModel, heads: Heads, split: Split, extractor: Extractor | None
) -> Callable[[], np.ndarray]:
    if extractor:
        return functools.partial(heads.embed, extractor.vectors(split.images))
    assert model.backbone is not None
    pixels = np.stack([images.load(image.read(), model.backbone.input_shape[1]) for image in split.images])
    spec = tf.TensorSpec((None, *pixels.shape[1:]), tf.uint8)
    forward = tf.function(lambda batch: model(batch), input_signature=[spec], autograph=False)
    return lambda: np.concatenate(
        [forward(pixels[start : start + 50]) for start in range(0, len(pixels), 50)]
    )


def _finish(run: Run, parts: Partition, store: FeatureStore, model: LasoModel, heads: Heads) -> Run:
    """Saves the model. Only then are images with unseen labels read, to fit the classifier that scores them."""
    save_heads(run.file(files.MODEL), heads, run.config)
    if run.config.joint:
        save_backbone(run.file(files.BACKBONE), model.backbone, run.config)
    features = heads.embed(Extractor(run.backbone, store).vectors(parts.training.images))
    if run.unseen:
        unseen = logistic.fit_tuned(features, parts.training.labels[:, parts.unseen])
        storage.write_arrays(
            run.file(files.UNSEEN_CLASSIFIER), {"kernel": unseen.kernel, "bias": unseen.bias}
        )
    analytic = protocols.best_forms(features[parts.trainable], parts.seen_training.labels, run.config.signed)
    run = dataclasses.replace(run, analytic=analytic)
    run.save()
    return run


def assemble(
    config: RunConfig, cluster: Cluster, split: Split, vectors: np.ndarray | None, extractor: Extractor | None
) -> tuple[LasoModel, Heads]:
    """A compiled model at step 0, for the images of `split`. Joint training has no `vectors` or `extractor`."""
    labels, detectors = split.labels, None
    keras.utils.set_random_seed(config.seed)
    with cluster.strategy.scope(), _dtype_policy(config.precision):
        backbone: Any = config.initial_backbone().build() if config.joint else None
        length = backbone.output["vector"].shape[-1] if vectors is None else vectors.shape[1]
        heads = Heads.create(config, length, labels.shape[1])
        if vectors is None or extractor is None:
            rate = (labels == PRESENT).sum(axis=0) / (labels != UNKNOWN).sum(axis=0)
            heads.dense.set_weights([heads.classifier.kernel * 0.1, scipy.special.logit(rate)])
        else:
            heads.standardize.adapt(vectors, config.signed)
            features = heads.embed(vectors)
            solved = logistic.fit_tuned(features, labels)
            heads.dense.set_weights([solved.kernel, solved.bias])
            heads.operators.adapt(features, solved.kernel)
            if config.concept_weight:
                detectors = concepts.find(
                    features,
                    lambda rows: extractor.patches(split.take(rows).images),
                    config.concepts,
                    config.seed,
                )
        weights = {
            name: getattr(config, f"{name}_weight")
            for name in ("symmetry", "collapse", "concept", "retrieval")
        }
        model = LasoModel(heads, backbone, weights, detectors, config.distillation)
        for layer in _sublayers(model):
            if isinstance(layer, keras.layers.BatchNormalization):
                layer.synchronized = cluster.replicas > 1
        model.compile(*(_optimizer(rate, config.precision) for rate in config.initial_rates.values()))
    return model, heads


def save_heads(path: str, heads: Heads, config: RunConfig) -> None:
    """Saves a copy in float32 and free of the strategy, however it was trained."""
    copy = Heads.create(config, heads.length, heads.dense.units)
    copy.model.set_weights(heads.model.get_weights())
    _save(path, copy.model)


def save_backbone(path: str, trained: keras.Model | None, config: RunConfig) -> None:
    """Saves a trained backbone in the same way or, given None, the one that the run starts with."""
    keras.utils.set_random_seed(config.seed)
    initial = config.initial_backbone()
    copy = (initial if trained is None else dataclasses.replace(initial, weights=SCRATCH)).build()
    if trained is not None:
        copy.set_weights(trained.get_weights())
    _save(path, copy)


def _save(path: str, model: keras.Model) -> None:
    with tempfile.TemporaryDirectory() as folder:
        local = os.path.join(folder, "model.keras")
        model.save(local)
        storage.write_bytes(path, storage.read_bytes(local))


def _optimizer(rate: float, precision: str) -> Any:
    adam = FusedAdam(rate, beta_1=0.9, beta_2=0.999)
    return keras.optimizers.LossScaleOptimizer(adam) if precision == "mixed_float16" else adam


def _sublayers(model: keras.Model) -> Iterator[keras.layers.Layer]:
    for layer in model.layers:
        if isinstance(layer, MlpOperators):
            yield from (inner for network in layer.networks.values() for inner in network.layers)
        yield from _sublayers(layer) if isinstance(layer, keras.Model) else [layer]


@contextlib.contextmanager
def _dtype_policy(name: str) -> Iterator[None]:
    previous = keras.config.dtype_policy()
    keras.config.set_dtype_policy(name)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous)


def existing_run(path: str, config: RunConfig, fingerprint: str) -> Run | None:
    """The run to resume, if there is one. It must have the same flags and the same data."""
    if not storage.exists(os.path.join(path, MANIFEST)):
        if storage.exists(path) and (names := _foreign_files(path)):
            raise UserError(
                f"{path} holds other files ({names[0]}). Choose a new or empty folder as --output."
            )
        return None
    run = Run.open(path, unfinished=True)
    before, now = dataclasses.asdict(run.config), dataclasses.asdict(config)
    if changes := [
        f"--{name} was {before[name]}, not {now[name]}" for name in now if before[name] != now[name]
    ]:
        raise UserError(
            f"{path} holds a run with other flags: {'; '.join(changes)}. "
            "Repeat its flags to resume it, or choose a new --output."
        )
    if run.data["fingerprint"] != fingerprint:
        raise UserError(f"{path} holds a run on other data ({run.data['path']}). Choose a new --output.")
    return run


@contextlib.contextmanager
def locked(path: str) -> Iterator[None]:
    """Holds the folder until the process ends, however it ends. Buckets have no locks."""
    if storage.is_remote(path):
        yield
        return
    os.makedirs(path, exist_ok=True)
    lock = filelock.FileLock(os.path.join(path, _LOCK))
    try:
        lock.acquire(blocking=False)
    except filelock.Timeout:
        raise UserError(
            f"Another process is training {path}. Wait for it, or choose a new --output."
        ) from None
    try:
        for pattern in ("run.json.*", "*.keras.*", "*.npz.*", "checkpoints/*"):  # Writes that were killed.
            for partial in glob.glob(os.path.join(glob.escape(path), pattern + ".partial")):
                os.remove(partial)
        yield
    finally:
        lock.release()


def _foreign_files(path: str) -> list[str]:
    return [name for name in storage.list_folder(path) if not name.startswith((".", MANIFEST))]
