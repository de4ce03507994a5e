"""siglip_reference.json holds the source model's outputs. Its region is the head run on a window's tokens alone."""

import json
import pathlib

import numpy as np
import pytest

from laso_tf.backbones import presets, text
from laso_tf.backbones.backbone import Backbone
from laso_tf.embeddings.store import FeatureStore
from laso_tf.engines import runtime

pytestmark = pytest.mark.real
REFERENCE = json.loads(pathlib.Path(__file__).with_name("siglip_reference.json").read_text("utf-8"))
TOLERANCES = {"tensorflow": 2e-4, "openvino": 1e-2, "int8": 2e-2}  # OpenVINO may compute in bfloat16.


@pytest.fixture(params=TOLERANCES)
def store(request):
    if request.param != "tensorflow":
        pytest.importorskip("onnx")
    return FeatureStore(engine=request.param)


def pattern(size):
    y, x = np.mgrid[:size, :size]
    squares = (x // (size // 8) + y // (size // 8)) % 2 * 255
    shrink = 1 + size // 256
    return np.stack([x // shrink, y // shrink, squares], axis=-1).astype(np.uint8)[None]


def test_the_image_tower_gives_its_sources_vector_and_regions(store):
    outputs = runtime.load(store.engine, text.SIGLIP, store.folder)(pattern(224))
    tolerance = TOLERANCES[store.engine]
    np.testing.assert_allclose(outputs["vector"][0, :12], REFERENCE["vector"], atol=tolerance)
    np.testing.assert_allclose(outputs["patches"][0, 10, :12], REFERENCE["region_10"], atol=tolerance)


def test_the_text_tower_gives_its_sources_vectors_and_keeps_them(store, monkeypatch):
    vectors = text.TextEncoder(text.SIGLIP, store).encode(list(REFERENCE["texts"]))
    expected = list(REFERENCE["texts"].values())
    np.testing.assert_allclose(vectors[:, :12], expected, atol=TOLERANCES[store.engine])
    monkeypatch.delattr(runtime, "kept")
    np.testing.assert_array_equal(
        text.TextEncoder(text.SIGLIP, store).encode(["A  photo of a DOG."]), vectors[:1]
    )


def test_both_towers_of_384_give_their_sources_vectors():
    backbone, store, expected = Backbone(presets.DETAILED), FeatureStore(), REFERENCE[presets.DETAILED]
    engine = runtime.choose(store.engine, backbone)
    outputs, tolerance = runtime.load(engine, backbone, store.folder)(pattern(384)), TOLERANCES[engine]
    np.testing.assert_allclose(outputs["vector"][0, :12], expected["vector"], atol=tolerance)
    np.testing.assert_allclose(outputs["patches"][0, 11, :12], expected["region_11"], atol=tolerance)
    (vector,) = text.TextEncoder(backbone, store).encode(["a photo of a dog."])
    np.testing.assert_allclose(
        vector[:12], expected["text"], atol=2e-3
    )  # The default's tower is within 0.01.


def test_the_fast_tier_has_the_defaults_space_and_regions():
    store, fast = FeatureStore(), Backbone(presets.FAST)
    ours, defaults = (
        runtime.load(runtime.choose(store.engine, each), each, store.folder)(pattern(each.image_size))
        for each in (fast, text.SIGLIP)
    )
    assert ours["vector"][0] @ defaults["vector"][0] > 0.9
    assert np.vecdot(ours["patches"], defaults["patches"]).mean() > 0.8
    assert text.TextEncoder(fast, store).identity == text.TextEncoder(text.SIGLIP, store).identity
