import numpy as np
import pytest
import tensorflow as tf

from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.extractor import Extractor
from laso_tf.data import sources
from laso_tf.learning.features import ImageFeatures
from laso_tf.serving.export_tagger import export_tagger
from laso_tf.tagging import unlabelled
from laso_tf.tagging.examples import Examples
from laso_tf.tagging.tagger import Tagger


def assert_exported_alike(extractor, examples, background, images, folder):
    tagger = Tagger.fit(extractor.backbone, examples, background)
    model = tf.saved_model.load(export_tagger(tagger, str(folder)))
    outputs = model.signatures["serving_default"](
        images=tf.constant([*(image.read() for image in images), b"junk"])
    )
    expected = tagger.probabilities(ImageFeatures.extract(extractor, images))
    assert set(outputs) == {"names", "scores", "present", "error"} and np.ptp(expected) > 0.1
    assert [name.decode() for name in outputs["names"][0].numpy()] == tagger.labels
    np.testing.assert_allclose(outputs["scores"][:-1], expected, atol=0.02)
    clear = np.abs(expected - tagger.thresholds) > 0.02
    np.testing.assert_array_equal(
        outputs["present"][:-1].numpy()[clear], (expected >= tagger.thresholds)[clear]
    )
    assert outputs["error"][-1].numpy() and not outputs["present"][-1].numpy().any()


def test_a_tagger_with_its_own_backbone(trained_run, scene_data, tmp_path):
    extractor, split = Extractor(trained_run.backbone), scene_data.split("train")
    examples = Examples.extract(extractor, ["=1+1", "猫"], split.images[:60], split.labels[:60, :2])
    background = unlabelled.prepare(extractor, split.images, known_classifiers=False)
    assert_exported_alike(extractor, examples, background, split.images[60:90], tmp_path)


@pytest.mark.real
def test_the_default_backbone_with_patches(real_data, tmp_path):
    extractor, images = Extractor(Backbone()), sources.list_images(str(real_data / "coco" / "train2014"))[:64]
    examples = Examples.extract(extractor, ["first", "second"], images[:4], [[1, 0], [1, 0], [0, 1], [0, 1]])
    background = unlabelled.prepare(extractor, images, known_classifiers=False)
    assert background is not None
    assert_exported_alike(extractor, examples, background, images[:40], tmp_path)
