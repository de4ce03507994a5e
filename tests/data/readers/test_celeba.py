import pytest

from laso_tf.errors import UserError
from tests.data.files import Reading, add_images, write

TEXT = "202599\r\nBald Young \r\n1.jpg -1  1\r\n2.jpg  1 -1\r\n3.jpg -1 -1\r\n"
ROWS = "1.jpg,-1,1\n2.jpg,1,-1\n3.jpg,-1,-1\n"


@pytest.mark.parametrize(
    ("suffix", "attributes", "partition"),
    [
        ("txt", TEXT, "1.jpg 0\n2.jpg 1\n3.jpg 2\n"),
        *(
            ("csv", f"{first}Bald,Young\n{ROWS}", "image_id,partition\r\n1.jpg,0\r\n2.jpg,1\r\n3.jpg,2\r\n")
            for first in ("image_id,", ",", "")
        ),
    ],
)
def test_text_and_csv_with_their_partition(tmp_path, suffix, attributes, partition):
    add_images(
        tmp_path, *(f"Img/{kind}/{n}.jpg" for n in (1, 2, 3) for kind in ("img_align_celeba", "img_celeba"))
    )
    write(tmp_path / f"Anno/list_attr_celeba.{suffix}", attributes)
    write(tmp_path / f"Anno/identity_CelebA.{suffix}", "1.jpg 2880\n")
    write(tmp_path / f"Eval/list_eval_partition.{suffix}", partition)
    reading = Reading(tmp_path)
    assert [item.labels.tolist() for item in reading.items] == [[0, 1], [1, 0], [0, 0]]
    assert reading.labels == ["Bald", "Young"]
    assert reading.splits == {"train": ["1.jpg"], "validation": ["2.jpg"], "test": ["3.jpg"]}
    assert all("img_align_celeba" in item.image.path for item in reading.items)
    assert ("announces 202599 rows, and has 3" in reading.said) == (suffix == "txt")


def test_a_short_row_is_refused(tmp_path):
    add_images(tmp_path, "1.jpg", "2.jpg", "3.jpg")
    with pytest.raises(UserError, match="line 4: 2 cells"):
        Reading(write(tmp_path / "faces.txt", TEXT.replace("2.jpg  1", "2.jpg")))


def test_the_partition_may_lie_in_a_folder_beside_the_attributes(folder):
    attributes = write(folder / "Anno/list_attr_celeba.txt", "2\nBald Young\na.jpg 1 -1\nb.jpg -1 1\n")
    write(folder / "Eval/list_eval_partition.txt", "a.jpg 0\nb.jpg 2\n")
    assert Reading(attributes, folder / "images").splits == {"train": ["a.jpg"], "test": ["b.jpg"]}
