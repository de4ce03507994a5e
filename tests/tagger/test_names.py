"""Tags from names, with the default weights, on a few real photos."""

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
    copies = shutil.copytree(photos, tmp_path / "photos")
    for line in [line for line in readme.splitlines() if line.startswith("laso ")][:3]:
        command, _, output = line.partition("#")[0].partition(">")
        result = laso(*command.split()[1:], cwd=tmp_path)
        assert result.returncode == 0, result.stderr
        if output:
            (tmp_path / output.strip()).write_text(result.stdout, encoding="utf-8")
    for kind in "dog", "train", "airplane":
        keyword = f">{kind.title()}<"
        found = [file.name for file in copies.glob("*.xmp") if keyword in file.read_text("utf-8")]
        assert len(found) >= KINDS[kind] / 2 and all(name.startswith(kind) for name in found)  # It is strict.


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
