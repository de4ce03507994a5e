import json

import pytest

import laso_tf
from tests.tagging.photos import said, scores, tagged


def assert_scores(path, released, wanted, labels=None):
    for tags in laso_tf.tag(path, [released / "photos" / name for name in wanted]):
        old = wanted[tags.image.rsplit("/")[-1]]
        tolerance = 0.03 if "patch" in path.name else 1e-3  # Stored patches are rounded, and CPUs differ.
        assert [tags.scores[name] for name in labels or old] == pytest.approx(
            [old[name] for name in labels or old], abs=tolerance
        )


@pytest.mark.parametrize(
    "name", ["tagger", "bare_tagger", pytest.param("patch_tagger", marks=pytest.mark.real)]
)
def test_it_scores_the_same_when_opened_and_after_a_lesson_on_another_label(released, expected, name):
    path, wanted = released / name, expected["scores"][name]
    files = {file: file.read_bytes() for file in path.iterdir()}
    assert_scores(path, released, wanted)
    assert {file: file.read_bytes() for file in path.iterdir()} == files
    ids = laso_tf.load(path).ids
    tagger = laso_tf.teach({"new": sorted((released / "photos").iterdir())[10:13]}, output=path)
    assert tagger.ids[:-1] == ids and not list(path.glob("*.npz"))
    assert_scores(path, released, wanted, tagger.labels[:2][: len(ids)])
    assert json.loads((path / "tagger.json").read_text())["format_version"] == 2


def test_no_answer_and_no_own_threshold_is_lost(released, expected):
    path = released / "tagger"
    for _ in range(2):
        for label, answers in expected["answers"].items():
            assert {name: answer for name, (answer, _) in said(path, label).items()} == answers
        assert [each.label.threshold for each in laso_tf.load(path).learned] == [0.777, None, None, None]
        assert tagged(path, released / "photos", "unsaved label")[:1] == ["validation-00000.png"]
        laso_tf.teach(unlabelled=released / "photos", output=path, names="ignore")
    assert laso_tf.load(path)["white cross"].quality.yeses == 5


def test_the_pages_answers_can_still_be_undone_and_old_labels_taught_more(released, expected):
    path, photos = released / "tagger", released / "photos"
    laso_tf.edit(path, undo=True)
    assert not said(path, "unsaved label")
    before = scores(path, photos, "red disc")
    laso_tf.teach({"red disc": {photos / "validation-00039.png": False}}, output=path)
    assert scores(path, photos, "red disc") != before
    assert scores(laso_tf.edit(path, undo=True), photos, "red disc") == before


def test_a_manifest_that_was_edited_by_hand_keeps_each_labels_answers(released, expected):
    path = released / "tagger"
    (path / "tagger.json").write_text((path / "tagger.json").read_text().replace("white cross", "plus"))
    assert laso_tf.load(path).labels == ["red disc", "cyan disc", "plus", "unsaved label"]
    assert {name: answer for name, (answer, _) in said(path, "plus").items()} == expected["answers"][
        "white cross"
    ]
