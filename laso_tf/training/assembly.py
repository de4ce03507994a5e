"""Builds the model to train, and saves it once trained."""

import contextlib
import dataclasses
import os
import tempfile
from collections.abc import Iterator
from typing import Any

import keras
import numpy as np
import scipy.special

from laso_tf import storage
from laso_tf.backbones.backbone import SCRATCH
from laso_tf.backbones.extractor import Extractor
from laso_tf.cluster import Cluster
from laso_tf.data.labels import PRESENT, UNKNOWN
from laso_tf.data.split import Split
from laso_tf.evaluation import logistic
from laso_tf.runs.config import RunConfig
from laso_tf.runs.heads import Heads
from laso_tf.training import concepts
from laso_tf.training.adam import FusedAdam
from laso_tf.training.model import LasoModel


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


def _sublayers(model: keras.Model) -> list[keras.layers.Layer]:
    return list(model._flatten_layers())  # `layers` stops at layers that are not models.


@contextlib.contextmanager
def _dtype_policy(name: str) -> Iterator[None]:
    previous = keras.config.dtype_policy()
    keras.config.set_dtype_policy(name)
    try:
        yield
    finally:
        keras.config.set_dtype_policy(previous)
