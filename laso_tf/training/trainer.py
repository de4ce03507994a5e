"""Trains a run from start to finish, or from wherever it was stopped."""

import contextlib
import dataclasses
import os
from collections.abc import Iterator, Sequence
from typing import Any

import keras
import numpy as np
import scipy.special
import tensorflow as tf

from laso_tf import progress, storage
from laso_tf.backbones.backbone import SCRATCH
from laso_tf.backbones.extractor import Extractor
from laso_tf.cluster import Cluster
from laso_tf.data import images
from laso_tf.data.dataset import Dataset
from laso_tf.data.labels import PRESENT, UNKNOWN
from laso_tf.data.split import Split
from laso_tf.embeddings.store import FeatureStore
from laso_tf.errors import UserError
from laso_tf.evaluation import examples
from laso_tf.networks import OWN, PRETRAINED
from laso_tf.runs import summaries
from laso_tf.runs.config import RunConfig
from laso_tf.runs.feature_array import FeatureArray, Source, backbone_of
from laso_tf.runs.heads import make_operators
from laso_tf.runs.partition import Partition, partition
from laso_tf.runs.run import MANIFEST, Run
from laso_tf.training import concepts, fine_tuning, loop, saving
from laso_tf.training.batches import Batches
from laso_tf.training.callbacks import Logger, RateSchedule
from laso_tf.training.model import FusedAdam, LasoModel
from laso_tf.training.monitor import Monitor, UnseenLabels

_MONITORED_IMAGES = 600


def train(
    config: RunConfig,
    data: str,
    output: str,
    store: FeatureStore | None = None,
    cluster: Cluster | None = None,
    callbacks: Sequence[keras.callbacks.Callback] = (),
) -> Run:
    """Trains on the dataset `data` into the folder `output`, with any further Keras `callbacks`.

    Of several workers, only the chief writes the run and measures it.
    """
    cluster, store, dataset = cluster or Cluster.detect(), store or FeatureStore(), Dataset.open(data)
    groups = (config.shard_groups or cluster.workers) if config.joint else 1
    if config.batch_size % cluster.replicas or config.batch_size % groups:
        raise UserError(
            f"--batch_size must divide among {cluster.replicas} devices and {groups} shard groups."
        )
    existing_run(output, config, dataset.fingerprint)  # Refuses before anything is read or written.
    parts = partition(dataset, config)
    with storage.locked(output) if cluster.is_chief else contextlib.nullcontext():
        run = existing_run(output, config, dataset.fingerprint) or Run.plan(output, config, dataset, parts)
        if run.finished:
            progress.note(f"{output} is already trained.")
            return run
        split = parts.seen_training if config.annotation else parts.training.with_labels(parts.seen)
        progress.note(
            f"Training on {len(split)} of {len(parts.training)} images, with {len(run.seen)} seen labels and "
            f"{len(run.unseen)} unseen.{'' if config.annotation else ' No label reaches the operators.'}"
        )
        progress.note(f"Devices: {cluster}.")
        run = dataclasses.replace(run, devices=cluster.devices)
        model, position = _fit(run, parts, split, store, cluster, groups, callbacks)
        if cluster.is_chief:
            run = saving.finish_training(
                dataclasses.replace(run, history=position.history), parts, store, model
            )
        cluster.exchange()
    return run


def _fit(
    run: Run,
    parts: Partition,
    split: Split,
    store: FeatureStore,
    cluster: Cluster,
    groups: int,
    extra: Sequence[keras.callbacks.Callback],
) -> tuple[LasoModel, loop.Position]:
    config = run.config
    # A bad file is refused before the folder is bound to these flags.
    if not storage.exists(run.file(MANIFEST)):
        if config.features:
            FeatureArray(config.features).vectors([*parts.training.images, *parts.monitoring.images])
        elif config.backbone == OWN or config.weights not in (PRETRAINED, SCRATCH):
            config.initial_backbone().build()
        make_operators(config)
    is_resumed = storage.exists(run.file(loop.CHECKPOINT))
    source = fine_tuning.source_of(run) if config.start_from and not is_resumed else None
    if cluster.is_chief:
        run.save()  # First: a folder with other files and no manifest would be refused on resuming.
        if not config.joint:
            saving.copy_inputs(run)
    cluster.exchange()
    extractor = None if config.joint else run.extractor(store)
    shared = extractor.shared(cluster) if isinstance(extractor, Extractor) else extractor
    vectors = shared.vectors(split.images) if shared else None
    model = assemble(config, cluster, split, vectors, extractor, run.unseen)
    if source:
        fine_tuning.copy_weights(source, model)
    position = loop.restore_checkpoint(run.file(loop.CHECKPOINT), model)
    if not cluster.agree(position.step):
        raise UserError(
            f"The workers see different checkpoints in {run.path}. Give them one shared --output."
        )
    timetable = loop.Timetable.of(config, len(split))
    if position.step:
        progress.note(f"Resuming at step {position.step} of {timetable.total}.")
    schedule = RateSchedule(
        config.initial_rates, config.schedule, config.patience, timetable.operators_start, position.plateaus
    )
    callbacks = [schedule, *extra]
    with contextlib.ExitStack() as stack:
        if cluster.is_chief:
            summaries.log_hyperparameters(run)
            writer = stack.enter_context(summaries.writer(run))
            analytic_writer = stack.enter_context(summaries.writer(run, "analytic"))
            callbacks.insert(1, _monitor(run, parts, extractor, writer))
            callbacks += [
                Logger(position.history, writer, analytic_writer),
                loop.Checkpointer(run.file(loop.CHECKPOINT), position),
            ]
        loop.run(model, cluster, Batches(split, vectors, config, groups), timetable, position, callbacks)
    return model, position


