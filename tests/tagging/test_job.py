import csv
import json
import os
import pathlib
import shutil
import subprocess
import sys
import types

import numpy as np
import pytest
from lxml import etree, html
from PIL import Image

import laso_tf
from laso_tf.backbones import extractor
from laso_tf.backbones.extractor import Extractor
from laso_tf.data import sources
from laso_tf.data.options import ReadOptions
from laso_tf.embeddings.store import FeatureStore
from laso_tf.errors import UserError
from laso_tf.tagging.job import Job, Request
from tests.data import files
from tests.examples import laso
from tests.tagging.photos import first

RED, GREEN = "=red;hot", "<b>green 猫"


def run(tagger, images, store=None, **paths):
    given = {name: value if isinstance(value, bool | list) else str(value) for name, value in paths.items()}
    return Job(Request(str(tagger), str(images), **given), store or FeatureStore()).run()


def keywords(photo):
    sidecar = pathlib.Path(f"{photo}.xmp")
    return etree.parse(sidecar).xpath("//*[local-name()='subject']/*/*/text()") if sidecar.exists() else []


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
    (image,) = json.loads((tmp_path / "t.json").read_text("utf-8"))["images"]
    assert (image["width"], image["height"]) == (20, 40)


def test_unreadable_files_are_named_and_the_rest_finish(tagger, photos, tmp_path, capsys):
    (photos / "clip.mp4").write_bytes(b"not a picture")
    (photos / "empty.jpg").touch()
    assert "Skipped 2" in run(tagger, photos, output=tmp_path / "t.jsonl")
    errors = capsys.readouterr().err
    assert "clip.mp4" in errors and "empty.jpg: the file is empty" in errors
    assert len((tmp_path / "t.jsonl").read_text("utf-8").splitlines()) == 42
    with pytest.raises(UserError, match="nothing was written"):
        run(tagger, photos / "empty.jpg", output=tmp_path / "t.jsonl")
    assert len((tmp_path / "t.jsonl").read_text("utf-8").splitlines()) == 42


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
    assert len((tmp_path / "t.csv").read_text("utf-8").splitlines()) == 41


def test_a_closed_pipe_stops_the_extraction(tagger, album, monkeypatch):
    closed, close = [], extractor.ThreadPoolExecutor.shutdown

    def write(text):
        if not text.startswith("image,"):
            raise BrokenPipeError

    monkeypatch.setattr(
        extractor.ThreadPoolExecutor, "shutdown", lambda pool, **how: closed.append(close(pool, **how))
    )
    monkeypatch.setattr(sys, "stdout", types.SimpleNamespace(write=write))
    with pytest.raises(BrokenPipeError) as held:  # Its traceback keeps every frame alive.
        run(tagger, album)
    assert closed and held.traceback


def test_truth_is_scored_without_the_examples(tagger, album, tmp_path):
    reds = {f"red{number}.png" for number in range(5)} | {"grey0.png"}
    rows = [f"{path.name},{int(path.name in reds)}" for path in album.iterdir()]
    (tmp_path / "truth.csv").write_text("\n".join([f'image,"\'{RED}"', *rows]), "utf-8")
    summary = run(tagger, album, truth=tmp_path / "truth.csv")
    assert "of 34 images" in summary
    # red3, red4 and red5 are tagged; red3, red4 and grey0 are true.
    line = [line.split() for line in summary.splitlines() if line.startswith(RED)][-1]
    assert (line[1], line[-6:]) == ("3", ["66.7", "(9-99)", "66.7", "(9-99)", "66.7", "(13-97)"])


@pytest.mark.posix
def test_the_gallery_shows_names_as_text(tagger, photos, tmp_path):
    shutil.move(photos / "red5.png", photos / '"><img src=x>.png')
    run(tagger, photos, gallery=tmp_path / "g.html")
    page = html.fromstring((tmp_path / "g.html").read_text("utf-8"))
    assert page.xpath("//h2/text()") == [RED, GREEN]
    assert all(source.startswith("data:") for source in page.xpath("//img/@src"))
    assert '"><img src=x>.png' in page.xpath("//section[1]/div[1]//*[@class='name']/text()")


