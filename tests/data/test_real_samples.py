import json
import os
import shutil

import pytest

from laso_tf.data.conversion import convert
from laso_tf.data.options import ReadOptions
from tests.data.files import Reading, add_images

pytestmark = pytest.mark.real


@pytest.mark.parametrize("images_inside", [False, True])
def test_every_tools_export_converts_with_no_flag(real_data, tmp_path, images_inside):
    samples = sorted(path.parent for path in real_data.glob("formats/*/expected.json"))
    assert samples
    for sample in samples:
        expected = json.loads((sample / "expected.json").read_text())
        files = {name if os.path.splitext(name)[1] else f"{name}.jpg": name for name in expected["images"]}
        work = tmp_path / sample.name
        source = shutil.copytree(sample, work / "source", copy_function=shutil.copyfile)
        source.chmod(0o755)
        images = source / "images" if images_inside else work / "images"
        add_images(images, *files)
        options = ReadOptions(images=None if images_inside else str(images))
        dataset = convert(str(source), str(work / "data"), options)
        found = {
            files[image.name]: sorted(
                name for name, value in zip(dataset.labels, row, strict=True) if value == 1
            )
            for split in map(dataset.split, dataset.counts)
            for image, row in zip(split.images, split.labels, strict=True)
        }
        assert {"labels": sorted(dataset.labels), "images": found} == expected, sample.name


@pytest.mark.parametrize(
    ("name", "labels", "counts"),
    [
        ("coco", 80, {"train": 8352, "validation": 3629}),
        ("celeba", 40, {"train": 2207, "validation": 329, "test": 642}),
    ],
)
def test_official_layouts(real_data, name, labels, counts):
    reading = Reading(real_data / name)
    assert (len(reading.labels), reading.missing) == (labels, [])
    assert {split: len(names) for split, names in reading.splits.items()} == counts
