import concurrent.futures
import dataclasses
import json
import pathlib
import shutil

import numpy as np
import pytest

import laso_tf
from laso_tf.data import sources
from laso_tf.data.options import ReadOptions
from laso_tf.embeddings.store import FeatureStore
from laso_tf.errors import UserError
from laso_tf.labelling import scores, training_images, workspace
from laso_tf.labelling.workspace import Request, Workspace
from laso_tf.learning import learner
from tests.tagging import photos as coloured

ANSWERS = {"red0": "yes", "red1": "yes", "red2": "yes", "blue0": "no", "grey0": "no", "grey1": "skip"}


def said(path, label="red"):
    return {name[:-4]: str(answer) for name, (answer, _) in coloured.said(path, label).items()}


def test_repeats_count_once_and_a_stale_window_overrules_nothing(visit):
    page = visit()
    with concurrent.futures.ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda key: page.answer({"red0": "yes"}, key=key), "aabb"))
    assert page.answer({"red0": "no", "grey0": "no"})["overruled"] == 1
    assert page.answer({"red0": "skip"})["overruled"] == 1
    assert page.counts() == (1, 1, 0)
    page.answer({"red0": "no"}, was="yes", key="correction")
    assert page.counts() == (0, 2, 0)
    for is_first in True, False:
        undone = page.post("undo", key="correction")["undone"]
        assert (undone["summary"], undone["changed"]) == ("a no for red", is_first)
    assert page.counts() == (1, 1, 0)
    page.post("undo", key="correction", redo=True)
    page.answer({"red0": "withdrawn"}, was="no", place="review")
    page.answer({"grey0": "skip"}, was="no", place="review")
    assert page.counts() == (0, 0, 1)


def test_questions_hold_still_and_an_undone_one_returns(visit):
    page = visit()
    (first,), grid = page.settle(count=1)["questions"], page.settle(count=12)["questions"]
    after = page.answer({first["name"][:-4]: "yes"}, key="a", count=1)
    assert after["fitting"] and after["undo"] == "a" and after["questions"][0]["id"] != first["id"]
    assert page.settle(count=1)["questions"][0]["id"] == after["questions"][0]["id"]
    assert (
        len({card["id"] for card in grid} - {card["id"] for card in page.settle(count=12)["questions"]}) <= 1
    )
    assert page.post("undo", key="a", count=1)["questions"][0]["id"] == first["id"]


def test_the_same_answers_give_the_same_tagger_as_teach(visit, photos, output, tmp_path):
    page = visit()
    for name, answer in ANSWERS.items():
        page.answer({name: answer})
        page.settle()
    words = {photos / f"{name}.png": answer == "yes" for name, answer in ANSWERS.items() if answer != "skip"}
    taught = laso_tf.teach(
        {"red": words}, unlabelled=photos, origin="asked", backbone=coloured.BACKBONE, names="ignore"
    )
    assert coloured.scores(output, photos, "red") == coloured.scores(taught, photos, "red")
    assert laso_tf.load(output).thresholds == taught.thresholds


def test_what_it_says_will_be_tagged_is_what_tag_tags(visit, photos, output, monkeypatch):
    for name, value in {"_ALL_AT_ONCE": 0, "_STEP": 4}.items():
        monkeypatch.setattr(scores, name, value)
    shutil.copy(photos / "red4.png", photos / "red4 copy.png")
    page = visit()
    page.answer(ANSWERS | {"red3": "no", "green0": "yes"})
    page.workspace.worker.step()
    assert not page.post("view")["exact"]
    spread = page.settle()["spread"]
    for threshold in "auto", 0, 0.07, 0.5, 1:
        view = page.post("threshold", threshold=threshold)
        tagged = coloured.tagged(output, photos, "red")
        assert view["exact"] and view["counts"]["files"] == len(tagged)
        assert threshold == "auto" or spread[round(100 * threshold)] == len(tagged)
        assert {name[:4] if "copy" in name else name for name in page.listed("tagged")} == {
            name[:-4] for name in tagged if "copy" not in name
        }
    assert page.listed("yes") == ["green0", "red2", "red1", "red0"] and page.listed("skip") == ["grey1"]
    scored, missed = coloured.scores(output, photos, "red"), page.listed("missed")
    ranked = [scored[f"{name}.png"] for name in missed]
    assert len(missed) == 32 and ranked == sorted(ranked, reverse=True)
    page.post("threshold", threshold=0)
    unanswered = [name for name in page.listed("tagged") if name not in page.listed("yes")]
    assert page.listed("unsure")[:-4] == unanswered[::-1]


