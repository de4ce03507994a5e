"""A researcher's own operators, and a model that they have fitted themselves, as runs."""

import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf

import laso_tf
from laso_tf.data import images, scenes
from laso_tf.data.labels import OPERATIONS
from laso_tf.errors import UserError
from laso_tf.operators.layers import Operators
from laso_tf.runs.run import Run
from laso_tf.serving.exports import export_run
from laso_tf.training import trainer
from tests.examples import config

SOURCE = """
import keras
from laso_tf.operators.layers import Operators

class Mine(Operators):
    def build(self, a_shape, b_shape):
        self.dense = keras.layers.Dense(a_shape[-1])
        self.norm, self.dropout = keras.layers.BatchNormalization(), keras.layers.Dropout(0.5)

    def call(self, a, b, operation, training=False):
        mixed = self.dense(keras.ops.concatenate([a, -b if operation == "subtraction" else b], axis=-1))
        return a + self.dropout(self.norm(mixed, training=training), training=training)
"""
SEEN = [name for name in scenes.LABELS if name not in scenes.UNSEEN]


class Weighted(Operators):
    """It is not registered with Keras, and has no `get_config`."""

    def __init__(self, start):
        super().__init__()
        self.shares = self.add_weight((3,), keras.initializers.Constant(start))

    def call(self, a, b, operation):
        return a + self.shares[OPERATIONS.index(operation)] * b


def test_own_operators_train_and_then_open_and_export_without_their_file(scene_data, tmp_path):
    (tmp_path / "mine.py").write_text(SOURCE)
    trained = []
    keep = keras.callbacks.LambdaCallback(on_train_end=lambda _: trained.append(keep.model))
    settings = config(operator=f"{tmp_path}/mine.py:Mine")
    trainer.train(settings, scene_data.path, str(tmp_path / "run"), callbacks=[keep])
    (tmp_path / "mine.py").unlink()
    run = Run.open(str(shutil.move(tmp_path / "run", tmp_path / "moved")))
    exported = tf.saved_model.load(export_run(run, str(tmp_path / "saved")))
    a, b = np.random.default_rng(0).random((2, 5, run.heads.length), np.float32)
    for operation in OPERATIONS:
        expected = trained[0].heads.apply(operation, a, b)
        np.testing.assert_allclose(run.heads.apply(operation, a, b), expected, atol=1e-5)
        np.testing.assert_allclose(exported.signatures[operation](a=a, b=b)["features"], expected, atol=1e-5)


def test_a_bad_operator_is_refused_before_anything_is_written(scene_data, tmp_path):
    (tmp_path / "mine.py").write_text("class Mine: pass")
    for name, message in [("mine.py:Mine", "subclass of"), ("mine.py:Nil", "no function or class Nil")]:
        with pytest.raises(UserError, match=message):
            trainer.train(config(operator=f"{tmp_path}/{name}"), scene_data.path, str(tmp_path / "run"))
    assert not (tmp_path / "run" / "run.json").exists()
    with pytest.raises(UserError, match="is not one of hybrid"):
        config(operator="mpl")


def test_operators_that_change_the_length_are_refused():
    class Joined(Operators):
        def call(self, a, b, operation):
            return keras.ops.concatenate([a, b], axis=-1)

    with pytest.raises(UserError, match=r"intersection of Joined gave the shape \(1, 8\)"):
        laso_tf.LasoModel(2, 4, operators=Joined())


@pytest.fixture(scope="module")
def fitted(scene_data):
    """A model on two devices, behind a backbone, whose labels are in reverse order, with some images as pixels."""
    keras.utils.set_random_seed(0)
    split = scene_data.split("train").take(np.arange(32))
    pixels = np.stack([images.load(image.read(), 16) for image in split.images])
    with laso_tf.mirrored_strategy(2).scope():
        inputs = keras.Input((16, 16, 3))
        maps = keras.layers.Conv2D(8, 5, activation="relu")(keras.layers.Rescaling(1 / 255)(inputs))
        backbone = keras.Model(inputs, keras.layers.GlobalMaxPooling2D()(maps))
        model = laso_tf.LasoModel(len(SEEN), backbone=backbone, operators=Weighted(0.5))
        model.compile("adam")
    model.fit(pixels, split.labels[:, [scenes.LABELS.index(n) for n in SEEN[::-1]]], epochs=2, verbose=0)
    return model, split.images, pixels


def test_a_fitted_model_becomes_a_run_that_gives_its_values(fitted, scene_data, tmp_path):
    model, refs, pixels = fitted
    run = laso_tf.save_run(model, scene_data.path, tmp_path, SEEN[::-1], unseen=scenes.UNSEEN)
    features, expected = run.heads.embed(run.extractor(None).vectors(refs)), model(pixels)
    assert run.seen == SEEN and len(run.history) == 2
    np.testing.assert_allclose(run.heads.classifier.logits(features), expected["logits"][:, ::-1], atol=1e-2)
    np.testing.assert_allclose(
        run.heads.apply("union", features, features),
        model.heads.apply("union", features, features),
        atol=1e-6,
    )

    (tmp_path / "evaluate.json").write_text("{}")
    (tmp_path / "notes.txt").write_text("mine")
    with pytest.raises(UserError, match="overwrite=True"):
        laso_tf.save_run(model, scene_data.path, tmp_path, unseen=scenes.UNSEEN)
    laso_tf.save_run(model, scene_data.path, tmp_path, unseen=scenes.UNSEEN, overwrite=True)
    assert not (tmp_path / "evaluate.json").exists() and (tmp_path / "notes.txt").exists()


def test_a_model_of_vectors_becomes_a_run_on_their_backbone(trained_run, scene_data, tmp_path):
    source = {"backbone": "tiny", "weights": trained_run.backbone.weights, "image_size": 24}

    def save(name, start, length=128, **flags):
        model = laso_tf.LasoModel(len(SEEN), length, operators=Weighted(start))
        return laso_tf.save_run(model, scene_data.path, tmp_path / name, unseen=scenes.UNSEEN, **flags)

    one, two = save("one", 0.5, **source), save("two", 1.0, **source)
    assert one.backbone.identity == trained_run.backbone.identity
    assert one.fingerprint != two.fingerprint
    with pytest.raises(UserError, match="where the model's vectors came from"):
        save("three", 0.5)
    with pytest.raises(UserError, match="length 7, and these have 128"):
        save("three", 0.5, 7, **source)
    assert not (tmp_path / "three").exists()


@pytest.mark.parametrize(
    ("labels", "unseen", "message"),
    [
        (None, (), "Name them in `labels`"),
        (SEEN, (), "Add that to `unseen`"),
        (SEEN, (*scenes.UNSEEN, SEEN[0]), "cannot be unseen"),
    ],
)
def test_labels_that_do_not_fit_the_model_are_refused(labels, unseen, message, fitted, scene_data, tmp_path):
    with pytest.raises(UserError, match=message):
        laso_tf.save_run(fitted[0], scene_data.path, tmp_path, labels, unseen=unseen)
