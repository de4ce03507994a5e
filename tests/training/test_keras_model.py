"""`LasoModel` as a Keras user meets it."""

import subprocess
import sys

import keras
import numpy as np
import pytest
import tensorflow as tf

from laso_tf.cluster import Cluster
from laso_tf.data.labels import OPERATIONS, combine
from laso_tf.errors import UserError
from laso_tf.networks.transformer import TokenEmbedding
from laso_tf.operators.layers import MlpOperators
from laso_tf.runs.linear import Linear
from laso_tf.training import trainer
from laso_tf.training.callbacks import Monitor, RateSchedule
from laso_tf.training.model import LasoModel, expected_labels
from tests.examples import config

RNG = np.random.default_rng(0)
LABELS = (RNG.random((64, 4)) < 0.4).astype(np.float32)
VECTORS = np.float32(LABELS @ RNG.normal(size=(4, 12)) + RNG.normal(0, 0.1, (64, 12)))
PLAIN = {"symmetry_weight": 0, "collapse_weight": 0, "retrieval_weight": 0}


def flat(variables):
    return np.concatenate([np.ravel(variable) for variable in variables])


def stock_callbacks(folder, monitor):
    return [
        keras.callbacks.TensorBoard(str(folder / "logs")),
        keras.callbacks.ModelCheckpoint(str(folder / "{epoch}.keras")),
        keras.callbacks.EarlyStopping(monitor, min_delta=1e9, patience=1, mode="max"),  # Stops after epoch 2.
    ]


def test_one_optimizer_fits_arrays_with_stock_callbacks_and_ours(tmp_path):
    keras.utils.set_random_seed(0)
    model = LasoModel(labels=4, length=12)
    model.adapt(VECTORS, LABELS)
    model.compile(optimizer="adam")
    callbacks = [Monitor(VECTORS, LABELS), *stock_callbacks(tmp_path, "mAP/union")]
    logs = model.fit(  # The last batch has one row.
        VECTORS,
        LABELS,
        batch_size=21,
        epochs=9,
        validation_data=(VECTORS, LABELS),
        callbacks=callbacks,
        verbose=0,
    ).history
    assert len(logs["loss"]) == 2 and logs["val_loss/set"][1] < logs["val_loss/set"][0]
    assert logs["loss"][0] == pytest.approx(logs["loss/classifier"][0] + logs["loss/operators"][0])
    assert logs["mAP/real"][-1] > 0.95
    assert list((tmp_path / "logs" / "train").glob("events.*"))
    loaded = keras.saving.load_model(tmp_path / "2.keras")
    np.testing.assert_array_equal(flat(loaded.weights), flat(model.weights))
    assert int(loaded.optimizer.iterations) == 8
    assert loaded.predict(VECTORS, verbose=0)["logits"].shape == (64, 4)


def test_fit_on_two_devices_matches_one_with_two_optimizers():
    def fitted(devices):
        keras.utils.set_random_seed(0)
        with Cluster.detect(devices).strategy.scope():
            model = LasoModel(4, 12, operators=MlpOperators(8, depth=1, dropout=0.0))
            model.compile(keras.optimizers.SGD(), keras.optimizers.SGD())
        before, schedule = flat(model.weights), RateSchedule({"classifier": 0.02, "operators": 0.01})
        data = tf.data.Dataset.from_tensor_slices((VECTORS, LABELS.astype(np.int8))).batch(16)
        logs = model.fit(data, callbacks=[schedule], shuffle=False, verbose=0).history
        return flat(model.weights) - before, {name: values[0] for name, values in logs.items()}

    (one, one_logs), (two, two_logs) = fitted(1), fitted(2)
    assert two_logs == pytest.approx(one_logs, rel=1e-3)
    assert one_logs["learning_rate/operators"] == pytest.approx(0.01 * (1 + np.cos(np.pi * 3 / 4)) / 2)
    assert 0 <= np.linalg.norm(two - one) < 1e-3 * np.linalg.norm(one)


def test_a_notebooks_cell_that_makes_its_own_strategy_runs_again_with_another_model():
    for width in (8, 6):
        with tf.distribute.MirroredStrategy(["/cpu:0", "/cpu:1"]).scope():
            model = LasoModel(4, 12, operators=MlpOperators(width, depth=1), **PLAIN)
            model.compile("adam")
        assert np.isfinite(model.fit(VECTORS, LABELS, batch_size=32, verbose=0).history["loss"][0])


