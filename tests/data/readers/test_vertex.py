import json

import pytest

from laso_tf.errors import UserError
from tests.data.files import Reading, write

USE = "aiplatform.googleapis.com/ml_use"
CAT, DOG = {"displayName": "cat"}, {"displayName": "dog"}


def lines(first, second):
    items = [
        {"imageGcsUri": "gs://b/a.jpg", **first},
        {"imageGcsUri": "gs://b/b.jpg", **second, "dataItemResourceLabels": {USE: "test"}},
    ]
    return "\n".join(map(json.dumps, items))


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("l.csv", "gs://b/a.jpg,cat,dog\ntest,gs://b/b.jpg,dog\n"),
        ("l.csv", "UNASSIGNED,gs://b/a.jpg,cat,dog\nTEST,gs://b/b.jpg,dog\n"),
        ("l.csv", "\ufeffsep=;\r\n;gs://b/a.jpg;cat;dog\r\nTEST;gs://b/b.jpg;dog;\r\n"),
        (
            "l.csv",
            "TRAIN,gs://b/a.jpg,cat,0.1,0.1,,,0.3,0.3,,\ngs://b/a.jpg,dog,0,0,1,0,1,1,0,1\nTEST,gs://b/b.jpg,dog,0,0,,,1,1,,",
        ),
        ("l.jsonl", lines({"classificationAnnotations": [CAT, DOG]}, {"classificationAnnotation": DOG})),
        ("l.jsonl", lines({"boundingBoxAnnotations": [CAT, DOG]}, {"boundingBoxAnnotations": [DOG, DOG]})),
    ],
    ids=range(6),
)
def test_each_form(folder, name, text):
    write(folder / name, text)
    reading = Reading(folder)
    assert reading.present == {"a.jpg": {"cat", "dog"}, "b.jpg": {"dog"}}
    assert reading.splits == {"train": ["a.jpg"], "test": ["b.jpg"]}


def test_a_row_with_no_label_is_unlabelled_except_among_boxes(folder):
    assert Reading(write(folder / "l.csv", "gs://b/a.jpg,cat\ngs://b/b.jpg\n")).unknown["b.jpg"] == {"cat"}
    boxes = "gs://b/a.jpg,cat,0,0,,,1,1,,\ngs://b/b.jpg,,,,,,,,,\n"
    assert Reading(write(folder / "l.csv", boxes)).unknown["b.jpg"] == set()


def test_a_bad_row_is_named(folder):
    with pytest.raises(UserError, match="line 2"):
        Reading(write(folder / "l.csv", "gs://b/a.jpg,cat\ntset,gs://b/b.jpg,cat\n"))
