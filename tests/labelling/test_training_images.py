"""Looking at a tagger changes nothing. It gets the folder's images only when it lacks some and is taught."""

import pathlib
import shutil
import stat
import threading

import pytest

import laso_tf
from laso_tf import ReadOptions, Tagger
from laso_tf.learning.novelty import NoveltyDetector
from laso_tf.tagger import checks, migrations
from tests import standin
from tests.tagging import photos as coloured

RELEASED = pathlib.Path(__file__).parents[1] / "released"


def state(path):
    tagger = laso_tf.load(path)
    fitted = [(each.label, each.fit.key, each.threshold) for each in tagger.predictor.fitted]
    return fitted, tagger.predictor.unlabelled


def check(tagger, folder, table):
    rows = [f"{file.name},{int('red' in file.name)}" for file in folder.iterdir()]
    table.write_text("\n".join(["image,red", *rows]))
    assert checks.state(tagger.check(0.8, table, reading=ReadOptions(str(folder)))["red"]) == "holds"


@pytest.mark.parametrize("unlabelled", ["the same", "another", "none"])
def test_opening_and_closing_changes_nothing(named, many_scenes, folder, path, tmp_path, unlabelled):
    images = {"the same": many_scenes, "another": folder, "none": None}[unlabelled]
    tagger = Tagger(path, backbone=standin.NAME).teach(name=["red", "blue"], unlabelled=images)
    check(tagger.edit("blue", threshold=0.3), folder, tmp_path / "truth.csv")
    before = state(path)
    page = named(many_scenes)
    page.answer({page.settle(count=1)["questions"][0]["name"][:-4]: "skip"})
    page.settle()
    page.workspace.close()
    assert state(path) == before and page.status()["news"] == []


@pytest.mark.parametrize("start", ["new", "closed early", "from a name"])
def test_the_same_answers_give_the_same_tagger_as_teach(named, many_scenes, path, start):
    if start == "closed early":
        named(many_scenes, whole=False).workspace.close()
    elif start == "from a name":
        Tagger(path, backbone=standin.NAME).teach(name="red")
    page = named(many_scenes, whole=False)
    answers = {name: "red" in name for name in list(page.ids)[:8]}
    for name, answer in answers.items():
        page.answer({name: "yes" if answer else "no"})
        page.settle()
    page.workspace.read_on()
    page.workspace.close()
    examples = {"red": {many_scenes / f"{name}.png": answer for name, answer in answers.items()}}
    taught = Tagger(backbone=standin.NAME).teach(examples, unlabelled=many_scenes, origin="asked")
    assert laso_tf.load(path).predictor.unlabelled == 800
    assert coloured.scores(path, many_scenes, "red") == coloured.scores(taught, many_scenes, "red")
    assert laso_tf.load(path).thresholds == taught.thresholds


def test_the_first_answer_brings_the_sample_and_its_undo_takes_it_back(named, path):
    Tagger(path, backbone=standin.NAME).teach(name=["red", "blue"])
    before = state(path)
    page = named()
    page.post("labels", name="green", key="label")
    page.settle()
    assert state(path)[1] == 0
    page.answer({next(iter(page.ids)): "no"}, key="first")
    assert state(path)[1] == 0  # The request itself does not wait for it.
    page.settle()
    assert state(path)[1] == 160 and "Every label is learned again" in page.status()["news"][0]
    for key in "first", "label":
        page.post("undo", key=key)
    page.settle()
    assert state(path) == before and page.status()["news"] == []


def test_teaching_one_label_keeps_the_check_of_another(named, folder, path, tmp_path):
    check(Tagger(path, backbone=standin.NAME).teach(name=["red", "blue"]), folder, tmp_path / "truth.csv")
    page = named(names=["blue"])
    page.answer({next(iter(page.ids)): "no"})
    page.settle()
    page.workspace.close()
    assert checks.state(laso_tf.load(path)["red"]) == "holds"