def test_sidecars_are_written_for_tagged_photos_only(tagger, photos):
    before = {path: path.read_bytes() for path in photos.iterdir()}
    assert "to 12 sidecars" in run(tagger, photos, xmp=True)
    assert "to 0 sidecars" in run(tagger, photos, xmp=True)
    assert "&lt;b&gt;green 猫" in (photos / "green4.png.xmp").read_text("utf-8")
    assert all(path.read_bytes() == content for path, content in before.items())


@pytest.fixture
def colours(teach, photos):
    """A tagger of the test's own, in a folder."""
    teach({colour: first(photos, colour) for colour in ("red", "green")}, unlabelled=photos)
    return teach.output


def test_a_persons_word_is_followed_in_every_output(colours, teach, photos, tmp_path):
    teach({"red": {photos / "red4.png": False, photos / "grey7.png": True}})
    scores = {pathlib.Path(tags.image).stem: tags.scores["red"] for tags in laso_tf.tag(colours, photos)}
    # Under the first threshold the model tags red4, and under the second it misses grey7.
    for threshold in scores["red4"], scores["grey7"] + 0.0001:
        tagger = laso_tf.edit(colours, "red", threshold=threshold)
        wanted = {name for name, score in scores.items() if score >= threshold}
        wanted = (wanted | {"red0", "red1", "red2", "grey7"}) - {"red4"}
        for name, flags in (
            ("t.csv", {}),
            ("t.jsonl", {}),
            ("t.json", {}),
            ("s.json", {"format": "label_studio"}),
        ):
            run(colours, photos, output=tmp_path / name, **flags)
            labels, split = sources.read_examples(str(tmp_path / name), ReadOptions(str(photos)))
            given = np.flatnonzero(split.labels[:, labels.index("red")] == 1)
            assert {pathlib.Path(split.images[row].path).stem for row in given} == wanted
        rows = [json.loads(line) for line in (tmp_path / "t.jsonl").read_text("utf-8").splitlines()]
        assert {pathlib.Path(row["image"]).stem: row["scores"]["red"] for row in rows} == scores
        run(colours, photos, xmp=True, gallery=tmp_path / "g.html")
        assert {path.stem for path in photos.glob("*.png") if "red" in keywords(path)} == wanted
        section = html.parse(tmp_path / "g.html").xpath("//section")[tagger.labels.index("red")]
        shown = {
            pathlib.Path(figure.get("title")).stem: (
                figure.xpath("preceding::h3[1]")[0].text,
                figure.findtext(".//b"),
            )
            for figure in section.iter("figure")
        }
        assert all((row != "Just not tagged") == (name in wanted) for name, (row, _) in shown.items())
        assert shown["grey7"][1].endswith("you said yes") and shown["red4"][1].endswith("you said no")


def test_some_labels_are_written_and_the_others_keywords_left(colours, photos, tmp_path):
    run(colours, photos, xmp=True, labels=["green"], output=tmp_path / "t.csv")
    assert (
        (tmp_path / "t.csv")
        .read_text("utf-8")
        .startswith("image,labels,score:green,unfamiliar,error,times\n")
    )
    run(colours, photos, xmp=True, labels=["red"])
    assert [keywords(photos / name) for name in ("red4.png", "green4.png")] == [["red"], ["green"]]
    for labels, message in ((["blue"], "no label 'blue'"), ([], "names no label")):
        with pytest.raises(UserError, match=message):
            run(colours, photos, labels=labels)


