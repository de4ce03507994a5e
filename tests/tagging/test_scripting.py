"""What scripts rely on: a row for every input, JSON, lists of files, and flags that lose nothing."""

import csv
import json
import pathlib
import shutil
import stat

import numpy as np
import pyarrow.parquet
import pytest
from PIL import Image

import laso_tf
from laso_tf import ReadOptions, UserError
from laso_tf.data import sources
from laso_tf.embeddings.store import FeatureStore
from laso_tf.tagging.job import Job, Request
from tests import standin
from tests.examples import laso


@pytest.fixture(scope="module")
def named(scenes, tmp_path_factory):
    path = tmp_path_factory.mktemp("named") / "tagger"
    return laso_tf.teach(name=["red", "blue"], unlabelled=scenes, backbone=standin.NAME, output=path).path


@pytest.fixture
def mixed(scenes, tmp_path):
    """A familiar image, a broken file and an unfamiliar image."""
    (folder := tmp_path / "mixed").mkdir()
    shutil.copy(standin.showing(scenes, "red")[0], folder / "a.png")
    (folder / "b.jpg").touch()
    Image.new("RGB", (24, 24), "green").save(folder / "c.png")
    return folder


def run(tagger, images, **options):
    options = {
        name: str(value) if isinstance(value, pathlib.Path) else value for name, value in options.items()
    }
    return Job(Request(tagger, str(images), **options), FeatureStore()).run()


def test_every_table_has_a_row_for_every_input(named, mixed, tmp_path):
    for name in "t.csv", "t.jsonl", "t.json", "t.parquet", "t.parquet":
        run(named, mixed, output=tmp_path / name)
    rows = [json.loads(line) for line in (tmp_path / "t.jsonl").read_text().splitlines()]
    assert rows == pyarrow.parquet.read_table(tmp_path / "t.parquet").to_pylist()
    assert [(row["unfamiliar"], row["error"]) for row in rows] == [
        (False, None),
        (False, "the file is empty"),
        (True, None),
    ]
    assert rows[1]["scores"] == {"red": None, "blue": None} and "red" in rows[0]["labels"]
    columns = laso_tf.BatchTagger(named)([row["image"] for row in rows])
    assert [dict(zip(columns, values, strict=True)) for values in zip(*columns.values(), strict=True)] == rows
    with open(tmp_path / "t.csv", newline="") as file:
        cells = [(row["score:red"], row["unfamiliar"], row["error"]) for row in csv.DictReader(file)]
    assert cells[1] == ("", "false", "the file is empty") and cells[2][1:] == ("true", "")
    coco = json.loads((tmp_path / "t.json").read_text())
    assert [image["unfamiliar"] for image in coco["images"]] == [False, True] and len(coco["errors"]) == 1
    for name in "t.csv", "t.jsonl", "t.json":
        labels, split = sources.read_examples(str(tmp_path / name), ReadOptions(str(mixed)))
        assert set(labels) <= {"red", "blue"} and len(split) == 2


def test_another_programs_parquet_file_is_not_replaced(named, mixed, tmp_path):
    pyarrow.parquet.write_table(pyarrow.table({"mine": [1]}), tmp_path / "t.parquet")
    with pytest.raises(UserError, match="not an earlier result"):
        run(named, mixed, output=tmp_path / "t.parquet")


def test_strict_stops_at_an_unreadable_file_and_writes_nothing(named, mixed, tmp_path):
    with pytest.raises(UserError, match=r"b\.jpg: the file is empty"):
        run(named, mixed, output=tmp_path / "t.csv", strict=True)
    assert not (tmp_path / "t.csv").exists()


def test_an_unreadable_photo_keeps_its_keywords(named, mixed):
    run(named, mixed, xmp=True)
    before = (mixed / "a.png.xmp").read_bytes()
    (mixed / "a.png").write_bytes(b"")
    run(named, mixed, xmp=True)
    assert b"red" in before and (mixed / "a.png.xmp").read_bytes() == before


