import os

import pytest

from laso_tf.data.conversion import convert
from laso_tf.data.options import ReadOptions
from laso_tf.data.sources import read_examples
from laso_tf.errors import UserError
from tests.data.files import add_images, coco, encode, noise, write


def run(tmp_path, **options):
    said = []
    dataset = convert(str(tmp_path / "in"), str(tmp_path / "out"), ReadOptions(**options), say=said.append)
    return dataset, "\n".join(said)


@pytest.fixture
def with_bad_images(tmp_path):
    add_images(tmp_path / "in", "good.jpg")
    write(tmp_path / "in/cut.jpg", encode(noise("cut", (64, 64)))[:900])
    write(tmp_path / "in/empty.jpg", b"")
    write(tmp_path / "in/train.json", coco({"cut.jpg": [], "good.jpg": ["cat"], "gone.jpg": []}))
    write(tmp_path / "in/val.json", coco({"empty.jpg": ["dog"]}))
    return tmp_path


def test_images_and_labels_arrive_in_order(tmp_path):
    names = [f"{n}.jpg" for n in range(100, 0, -1)]
    add_images(tmp_path / "in", *names)
    write(tmp_path / "in/labels.json", coco({name: ["dog"] * (n % 2) for n, name in enumerate(names)}))
    dataset, said = run(tmp_path)
    split = dataset.split("train")
    assert [image.read() for image in split.images] == [encode(noise(name)) for name in names]
    assert split.labels.tolist() == [[0, 0], [0, 1]] * 50
    assert "as COCO JSON" in said
    assert "50 image(s) have no labels" in said
    assert "1 label(s) are on no image: 'cat'" in said


def test_a_reencoded_image_keeps_its_name(tmp_path):
    write(tmp_path / "in/cat/IMG_1.HEIC", encode(noise("a", (32, 32)), "HEIF"))
    (image,) = run(tmp_path)[0].split("train").images
    assert (image.name, image.read()[:4]) == ("IMG_1.HEIC", b"\x89PNG")


def test_a_name_that_is_not_utf_8_is_stored(tmp_path):
    write(tmp_path / "in" / os.fsdecode(b"caf\xe9.jpg"), encode(noise("a")))
    assert run(tmp_path)[0].split("train").ids == [r"caf\udce9.jpg"]


def test_every_bad_image_is_named_and_nothing_is_written(with_bad_images):
    with pytest.raises(UserError, match="--skip_bad_images") as raised:
        run(with_bad_images)
    for fault in ("gone.jpg: no such file", "cut.jpg: damaged or truncated", "empty.jpg: the file is empty"):
        assert fault in str(raised.value)
    assert not (with_bad_images / "out").exists()


def test_skipping_goes_on_and_lists_them(with_bad_images):
    dataset, said = run(with_bad_images, skip_bad_images=True)
    assert dataset.counts == {"train": 1}
    assert all(name in said for name in ("Skipped 3", "gone.jpg", "cut.jpg", "empty.jpg"))


def test_skipping_every_image_is_a_failure(tmp_path):
    write(tmp_path / "in/a.jpg", "not an image")
    with pytest.raises(UserError, match=r"a\.jpg"):
        run(tmp_path, skip_bad_images=True)
    assert not (tmp_path / "out").exists()


def test_a_dataset_inside_the_input_is_not_read_as_annotations(tmp_path):
    add_images(tmp_path, "cat/a.jpg")
    first, second = (convert(str(tmp_path), str(tmp_path / name), ReadOptions()) for name in ("one", "two"))
    assert first.fingerprint == second.fingerprint


def test_images_with_no_annotation_are_counted_by_convert_but_not_among_examples(tmp_path, capsys):
    add_images(tmp_path / "in", "a.jpg", "b.jpg")
    write(tmp_path / "in/labels.json", coco({"a.jpg": ["cat"]}))
    assert "Left out 1 image(s) that no annotation names: b.jpg." in run(tmp_path)[1]
    assert len(read_examples(str(tmp_path / "in"), ReadOptions())[1]) == 1
    assert "b.jpg" not in capsys.readouterr().err
