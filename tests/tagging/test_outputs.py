"""Tables, opened by the tools that they are for.

FiftyOne and Label Studio's SDK are optional. They may be in another environment: name its Python in
`LASO_TEST_TOOLS_PYTHON`.
"""

import json
import os
import subprocess
import sys
import types

import pytest
from PIL import Image
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

from laso_tf.data import sources
from laso_tf.errors import UserError
from laso_tf.tagging import formats, outputs

LABELS = ["cat", "猫 & co"]
GIVEN = {"a.jpg": ["cat"], "none.jpg": [], "sub dir/50% #1 é+.jpg": ["猫 & co", "cat"]}

FIFTYONE = """
from fiftyone.utils.coco import COCODetectionDatasetImporter
with COCODetectionDatasetImporter(data_path=".", labels_path="tags.json", label_types="detections") as samples:
    result = {
        os.path.relpath(path, "photos"): [[d.label, d.confidence, d.bounding_box] for d in found.detections]
        for path, _, found in samples if found
    }
"""
LABEL_STUDIO = """
from label_studio_sdk.label_interface import LabelInterface
from label_studio_sdk.label_interface.objects import PredictionValue
interface = LabelInterface('''<View><Image name="image" value="$image"/>
<Choices name="choice" toName="image" choice="multiple"><Choice value="cat"/><Choice value="猫 &amp; co"/></Choices>
</View>''')
interface.validate()
tasks = json.load(open("tags.json", encoding="utf-8"))
result = {"faults": [], "has_data": [interface.validate_task({"data": task["data"]}) for task in tasks]}
for task in tasks:
    (prediction,) = task["predictions"]
    PredictionValue(**prediction)
    result["faults"] += interface.validate_prediction(prediction, return_errors=True)
tasks[0]["predictions"][0]["result"][0]["value"]["choices"] = ["dog"]
result["takes_any_label"] = interface.validate_prediction(tasks[0]["predictions"][0])
import urllib.parse
result["files"] = [urllib.parse.parse_qs(task["data"]["image"].partition("?")[2])["d"][0] for task in tasks]
"""


@pytest.fixture
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name in (formats.DOCUMENT_ROOT, "LOCAL_FILES_DOCUMENT_ROOT"):
        monkeypatch.delenv(name, raising=False)
    (tmp_path / "photos" / "sub dir").mkdir(parents=True)
    for name in GIVEN:
        Image.new("RGB", (40, 20)).save(tmp_path / "photos" / name)
    return tmp_path / "photos"


def tags(images):
    return [
        types.SimpleNamespace(
            error=None,
            unfamiliar=False,
            times=None,
            source=ref,
            image=ref.name,
            labels=given,
            scores={k: 0.75 if k in given else 0.25 for k in LABELS},
        )
        for ref, given in zip(sources.list_images(str(images)), GIVEN.values(), strict=True)
    ]


def in_tool(package, program, **settings):
    """The `result` of a program that needs an optional package."""
    python = os.environ.get("LASO_TEST_TOOLS_PYTHON", sys.executable)
    start = (
        f"import importlib.util, json, os\nif not importlib.util.find_spec({package!r}): raise SystemExit(77)"
    )
    script = f"{start}\n{program}\nprint(json.dumps(result))"
    done = subprocess.run([python, "-c", script], capture_output=True, text=True, env=os.environ | settings)
    if done.returncode == 77:
        pytest.skip(f"no {package}")
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout.splitlines()[-1])


def test_pycocotools_filters_and_scores_the_coco_file(folder):
    outputs.write_table("tags.json", LABELS, tags("photos"))
    coco = COCO("tags.json")
    cats = coco.getAnnIds(catIds=coco.getCatIds(catNms=["cat"]), areaRng=[799, 801], iscrowd=False)
    assert [coco.imgs[a["image_id"]]["file_name"] for a in coco.loadAnns(cats)] == [
        f"photos/{name}" for name, given in GIVEN.items() if "cat" in given
    ]
    assert coco.getCatIds(supNms=["animal"]) == []
    scoring = COCOeval(coco, coco.loadRes(coco.dataset["annotations"]), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    assert scoring.stats[0] == pytest.approx(1)


def test_fiftyone_imports_every_label(folder):
    """Its importer is used directly, which needs no database."""
    outputs.write_table("tags.json", LABELS, tags("photos"))
    found = in_tool("fiftyone", FIFTYONE, FIFTYONE_DO_NOT_TRACK="true", FIFTYONE_DISABLE_SERVICES="1")
    assert found == {name: [[k, 0.75, [0, 0, 1, 1]] for k in given] for name, given in GIVEN.items() if given}


def test_label_studio_accepts_the_tasks(folder):
    root = formats.document_root(str(folder), None)
    outputs.write_table("tags.json", LABELS, tags(folder), formats.choose("label_studio", None, root))
    found = in_tool("label_studio_sdk", LABEL_STUDIO)
    files = [f"photos/{name}" for name in GIVEN]
    assert found == {"faults": [], "has_data": [True] * 3, "takes_any_label": False, "files": files}


def first_address(images, root):
    format = formats.choose("label_studio", None, formats.document_root(str(images), root))
    outputs.write_table("tags.json", LABELS, tags(images), format)
    with open("tags.json", encoding="utf-8") as file:
        return json.load(file)[0]["data"]["image"].removeprefix("/data/local-files/?d=")


def test_label_studios_addresses_start_at_its_document_root(folder, tmp_path, monkeypatch, symlinks):
    assert first_address("photos", None) == first_address(folder, None) == "photos/a.jpg"
    assert first_address("photos", str(tmp_path.parent)) == f"{tmp_path.name}/photos/a.jpg"
    (tmp_path / "elsewhere").mkdir()
    (tmp_path / "elsewhere" / "link").symlink_to(tmp_path)
    assert first_address(folder, "elsewhere/link") == "photos/a.jpg"
    monkeypatch.chdir(tmp_path / "elsewhere")
    assert first_address(folder, None) == first_address("../photos", None) == "photos/a.jpg"
    monkeypatch.setenv(formats.DOCUMENT_ROOT, os.getcwd())
    with pytest.raises(UserError, match="not under Label Studio's document root"):
        first_address(folder, None)
