import shutil
import sqlite3
import subprocess
import sys

import numpy as np
import pytest
from PIL import Image

import laso_tf
from laso_tf import ReadOptions, UserError
from laso_tf.engines import runtime
from laso_tf.tagger import folder, teaching
from tests.examples import command, laso
from tests.tagging.photos import all_of, first, said, scores, tagged


@pytest.mark.parametrize("with_unlabelled", [False, True])
def test_one_label_from_positive_examples_only(teach, album, with_unlabelled):
    tagger = teach(first(album, "blue"), name="defect_7", unlabelled=album if with_unlabelled else None)
    ranked = sorted(laso_tf.tag(tagger, album), key=lambda tags: -tags.scores["defect_7"])
    assert all("blue" in tags.image and tags.labels for tags in ranked[:6])
    assert not (with_unlabelled and any(tags.labels for tags in ranked if "grey" in tags.image))


def test_a_copied_tagger_learns_a_label_without_its_old_photos(tagger, photos, tmp_path):
    copy = shutil.copytree(tagger, tmp_path / "copy")
    for path in first(photos, "red"):
        path.unlink()
    (tmp_path / "more.csv").write_text(
        "image,labels\nblue0.png,blue\nblue1.png,blue\ngreen0.png,\nred5.png,\n"
    )
    laso_tf.teach(tmp_path / "more.csv", output=copy, reading=ReadOptions(str(photos)))
    updated = laso_tf.load(copy)
    assert updated.labels == ["=red;hot", "<b>green 猫", "blue"]
    assert updated.backbone.weights.startswith(str(copy))
    assert tagged(updated, photos, "blue") == all_of("blue")
    assert tagged(updated, photos, "=red;hot") == all_of("red")[3:]


def test_the_same_statements_give_the_same_tagger_in_any_order(teach, album, tmp_path):
    red = dict.fromkeys(first(album, "red"), True) | {album / "grey0.png": False}
    teach({"red": red, "blue": first(album, "blue")}, unlabelled=album)
    files, other = sorted(album.iterdir()), tmp_path / "other"
    teach({"blue": first(album, "blue")}, unlabelled=files[:25], output=other)
    for item in reversed(red.items()):
        teach({"red": dict([item])}, origin="picked", output=other)
    teach(unlabelled=files[20:], output=other)
    for label in "red", "blue":
        assert scores(other, album, label) == scores(tmp_path / "tagger", album, label)


def test_an_implied_no_never_outranks_a_word(teach, album, tmp_path):
    teach({"cup": first(album, "red", 4)})
    tagger = teach({"cup": [album / "red5.png"], "fork": first(album, "red")})
    assert tagger["cup"].fit.quality.positives == 5 and any(
        "Kept 3 earlier yes" in line for line in tagger.changes
    )
    assert said(tmp_path / "tagger", "fork")["red5.png"] == ("no", "implied")


def test_a_lesson_on_one_label_leaves_the_others_answers_and_own_threshold(teach, album, tmp_path):
    teach({"red": first(album, "red")}, unlabelled=sorted(album.iterdir())[:25])
    laso_tf.edit(tmp_path / "tagger", "red", threshold=0.83)
    before = said(tmp_path / "tagger", "red")
    teach({"blue": first(album, "blue")}, unlabelled=album)
    tagger = teach({"red": {album / "red4.png": True}})
    assert tagger["red"].threshold == 0.83 and before.items() < said(tmp_path / "tagger", "red").items()


def test_tags_follow_a_persons_word_and_scores_stay_the_models(teach, album):
    words = dict.fromkeys(first(album, "red", 5), True) | {
        album / "red5.png": False,
        album / "grey0.png": True,
    }
    teach({"red": words, "blue": first(album, "blue")}, unlabelled=album)
    tagger = laso_tf.edit(teach.output, "red", threshold=0.999999)
    assert tagged(tagger, album, "red") == ["grey0.png", *all_of("red")[:5]]
    tagger = laso_tf.edit(teach.output, "red", threshold=0)
    assert "red5.png" not in tagged(tagger, album, "red") and scores(tagger, album, "red")["red5.png"] > 0


