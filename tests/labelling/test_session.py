import concurrent.futures
import shutil

import numpy as np
import pytest

import laso_tf
from laso_tf.backbones.store import FeatureStore
from laso_tf.data import sources
from laso_tf.data.options import ReadOptions
from laso_tf.errors import UserError
from laso_tf.labelling.workspace import Request, Workspace
from laso_tf.tagging import folder

ANSWERS = {0: "yes", 1: "yes", 2: "yes", 3: "no", 4: "no", 5: "skip"}


def taught(path, label="ring"):
    """The tagger's answers by the images' numbers."""
    examples = folder.load(path).examples
    column = examples.values[:, examples.labels.index(label)]
    return {int(name[-9:-4]): int(v) for name, v in zip(examples.images, column, strict=True) if v >= 0}


def test_repeats_and_second_tabs_count_once(visit):
    page = visit()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda action: page.answer(action, {0: "yes"}), "aabb"))
    page.answer("late skip", {0: "skip"})
    assert page.counts() == (1, 0, 0)
    page.answer("correction", {0: "no"})
    page.answer("a", {0: "yes"})
    assert page.counts() == (0, 1, 0)
    for _ in range(2):
        page.post("undo", action="correction")
    assert page.counts() == (1, 0, 0)


def test_questions_hold_still_and_an_undone_one_returns(visit):
    page = visit()
    first = page.post("view")["questions"]
    assert page.post("view")["questions"] == first == page.post("view", count=12)["questions"][:1]
    after = page.post("answers", action="a", answers={first[0]["id"]: "yes"})
    assert after["questions"] != first and after["undo"] == "a"
    assert page.post("undo", action="a")["questions"] == first


@pytest.mark.parametrize("saved", [False, True])
def test_answers_and_undo_outlive_a_kill_and_changes_to_the_folder(visit, photos, tmp_path, saved):
    page = visit()
    page.answer("a", ANSWERS)
    page.answer("b", {6: "yes"})
    if saved:
        page.save()
    (photos / "validation-00000.png").unlink()
    (photos / "validation-00003.png").rename(photos / "moved-00003.png")
    shutil.copy(photos / "validation-00001.png", photos / "zcopy-00001.png")
    page = visit()
    assert page.counts() == (4, 2, 1)
    page.post("undo", action=page.post("view")["undo"])
    page.save()
    assert taught(tmp_path / "tagger") == {0: 1, 1: 1, 2: 1, 3: 0, 4: 0}
    moved = shutil.move(tmp_path / "tagger", tmp_path / "moved")
    assert visit(output=str(moved)).counts() == (3, 2, 1)


def test_the_result_is_a_tagger_and_a_table_that_convert_reads(visit, photos, tmp_path):
    page, odd = visit(), '=1+1, "<b>"'
    page.answer("a", ANSWERS)
    page.post("labels", label=odd)
    page.answer("b", {7: "yes"}, label=odd)
    page.save()
    tagger = folder.load(tmp_path / "tagger")
    features = tagger.examples.features
    assert tagger.labels == ["ring", odd] and np.all(np.diff(tagger.probabilities(features)[[0, 3], 0]) < 0)
    table = tmp_path / "tagger" / "answers.csv"
    assert table.read_bytes() == page.client.get("/answers.csv").data and "'=1+1" in table.read_text()
    labels, split = sources.read_examples(str(table), ReadOptions(images=str(photos)))
    read = {label: column.tolist() for label, column in zip(labels, split.labels.T, strict=True)}
    assert read == {"ring": [1, 1, 1, 0, 0, -1], odd: [-1, -1, -1, -1, -1, 1]}


def test_it_starts_from_examples_and_keeps_a_correction_of_one(visit, photos, tmp_path):
    (tmp_path / "few").mkdir()
    for name in "validation-00010.png", "validation-00011.png":
        shutil.copy(photos / name, tmp_path / "few")
    (photos / "validation-00011.png").unlink()
    page = visit(examples=str(tmp_path / "few"))
    assert page.counts() == (2, 0, 0)
    page.answer("a", {10: "no"})
    page.save()
    assert visit(examples=str(tmp_path / "few")).counts() == (1, 1, 0)


def test_it_starts_from_a_tagger_and_shares_it_with_teach(visit, photos, trained_run, tmp_path):
    first, output = tmp_path / "first", tmp_path / "tagger"
    laso_tf.teach({"disc": [photos / "validation-00020.png"]}, output=first, backbone=trained_run.backbone)
    page = visit(tagger=str(first))
    page.answer("a", ANSWERS)
    page.save()
    assert page.counts(label="disc") == (1, 0, 0) and folder.load(first).labels == ["disc"]
    laso_tf.teach({"ring": [photos / "validation-00003.png"]}, output=output)
    page.answer("b", {8: "no"})
    with pytest.raises(UserError, match="Another command has changed"):
        page.save()
    visit().save()
    assert taught(output) == {0: 1, 1: 1, 2: 1, 3: 1, 4: 0, 8: 0}


def test_every_image_can_be_answered(visit):
    page = visit(names=[])
    assert page.client.get("/api/status").json["labels"] == []
    page.post("labels")
    assert page.post("labels", label=" RING ")["label"] == "ring"
    view = page.answer("a", {number: "yes" if number % 3 else "no" for number in range(60)})
    assert view["questions"] == view["matches"] == [] and view["counts"]["open"] == 0
    page.save()


def test_only_a_label_with_no_answers_can_be_removed(visit, tmp_path):
    page = visit(names=["rnig", "ring"])
    page.answer("a", ANSWERS)
    page.save()
    before = folder.load(tmp_path / "tagger").taught.detectors.vector[:, 1:]
    assert "has answers" in page.post("remove", 400)["error"]
    page.post("remove", label="rnig")
    page.save()
    np.testing.assert_array_equal(folder.load(tmp_path / "tagger").taught.detectors.vector, before)
    assert visit().client.get("/api/status").json["labels"] == ["ring"]


def test_it_starts_from_a_folder_for_each_label(visit, photos, tmp_path):
    for number, label in enumerate(["ring", "ring", "disc"]):
        (tmp_path / "few" / label).mkdir(parents=True, exist_ok=True)
        shutil.move(photos / f"validation-{number:05d}.png", tmp_path / "few" / label)
    page = visit(examples=str(tmp_path / "few"), reading=ReadOptions(images=str(photos)))
    assert page.counts() == (2, 1, 0) and page.counts(label="disc") == (1, 2, 0)


def test_refusals(visit, photos, tmp_path):
    visit()
    for request, message in [
        (Request(str(photos), str(tmp_path / "tagger")), "open in another"),
        (Request(str(photos), str(photos)), "is not a tagger"),
        (Request(str(photos), str(tmp_path / "new"), [" "]), "no name for a label"),
        (Request(str(photos / "validation-00000.png"), str(tmp_path / "new")), "Give a folder with 20 to"),
        (Request(str(photos), str(tmp_path / "new"), examples=str(photos)), "Give one --name"),
    ]:
        with pytest.raises(UserError, match=message):
            Workspace(request, FeatureStore())
