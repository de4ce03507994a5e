import shutil

import pytest

from laso_tf.errors import UserError
from tests.data.files import Reading, add_images


def test_a_copy_in_several_folders_is_one_image(tmp_path):
    add_images(tmp_path, "cat/1.jpg", "dog/1.jpg", "cat/2024/both.JPG", "cat/._1.jpg", "dog/clip.mp4")
    shutil.copy(tmp_path / "cat/2024/both.JPG", tmp_path / "dog/copy.jpg")
    reading = Reading(tmp_path)
    assert reading.present == {"cat/1.jpg": {"cat"}, "both.JPG": {"cat", "dog"}, "dog/1.jpg": {"dog"}}
    assert not any(reading.unknown.values())
    assert "dog/clip.mp4" in reading.said
    assert Reading(tmp_path, absent="unknown").unknown["cat/1.jpg"] == {"dog"}


def test_splits_inside_an_unpacked_archive(tmp_path):
    add_images(tmp_path / "pets", "train/cat/a.jpg", "train/train/b.jpg", "valid/cat/c.jpg", "test/d.jpg")
    reading = Reading(tmp_path)
    assert reading.splits == {"train": ["a.jpg", "b.jpg"], "validation": ["c.jpg"], "test": ["d.jpg"]}
    assert reading.unknown["d.jpg"] == {"cat", "train"}


def test_a_train_beside_a_bus_is_a_label(tmp_path):
    add_images(tmp_path, "train/a.jpg", "bus/b.jpg")
    assert Reading(tmp_path).present == {"b.jpg": {"bus"}, "a.jpg": {"train"}}


def test_splits_beside_other_folders_are_not_guessed(tmp_path):
    add_images(tmp_path, "train/cat/a.jpg", "test/cat/b.jpg", "extra/c.jpg")
    with pytest.raises(UserError, match="extra"):
        Reading(tmp_path)


@pytest.mark.parametrize(
    ("name", "format"), [("a.jpg", None), ("images/a.jpg", None), ("May/a.jpg", "images")]
)
def test_a_plain_folder_has_no_labels(tmp_path, name, format):
    add_images(tmp_path, name)
    reading = Reading(tmp_path, format=format)
    assert (reading.labels, reading.splits) == ([], {"train": ["a.jpg"]})


def test_a_raw_file_counts_unless_it_has_a_developed_twin(tmp_path):
    add_images(tmp_path, "cat/a.NEF", "cat/a.jpg", "dog/b.dng")
    assert Reading(tmp_path).present == {"a.jpg": {"cat"}, "b.dng": {"dog"}}
