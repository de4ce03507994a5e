"""Panoramas and long screenshots, through each path from a file to its tags."""

import io

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

import laso_tf
from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.extractor import Extractor
from laso_tf.data import images, sources
from laso_tf.embeddings.store import FeatureStore
from laso_tf.serving.exports import export_tagger
from laso_tf.serving.limits import Limits
from laso_tf.serving.servable import Versions
from tests import standin

STANDIN = Backbone(standin.NAME)
EXPECTED = {"a_wide": ["red"], "b_plain": [], "c_empty": [], "d_tall": ["blue"]}


def strip(length, colour=None):
    """Grey, with perhaps one square, which squeezing a long strip would blur away."""
    pixels = np.random.default_rng(0).normal(128, 25, (24, length, 3))
    if colour:
        pixels[8:16, 156:172] = standin.COLOURS[colour]
    return pixels.clip(0, 255).astype(np.uint8)


@pytest.fixture
def strips(tmp_path):
    (folder := tmp_path / "strips").mkdir()
    every = strip(264, "red"), strip(24), strip(264), strip(264, "blue").swapaxes(0, 1)
    for name, pixels in zip(EXPECTED, every, strict=True):
        Image.fromarray(pixels).save(folder / f"{name}.png")
    return folder


@pytest.fixture(scope="module")
def tagger(scenes):
    return laso_tf.teach(name=["red", "blue"], unlabelled=scenes, backbone=standin.NAME)


@pytest.mark.parametrize(
    ("long", "short", "count"),
    [
        (1920, 1080, 0),
        (2400, 1080, 0),
        (2500, 1000, 2),
        (4000, 1000, 3),
        (11000, 1000, 9),
        (10**6, 200, 16),
        (300, 40, 0),
    ],
)
def test_pieces_overlap_and_cover_a_long_image(long, short, count):
    starts, length = images.piece_spans(long, short, 224)
    assert len(starts) == count
    if count:
        assert starts[0] == 0 and starts[-1] + length == long
        np.testing.assert_allclose(np.diff(starts), 0.8 * length, rtol=0.01)


def test_a_turned_photo_is_cut_upright():
    pixels, exif = strip(264, "red"), Image.Exif()
    exif[0x0112] = 6
    Image.fromarray(np.rot90(pixels)).save(turned := io.BytesIO(), "PNG", exif=exif)
    expected = images.load_views(images.from_memory(pixels), 24, with_pieces=True)
    np.testing.assert_array_equal(images.load_views(turned.getvalue(), 24, with_pieces=True), expected)
    np.testing.assert_array_equal(expected[0], images.load(turned.getvalue(), 24))


def test_a_subject_is_tagged_in_a_long_image_fresh_and_from_the_store(tagger, strips, tmp_path):
    squeezed = images.load((strips / "a_wide.png").read_bytes(), 24)
    assert next(iter(laso_tf.tag(tagger, [squeezed]))).labels == []
    for _ in range(2):
        rows = laso_tf.tag(tagger, strips, store=FeatureStore(tmp_path / "store"))
        assert [row.labels for row in rows] == list(EXPECTED.values())


def test_a_search_finds_it(strips, scenes):
    matches = laso_tf.search("{red}", [strips, scenes], backbone=standin.NAME, top=100)
    probabilities = {match.image: match.probability for match in matches}
    assert probabilities[str(strips / "a_wide.png")] > 0.5 > probabilities[str(strips / "c_empty.png")]


def test_pieces_stay_with_their_image(strips, scenes):
    listed = sources.list_images(scenes) * 2 + sources.list_images(strips)
    features = Extractor(STANDIN).features(listed, patches=True).features
    assert {row - len(listed) for row in features.pieces} == {-4, -2, -1}
    assert features.take(np.array([-3, -1])).pieces == {1: features.pieces[len(listed) - 1]}


def test_an_export_and_the_server_agree_with_tag(tagger, strips, tmp_path):
    contents = [b"junk", *(image.read() for image in sources.list_images(strips))]
    model = tf.saved_model.load(export_tagger(tagger, str(tmp_path / "model")))
    outputs = model.signatures["serving_default"](images=tf.constant(contents))
    server = Versions(str(tmp_path / "model"), FeatureStore(tmp_path / "store"), Limits()).loaded[1]
    served = server.predict("serving_default", {"images": contents})[1:]
    expected = tagger.predict_proba(strips)
    np.testing.assert_allclose(outputs["scores"][1:], expected, atol=0.03)
    np.testing.assert_allclose([row["scores"] for row in served], expected, atol=2e-3)
    assert outputs["present"][1:].numpy().tolist() == tagger.predict(strips).tolist()
    assert outputs["unfamiliar"][1:].numpy().tolist() == [row.unfamiliar for row in tagger.tag(strips)]
    assert model.signatures["serving_default"](images=tf.constant([b"junk"]))["error"][0].numpy()
