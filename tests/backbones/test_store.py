import dataclasses
import os
import sqlite3
import subprocess
import sys
import threading

import numpy as np
import pytest
from PIL import Image

from laso_tf.backbones import extractor
from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.presets import PRESETS
from laso_tf.data import images as image_files
from laso_tf.data.refs import ImageRef
from laso_tf.embeddings import codec
from laso_tf.embeddings.store import FeatureStore
from laso_tf.engines import runtime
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
        patches = [np.random.default_rng(red).normal(size=(64, 384)) for red in pixels[:, 0, 0, 0]]
        return {"vector": pixels.mean(axis=(1, 2)), "patches": np.array(patches)}


@pytest.fixture
def engine(monkeypatch):
    engine = MeanColour()
    monkeypatch.setattr(runtime, "load", lambda *_: engine)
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
    assert new_extractor(tmp_path).features(photos[:2], patches=True).features.patches.shape == (2, 64, 384)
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


def test_the_cap_drops_what_was_used_longest_ago(engine, photos, tmp_path, capsys):
    for photo in [*photos[:4], photos[0], *photos[4:6]]:
        new_extractor(tmp_path, max_gb=140e-6).vectors([photo])
    assert "--cache_gb" not in capsys.readouterr().err
    engine.seen = 0
    new_extractor(tmp_path).vectors([photos[0], photos[5]])
    assert engine.seen == 0
    new_extractor(tmp_path).vectors([photos[1]])
    assert engine.seen == 1


def test_a_job_larger_than_the_cap_is_still_whole_and_says_so_once(engine, photos, tmp_path, capsys):
    extractor = new_extractor(tmp_path, max_gb=0)
    for _ in range(2):
        assert extractor.vectors(photos)[:, 0].tolist() == list(range(8))
    assert capsys.readouterr().err.count("Raise --cache_gb") == 1


def test_more_images_than_one_query_takes_are_all_found(engine, photos, tmp_path, monkeypatch):
    expected = new_extractor(tmp_path).vectors(photos)
    monkeypatch.setattr("laso_tf.embeddings.store._KEYS_AT_ONCE", 3)
    monkeypatch.setattr("laso_tf.data.images.read", None)
    np.testing.assert_array_equal(new_extractor(tmp_path).vectors(photos), expected)


def test_a_damaged_video_does_not_load_the_network(tmp_path, monkeypatch):
    monkeypatch.delattr(runtime, "load")
    (tmp_path / "clip.mp4").write_bytes(b"\0\0\0\x18ftypmp42")
    found = new_extractor(tmp_path).features([ImageRef("clip.mp4", str(tmp_path / "clip.mp4"))])
    assert ["video" in reason for _, reason in found.bad] == [True]


def test_unreadable_images_are_listed_or_refused(engine, photos, tmp_path):
    (tmp_path / "1.bmp").write_text("not an image")
    os.remove(photos[2].path)
    features = new_extractor(tmp_path).features(photos[:4])
    assert features.rows.tolist() == features.features.vectors[:, 0].tolist() == [0, 3]
    assert [image.name for image, _ in features.bad] == ["1.bmp", "2.bmp"]
    with pytest.raises(UserError, match=r"2\.bmp: .*No such file"):
        new_extractor(tmp_path).vectors(photos)


def everything(folder, photos):
    chunks = new_extractor(folder).stream(photos, ["vector", "patches"])
    return np.array(
        [np.r_[out["vector"].ravel(), out["patches"].ravel()] for chunk in chunks for _, out in chunk]
    )


def test_fresh_and_stored_features_are_identical(engine, photos, tmp_path):
    np.testing.assert_array_equal(everything(tmp_path, photos), everything(tmp_path, photos))
    assert engine.seen == 8


def test_a_new_version_of_the_networks_code_has_its_own_features(engine, photos, tmp_path, monkeypatch):
    new_extractor(tmp_path).vectors(photos[:1])
    backbone = Backbone()
    changed = dataclasses.replace(backbone.preset, version=backbone.version + 1)
    monkeypatch.setitem(PRESETS, backbone.name, changed)
    new_extractor(tmp_path).vectors(photos[:1])
    assert engine.seen == 2


