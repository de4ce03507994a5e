import csv
import json
import pathlib
import shutil
import sys
import types

import numpy as np
import pytest
from lxml import html
from PIL import Image

import laso_tf
from laso_tf.backbones import extractor, running
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.store import FeatureStore
from laso_tf.data import sources
from laso_tf.data.options import ReadOptions
from laso_tf.errors import UserError
from laso_tf.tagging.job import Job, Request

RED, GREEN = "=red;hot", "<b>green 猫"


def run(tagger, images, store=None, **paths):
    given = {name: value if isinstance(value, bool) else str(value) for name, value in paths.items()}
    return Job(Request(str(tagger), str(images), **given), store or FeatureStore()).run()


def expected(path):
    name = pathlib.Path(path).name
    return [RED] if "red" in name else [GREEN] if "green" in name else []


def test_each_photo_gets_its_label_or_none(tagger, album):
    tags = list(laso_tf.tag(tagger, album))
    assert len(tags) == 40
    assert [one.labels for one in tags] == [expected(one.image) for one in tags]
    (alone,) = laso_tf.tag(laso_tf.load(tagger), [tags[-1].image])
    assert alone.scores == tags[-1].scores


@pytest.mark.parametrize(
    ("name", "flags"),
    [("t.csv", {}), ("t.jsonl", {}), ("t.json", {}), ("t.json", {"format": "label_studio"})],
)
def test_convert_reads_every_format_back(tagger, photos, tmp_path, name, flags):
    (photos / "sub dir").mkdir()
    (photos / "red5.png").rename(photos / "sub dir" / "=red, 50% #1 é.png")
    for _ in range(2):
        run(tagger, photos, output=tmp_path / name, **flags)
    labels, split = sources.read_examples(str(tmp_path / name), ReadOptions(str(photos)))
    assert len(split) == 40
    assert [[labels[i] for i in np.flatnonzero(row == 1)] for row in split.labels] == [
        expected(image.path) for image in split.images
    ]
    assert sorted(path.name for path in tmp_path.iterdir()) == ["photos", name]


def test_no_cell_is_a_formula(tagger, album, tmp_path):
    run(tagger, album, output=tmp_path / "t.csv")
    with open(tmp_path / "t.csv", newline="") as file:
        assert not [cell for row in csv.reader(file) for cell in row if cell.startswith("=")]


def test_coco_sizes_are_upright(tagger, tmp_path):
    exif = Image.Exif()
    exif[0x0112] = 6
    Image.new("RGB", (40, 20)).save(tmp_path / "turned.jpg", exif=exif)
    run(tagger, tmp_path / "turned.jpg", output=tmp_path / "t.json")
    (image,) = json.loads((tmp_path / "t.json").read_text())["images"]
    assert (image["width"], image["height"]) == (20, 40)


def test_unreadable_files_are_named_and_the_rest_finish(tagger, photos, tmp_path, capsys):
    (photos / "clip.mp4").write_bytes(b"not a picture")
    (photos / "empty.jpg").touch()
    assert "Skipped 2" in run(tagger, photos, output=tmp_path / "t.jsonl")
    errors = capsys.readouterr().err
    assert "clip.mp4" in errors and "empty.jpg: the file is empty" in errors
    assert len((tmp_path / "t.jsonl").read_text().splitlines()) == 40
    with pytest.raises(UserError, match="nothing was written"):
        run(tagger, photos / "empty.jpg", output=tmp_path / "t.jsonl")
    assert len((tmp_path / "t.jsonl").read_text().splitlines()) == 40


def test_a_users_file_is_refused_and_an_edited_result_is_kept(tagger, album, tmp_path):
    output = tmp_path / "t.csv"
    output.write_text("image,labels\na.jpg,cat\n")
    with pytest.raises(UserError, match="not an earlier result"):
        run(tagger, album, output=output)
    output.unlink()
    run(tagger, album, output=output)
    written = output.read_bytes()
    output.write_bytes(written + b"my note")
    run(tagger, album, output=output)
    assert (output.read_bytes(), (tmp_path / "t.csv.1.bak").read_bytes()) == (written, written + b"my note")


def test_an_interrupted_job_computes_only_the_rest(tagger, album, tmp_path, monkeypatch):
    loaded, load, names = [], Extractor._load, sorted(map(str, album.iterdir()))
    interruptions = [names[26]]

    def interrupted_once(self, image):
        loaded.append(image.name)
        if image.name in interruptions:
            interruptions.clear()
            raise KeyboardInterrupt
        return load(self, image)

    monkeypatch.setattr(extractor, "_CHUNK", 8)
    monkeypatch.setattr(Extractor, "_load", interrupted_once)
    store = FeatureStore(str(tmp_path / "cache"))
    with pytest.raises(KeyboardInterrupt):
        run(tagger, album, store, output=tmp_path / "t.csv")
    assert not list(tmp_path.glob("t.csv*"))
    loaded.clear()
    run(tagger, album, store, output=tmp_path / "t.csv")
    assert sorted(loaded) == names[24:]
    assert len((tmp_path / "t.csv").read_text().splitlines()) == 41


def test_a_closed_pipe_stops_the_extraction(tagger, album, monkeypatch):
    closed, close = [], running.Threads.close

    def write(text):
        if not text.startswith("image,"):
            raise BrokenPipeError

    monkeypatch.setattr(running.Threads, "close", lambda threads: closed.append(close(threads)))
    monkeypatch.setattr(sys, "stdout", types.SimpleNamespace(write=write))
    with pytest.raises(BrokenPipeError) as held:  # Its traceback keeps every frame alive.
        run(tagger, album)
    assert closed and held.traceback


def test_truth_is_scored_without_the_examples(tagger, album, tmp_path):
    reds = {f"red{number}.png" for number in range(5)} | {"grey0.png"}
    rows = [f"{path.name},{int(path.name in reds)}" for path in album.iterdir()]
    (tmp_path / "truth.csv").write_text("\n".join([f'image,"\'{RED}"', *rows]))
    summary = run(tagger, album, truth=tmp_path / "truth.csv")
    assert "of 34 images" in summary
    # red3, red4 and red5 are tagged; red3, red4 and grey0 are true.
    line = [line.split() for line in summary.splitlines() if line.startswith(RED)][-1]
    assert (line[1], line[3:]) == ("3", ["66.7"] * 3)


def test_the_gallery_shows_names_as_text(tagger, photos, tmp_path):
    shutil.move(photos / "red5.png", photos / '"><img src=x>.png')
    run(tagger, photos, gallery=tmp_path / "g.html")
    page = html.fromstring((tmp_path / "g.html").read_text())
    assert page.xpath("//h2/text()") == [RED, GREEN]
    assert all(source.startswith("data:") for source in page.xpath("//img/@src"))
    assert '"><img src=x>.png' in page.xpath("//section[1]/div[1]//*[@class='name']/text()")


def test_sidecars_are_written_for_tagged_photos_only(tagger, photos):
    before = {path: path.read_bytes() for path in photos.iterdir()}
    assert "to 12 sidecars" in run(tagger, photos, xmp=True)
    assert "to 0 sidecars" in run(tagger, photos, xmp=True)
    assert "&lt;b&gt;green 猫" in (photos / "green4.png.xmp").read_text()
    assert all(path.read_bytes() == content for path, content in before.items())
