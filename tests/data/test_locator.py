import os
import unicodedata

import pytest

from laso_tf.errors import UserError
from tests.data.files import Reading, add_images, coco, write


def read_names(folder, *names, **options):
    source = write(folder / "labels.json", coco({name: ["cat"] for name in names}))
    return Reading(source, folder / "photos", **options)


def found(reading, folder):
    return [os.path.relpath(item.image.path, folder / "photos") for item in reading.items]


@pytest.mark.parametrize(
    "name",
    [
        "é 1.JPG",
        "é 1",
        "é 1.jpg",
        unicodedata.normalize("NFD", "é 1.JPG"),
        r"..\..\media\upload\4\é 1.JPG",
        r"C:\Users\me\é 1.JPG",
        "/elsewhere/é 1.JPG",
        "https://example.com/x/%C3%A9%201.JPG?size=large#top",
        "/data/local-files/?d=set/%C3%A9%201.JPG",
        "/data/upload/3/0a1b2c3d-é 1.JPG",
    ],
)
def test_any_spelling_finds_the_one_file_of_that_name(tmp_path, name):
    add_images(tmp_path / "photos", "deep/é 1.JPG", "other.jpg")
    assert found(read_names(tmp_path, name), tmp_path) == ["deep/é 1.JPG"]


def test_folders_and_case_tell_namesakes_apart(tmp_path):
    names = ["batch_1/a.jpg", "batch_2/a.jpg", "a.jpg", "x/batch_1/a.jpg", "100%25 #1?.jpg", "b.jpg", "b.png"]
    add_images(tmp_path / "photos", *names)
    reading = read_names(tmp_path, *names)
    assert found(reading, tmp_path) == names
    assert [item.filename for item in reading.items] == names


def test_an_ambiguous_name_is_not_guessed(tmp_path):
    add_images(tmp_path / "photos", "1/a.jpg", "2/a.jpg", "b.jpg", "b.png", "c.jpg")
    assert [line.split(";")[0] for line in read_names(tmp_path, "a.jpg", "b", "c").missing] == [
        "a.jpg: may be any of 1/a.jpg, 2/a.jpg",
        "b: may be any of b.jpg, b.png",
    ]


def test_a_missing_image_does_not_borrow_its_namesake(tmp_path):
    add_images(tmp_path / "photos", "batch_1/a.jpg", "b.jpg")
    reading = read_names(tmp_path, "batch_1/a.jpg", "batch_2/a.jpg", "x/b.jpg", "y/b.jpg")
    assert found(reading, tmp_path) == ["batch_1/a.jpg"]
    assert [line.split(":")[0] for line in reading.missing] == ["batch_2/a.jpg", "x/b.jpg", "y/b.jpg"]


def test_a_missing_image_does_not_borrow_from_another_split(tmp_path):
    add_images(tmp_path, "train/1.jpg", "val/2.jpg")
    write(tmp_path / "train.json", coco({"1.jpg": ["cat"]}))
    write(tmp_path / "val.json", coco({"1.jpg": ["dog"], "2.jpg": []}))
    reading = Reading(tmp_path)
    assert reading.splits == {"train": ["1.jpg"], "validation": ["2.jpg"]}
    assert len(reading.missing) == 1


def test_no_name_leads_outside_the_folder(tmp_path):
    add_images(tmp_path, "private.jpg", "photos/a.jpg")
    reading = read_names(tmp_path, "a.jpg", "../private.jpg", str(tmp_path / "private.jpg"))
    assert found(reading, tmp_path) == ["a.jpg"]
    assert len(reading.missing) == 2


def test_links_to_outside_take_a_flag(tmp_path):
    add_images(tmp_path, "store/a.jpg", "photos/b.jpg")
    (tmp_path / "photos/linked").symlink_to(tmp_path / "store")
    (tmp_path / "photos/loop").symlink_to(tmp_path)
    assert "--follow_links" in read_names(tmp_path, "a.jpg", "b.jpg").missing[0]
    assert found(read_names(tmp_path, "a.jpg", follow_links=True), tmp_path) == ["linked/a.jpg"]


def test_unnamed_images_are_left_out_and_counted(tmp_path):
    add_images(tmp_path / "photos", "a.jpg", "b.jpg", "._a.jpg", ".DS_Store", "Thumbs.db", "__MACOSX/a.jpg")
    reading = read_names(tmp_path, "a.jpg")
    assert found(reading, tmp_path) == ["a.jpg"]
    assert reading.unnamed == ["b.jpg"]


def test_a_wrong_image_folder_names_the_flag(tmp_path):
    add_images(tmp_path / "photos", "other.jpg")
    with pytest.raises(UserError, match=r"(?s)None of the images.*--images.*a\.jpg"):
        read_names(tmp_path, "a.jpg")


@pytest.mark.parametrize(
    ("name", "file"),
    [
        ("/data/upload/3/0a1b2c3d-my_photo_1.jpg", "my photo (1).jpg"),
        ("photos/caf\\udce9.jpg", "caf\udce9.jpg"),
        ("photos/a\\b.jpg", "a\\b.jpg"),
        ("photos/b.jpg", "b.jpg"),
        ("b", "b.jpg"),
    ],
)
def test_names_that_were_changed_on_the_way(tmp_path, name, file):
    add_images(tmp_path / "photos", "my photo (1).jpg", "caf\udce9.jpg", "a\\b.jpg", "b.jpg", "b.NEF")
    assert found(read_names(tmp_path, name), tmp_path) == [file]
