import pytest

from laso_tf.errors import UserError
from tests.data.files import Reading, add_images, write

BOX = " 0.5 0.5 0.1 0.1\n"


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("data.yaml", "train: images\nval: images\nnames: [no, 007, unused]\n"),
        ("data.yaml", "path: C:\\my data\nnames:\n  1: '007'\n  0: no\n  2: unused\n"),
        ("labels/classes.txt", "no\r\n007\r\nunused\r\n\r\n"),
        ("obj.names", "no\n007\nunused"),
    ],
)
def test_names_in_each_form(folder, name, text):
    write(folder / name, text)
    write(folder / "README.txt", "3 images\n")
    write(folder / "labels/a.txt", f"0{BOX}1 0.1 0.1 0.2 0.2 0.3 1e-2\n")
    write(folder / "labels/b.txt", "")
    reading = Reading(folder)
    assert reading.labels == ["no", "007", "unused"]
    assert reading.present == {"a.jpg": {"no", "007"}, "b.jpg": set(), "c.jpg": set()}
    assert list(reading.splits) == ["train"]


@pytest.mark.parametrize(
    ("layout", "config"),
    [
        ("{kind}/{part}", "train: images/one\nval: /elsewhere/images/two\n"),
        ("{part}/{kind}", "train: ../one/images\nval: [../two/images]\n"),
        ("{kind}/{part}", "train: images/one\nvalidation: images/two\n"),
        ("{part}/cam1/{kind}", "train: one/cam1/images\nval: two/cam1/images\n"),
        ("{kind}/{part}/cam1", "train: one.txt\nval: two.txt\n"),
        ("{kind}/{part}", "train: one.txt\nval: two.txt\n"),
    ],
)
def test_the_config_gives_the_splits(tmp_path, layout, config):
    for number, part in enumerate(("one", "two")):
        image = layout.format(kind="images", part=part) + "/x.rf.1.jpg"
        add_images(tmp_path, image)
        write(tmp_path / f"{part}.txt", f"./{image}\n")
        write(tmp_path / layout.format(kind="labels", part=part) / "x.rf.1.txt", f"{number}{BOX}")
    reading = Reading(write(tmp_path / "data.yaml", config + "names: [cat, dog]\n"))
    assert list(reading.splits) == ["train", "validation"]
    assert [("/two/" in i.image.path, i.labels.tolist()) for i in reading.items] == [
        (False, [1, 0]),
        (True, [0, 1]),
    ]


def test_with_no_names_the_labels_are_numbers(folder):
    write(folder / "images/a.txt", f"3{BOX}")
    assert Reading(folder).present == {"a.jpg": {"3"}, "b.jpg": set(), "c.jpg": set()}


@pytest.mark.parametrize(
    ("row", "message"), [(f"5{BOX}", "class 5 has no name"), ("0 0.5", "not a class number")]
)
def test_a_bad_row_is_named(folder, row, message):
    write(folder / "classes.txt", "cat\n")
    write(folder / "labels/a.txt", f"0{BOX}{row}")
    with pytest.raises(UserError, match=rf"a\.txt, line 2: {message}"):
        Reading(folder)


def test_an_image_with_no_label_file_is_a_negative_unless_its_whole_split_has_none(tmp_path):
    add_images(
        tmp_path / "images", "train/a.jpg", "train/empty/b.jpg", "val/c.jpg", "val/d.jpg", "test/e.jpg"
    )
    add_images(tmp_path, "runs/plot.png")
    for name in ("train/a", "val/c"):
        write(tmp_path / f"labels/{name}.txt", f"0{BOX}")
    for config in ("", "train: images/train\nval: images/val\ntest: images/test\n"):
        write(tmp_path / "data.yaml", config + "names: [cat]\n")
        reading = Reading(tmp_path)
        assert reading.splits == {
            "train": ["a.jpg", "b.jpg"],
            "validation": ["c.jpg", "d.jpg"],
            "test": ["e.jpg"],
        }
        assert [item.labels[0] for item in reading.items] == [1, 0, 1, 0, -1]
        assert reading.unnamed == ["runs/plot.png"]


@pytest.mark.parametrize(
    ("data", "second"), [(None, "valid.txt"), ("train = x/train.txt\nvalid = x/test.txt", "test.txt")]
)
def test_darknets_lists_give_the_splits(folder, data, second):
    write(folder / "obj.names", "cat\n")
    write(folder / "train.txt", "data/images/a.jpg\n")
    write(folder / second, "data/images/b.jpg\r\ndata/images/c.jpg\r\n")
    for name in "ab":
        write(folder / f"images/{name}.txt", f"0{BOX}")
    if data:
        write(folder / "obj.data", data)
    assert Reading(folder).splits == {"train": ["a.jpg"], "validation": ["b.jpg", "c.jpg"]}


@pytest.mark.parametrize("images", [None, "datasets/pets", "datasets/pets/images"])
def test_a_yaml_apart_from_its_data(tmp_path, images):
    add_images(tmp_path / "datasets/pets/images", "one/a.jpg", "two/b.jpg")
    write(tmp_path / "datasets/pets/labels/one/a.txt", f"0{BOX}")
    write(tmp_path / "datasets/pets/labels/two/b.txt", f"1{BOX}")
    config = "path: ../datasets/pets\ntrain: images/one\nval: images/two\ntest:\nnames: [cat, dog]\n"
    reading = Reading(write(tmp_path / "yolov5/data/pets.yaml", config), images and tmp_path / images)
    assert reading.present == {"a.jpg": {"cat"}, "b.jpg": {"dog"}}
    assert reading.splits == {"train": ["a.jpg"], "validation": ["b.jpg"]}