@pytest.mark.parametrize("form", ["{}\n", '"{}"\r\n', " {} \n\n", "{}\0"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig"])
def test_a_list_of_files_is_tagged_in_its_order(named, mixed, tmp_path, monkeypatch, form, encoding):
    monkeypatch.chdir(tmp_path)
    listed = ["mixed/c.png", "mixed/gone é.png", "mixed/a.png"]
    lines = "".join(map(form.format, ["mixed", *listed, "mixed/a.png.xmp"]))
    pathlib.Path("list.txt").write_text(lines, encoding, newline="")
    assert [(tags.image, bool(tags.error)) for tags in laso_tf.tag(named, "list.txt")] == [
        (name, "gone" in name) for name in listed
    ]


def test_truth_ignores_case_takes_reading_flags_and_gives_json(named, scenes, tmp_path):
    rows = [f"{file.name},{'+'.join(file.stem.upper().split('_')[1:])}" for file in scenes.iterdir()]
    (tmp_path / "truth.csv").write_text("\n".join(["image,labels", *rows]))
    (tmp_path / "list.txt").write_text("\n".join(map(str, scenes.iterdir())))
    reading = ReadOptions(label_separator="+")
    figures = json.loads(
        run(named, tmp_path / "list.txt", truth=tmp_path / "truth.csv", reading=reading, json=True)
    )
    red = figures["truth"]["labels"][0]
    assert (figures["images"], red["name"], red["true"]) == (60, "red", len(standin.showing(scenes, "red")))
    assert red["tagged"] == figures["labels"]["red"] and red["f1"]["interval"][0] < red["f1"]["value"] > 0.9


@pytest.mark.posix
def test_a_gallery_of_private_photos_is_private(named, mixed, tmp_path):
    (mixed / "a.png").chmod(0o600)
    run(named, mixed, gallery=tmp_path / "g.html")
    assert not (tmp_path / "g.html").stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO)


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["teach", "--examples=a", "--examples=b", "--output=t"], "--examples is given more than once"),
        (
            ["teach", "--unlabelled", "a", "--unlabelled", "b", "--output=t"],
            "--unlabelled is given more than once",
        ),
        (["tag", "--tagger=t", "--images=a", "--images=b"], "--images is given more than once"),
        (
            ["tag", "--tagger=t", "--images=a", "--output=a.csv", "--output=b.csv"],
            "--output is given more than",
        ),
        (["edit", "--tagger=t", "--label=a", "--label=b", "--remove"], "--label is given more than once"),
        (["teach", "--name=a", "--output=-"], "cannot be printed"),
    ],
)
def test_flags_that_would_lose_something_are_refused(words, message, tmp_path):
    done = laso(*words, cwd=tmp_path)
    assert done.returncode == 2 and message in done.stderr and not list(tmp_path.iterdir())


@pytest.mark.slow
def test_teach_and_tag_and_what_scripts_do_next(scenes, tmp_path):
    def run_command(line, **options):
        done = laso(*line.split(), cwd=tmp_path, **options)
        assert done.returncode == 0, done.stderr
        return done

    shutil.copytree(scenes, tmp_path / "photos")
    run_command(f"teach --name=red --name=blue --unlabelled=photos --output=tagger --backbone={standin.NAME}")
    run_command("tag --tagger=tagger --images=photos --output=tags.csv")
    with open(tmp_path / "tags.csv", newline="") as file:
        assert (
            np.mean([("red" in row["labels"]) == ("red" in row["image"]) for row in csv.DictReader(file)])
            > 0.95
        )

    listed = "\n".join(f"photos/{file.name}" for file in standin.showing(scenes, "red"))
    printed = run_command("tag --tagger=tagger --images=- --output=- --format=jsonl", input=listed).stdout
    assert [json.loads(line)["image"] for line in printed.splitlines()] == listed.split()
    assert "one label, commas and all" in run_command("teach --name=a,b --output=tagger").stderr
    run_command("edit --tagger=tagger --undo")
    assert [
        each["name"] for each in json.loads(run_command("show --tagger=tagger --json").stdout)["labels"]
    ] == ["red", "blue"]
    run_command("edit --tagger=tagger --redo")
    assert (
        json.loads(run_command("show --tagger=tagger --json --label=a,b").stdout)["labels"][0]["annotations"]
        == []
    )
    run_command(f"embed --images=photos --output=e.npz --backbone={standin.NAME}")
    with np.load(tmp_path / "e.npz") as arrays:
        np.testing.assert_array_equal(arrays["vectors"], laso_tf.embed(scenes, backbone=standin.NAME))
        assert arrays["names"][0] == f"photos/{min(scenes.iterdir()).name}"