def test_it_is_usable_before_all_images_are_read(visit, photos, output, monkeypatch):
    for module in workspace, training_images:
        monkeypatch.setattr(module, "FIRST_IMAGES", 20)
    monkeypatch.setattr("laso_tf.backbones.extractor._CHUNK", 8)
    page = visit(whole=False)
    view = page.settle(count=1)
    assert view["counts"]["open"] == 24 and not view["exact"]
    page.answer({view["questions"][0]["name"][:-4]: "yes"})
    assert "still being read" in page.post("write", 400, kind="table")["error"]
    page.workspace.read_on()
    view = page.settle()
    assert view["counts"]["open"] == 39 and view["exact"] and laso_tf.load(output).predictor.unlabelled == 40


def test_a_doubted_answer_is_asked_again_once(visit, monkeypatch):
    fit = learner.fit
    monkeypatch.setattr(
        learner,
        "fit",
        lambda data, *rest: dataclasses.replace(fit(data, *rest), error_probabilities=1.0 * data.positive),
    )
    page = visit()
    page.answer({"grey0": "yes"} | {f"blue{number}": "no" for number in range(6)})
    asked = []
    for _ in range(25):
        (card,) = page.settle(count=1)["questions"]
        asked.append((card["name"], page.listed("doubted")))
        page.answer({card["name"][:-4]: card["answer"] or "no"}, was=card["answer"])
    assert asked[2] == ("grey0.png", ["grey0"])
    assert all(name != "grey0.png" and not doubted for name, doubted in asked[3:])
    assert page.settle()["advice"][1] == "The questions find few yeses"


def test_answers_and_undo_outlive_a_kill_and_changes_to_the_folder(visit, photos, output, tmp_path):
    page = visit()
    page.answer(ANSWERS)
    page.save()
    page.answer({"red3": "yes"})
    (photos / "red0.png").unlink()
    (photos / "blue0.png").rename(photos / "moved.png")
    moved = shutil.move(output, tmp_path / "moved")
    page = visit(output=str(moved))
    assert page.counts() == (4, 2, 1)
    page.post("undo", key=page.post("view")["undo"])
    page.save()
    assert said(moved) == ANSWERS
    _, split = sources.read_examples(f"{moved}/answers.csv", ReadOptions(images=str(photos)))
    assert sorted(split.ids) == ["grey0.png", "moved.png", "red1.png", "red2.png"]


@pytest.mark.parametrize("odd", ['=1+1, "<b>"', "label"])
def test_convert_reads_the_table_of_answers(visit, photos, output, odd):
    page = visit()
    page.answer({"blue0": "yes", "grey0": "no"}, label=page.post("labels", name=odd)["id"])
    page.save()
    table = output / "answers.csv"
    assert table.read_bytes() == page.client.get("/answers.csv").data and ",=" not in table.read_text()
    labels, split = sources.read_examples(str(table), ReadOptions(images=str(photos)))
    assert labels == (odd,) and split.labels.tolist() == [[1], [0]]


def test_an_own_threshold_outlasts_a_skip_and_an_undo(visit, output):
    page = visit()
    page.answer(ANSWERS)
    page.post("threshold", threshold=0.77)
    page.answer({"grey5": "skip"})
    page.post("undo", key=page.answer({"grey6": "no"})["undo"])
    page.save()
    assert page.settle()["threshold"] == laso_tf.load(output)["red"].threshold == 0.77


def test_labels_are_renamed_described_and_removed(visit, output):
    page = visit()
    page.answer(ANSWERS)
    page.settle()
    manifest = json.loads((output / "tagger.json").read_text())
    manifest["labels"][0]["name"] = "crimson"
    (output / "tagger.json").write_text(json.dumps(manifest))
    assert page.settle()["name"] == "crimson"
    page = visit(names=["RED", "Blue"])
    assert list(page.labels()) == ["crimson", "Blue"] and page.counts() == (3, 2, 1)
    assert page.post("labels", name=" blue ")["name"] == "Blue"
    assert "already" in page.post("edit", 400, rename="BLUE")["error"]
    assert page.post("edit", rename="ruby", describe="all red")["description"] == "all red"
    page.post("remove", key="gone")
    assert "removed" in page.post("view", 400)["error"] and laso_tf.load(output).labels == ["Blue"]
    other = page.post("labels", name="Ruby")["id"]
    assert "that name" in page.post("undo", 400, key="gone")["error"]
    page.post("remove", label=other)
    page.post("undo", key="gone")
    assert said(output, "ruby") == ANSWERS


