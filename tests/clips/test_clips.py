import csv
import json
import shutil
import signal
import threading
import time
import tracemalloc

import av
import pyarrow.parquet
import pytest

import laso_tf
from laso_tf.backbones.extractor import Extractor
from laso_tf.data import sources
from laso_tf.data.options import ReadOptions
from laso_tf.data.video import clip as clips
from laso_tf.data.video import sampling
from laso_tf.embeddings.store import FeatureStore
from laso_tf.tagger.tagger import Tagger
from laso_tf.tagging.job import Job
from laso_tf.tagging.request import Request
from tests import standin, videos
from tests.examples import laso

SECOND = {"g": "10", "sc_threshold": "0"}


@pytest.fixture(scope="module")
def named(scenes, tmp_path_factory):
    path = tmp_path_factory.mktemp("named") / "tagger"
    return laso_tf.teach(
        name=["red", "blue", "green"], unlabelled=scenes, backbone=standin.NAME, output=path
    ).path


@pytest.fixture
def folder(scenes, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (folder := tmp_path / "library").mkdir()
    shutil.copy(standin.showing(scenes, "green")[0], folder / "a.png")
    videos.shots(folder / "b.mov", (2,), (2, "red"), (4,), (2, "red", "blue"), **SECOND)
    shutil.copy(standin.showing(scenes, "green")[1], folder / "c.png")
    return folder


def forbid_opening(monkeypatch):
    monkeypatch.setattr(clips, "opened", lambda path: pytest.fail(f"{path} was read again"))


def test_a_clip_gets_the_labels_of_its_frames_and_then_comes_from_the_store(named, folder, monkeypatch):
    rows = list(laso_tf.tag(named, folder))
    assert [tags.times for tags in rows] == [None, {"red": [(2, 4), (8, 10)], "blue": [(8, 10)]}, None]
    assert sorted(rows[1].labels) == ["blue", "red"] and "green" in rows[2].labels
    forbid_opening(monkeypatch)
    assert list(laso_tf.tag(named, folder)) == rows


def test_frames_that_have_left_the_store_are_read_again(named, folder, tmp_path):
    store = FeatureStore(str(tmp_path / "cache"), max_gb=1e-9)
    (tags,) = Tagger.open(named, store=store).tag(folder / "b.mov")
    assert tags.times == {"red": [(2, 4), (8, 10)], "blue": [(8, 10)]}


def test_every_output_has_the_times(named, folder):
    requests = {
        "t.csv": {"gallery": "g.html"},
        "t.jsonl": {},
        "t.parquet": {},
        "t.json": {"folders": "sorted"},
    }
    for output, options in (requests | {"s.json": {"format": "label_studio"}}).items():
        Job(Request(named, "library", output, **options), FeatureStore()).run()
    written = {
        name: (folder.parent / name).read_text()
        for name in ("t.csv", "t.jsonl", "t.json", "s.json", "g.html")
    }
    cells = [row["times"] for row in csv.DictReader(written["t.csv"].splitlines())]
    assert (
        sorted(cells[1].split("; ")) == ["blue 0:08.0-0:10.0", "red 0:02.0-0:04.0, 0:08.0-0:10.0"]
        and not cells[0]
    )
    rows = list(map(json.loads, written["t.jsonl"].splitlines()))
    assert {"label": "blue", "start": 8, "end": 10} in rows[1]["times"] and rows[0]["times"] is None
    assert rows == pyarrow.parquet.read_table("t.parquet").to_pylist()
    coco = json.loads(written["t.json"])
    assert coco["images"][1]["width"] == 96 and [[8, 10]] in [
        each.get("times") for each in coco["annotations"]
    ]
    task = json.loads(written["s.json"])[1]["data"]
    assert (
        task["times"] == cells[1]
        and task["video"].endswith("b.mov")
        and task["image"].startswith("data:image")
    )
    assert "▶ 0:08.0" in written["g.html"] and (folder.parent / "sorted/blue/b.mov").exists()
    for name in "t.csv", "t.jsonl", "t.json", "s.json":
        assert len(sources.read_examples(name, ReadOptions("library"))[1]) == 2


@pytest.mark.parametrize("damage", ["truncated", "undecodable"])
def test_a_damaged_clip_is_named_once_and_not_read_until_it_changes(
    named, folder, monkeypatch, capsys, damage
):
    path = videos.shots(folder / "b.mov", (10, "blue"), **SECOND)
    whole = path.read_bytes()
    content = bytearray(whole[:2000] if damage == "truncated" else whole)
    with av.open(str(path)) as container:
        for packet in list(container.demux())[20:-1] if damage == "undecodable" else ():
            content[packet.pos : packet.pos + packet.size] = bytes(packet.size)
    path.write_bytes(content)
    errors = [tags.error for tags in laso_tf.tag(named, folder)]
    assert (
        "damaged" in errors[1] and errors[::2] == [None, None] and capsys.readouterr().err.count("b.mov") == 1
    )
    with monkeypatch.context() as patch:
        forbid_opening(patch)
        assert [tags.error for tags in laso_tf.tag(named, folder)] == errors
        assert len(laso_tf.search("{blue}", folder, tagger=named)) == 2
    path.write_bytes(whole)
    assert list(laso_tf.tag(named, folder))[1].labels == ["blue"]


def test_a_clip_that_is_replaced_while_in_use_is_not_stored_as_the_old_one(named, folder):
    predictor = Tagger.open(named).predictor
    extractor = Extractor(predictor.backbone)
    path = videos.shots(folder / "b.mov", (3, "green"), (1, "blue"))
    old = path.read_bytes()
    listed = extractor.features(sources.list_images(path)).images
    videos.shots(path, (4, "red"))
    assert [tags.error for tags in predictor.stream(listed, extractor)] == ["it changed while it was in use"]
    path.write_bytes(old)
    assert sorted(next(laso_tf.tag(named, path)).labels) == ["blue", "green"]


def test_an_interruption_stops_a_clip_that_is_being_read_and_leaves_it_to_be_read_again(
    named, folder, monkeypatch
):
    path = videos.write(folder / "b.mov", (videos.scene("red", seed=seed) for seed in range(200)), 1)
    seen, has_changed = [], sampling.ChangeDetector.has_changed

    def slowly(detector, image):
        seen.append(image)
        if len(seen) == 2:
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        time.sleep(0.05)
        return has_changed(detector, image)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(sampling.ChangeDetector, "has_changed", slowly)
        list(laso_tf.tag(named, path))
    assert len(seen) < 100 and next(laso_tf.tag(named, path)).times == {"red": [(0, 200)]}


def test_search_finds_a_clip_once_at_its_best_frame_with_the_probability_of_tag(named, folder, scenes):
    matches = laso_tf.search("{blue}", folder, tagger=named)
    assert [(match.row, match.time) for match in matches[:1]] == [(1, 8.0)] and len(matches) == 3
    assert matches[0].probability == list(laso_tf.tag(named, folder))[1].scores["blue"]
    assert laso_tf.search("{red} - {blue}", folder / "b.mov", tagger=named)[0].time == 2.0
    (best,) = laso_tf.search(videos.scene("red", "blue", seed=3), folder, top=1, tagger=named)
    assert (best.row, best.time) == (1, 8.0)
    printed = laso(
        "search", f"--tagger={named}", "--images=library", "--text=blue", "--times"
    ).stdout.splitlines()
    assert printed[0] == "8.00\tlibrary/b.mov" and printed[1].startswith("\tlibrary/")


def test_an_answer_on_a_frame_holds_for_its_clip(named, folder, tmp_path):
    tagger = Tagger.open(shutil.copytree(named, tmp_path / "taught"))
    (tags,) = tagger.tag(folder / "b.mov")
    tagger.teach({"blue": {tags.picture("blue"): False}, "green": {tags.picture("green"): True}})
    (tags,) = tagger.tag(folder / "b.mov")
    assert sorted(tags.labels) == sorted(tags.times) == ["green", "red"] and tags.is_annotated
    assert len(sources.list_photos([folder / "a.png", tags.picture("red"), tags.source])) == 2


def test_a_clip_is_one_image_of_the_unlabelled_sample(scenes, folder):
    tagger = Tagger(backbone=standin.NAME).teach(name=["red"], unlabelled=[scenes, folder / "b.mov"])
    assert tagger.predictor.unlabelled == 61


@pytest.mark.slow
def test_memory_does_not_grow_with_length(named, tmp_path):
    peaks = []
    for count in 700, 700, 3000:
        frames = (videos.scene("red", seed=len(peaks) * 10_000 + seed) for seed in range(count))
        path = videos.write(tmp_path / "a.mp4", frames, 1, preset="ultrafast")
        tracemalloc.start()
        (tags,) = laso_tf.tag(named, path)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
        assert tags.times == {"red": [(0, count)]}
    assert peaks[2] - peaks[1] < 500 * 2300  # A frame's file has 1,741 bytes, and its features 3,840.
