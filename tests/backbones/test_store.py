import os
import threading

import numpy as np
import pytest
from PIL import Image

from laso_tf.backbones import engines, extractor
from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.store import FeatureStore
from laso_tf.data import images as image_files
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError


class MeanColour:
    """An engine whose features are an image's mean colour, and which counts its work."""

    batch_size = 2

    def __init__(self):
        self.seen, self.interrupts_at_red = 0, None

    def __call__(self, pixels):
        self.seen += len(pixels)
        if self.interrupts_at_red in pixels[:, 0, 0, 0].tolist():
            raise KeyboardInterrupt
        return {"vector": pixels.mean(axis=(1, 2)), "patches": np.ones((len(pixels), 64, 384))}


@pytest.fixture
def engine(monkeypatch):
    engine = MeanColour()
    monkeypatch.setattr(engines, "load", lambda *_: engine)
    return engine


@pytest.fixture
def photos(tmp_path):
    for red in range(8):
        Image.new("RGB", (8, 8), (red, 0, 0)).save(tmp_path / f"{red}.bmp")
    return [ImageRef(f"{red}.bmp", str(tmp_path / f"{red}.bmp")) for red in range(8)]


def new_extractor(folder, backbone=None, **options):
    return Extractor(backbone or Backbone(), FeatureStore(str(folder / "store"), **options))


def test_features_are_computed_once_and_known_files_are_not_read(engine, photos, tmp_path, monkeypatch):
    first = new_extractor(tmp_path).vectors(photos + photos[:1])
    monkeypatch.setattr(image_files, "read", lambda image: pytest.fail("an unchanged file was read"))
    np.testing.assert_array_equal(new_extractor(tmp_path).vectors(photos[::-1]), first[7::-1])
    assert first[:, 0].tolist() == [*range(8), 0]
    assert new_extractor(tmp_path).patches(photos[:2]).shape == (2, 64, 384)
    assert engine.seen == 8


def test_a_file_edited_with_its_size_and_time_kept_is_not_stale(engine, photos, tmp_path):
    new_extractor(tmp_path).vectors(photos)
    before = os.stat(photos[0].path)
    while os.stat(photos[0].path).st_ctime_ns == before.st_ctime_ns:  # File times tick coarsely.
        Image.new("RGB", (8, 8), (99, 0, 0)).save(photos[0].path)
        os.utime(photos[0].path, ns=(before.st_atime_ns, before.st_mtime_ns))
    assert new_extractor(tmp_path).vectors(photos[:1])[0, 0] == 99


def test_other_weights_sizes_and_views_have_their_own_features(engine, photos, tmp_path):
    (tmp_path / "weights").write_text("one")
    for backbone in (Backbone(), Backbone(image_size=112), Backbone(weights=str(tmp_path / "weights"))):
        new_extractor(tmp_path, backbone).vectors(photos[:1])
    (tmp_path / "weights").write_text("two")
    new_extractor(tmp_path, Backbone(weights=str(tmp_path / "weights"))).vectors(photos[:1])
    new_extractor(tmp_path).augmented(0).vectors(photos[:1])
    assert engine.seen == 5


def test_an_interrupted_extraction_resumes(engine, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(extractor, "_CHUNK", 2)
    engine.interrupts_at_red = 4
    with pytest.raises(KeyboardInterrupt):
        new_extractor(tmp_path).vectors(photos)
    engine.seen, engine.interrupts_at_red = 0, None
    assert new_extractor(tmp_path).vectors(photos)[:, 0].tolist() == list(range(8))
    assert engine.seen == 4


def test_a_stream_works_ahead_by_a_fixed_amount_and_stops_when_closed(engine, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(extractor, "_CHUNK", 2)
    monkeypatch.setattr(extractor, "_AHEAD", 2)
    threads = threading.active_count()
    stream = new_extractor(tmp_path).stream(photos, ["vector", "patches"])
    assert [(image.name, sorted(result)) for image, result in next(stream)] == [
        (f"{red}.bmp", ["patches", "vector"]) for red in (0, 1)
    ]
    stream.close()
    assert engine.seen <= 4
    assert threading.active_count() <= threads + 1  # A progress bar may have started its own.


def test_a_file_that_changes_after_its_look_up_is_not_stored_as_what_it_was(
    engine, photos, tmp_path, monkeypatch
):
    original, get = photos[0].read(), FeatureStore.get

    def get_and_edit(*arguments):
        Image.new("RGB", (8, 8), (99, 0, 0)).save(photos[0].path)
        return get(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(FeatureStore, "get", get_and_edit)
        assert new_extractor(tmp_path).features(photos[:1]).bad[0][1] == "it changed while it was in use"
    (tmp_path / "0.bmp").write_bytes(original)
    assert new_extractor(tmp_path).vectors(photos[:1])[0, 0] == 0


def test_the_cap_drops_what_was_used_longest_ago(engine, photos, tmp_path):
    for photo in [*photos[:4], photos[0], *photos[4:6]]:
        new_extractor(tmp_path, max_gb=280e-6).vectors([photo])
    engine.seen = 0
    new_extractor(tmp_path).vectors([photos[0], photos[5]])
    assert engine.seen == 0
    new_extractor(tmp_path).vectors([photos[1]])
    assert engine.seen == 1


def test_a_job_larger_than_the_cap_is_still_whole(engine, photos, tmp_path):
    assert new_extractor(tmp_path, max_gb=0).vectors(photos)[:, 0].tolist() == list(range(8))


def test_unreadable_images_are_listed_or_refused(engine, photos, tmp_path):
    (tmp_path / "1.bmp").write_text("not an image")
    os.remove(photos[2].path)
    features = new_extractor(tmp_path).features(photos[:4])
    assert features.rows.tolist() == features.vectors[:, 0].tolist() == [0, 3]
    assert [image.name for image, _ in features.bad] == ["1.bmp", "2.bmp"]
    with pytest.raises(UserError, match=r"2\.bmp: .*No such file"):
        new_extractor(tmp_path).vectors(photos)


def test_a_damaged_store_is_named(engine, photos, tmp_path):
    (tmp_path / "store").mkdir()
    (tmp_path / "store" / "features-v1.sqlite").write_bytes(b"x" * 5000)
    with pytest.raises(UserError, match="safe to delete"):
        new_extractor(tmp_path).vectors(photos)
