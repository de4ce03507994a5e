import pytest

from laso_tf.errors import UserError
from tests.data.files import Reading, write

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