@pytest.mark.parametrize("shape", [(49, 768), (64, 384)], ids=["siglip2_base", "dinov2_small"])
def test_an_image_takes_at_most_35_kb(shape, tmp_path):
    store, patches = FeatureStore(str(tmp_path)), np.random.default_rng(0).normal(size=shape)
    key = Extractor(Backbone("siglip2_base"), store).key
    store.put(key, {f"{number:032}": {"vector": np.ones(768), "patches": patches} for number in range(200)})
    with sqlite3.connect(tmp_path / "features-v4.sqlite") as db:
        assert (
            db.execute("PRAGMA page_count").fetchone()[0] * 4096 / 200 < 34_500
        )  # A file's name takes the rest.
    (stored,) = store.get(key, [f"{7:032}"], ["patches"], decode=False).values()
    np.testing.assert_array_equal(stored["patches"], codec.encode(patches))


@pytest.mark.parametrize(
    ("change", "computed"),
    [
        ("UPDATE arrays SET data = x'007e007e007e' WHERE entry = 2 AND output = 'vector'", 1),
        ("UPDATE arrays SET data = 7 WHERE entry = 2", 1),
        ("UPDATE arrays SET width = 1 WHERE entry = 2", 1),
        ("DELETE FROM arrays WHERE entry = 2 AND output = 'patches'", 1),
        ("DELETE FROM arrays WHERE entry = 1; UPDATE arrays SET entry = 1 WHERE entry = 2", 2),
        ("UPDATE files SET digest = (SELECT digest FROM entries WHERE id = 1)", 0),
        ("ALTER TABLE arrays DROP COLUMN checksum", 8),
    ],
)
def test_damaged_rows_are_computed_again_once(change, computed, engine, photos, tmp_path):
    expected = everything(tmp_path, photos)
    with sqlite3.connect(tmp_path / "store" / "features-v4.sqlite") as db:
        db.executescript(change)
    for _ in range(2):
        np.testing.assert_array_equal(everything(tmp_path, photos), expected)
        assert engine.seen == 8 + computed


def test_no_damage_to_the_file_changes_a_feature(engine, photos, tmp_path):
    expected = everything(tmp_path, photos)
    with sqlite3.connect(tmp_path / "store" / "features-v4.sqlite") as db:
        db.execute("PRAGMA wal_checkpoint(TRUNCATE)")
    whole, rng = (tmp_path / "store" / "features-v4.sqlite").read_bytes(), np.random.default_rng(0)
    damaged = [b"x" * 5000, whole[:5000], whole[: len(whole) // 2]]
    for page in range(0, 10 * 4096, 4096):  # The schema, the tables and their indexes.
        for start, stop in ((0, 30), (3000, 4096), (0, 4096)):
            content = np.frombuffer(whole, np.uint8).copy()
            content[page + rng.integers(start, stop, 10)] = rng.integers(256, size=10)
            damaged.append(content.tobytes())
    for number, content in enumerate(damaged):
        (folder := tmp_path / str(number) / "store").mkdir(parents=True)
        (folder / "features-v4.sqlite").write_bytes(content)
        np.testing.assert_array_equal(everything(folder.parent, photos), expected)


def test_the_file_of_an_earlier_version_is_cleared(engine, photos, tmp_path):
    (tmp_path / "store").mkdir()
    for name in ("features-v1.sqlite", "features-v1.sqlite-wal", "features-v1.sqlite.lock", "notes.txt"):
        (tmp_path / "store" / name).write_text("old")
    new_extractor(tmp_path).vectors(photos)
    assert [name for name in os.listdir(tmp_path / "store") if "v4" not in name] == ["notes.txt"]


def test_a_second_store_in_a_process_leaves_the_first_its_locks(tmp_path):
    """Without them, another process takes itself for the last, and deletes the log that this one writes to."""
    stores = [FeatureStore(tmp_path), FeatureStore(tmp_path)]
    for store in stores:
        store.put("network", {"digest": {"vector": np.ones((1, 4))}})
    other = "from laso_tf.embeddings.store import FeatureStore as S; S(%r).get('network', ['x'], ['vector'])"
    subprocess.run([sys.executable, "-c", other % str(tmp_path)], check=True)
    assert list(tmp_path.glob("*-wal"))