def test_more_cpu_devices_than_tensorflow_started_with_are_refused():
    Cluster.detect(2)
    with pytest.raises(UserError, match=r"mirrored_strategy\(3\) before"):
        Cluster.detect(3)


def test_a_reloaded_model_with_a_backbone_carries_on_as_the_original(tmp_path):
    inputs = keras.Input((12,))
    backbone = keras.Model(inputs, keras.layers.Dense(6)(inputs))
    concepts = Linear(np.eye(6, 2, dtype=np.float32), np.zeros(2, np.float32))
    model = LasoModel(4, backbone=backbone, concept_weight=2.0, concepts=concepts, **PLAIN)
    model.compile("adam", keras.optimizers.SGD(0.01, momentum=0.9), run_eagerly=True)
    model.train_on_batch(VECTORS, LABELS)
    model.save(tmp_path / "model.keras")
    loaded = keras.saving.load_model(tmp_path / "model.keras")
    assert loaded.get_config()["concept_weight"] == 2.0
    for each in (model, loaded):
        each.train_on_batch(VECTORS, LABELS)
    np.testing.assert_allclose(flat(loaded.weights), flat(model.weights), atol=1e-6)


def test_operators_learn_soft_labels_against_a_given_frozen_classifier():
    keras.utils.set_random_seed(0)
    given = Linear(np.float32(RNG.normal(0, 0.5, (12, 4))), np.float32([-1, 0, 1, -2]))
    model = LasoModel(4, 12, **PLAIN)
    model.adapt(VECTORS, given)
    model.classifier.trainable = False
    model.compile("adam")
    logs = model.fit(
        VECTORS, given.probabilities(VECTORS), batch_size=64, epochs=20, shuffle=False, verbose=0
    )
    assert logs.history["loss/set"][-1] < 0.95 * logs.history["loss/set"][0]
    np.testing.assert_allclose(model(VECTORS)["logits"], given.logits(VECTORS), atol=1e-4)
    with pytest.raises(ValueError, match="4 labels in each row"):
        model.evaluate(VECTORS, LABELS[:, :3], verbose=0)


def test_expected_labels_by_hand():
    a, b = tf.constant([0.5, 0.5, -1, -1]), tf.constant([0.25, -1, 0, 1])
    by_hand = [[0.125, -1, 0, -1], [0.625, -1, -1, 1], [0.375, -1, -1, 0]]
    assert [expected_labels(op, a, b).numpy().tolist() for op in OPERATIONS] == by_hand
    a, b = np.float32(np.repeat([1, 0, -1], 3)), np.float32(np.tile([1, 0, -1], 3))
    for op in OPERATIONS:
        np.testing.assert_array_equal(expected_labels(op, tf.constant(a), tf.constant(b)), combine(op, a, b))


def test_stock_callbacks_get_every_hook_in_our_loop(scene_data, tmp_path):
    calls = []
    hooks = ("train_begin", "epoch_begin", "train_batch_begin", "train_batch_end", "epoch_end", "train_end")
    recorder = keras.callbacks.LambdaCallback(
        **{f"on_{hook}": lambda *_, hook=hook, **__: calls.append(hook) for hook in hooks}
    )
    callbacks = [recorder, *stock_callbacks(tmp_path, "mAP/union")]
    run = trainer.train(
        config(epochs=9, steps_per_epoch=1), scene_data.path, str(tmp_path / "run"), callbacks=callbacks
    )
    assert calls == [hooks[0], *hooks[1:-1] * 2, hooks[-1]]
    assert run.finished and len(run.history) == 2
    assert list((tmp_path / "logs" / "train").glob("events.*"))
    saved = keras.saving.load_model(tmp_path / "2.keras")
    np.testing.assert_array_equal(saved.heads.classifier.kernel, run.heads.classifier.kernel)


@pytest.mark.slow
def test_a_model_on_a_transformer_loads_and_exports_in_a_new_process(tmp_path):
    tokens, inputs = keras.Input((2, 6)), VECTORS.reshape(-1, 2, 6)
    model = LasoModel(4, backbone=keras.Model(tokens, TokenEmbedding()(tokens)[:, 1]))
    model.save(tmp_path / "a.keras")
    program = (
        "from laso_tf import LasoModel; import keras; keras.saving.load_model('a.keras').export('saved')"
    )
    subprocess.run([sys.executable, "-c", program], cwd=tmp_path, check=True)
    exported = tf.saved_model.load(tmp_path / "saved")
    np.testing.assert_allclose(exported.serve(inputs)["features"], model(inputs)["features"], atol=1e-5)
