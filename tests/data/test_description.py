import pytest

from laso_tf.data.dataset import write_dataset
from laso_tf.data.description import as_text, describe, page_path, sheet_rows, write_page
from laso_tf.data.records import Record
from laso_tf.errors import UserError
from tests.data.files import encode, noise


def record(name, present, unknown=(), picture=None):
    return Record(encode(noise(picture or name)), name, name, 12, 16, present, unknown)


@pytest.fixture
def description(tmp_path):
    train = [record(f"{n}.jpg", [0, 1] if n < 3 else [0]) for n in range(12)]
    test = [record('"><script>.jpg', [2], unknown=[1], picture="0.jpg"), record("none.jpg", [])]
    labels = ["cat", "007", "<img src=x>", "unused"]
    return describe(write_dataset(str(tmp_path / "data"), labels, {"train": train, "test": test}))


def test_counts(description):
    assert description.split_table()[1] == [
        ["train", "12", "0", "0", "1.25"],
        ["test", "2", "1", "1", "0.50"],
    ]
    assert description.label_table()[1][:2] == [["cat", "12", "0", "0"], ["007", "3", "0", "1"]]
    assert description.pairs(5) == [("cat", "007", 3)]
    assert [names for _, names in description.findings()] == [
        ["<img src=x> (1)", "007 (3)"],
        ["unused"],
        ["<img src=x>"],
    ]


def test_duplicates_across_splits_are_reported(description):
    assert [group.rows for group in description.duplicates] == [[0, 12]]
    assert "1 of them in several splits and 1 with conflicting labels" in as_text(description)


def test_the_sheet_shows_small_labels(description):
    assert 12 in sheet_rows(description, 4)


def test_the_page_is_self_contained_and_keeps_names_as_text(description, tmp_path):
    write_page(description, str(tmp_path / "page.html"))
    page = (tmp_path / "page.html").read_text()
    assert page.count("<img") == page.count('<img src="data:image/jpeg;base64,') == 15
    assert "&lt;img src=x&gt;" in page
    assert "<script" not in page


def test_a_dataset_with_no_labels(tmp_path):
    description = describe(write_dataset(str(tmp_path), [], {"train": [record("a.jpg", [])]}))
    write_page(description, str(tmp_path / "page.html"))
    assert "1 images, 0 labels" in as_text(description)


def test_the_page_cannot_replace_a_data_file():
    with pytest.raises(UserError, match=r"\.html"):
        page_path("data", "data/dataset.json")


def test_the_page_replaces_only_an_earlier_one(description, tmp_path):
    page = tmp_path / "index.html"
    write_page(description, str(page))
    assert page_path("data", str(page)) == str(page)
    page.write_text("<title>My site</title>")
    with pytest.raises(UserError, match="is not a page that"):
        page_path("data", str(page))


def test_pairs_are_found_across_blocks_of_labels(tmp_path):
    rows = [
        record(f"{n}.jpg", labels) for n, labels in enumerate([[70, 199], [0, 70, 199], [0, 199], [70, 199]])
    ]
    description = describe(write_dataset(str(tmp_path), list(map(str, range(200))), {"train": rows}))
    assert description.pairs(2) == [("70", "199", 3), ("0", "199", 2)]
