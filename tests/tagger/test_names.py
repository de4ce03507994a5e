"""Tags from names, with the default weights, on a few real photos."""

import csv
import json
import pathlib
import shutil
import subprocess
import sys

import pytest

import laso_tf
from tests.examples import laso

pytestmark = [pytest.mark.real, pytest.mark.slow]
KINDS = {"dog": 4, "surfboard": 4, "train": 8, "airplane": 8}


@pytest.fixture(scope="module")
def photos(real_data, tmp_path_factory):
    """COCO training images that hold one of the kinds and little else, named after it."""
    content = json.loads((real_data / "coco/annotations/instances_train2014.json").read_text())
    names = {category["id"]: category["name"] for category in content["categories"]}
    shown, folder = {}, tmp_path_factory.mktemp("real") / "photos"
    for annotation in content["annotations"]:
        shown.setdefault(annotation["image_id"], set()).add(names[annotation["category_id"]])
    folder.mkdir()
    for kind, count in KINDS.items():
        files = [
            i["file_name"] for i in content["images"] if shown.get(i["id"], set()) - {"person"} == {kind}
        ]
        for number, file in enumerate(sorted(files)[:count]):
            shutil.copyfile(real_data / "coco/train2014" / file, folder / f"{kind}{number}.jpg")
    return folder


def assert_finds(found, kind):
    right = sum(name.startswith(kind) for name in found)
    assert right >= max(KINDS[kind] - 1, len(found) - 2), found


def test_the_readmes_first_commands(photos, tmp_path):
    readme = (pathlib.Path(__file__).parents[2] / "README.md").read_text()
    (tmp_path / "photos").symlink_to(photos)
    for line in [line for line in readme.splitlines() if line.startswith("laso ")][:2]:
        result = laso(*line.split()[1:], cwd=tmp_path)
        assert result.returncode == 0, result.stderr
    with open(tmp_path / "tags.csv", encoding="utf-8-sig") as file:
        rows = list(csv.DictReader(file))
    for kind in "dog", "surfboard":
        assert_finds([pathlib.Path(row["image"]).name for row in rows if kind in row["labels"]], kind)


def test_other_languages_and_descriptions_need_no_unlabelled_images(photos):
    tagger = laso_tf.teach(name={"飞机": "", "기차": "", "x17": "a dog"})
    for label, kind in zip(tagger.labels, ["airplane", "train", "dog"], strict=True):
        ranked = sorted(laso_tf.tag(tagger, photos), key=lambda tags: -tags.scores[label])
        assert_finds([pathlib.Path(tags.image).name for tags in ranked[: KINDS[kind] - 1]], kind)


def test_the_benchmark_runs(real_data):
    script = pathlib.Path(__file__).parents[2] / "benchmarks" / "tags.py"
    options = ["--quick", "--develop", "--images=24", "--collections=coffee", "--rows=examples"]
    printed = subprocess.check_output([sys.executable, script, real_data, *options], text=True)
    assert "| coffee " in printed and "logistic regression" in printed
