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
    assert reading.present == {"a.jpg": {"no", "007"}, "b.jpg": set()}
    assert list(reading.splits) == ["train"]


@pytest.mark.parametrize(
    ("layout", "config"),
    [
        ("{kind}/{part}", "train: images/one\nval: /elsewhere/images/two\n"),
        ("{part}/{kind}", "train: ../one/images\nval: [../two/images]\n"),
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
    assert Reading(folder).present == {"a.jpg": {"3"}}


@pytest.mark.parametrize(
    ("row", "message"), [(f"5{BOX}", "class 5 has no name"), ("0 0.5", "not a class number")]
)
def test_a_bad_row_is_named(folder, row, message):
    write(folder / "classes.txt", "cat\n")
    write(folder / "labels/a.txt", f"0{BOX}{row}")
    with pytest.raises(UserError, match=rf"a\.txt, line 2: {message}"):
        Reading(folder)
