import json

import pytest

from laso_tf.errors import UserError
from tests.data.files import Reading, add_images, write

LINES = """{"image": "images/a.jpg", "labels": ["cat; big"], "scores": {"dog": 0.1, "cat; big": 0.9}}

{"image": "images/b.jpg", "labels": [], "scores": {"dog": 0.1, "cat; big": 0.2}}
"""


def test_json_lines_keep_every_scored_label(folder):
    reading = Reading(write(folder / "tags.jsonl", LINES))
    assert reading.labels == ["dog", "cat; big"]
    assert [item.labels.tolist() for item in reading.items] == [[0, 1], [0, 0]]


def test_label_studios_minimal_export(folder):
    tasks = [
        {"image": "a.jpg", "choice": {"choices": ["cat", "dog"]}},
        {"image": "b.jpg", "choice": "dog"},
        {"image": "c.jpg", "label": [{"x": 1, "rectanglelabels": ["cat"]}]},
    ]
    reading = Reading(write(folder / "min.json", tasks))
    assert reading.present == {"a.jpg": {"cat", "dog"}, "b.jpg": {"dog"}, "c.jpg": {"cat"}}


@pytest.mark.parametrize("line", ['{"image": "c.jpg", "lab', '{"labels": []}', "[]"])
def test_a_bad_line_is_named(folder, line):
    with pytest.raises(UserError, match="line 4"):
        Reading(write(folder / "tags.jsonl", LINES + line))


def lines(folder, *items, **options):
    return Reading(write(folder / "metadata.jsonl", "\n".join(map(json.dumps, items))), **options)


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ({"objects": {"bbox": [[1, 1, 2, 2]] * 2, "categories": [0, 0]}}, {"objects": {"category": [0, 1]}}),
        ({"objects": [{"id": 7, "category": 0}]}, {"objects": [{"label": "0"}, {"label": "1"}]}),
        ({"labels": [1, 0]}, {"labels": [1.0, 1.0]}),
        ({"labels": "1 0"}, {"labels": "[1, 1]"}),
        ({"labels": [True, False]}, {"labels": [True, True]}),
        ({"labels": {"0": True, "1": False}}, {"labels": {"0": 1, "1": 1}}),
        ({"id": 0, "0": "Yes", "1": "No"}, {"id": 1, "0": "Yes", "1": "Yes"}),
    ],
)
def test_objects_vectors_and_answers(folder, first, second):
    reading = lines(folder, {"file_name": "a.jpg", **first}, {"file_name": "b.jpg", **second})
    assert (reading.labels, [item.labels.tolist() for item in reading.items]) == (
        ["0", "1"],
        [[1, 0], [1, 1]],
    )


def test_a_hugging_face_folder_has_a_file_for_each_split(tmp_path):
    for split, label in (("train", "cat"), ("test", "dog")):
        add_images(tmp_path / split, "0.jpg")
        write(tmp_path / split / "metadata.jsonl", {"file_name": "0.jpg", "animal": label, "text": "a pet"})
    reading = Reading(tmp_path, label_columns=("animal",))
    assert list(reading.splits) == ["train", "test"]
    assert [item.labels.tolist() for item in reading.items] == [[1, 0], [0, 1]]


def test_a_confidence_of_0_is_a_no(folder):
    rows = [{"image": "a.jpg", "label": name, "confidence": c} for name, c in (("cat", 0.9), ("dog", 0))]
    assert lines(folder, *rows).items[0].labels.tolist() == [1, 0]