def test_a_label_with_no_answers_tags_nothing(visit, photos, output):
    view = visit().settle(count=12)
    assert view["blank"] and view["counts"]["files"] == 0 and len(view["questions"]) == 12
    assert view["advice"][0] == "stuck" and coloured.tagged(output, photos, "red") == []


def test_a_repeated_start_keeps_corrections_of_its_examples(visit, photos, output, tmp_path):
    for name in "red0", "red1", "red2", "blue0":
        (tmp_path / "few" / name[:-1]).mkdir(parents=True, exist_ok=True)
        shutil.copy(photos / f"{name}.png", tmp_path / "few" / name[:-1])
    flags = {"examples": str(tmp_path / "few"), "reading": ReadOptions(images=str(photos))}
    page = visit(**flags)
    page.save()
    taught = laso_tf.teach(tmp_path / "few", unlabelled=photos, backbone=coloured.BACKBONE, names="ignore")
    assert coloured.scores(output, photos, "blue") == coloured.scores(taught, photos, "blue")
    page.answer({"red0": "no", "red1": "withdrawn"}, was="yes", place="review")
    assert visit(**flags).counts() == (1, 1, 0)


def test_it_starts_from_a_tagger_and_shares_it_with_teach(visit, photos, output, tmp_path):
    page = visit(tagger=str(output), output=str(tmp_path / "new"))
    page.answer(ANSWERS, key="mine")
    page.settle()
    laso_tf.teach(
        {"red": {photos / "red3.png": True}, "blue": {photos / "blue1.png": True}}, output=tmp_path / "new"
    )
    assert page.settle()["undo"] == "mine" and list(page.labels()) == ["red", "blue"]
    page.answer({"grey2": "no"})
    assert page.settle()["counts"]["files"] == len(coloured.tagged(tmp_path / "new", photos, "red"))
    assert said(tmp_path / "new") == ANSWERS | {"red3": "yes", "grey2": "no"} and said(output) == {}
    assert laso_tf.load(tmp_path / "new")["red"].fit.quality.positives == 4


def test_it_carries_on_a_released_tagger(visit, tmp_path):
    released = pathlib.Path(__file__).parents[1] / "released/format1"
    old = laso_tf.load(released / "tagger")
    path = shutil.copytree(released / "tagger", tmp_path / "old")
    page = visit(images=str(released / "photos"), output=str(path), names=[])
    view = page.settle(count=1)
    assert view["counts"]["yes"] == sum(old.predictor.overrides.answers[old.ids[0]].values())
    assert any(page.post("view", label=label)["undo"] for label in old.ids)
    assert all(said(path, label) == said(released / "tagger", label) for label in old.labels)


def test_the_origin_of_an_answer_is_how_its_image_was_selected(visit, output):
    page = visit()
    page.answer({"red0": "yes", "red1": "yes"}, place="search")
    page.answer({"grey0": "no", "grey1": "no"})
    page.settle()
    page.post("threshold", threshold=1)  # The origin follows the tags that were on screen, and not these.
    page.answer({"red2": "yes", "blue0": "no"}, place="review", tagged=True)
    page.answer({"grey1": "yes"}, was="no", place="review")
    origins = {name[:-4]: origin for name, (_, origin) in coloured.said(output, "red").items()}
    assert [origins[name] for name in ("red0", "grey1", "red2", "blue0")] == [
        "picked",
        "asked",
        "asked",
        "corrected",
    ]


def test_every_image_can_be_answered(visit):
    page = visit()
    page.answer({name: "yes" if name.startswith("red") else "no" for name in page.ids})
    view = page.settle(count=12)
    assert view["questions"] == view["matches"] == page.listed("missed") == [] and view["counts"]["open"] == 0


