import pytest

from laso_tf.errors import UserError
from tests.data.files import Reading, add_images, coco, write


def test_ids_of_any_kind_give_dense_labels(folder):
    content = {
        "categories": [{"id": id_, "name": name} for id_, name in ((90, "007"), (0, "parent"), (13, "猫"))],
        "images": [{"id": "x", "file_name": "a.jpg"}, {"id": 2**70, "file_name": "b.jpg"}],
        "annotations": [
            {"id": 1, "image_id": "x", "category_id": 90, "segmentation": [[1, 2, 3, 4]]},
            {"id": 1, "image_id": "x", "category_id": "13"},
            {"image_id": "x", "category_id": 13.0},
        ],
    }
    reading = Reading(write(folder / "any.json", content))
    assert reading.labels == ["parent", "猫", "007"]
    assert reading.present == {"a.jpg": {"007", "猫"}, "b.jpg": set()}
    assert [item.id for item in reading.items] == ["x", str(2**70)]


def test_lvis_leaves_unlisted_labels_unknown(folder):
    content = coco({"a.jpg": ["cat"]}, ("cat", "dog", "ski"))
    content["images"] = [{"id": 1, "coco_url": "http://example.com/val2017/a.jpg", "neg_category_ids": [2]}]
    reading = Reading(write(folder / "lvis_v1_val.json", content))
    assert reading.items[0].labels.tolist() == [1, 0, -1]
    assert reading.splits == {"validation": ["a.jpg"]}


@pytest.fixture
def release(tmp_path):
    for name in ("train2017", "val2017"):
        add_images(tmp_path, f"{name}/{name}.jpg")
        write(tmp_path / f"annotations/instances_{name}.json", coco({f"{name}.jpg": ["cat"]}))
        write(tmp_path / f"annotations/person_keypoints_{name}.json", coco({f"{name}.jpg": ["dog"]}))
    return tmp_path


def test_the_official_layout_uses_only_instances(release):
    reading = Reading(release)
    assert reading.splits == {"train": ["train2017.jpg"], "validation": ["val2017.jpg"]}
    assert reading.present["val2017.jpg"] == {"cat"}


def test_two_releases_are_not_mixed(release):
    write(release / "annotations/instances_val2014.json", coco({"train2017.jpg": []}))
    with pytest.raises(UserError, match="2014 and 2017"):
        Reading(release)
    assert len(Reading(release / "annotations/instances_*2017.json", release).splits) == 2


def test_a_folder_per_split_with_categories_numbered_apart(tmp_path):
    add_images(tmp_path, "train/1.jpg", "valid/1.jpg")
    write(tmp_path / "train/_annotations.coco.json", coco({"1.jpg": ["cat"]}))
    write(tmp_path / "valid/_annotations.coco.json", coco({"1.jpg": ["dog"]}, ("dog", "cat")))
    items = Reading(tmp_path).items
    assert [(item.image.path.split("/")[-2], item.labels.tolist()) for item in items] == [
        ("train", [1, 0]),
        ("valid", [0, 1]),
    ]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"annotations": [{"image_id": 1, "category_id": 9}]}, "category ids 9"),
        ({"annotations": [{"image_id": 9, "category_id": 1}]}, "no annotation's `image_id`"),
        ({"annotations": [{"image_id": 1}]}, "no 'category_id'"),
        ({"annotations": [None]}, "not COCO JSON"),
        ({"images": [{"id": 1}]}, "no `file_name`"),
        ({"images": [{"id": 1, "file_name": "a.jpg"}, {"id": 1, "file_name": "b.jpg"}]}, "two images"),
        ({"categories": [{"id": 1, "name": None}]}, "null where a name"),
        ({"images": 3}, "not COCO JSON"),
    ],
)
def test_faults_are_named(folder, change, message):
    with pytest.raises(UserError, match=rf"labels\.json.*{message}"):
        Reading(write(folder / "labels.json", coco({"a.jpg": ["cat"]}) | change))
