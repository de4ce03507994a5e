import keras
import numpy as np
import pytest

from laso_tf.backbones.backbone import Backbone
from laso_tf.errors import UserError

# Every 200th component of what timm 1.0.32's inception_v3.tv_in1k gives for the pattern below, and the mean of all.
TIMM = [1.19441, 0.00962, 0.42687, 0.0, 0.0924, 0.22654, 0.34014, 0.43724, 0.19306, 0.35948, 0.95701]
TIMM_MEAN = 0.226352


@pytest.mark.real
def test_inception_gives_timms_features():
    y, x = np.mgrid[:299, :299]
    pattern = np.stack([x % 256, y % 256, (x // 28 + y // 28) % 2 * 255], axis=-1).astype(np.float32)
    vector = Backbone("timm_inception_v3").build()(pattern[None])["vector"].numpy()[0]
    np.testing.assert_allclose([*vector[::200], vector.mean()], [*TIMM, TIMM_MEAN], atol=1e-4)


def test_a_released_inception_still_means_the_weights_of_keras():
    assert Backbone("inception_v3").identity == "inception_v3-299-imagenet"


def test_a_users_own_model_and_its_faults(tmp_path):
    def saved(name, *layers):
        keras.Sequential([keras.Input((8, 8, 3)), *layers]).save(tmp_path / name)
        return str(tmp_path / name)

    pooled = saved("pooled.keras", keras.layers.GlobalAveragePooling2D())
    model = Backbone("keras", pooled, 8).build()
    model.save(tmp_path / "as_in_a_run.keras")
    for each in (model, Backbone("keras", str(tmp_path / "as_in_a_run.keras"), 8).build()):
        assert each(np.ones((1, 8, 8, 3)) * [1, 2, 3])["vector"].numpy().tolist() == [[1, 2, 3]]
    (tmp_path / "text.keras").write_text("text")
    for backbone, message in [
        (Backbone("keras"), "Give its .keras file"),
        (Backbone("keras", pooled), "--image_size=8"),
        (Backbone("keras", saved("maps.keras", keras.layers.ReLU()), 8), "global pooling"),
        (Backbone("keras", saved("code.keras", keras.layers.Lambda(lambda x: x)), 8), "code.keras holds no"),
        (Backbone("keras", str(tmp_path / "text.keras"), 8), "text.keras holds no"),
    ]:
        with pytest.raises(UserError, match=message):
            backbone.build()