def test_answers_from_before_a_move_count_again_once_the_person_teaches(
    named, folder, scenes, path, tmp_path
):
    earlier = folder.rename(tmp_path / "earlier")  # A move finds the photos that are still where they were.
    old = Tagger(path, backbone=coloured.BACKBONE).teach(
        {"red": standin.showing(earlier, "red")[:3]}, names="ignore"
    )
    earlier.rename(folder)
    moved = Tagger(path, cache_dir=tmp_path / "empty").teach(backbone=standin.NAME, unlabelled=scenes)
    assert (old["red"].fit.quality.positives, moved["red"].fit.quality.positives) == (3, 0)
    page = named()
    page.settle()
    assert laso_tf.load(path)["red"].fit.quality.positives == 0
    page.answer({next(name for name in page.ids if "red" not in name): "no"})
    page.settle()
    assert laso_tf.load(path)["red"].fit.quality.positives == 3 and "count again" in page.status()["news"][0]


@pytest.mark.parametrize("first_images", [192, 20])
def test_answers_under_the_digests_of_files_show_and_count(visit, tmp_path, monkeypatch, first_images):
    monkeypatch.setattr("laso_tf.labelling.workspace.FIRST_IMAGES", first_images)
    monkeypatch.setattr("laso_tf.backbones.extractor._CHUNK", 4)
    path = shutil.copytree(RELEASED / "format2/upgraded_tagger", tmp_path / "old")
    stored = {label: coloured.said(path, label) for label in laso_tf.load(path).labels}
    page = visit(images=str(RELEASED / "format1/photos"), output=str(path), names=[], known_classifiers=True)
    monkeypatch.setattr(migrations, "from_database", pytest.fail)
    shown = 0
    for name, id_ in page.labels().items():
        page.label = id_
        view = page.settle()
        explicit = {file: answer for file, (answer, origin) in stored[name].items() if origin != "implied"}
        listed = {f"{each}.png": kind for kind in ("yes", "no", "skip") for each in page.listed(kind)}
        assert listed == explicit
        assert view["counts"]["files"] == len(coloured.tagged(path, RELEASED / "format1/photos", name))
        shown += len(listed)
    assert shown > 5


@pytest.mark.real
def test_a_released_tagger_keeps_its_check_through_a_visit_and_a_correction(visit, tmp_path):
    folder = shutil.copytree(RELEASED / "format2", tmp_path / "format2")
    before = state(folder / "tagger")
    page = visit(
        images=str(folder / "photos"), output=str(folder / "tagger"), names=[], known_classifiers=True
    )
    assert page.settle()["guarantee"] and "disc0" in page.listed("yes")
    page.answer({"disc0": "no"}, was="yes", place="review", tagged=True)
    page.settle()
    page.workspace.close()
    assert state(folder / "tagger") == before


def test_the_tagger_is_no_more_readable_than_any_photo(named, many_scenes, path, tmp_path):
    photos = shutil.copytree(many_scenes, tmp_path / "many")
    photos.chmod(0o755)
    page = named(photos, whole=False)
    path.chmod(0o755)
    next(file for file in sorted(photos.iterdir()) if file.stem not in page.ids).chmod(0o600)
    page.workspace.read_on()
    assert stat.S_IMODE(path.stat().st_mode) == 0o700


def test_an_answer_is_saved_while_a_new_sample_is_prepared(named, path, monkeypatch):
    laso_tf.teach(name="red", output=path, backbone=standin.NAME)
    page = named()
    first, second = page.settle(count=2)["questions"]
    page.answer({first["name"][:-4]: "yes"})
    fit, waits = NoveltyDetector.fit, []

    def fit_beside_an_answer(*arguments):
        answering = threading.Thread(target=page.answer, args=[{second["name"][:-4]: "no"}])
        answering.start()
        answering.join(20)
        waits.append(answering.is_alive())
        return fit(*arguments)

    monkeypatch.setattr(NoveltyDetector, "fit", fit_beside_an_answer)
    page.settle()
    assert waits == [False] and page.counts() == (1, 1, 0)
