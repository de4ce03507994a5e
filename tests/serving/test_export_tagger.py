import dataclasses
import pathlib
import shutil

import keras
import numpy as np
import pytest
import tensorflow as tf

import laso_tf
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.store import FeatureStore
from laso_tf.data import images as image_files
from laso_tf.data import sources
from laso_tf.features import Features
from laso_tf.learning.detectors import Detectors
from laso_tf.serving.exports import export_tagger
from laso_tf.serving.keras_tagger import TaggerHead, keras_model
from laso_tf.serving.limits import Limits
from laso_tf.serving.servable import Versions


def assert_exported_alike(tagger, images, folder):
    model = tf.saved_model.load(export_tagger(tagger, str(folder)))
    outputs = model.signatures["serving_default"](
        images=tf.constant([*(image.read() for image in images), b"junk"])
    )
    expected, tagged = (
        tagger.probabilities(Extractor(tagger.backbone, store).features(images, patches=True).features)
        for store in (FeatureStore(engine="tensorflow"), FeatureStore())
    )
    assert set(outputs) == {"names", "scores", "present", "error"} and np.ptp(expected) > 0.1
    assert [name.decode() for name in outputs["names"][0].numpy()] == tagger.labels
    np.testing.assert_allclose(outputs["scores"][:-1], expected, atol=0.02)
    clear = np.abs(expected - tagger.thresholds) > 0.02
    np.testing.assert_array_equal(
        outputs["present"][:-1].numpy()[clear], (expected >= tagger.thresholds)[clear]
    )
    assert outputs["error"][-1].numpy() and not outputs["present"][-1].numpy().any()
    served = Versions(str(folder), FeatureStore(folder.parent / "server"), Limits()).loaded[1]
    rows = served.predict("serving_default", {"images": [image.read() for image in images]})
    np.testing.assert_allclose([row["scores"] for row in rows], tagged, atol=2e-3)
    assert all(score == round(score, 4) for row in rows for score in row["scores"])


@pytest.fixture(scope="module")
def tagger(trained_run, scene_data):
    split = scene_data.split("train")
    examples = {
        name: [split.images[row] for row in np.flatnonzero(column)]
        for name, column in zip(["=1+1", "猫"], split.labels[:60].T, strict=False)
    }
    taught = laso_tf.teach(examples, unlabelled=split.images, backbone=trained_run.backbone, names="ignore")
    # A random backbone tells the learner little, so the scores are spread to lie on both sides of the thresholds.
    logits = taught.detectors.logits(Extractor(taught.backbone).features(split.images).features)
    spread = [
        dataclasses.replace(
            each,
            detector=Detectors.of(each.detector.vector[:, 0] / std, [], (each.detector.bias[0] - mean) / std),
            fitted_threshold=0.5,
        )
        for each, mean, std in zip(taught.learned, logits.mean(axis=0), logits.std(axis=0), strict=True)
    ]
    return dataclasses.replace(taught, learned=spread)


def test_a_tagger_with_its_own_backbone(tagger, scene_data, tmp_path):
    assert_exported_alike(tagger, scene_data.split("train").images[60:90], tmp_path)


def test_a_tagger_is_a_keras_model_that_saves_and_trains(tagger, scene_data, tmp_path):
    images = scene_data.split("train").images[60:90]
    pixels = np.stack([image_files.load(image.read(), tagger.backbone.image_size) for image in images])
    expected = tagger.probabilities(Extractor(tagger.backbone).features(images).features)
    keras_model(tagger).save(tmp_path / "tagger.keras")
    model = keras.saving.load_model(tmp_path / "tagger.keras")
    np.testing.assert_allclose(model(pixels)["scores"], expected, atol=5e-3)
    assert model.get_layer("head").labels == tagger.labels
    model.compile(keras.optimizers.Adam(0.1), {"logits": keras.losses.BinaryCrossentropy(from_logits=True)})
    model.fit(pixels, {"logits": np.ones_like(expected)}, epochs=2, verbose=0)
    assert np.mean(model(pixels)["scores"]) > expected.mean()


def test_the_head_of_a_format_1_tagger_with_patches(tmp_path):
    released = pathlib.Path(__file__).parents[1] / "released" / "format1" / "patch_tagger"
    tagger, rng = laso_tf.load(str(shutil.copytree(released, tmp_path / "tagger"))), np.random.default_rng(0)
    features = Features(rng.normal(size=(9, 768)).astype("f"), rng.normal(size=(9, 16, 384)).astype("f"))
    outputs = TaggerHead.of(tagger)({"vector": features.vectors, "patches": features.patches})
    assert tagger.detectors.patch_projection
    np.testing.assert_allclose(outputs["logits"], tagger.detectors.logits(features), atol=1e-3)


@pytest.mark.real
def test_a_tagger_of_names_is_exported_without_the_text_tower(real_data, tmp_path):
    images = sources.list_images(str(real_data / "coco" / "train2014"))[:12]
    tagger = laso_tf.teach(name=["person", "car", "chair", "table"], backbone="siglip2_base")
    assert_exported_alike(tagger, images, tmp_path)
    assert sum(path.stat().st_size for path in tmp_path.rglob("*")) < 400e6  # Each tower takes over 340 MB.
