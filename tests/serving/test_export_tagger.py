import numpy as np
import pytest
import tensorflow as tf

import laso_tf
from laso_tf.backbones.extractor import Extractor
from laso_tf.data import sources
from laso_tf.serving.exports import export_tagger


def assert_exported_alike(tagger, images, folder):
    model = tf.saved_model.load(export_tagger(tagger, str(folder)))
    outputs = model.signatures["serving_default"](
        images=tf.constant([*(image.read() for image in images), b"junk"])
    )
    expected = tagger.probabilities(Extractor(tagger.backbone).features(images, patches=True).features)
    assert set(outputs) == {"names", "scores", "present", "error"} and np.ptp(expected) > 0.1
    assert [name.decode() for name in outputs["names"][0].numpy()] == tagger.labels
    np.testing.assert_allclose(outputs["scores"][:-1], expected, atol=0.02)
    clear = np.abs(expected - tagger.thresholds) > 0.02
    np.testing.assert_array_equal(
        outputs["present"][:-1].numpy()[clear], (expected >= tagger.thresholds)[clear]
    )
    assert outputs["error"][-1].numpy() and not outputs["present"][-1].numpy().any()


def test_a_tagger_with_its_own_backbone(trained_run, scene_data, tmp_path):
    split = scene_data.split("train")
    examples = {
        name: [split.images[row] for row in np.flatnonzero(column)]
        for name, column in zip(["=1+1", "猫"], split.labels[:60].T, strict=False)
    }
    tagger = laso_tf.teach(examples, unlabelled=split.images, backbone=trained_run.backbone, names="ignore")
    assert_exported_alike(tagger, split.images[60:90], tmp_path)


@pytest.mark.real
def test_a_backbone_with_patches(real_data, tmp_path):
    images = sources.list_images(str(real_data / "coco" / "train2014"))[:24]
    examples = {"first": images[:2], "second": images[2:4]}
    tagger = laso_tf.teach(examples, unlabelled=images, backbone="dinov2_small", names="ignore")
    assert_exported_alike(tagger, images, tmp_path)