def test_a_question_mark_withdraws_and_an_empty_list_says_none_of_these(teach, album, tmp_path):
    teach({"red": first(album, "red")})
    for table in "image,red\nred0.png,?\n", "image,labels\ngrey0.png,\n":
        (tmp_path / "table.csv").write_text(table)
        tagger = teach(tmp_path / "table.csv", reading=ReadOptions(str(album)))
    assert tagger.labels == ["red"]
    answers = {name: answer for name, (answer, _) in said(teach.output, "red").items()}
    assert answers == {"red1.png": "yes", "red2.png": "yes", "grey0.png": "no"}


def test_test_rows_are_left_for_scoring(teach, album, tmp_path):
    (tmp_path / "table.csv").write_text("image,split,labels\nred0.png,train,red\nred1.png,test,red\n")
    teach(tmp_path / "table.csv", reading=ReadOptions(str(album)))
    assert list(said(teach.output, "red")) == ["red0.png"]


def test_a_name_in_another_case_is_the_same_label(teach, album):
    teach({"bus": first(album, "red", 1)})
    tagger = teach([album / "red1.png"], name="Bus")
    assert tagger.labels == ["bus"] and tagger.changes[0].startswith("'bus': yes 1 → 2")


def test_a_repeated_lesson_changes_nothing(teach, album):
    for _ in range(2):
        tagger = teach({"red": first(album, "red"), "blue": first(album, "blue")}, unlabelled=album)
    assert tagger.changes == ["Nothing changed."]
    assert laso_tf.edit(teach.output, undo=True).labels == []


def test_more_unlabelled_images_join_the_earlier_ones_up_to_the_limit(teach, album, monkeypatch):
    files = sorted(album.iterdir())
    teach({"red": first(album, "red")}, unlabelled=files[:25])
    assert teach(unlabelled=files[22:30]).predictor.unlabelled == 30
    monkeypatch.setattr(teaching, "MAX_SAMPLE", 32)
    assert teach(unlabelled=files[30:]).predictor.unlabelled == 32
    assert laso_tf.edit(teach.output, undo=True).predictor.unlabelled == 30


def test_a_label_that_knows_nothing_tags_nothing(teach, album):
    teach({"denied": {album / "red0.png": False}}, name="unknown", unlabelled=album)
    assert not any(tags.labels for tags in laso_tf.tag(teach.output, album))
    assert "Nothing is known of 'unknown', 'denied'" in laso_tf.show(teach.output)


def test_images_unlike_all_that_it_has_seen_are_marked(teach, album):
    tagger = teach({"red": first(album, "red")}, unlabelled=album)
    stripes = np.tile(np.uint8([0, 0, 255, 255])[:, None, None], (6, 32, 3))
    marks = [tags.unfamiliar for tags in laso_tf.tag(tagger, [album / "red5.png", Image.fromarray(stripes)])]
    assert marks == [False, True]


def test_a_run_lends_its_backbone_and_its_images(album, trained_run):
    tagger = laso_tf.teach({"red": first(album, "red")}, run=trained_run.path, known_classifiers=False)
    assert (tagger.backbone.name, tagger.predictor.unlabelled) == ("tiny", 300)


def test_subtracted_images_stop_matching(teach, album):
    examples = {"red": first(album, "red") + first(album, "blue", 1)}
    plain, cleaned = (
        scores(teach(examples, unlabelled=album, subtract=others, output=None), album, "red")["blue5.png"]
        for others in (None, first(album, "blue", 5)[1:])
    )
    assert cleaned < plain / 2
    with pytest.raises(UserError, match="both an example and an image to subtract"):
        teach(examples, subtract=album)


def test_a_tagger_moves_to_another_backbone_with_every_statement(teach, photos, tmp_path, monkeypatch):
    monkeypatch.setenv("LASO_CACHE_DIR", str(tmp_path / "cache"))  # The shared one knows other copies.
    teach({"red": first(photos, "red"), "blue": first(photos, "blue")}, unlabelled=photos)
    before, old = said(teach.output, "red"), scores(teach.output, photos, "red")
    other = laso_tf.Backbone("tiny", laso_tf.load(teach.output).backbone.weights, 32)
    with pytest.raises(UserError, match="give its photos"):
        teach(backbone=other)
    (photos / "red0.png").rename(tmp_path / "away.png")
    moved = teach(backbone=other, unlabelled=photos)
    assert moved.backbone.image_size == 32 and said(teach.output, "red") == before
    assert (
        tagged(teach.output, photos, "red") == all_of("red")[1:]
        and "on 1 image(s) are kept" in moved.changes[-1]
    )
    (tmp_path / "away.png").rename(photos / "red0.png")
    assert scores(laso_tf.edit(teach.output, undo=True), photos, "red") == old