@pytest.mark.parametrize("kind", ["table", "sidecars"])
def test_tags_are_written_only_as_previewed(visit, photos, output, kind):
    def written():
        return [*photos.glob("*.xmp"), *output.glob("tags.csv")]

    page = visit()
    page.answer(ANSWERS)
    preview, tagged = page.write(kind), coloured.tagged(output, photos, "red")
    assert preview["labels"] == [["red", len(tagged), len(tagged), 0]] and not written()
    page.answer({"red0": "no"}, was="yes", place="review")
    assert "changed since the preview" in page.write(kind, preview)["error"] and not written()
    preview = page.write(kind)
    assert page.write(kind, preview) | {"job": ""} == preview | {"state": "written", "job": ""}
    if kind == "table":
        _, split = sources.read_examples(str(output / "tags.csv"), ReadOptions(images=str(photos)))
        names = [pathlib.Path(split.images[row].path).name for row in np.flatnonzero(split.labels[:, 0] == 1)]
        assert page.client.get("/tags.csv").data == (output / "tags.csv").read_bytes()
    else:
        names = [path.name.split(".")[0] + ".png" for path in written()]
    assert sorted(names) == coloured.tagged(output, photos, "red")
    assert page.write(kind)["changed"] == 0
    page.post("threshold", threshold=1)
    assert page.write(kind)["labels"] == [["red", 2, 0, len(names) - 2]]


def test_a_preview_lists_the_labels_that_change_first(named):
    page = named(names=["red", "blue"])
    page.write("table", page.write("table"))
    assert [row[0] for row in page.write("table")["labels"]] == ["red", "blue"]
    page.post("threshold", label=page.labels()["blue"], threshold=1)
    assert [row[0] for row in page.write("table")["labels"]] == ["blue", "red"]


def test_refusals(photos, output, tmp_path):
    for request, message in [
        (Request(str(photos), str(photos)), "is not a tagger"),
        (Request(str(photos), str(output), [" "]), "no name for a label"),
        (Request(str(photos / "red0.png"), str(output)), "Give a folder with 20 to"),
        (Request(str(photos), str(output), examples=str(photos)), "Give one --name"),
    ]:
        with pytest.raises(UserError, match=message):
            Workspace(request, FeatureStore())


def test_undoing_a_label_added_under_a_removed_ones_name_leaves_no_twins(named, path):
    page = named(names=["red", "blue"])
    page.post("remove")
    page.post("labels", name="red")
    assert laso_tf.edit(path, undo=True).labels == ["blue"]
    assert laso_tf.edit(path, undo=True).ids[0] == page.label and list(page.labels()) == ["red", "blue"]


def test_undoing_a_new_label_spares_what_a_command_has_taught_it(named, folder, path):
    page = named()
    page.post("labels", name="blue", key="new")
    laso_tf.teach({"blue": [next(folder.glob("*blue*"))]}, output=path)
    assert "taught since" in page.post("undo", 400, key="new")["error"] and "blue" in page.labels()


def test_a_rename_keeps_the_tags_until_it_is_relearned(named):
    page = named()
    page.settle()
    tagged = page.listed("tagged")
    assert page.post("edit", rename="blue")["meaning"] == "red"
    page.settle()
    assert page.listed("tagged") == tagged
    assert page.post("edit", relearn=True)["meaning"] == ""
    page.settle()
    assert all("blue" in name for name in page.listed("tagged")[:20])


def test_the_slider_means_the_counts_that_it_showed_before_a_refit(named):
    page = named()
    shown = page.settle()
    step = min(range(1, 100), key=lambda step: abs(shown["spread"][step] - shown["counts"]["files"] // 2))
    page.answer(dict.fromkeys(page.listed("missed")[:12], "no"))
    assert page.settle()["spread"][step] != shown["spread"][step]
    view = page.post("threshold", threshold=step / 100, fit=shown["fit"])
    assert view["counts"]["files"] == shown["spread"][step]


def test_undo_leaves_the_answers_of_a_removed_label_alone(named, path):
    page = named()
    page.answer({next(iter(page.ids)): "yes"}, key="answer")
    laso_tf.edit(path, "red", remove=True)
    assert "has been removed" in page.post("undo", 400, key="answer")["error"]
    assert len(laso_tf.edit(path, undo=True).annotations("red")) == 1
