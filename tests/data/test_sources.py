import pytest

from laso_tf.data.conversion import convert
from laso_tf.data.options import ReadOptions
from laso_tf.data.sources import list_images, read_examples
from laso_tf.errors import UserError
from tests.data.files import add_images, write


def test_a_folder_lists_what_may_be_images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    kept = ["a/raw.NEF", "a/z.heic", "b.JPG", "clip.mp4", "no_extension"]
    add_images(
        tmp_path / "photos", *kept, ".DS_Store", "Thumbs.db", "._b.JPG", "b.xmp", "a/notes.txt", "LICENSE"
    )
    refs = list_images("photos")
    assert [ref.name for ref in refs] == [f"photos/{name}" for name in kept]
    assert [ref.path for ref in refs] == [str(tmp_path / "photos" / name) for name in kept]


@pytest.mark.parametrize(("name", "cause"), [("", "holds no images"), ("typo", "does not exist")])
def test_no_images_is_an_error(tmp_path, name, cause):
    with pytest.raises(UserError, match=cause):
        list_images(str(tmp_path / name))


@pytest.mark.parametrize(("absent", "rest"), [("negative", 0), ("unknown", -1)])
def test_a_source_and_its_dataset_give_the_same_examples(tmp_path, absent, rest):
    add_images(tmp_path / "in", "train/cat/a.jpg", "test/dog/a.jpg")
    dataset = convert(str(tmp_path / "in"), str(tmp_path / "out"), ReadOptions())
    for path in (str(tmp_path / "in"), dataset.path):
        labels, split = read_examples(path, ReadOptions(absent=absent))
        assert labels == ("cat", "dog")
        assert split.ids == ["train/a.jpg", "test/a.jpg"]
        assert split.labels.tolist() == [[1, rest], [rest, 1]]
        assert [ref.digest for ref in split.images] == [ref.digest for ref in list_images(dataset.path)]


def test_bad_examples_are_named_or_skipped(tmp_path, capsys):
    add_images(tmp_path, "cat/a.jpg")
    write(tmp_path / "cat/b.jpg", "broken")
    with pytest.raises(UserError, match=r"b\.jpg"):
        read_examples(str(tmp_path), ReadOptions())
    assert read_examples(str(tmp_path), ReadOptions(skip_bad_images=True))[1].ids == ["a.jpg"]
    assert "b.jpg" in capsys.readouterr().err


def test_annotations_may_name_the_images_of_a_dataset(tmp_path):
    add_images(tmp_path / "in", "a.jpg", "b.jpg")
    dataset = convert(str(tmp_path / "in"), str(tmp_path / "out"), ReadOptions())
    table = write(tmp_path / "labels.csv", "image,label\nb.jpg,cat\n")
    _, split = read_examples(str(table), ReadOptions(images=dataset.path))
    assert split.images == [list_images(dataset.path)[1]]