def test_images_in_memory_teach_and_are_tagged_as_their_files_without_the_disk(teach, album, monkeypatch):
    arrays = np.stack([np.asarray(Image.open(path)) for path in first(album, "red", 6)])
    tagger = teach(
        {"red": arrays[:3], "blue": [path.read_bytes() for path in first(album, "blue")]}, output=None
    )
    expected = [tags.scores for tags in laso_tf.tag(tagger, first(album, "red", 6)[3:])]
    monkeypatch.delattr(sqlite3, "connect")
    monkeypatch.delattr(runtime, "load")
    assert [tags.scores for tags in laso_tf.tag(tagger, arrays[3:])] == expected
    assert "red" in repr(tagger) and {"teach", "tag", "show", "edit"} <= set(dir(laso_tf))


def test_a_folder_of_examples_may_hold_a_video(teach, photos):
    (photos / "clip.mp4").write_bytes(b"\0\0\0\x18ftypmp42")
    assert (
        teach(photos, name="all")["all"].fit.quality.positives
        == teach({"all": photos})["all"].fit.quality.positives
        == 40
    )


def test_questions_leave_out_what_is_answered(teach, album):
    teach({"red": first(album, "red")}, unlabelled=album)
    asked = {image.name.rsplit("/")[-1] for image in laso_tf.ask(teach.output, album, 99)["red"]}
    assert len(asked) == 37 and "red0.png" not in asked


def test_refusals_name_the_cause_and_change_nothing(teach, album, tmp_path):
    for arguments, message in [
        ({}, "nothing to teach"),
        ({"examples": {"red": first(album, "red")}, "output": album}, "is not a tagger"),
        ({"examples": album}, "Give one --name"),
        ({"name": "?"}, "no name for a label"),
        ({"examples": {"red": {album / "red0.png": "maybe"}}}, "is no answer"),
        ({"examples": {"a\0b": first(album, "red")}}, "no name for a label"),
    ]:
        with pytest.raises(UserError, match=message):
            teach(**arguments)
    assert not folder.is_tagger(str(teach.output))


@pytest.mark.slow
def test_two_first_lessons_at_once_both_count(album, trained_run, teach):
    teach({"stored": album}, output=None)
    shared = [
        f"--run={trained_run.path}",
        f"--unlabelled={album}",
        f"--output={teach.output}",
        "--names=ignore",
    ]
    lessons = [
        subprocess.Popen(command("teach", f"--name={colour}", f"--examples={album}/{colour}0.png", *shared))
        for colour in ("red", "green", "blue")
    ]
    while any(lesson.poll() is None for lesson in lessons):
        assert not folder.is_tagger(str(teach.output)) or laso_tf.load(teach.output).labels
    assert [lesson.returncode for lesson in lessons] == [0, 0, 0]
    assert sorted(laso_tf.load(teach.output).labels) == ["blue", "green", "red"]


@pytest.mark.slow
def test_importing_the_package_loads_nothing():
    code = "import sys, laso_tf; print('numpy' in sys.modules); laso_tf.teach; print('tensorflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "False"]


@pytest.mark.slow
def test_the_commands(tagger, album, tmp_path):
    copy = shutil.copytree(tagger, tmp_path / "copy")
    (tmp_path / "few.csv").write_text("image,labels\nblue0.png,blue\n")
    taught = laso("teach", f"--examples={tmp_path}/few.csv", f"--images={album}", f"--output={copy}")
    assert "3 labels from 7 examples and 40 unlabelled" in taught.stdout and "Added 'blue'" in taught.stdout
    assert "'blue' → 'navy'" in laso("edit", f"--tagger={copy}", "--label=blue", "--rename=navy").stdout
    assert "blue0.png" in laso("show", f"--tagger={copy}", "--label=navy").stdout
    printed = laso("tag", f"--tagger={copy}", f"--images={album}/blue4.png")
    assert printed.stdout.splitlines()[1].startswith(f"{album}/blue4.png,navy,")
    refused = laso("tag", f"--tagger={album}", f"--images={album}")
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1) and "is not a tagger" in refused.stderr