def _monitor(run: Run, parts: Partition, extractor: Source | None, writer: Any) -> Monitor:
    rows = np.random.default_rng(0).permutation(len(parts.monitoring))[:_MONITORED_IMAGES]
    split = parts.monitoring.take(rows).with_labels(parts.seen)

    def show(epoch: int, operation: str, retrievals: np.ndarray) -> None:
        picture = examples.draw(
            "Random queries, with their seen labels only.",
            split,
            run.seen,
            [(operation, row) for row in retrievals],
        )
        with writer.as_default():
            tf.summary.image(f"retrieval/{operation}", np.asarray(picture)[None], step=epoch + 1)

    def inputs(chosen: Split) -> np.ndarray:
        if extractor:
            return extractor.vectors(chosen.images)
        return np.stack([images.load(image.read(), run.backbone.image_size) for image in chosen.images])

    unseen = None
    if run.unseen:
        probe = _probe_images(parts.training.with_labels(parts.unseen))
        unseen = UnseenLabels(parts.monitoring.labels[rows][:, parts.unseen], inputs(probe), probe.labels)
    return Monitor(inputs(split), split.labels, show, unseen)


def _probe_images(training: Split) -> Split:
    """Half are drawn evenly from each label's images, so that a rare label has some, and half from all."""
    order, half = np.random.default_rng(0).permutation(len(training)), _MONITORED_IMAGES // 2
    each = max(half // training.labels.shape[1], 1)
    positives = [order[column == PRESENT][:each] for column in training.labels[order].T]
    return training.take(np.unique(np.concatenate([order[:half], *positives])))


def assemble(
    config: RunConfig,
    cluster: Cluster,
    split: Split,
    vectors: np.ndarray | None,
    extractor: Source | None,
    unseen: Sequence[str] = (),
) -> LasoModel:
    """A compiled model at step 0, for the images of `split`. Joint training has no `vectors` or `extractor`."""
    labels = split.labels
    keras.utils.set_random_seed(config.seed)
    with cluster.strategy.scope(), _dtype_policy(config.precision):
        backbone = config.initial_backbone().build() if config.joint else None
        if backbone:
            fine_tuning.freeze_early_stages(backbone, config.trainable_stages)
        model = LasoModel(
            labels.shape[1],
            None if vectors is None else vectors.shape[1],
            backbone,
            make_operators(config),
            distillation=config.distillation,
            end_to_end=config.end_to_end,
            **config.loss_weights,
        )
        if vectors is None or extractor is None:
            rate = (labels == PRESENT).sum(axis=0) / (labels != UNKNOWN).sum(axis=0)
            model.classifier.set_weights([model.heads.classifier.kernel * 0.1, scipy.special.logit(rate)])
        else:
            if config.concept_weight:
                model.standardize.adapt(vectors, config.signed)
                features, hidden = model.heads.embed(vectors), () if config.unseen_words else unseen
                model.concepts = concepts.find(
                    features, split.images, backbone_of(extractor), config.concepts, hidden, config.seed
                )
            model.adapt(vectors, labels, centre=config.signed)
        model.compile(*(FusedAdam(rate, beta_1=0.9, beta_2=0.999) for rate in config.initial_rates.values()))
    return model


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

    def is_run(folder: str) -> bool:  # In a bucket, a manifest that is being written has a longer name.
        names = storage.list_folder(folder)
        return MANIFEST in names or all(name.startswith((".", MANIFEST)) for name in names)

    storage.check_output(path, is_run, "a run", is_folder=True)
    if not storage.exists(os.path.join(path, MANIFEST)):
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