def test_keywords_follow_the_taggers_edits_and_it_learns_from_the_persons(colours, teach, photos):
    run(colours, photos, xmp=True)
    sidecar = photos / "red4.png.xmp"
    sidecar.write_text(sidecar.read_text("utf-8").replace("<rdf:li>red</rdf:li>", ""), "utf-8")
    laso_tf.edit(colours, "red", rename="scarlet")
    laso_tf.edit(colours, "green", remove=True)
    assert "5 keywords added and 11 removed. 1 that you deleted" in run(colours, photos, xmp=True)
    assert [keywords(photos / f"{name}.png") for name in ("red3", "red4", "green4")] == [["scarlet"], [], []]
    (tags,) = laso_tf.tag(teach(sidecars=photos), photos / "red4.png")
    assert tags.labels == []


def test_a_dry_run_shows_the_changes_and_writes_nothing(colours, photos, tmp_path, capsys):
    before = sorted(tmp_path.rglob("*"))
    paths = {"output": tmp_path / "new" / "t.csv", "gallery": tmp_path / "g.html"}
    assert "Would write to 12 sidecars" in run(colours, photos, xmp=True, dry_run=True, **paths)
    assert f"{photos / 'red4.png.xmp'} (new): +red" in capsys.readouterr().out.splitlines()
    assert sorted(tmp_path.rglob("*")) == before


def test_a_raw_file_is_tagged_from_its_preview(colours, photos, tmp_path):
    with Image.open(photos / "red4.png") as picture:
        (tmp_path / "a.dng").write_bytes(files.dng(picture, orientation=6))
    run(colours, tmp_path / "a.dng", xmp=True, output=tmp_path / "t.json")
    assert keywords(tmp_path / "a") == ["red"]
    (image,) = json.loads((tmp_path / "t.json").read_text("utf-8"))["images"]
    assert (image["width"], image["height"]) == (24, 32)


def test_the_summary_counts_the_images_unlike_all_that_were_seen(colours, photos):
    assert "unlike" not in run(colours, photos, format="csv")
    for number in range(2):
        stripes = np.indices((24, 32))[number] // 2 % 2 * 255
        Image.fromarray(stripes.astype(np.uint8)).save(photos / f"stripes{number}.png")
    odd = [tags.image for tags in laso_tf.tag(colours, photos) if tags.unfamiliar]
    summary = run(colours, photos, format="csv")
    assert f"{len(odd)} image(s) are unlike all that the tagger has seen" in summary and odd[0] in summary


@pytest.mark.parametrize("name", ["t.csv", "t.jsonl", "t.json"])
@pytest.mark.posix
def test_convert_finds_files_with_odd_names_again(colours, photos, tmp_path, name):
    odd = {"red3.png": "back\\slash.png", "red4.png": os.fsdecode(b"caf\xe9.png")}
    for old, new in odd.items():
        (photos / old).rename(photos / new)
    run(colours, photos, output=tmp_path / name, xmp=True, gallery=tmp_path / "g.html")
    _, split = sources.read_examples(str(tmp_path / name), ReadOptions(str(photos)))
    assert {os.path.basename(image.path) for image in split.images} >= set(odd.values())


def test_printed_tags_are_utf_8_in_any_locale(colours, photos):
    (photos / "red4.png").rename(photos / "猫.png")
    western = os.environ | {"PYTHONIOENCODING": "cp1252"}
    done = laso("tag", f"--tagger={colours}", f"--images={photos}", env=western, encoding="utf-8")
    assert done.returncode == 0 and "猫.png,red," in done.stdout


HALF_WRITTEN = """
import sys
from laso_tf.tagging import outputs
outputs.write_table(sys.argv[1], ["a"], iter(lambda: print(flush=True) or sys.stdin.read(), ""))
"""


def test_a_second_command_on_one_output_is_refused_until_the_first_is_killed(colours, photos, tmp_path):
    output = tmp_path / "out" / "t.csv"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HALF_WRITTEN, output], **pipes) as writer:
        writer.stdout.readline()
        with pytest.raises(UserError, match="Another command is writing"):
            run(colours, photos, output=output, xmp=True)
        writer.kill()
    assert not output.exists() and not list(photos.glob("*.xmp"))
    run(colours, photos, output=output)
    assert os.listdir(output.parent) == ["t.csv"]
