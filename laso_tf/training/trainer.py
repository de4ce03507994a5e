"""Trains a run from start to finish, or from wherever it was stopped."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable

import keras
import numpy as np
import tensorflow as tf

from laso_tf import progress, storage
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.store import FeatureStore
from laso_tf.cluster import Cluster
from laso_tf.data import images
from laso_tf.data.dataset import Dataset
from laso_tf.data.split import Split
from laso_tf.errors import UserError
from laso_tf.evaluation import logistic, protocols
from laso_tf.runs import run as files
from laso_tf.runs.config import RunConfig
from laso_tf.runs.heads import Heads
from laso_tf.runs.partition import Partition, partition
from laso_tf.runs.run import Run
from laso_tf.training import assembly, checkpoints, folder, loop
from laso_tf.training.batches import Batches
from laso_tf.training.callbacks import Checkpointer, Logger, Monitor
from laso_tf.training.model import LasoModel
from laso_tf.training.schedule import RateSchedule, Timetable

LOGS = "logs"
_MONITORED_IMAGES = 600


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
    folder.existing_run(output, config, dataset.fingerprint)  # Refuses before anything is read or written.
    parts = partition(dataset, config)
    with folder.locked(output) if cluster.is_chief else contextlib.nullcontext():
        run = folder.existing_run(output, config, dataset.fingerprint) or Run.plan(
            output, config, dataset, parts
        )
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
) -> tuple[LasoModel, Heads, checkpoints.Position]:
    config, split = run.config, parts.seen_training
    if cluster.is_chief:
        run.save()  # First: a folder with other files and no manifest would be refused on resuming.
        if run.has_own_backbone and not config.joint and not storage.exists(run.backbone.weights):
            assembly.save_backbone(run.backbone.weights, None, config)
    cluster.exchange()
    extractor = None if config.joint else Extractor(run.backbone, store)
    vectors = extractor.shared(cluster).vectors(split.images) if extractor else None
    model, heads = assembly.assemble(config, cluster, split, vectors, extractor)
    position = checkpoints.restore(run.file(checkpoints.CHECKPOINT), model)
    if not cluster.agree(position.step):
        raise UserError(
            f"The workers see different checkpoints in {run.path}. Give them one shared --output."
        )
    timetable = Timetable.of(config, len(split))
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
                Checkpointer(run.file(checkpoints.CHECKPOINT), position),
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
    assembly.save_heads(run.file(files.MODEL), heads, run.config)
    if run.config.joint:
        assembly.save_backbone(run.file(files.BACKBONE), model.backbone, run.config)
    features = heads.embed(Extractor(run.backbone, store).vectors(parts.training.images))
    if run.unseen:
        unseen = logistic.fit_tuned(features, parts.training.labels[:, parts.unseen])
        storage.write_arrays(run.file(files.UNSEEN_CLASSIFIER), dataclasses.asdict(unseen))
    analytic = protocols.best_forms(features[parts.trainable], parts.seen_training.labels, run.config.signed)
    run = dataclasses.replace(run, analytic=analytic)
    run.save()
    return run
