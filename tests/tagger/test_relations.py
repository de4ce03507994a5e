"""Labels that are decided together: groups, hierarchies, synonyms and strictness."""

import json
import os
import shutil

import numpy as np
import pytest
from PIL import Image

import laso_tf
from laso_tf import ReadOptions, Tagger, UserError
from laso_tf.embeddings.store import FeatureStore
from laso_tf.tagging.job import Job, Request
from tests import standin
from tests.examples import laso

COLOURS = list(standin.COLOURS)


def colour_of(file):
    return "".join(os.path.splitext(os.path.basename(file))[0].split("_")[1:])


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    """Scenes with one colour or none."""
    folder = standin.scenes(tmp_path_factory.mktemp("single") / "photos", 210, seed=1)
    for file in list(folder.glob("*_*_*")):
        file.unlink()
    return folder


@pytest.fixture(scope="module")
def single(mixed):
    return sorted(mixed.glob("*_*"))


@pytest.fixture
def grouped(single, tmp_path):
    tagger = Tagger(tmp_path / "tagger", backbone=standin.NAME)
    return tagger.teach(name=COLOURS, unlabelled=single, one_of="colour")


def accuracy(tagger, files, names=None):
    wanted = [
        [(names or {}).get(colour_of(file), colour_of(file))] if colour_of(file) else [] for file in files
    ]
    return np.mean([tags.labels == labels for tags, labels in zip(tagger.tag(files), wanted, strict=True)])


def examples(folder, count=4, names=None):
    return {(names or {}).get(colour, colour): standin.showing(folder, colour)[:count] for colour in COLOURS}


def test_an_image_gets_exactly_one_label_of_a_group(grouped, single):
    assert accuracy(grouped, single) > 0.97 and (grouped.predict(single).sum(axis=1) == 1).all()
    np.testing.assert_allclose(grouped.predict_proba(single).sum(axis=1), 1, atol=1e-3)


@pytest.mark.parametrize("with_unlabelled", [False, True])
@pytest.mark.parametrize("names", ["right", "meaningless", "swapped", "ignored"])
def test_examples_teach_a_group_whatever_its_names(mixed, single, names, with_unlabelled):
    called = {
        "meaningless": {colour: f"class {number}" for number, colour in enumerate(COLOURS)},
        "swapped": dict(zip(COLOURS, COLOURS[::-1], strict=True)),
    }.get(names)
    tagger = Tagger(backbone=standin.NAME).teach(
        examples(mixed, names=called),
        unlabelled=single if with_unlabelled else None,
        one_of="colour",
        names="ignore" if names == "ignored" else None,
    )
    assert accuracy(tagger, single, called) > 0.9 and "Cross-validated accuracy on its 16" in tagger.show()


def test_classes_that_do_not_occur_take_no_images(mixed):
    reds = standin.showing(mixed, "red") + standin.showing(mixed, "blue")
    tagger = Tagger(backbone=standin.NAME).teach(
        name=[*COLOURS, "purple", "black"], unlabelled=reds, one_of="colour"
    )
    assert accuracy(tagger, reds) == 1


def test_or_none_leaves_other_images_alone_and_edit_changes_it(mixed):
    files = sorted(mixed.iterdir())
    tagger = Tagger(backbone=standin.NAME).teach(
        examples(mixed), unlabelled=mixed, one_of="colour", or_none=True
    )
    assert accuracy(tagger, files) > 0.9 and tagger.predict(files).sum(axis=1).max() == 1
    assert "or none" not in tagger.edit(group="Colour", or_none=False, rename="hue").show()
    assert (
        "hue is no longer a group." in tagger.edit(group="hue", remove=True).changes
        and tagger.labels == COLOURS
    )


def test_an_image_unlike_the_groups_gets_none_and_says_so(grouped):
    (tags,) = grouped.tag(Image.new("RGB", (24, 24), "red"))
    assert tags.unfamiliar and not tags.labels and not any(tags.scores.values())


def test_strangers_among_the_unlabelled_images_get_no_class(mixed, single):
    strangers = [Image.new("RGB", (24, 24), (200 + shade, 30, 30)) for shade in range(30)]
    tagger = Tagger(backbone=standin.NAME).teach(
        examples(mixed, 6), unlabelled=single + strangers, one_of="c"
    )
    assert not tagger.predict(strangers).any() and accuracy(tagger, single) > 0.95


def test_an_unfamiliar_image_gets_a_free_label_only_from_its_name(mixed):
    tagger = Tagger(backbone=standin.NAME)
    tagger.teach({"defect 7": standin.showing(mixed, "red")[:5]}, name="red", unlabelled=mixed)
    odd = [Image.new("RGB", (24, 24), colour) for colour in (standin.COLOURS["red"], (250, 60, 60))]
    assert [(tags.unfamiliar, tags.labels) for tags in tagger.tag(odd[0])] == [(True, ["red"])]
    assert "odd" in next(tagger.teach({"odd": odd[0]}).tag(odd[1])).labels


def test_a_yes_for_one_member_is_a_no_for_the_others(grouped, mixed):
    red = standin.showing(mixed, "red")[0]

    def tags():
        return next(grouped.tag(red)).labels

    grouped.teach({"blue": {red: True}})
    assert tags() == ["blue"] and laso_tf.search("{red}", [red], tagger=grouped)[0].probability == 0
    grouped.teach({"green": {red: True}})
    assert tags() == ["green"] and grouped.annotations("blue")[0]["answer"] == "no"
    assert grouped.undo() and tags() == ["blue"]
    with pytest.raises(UserError, match=r"_red\.png has a yes for both"):
        grouped.teach({"red": [red], "green": [red]})
    grouped.teach({"blue": {red: False}})
    assert tags() == ["red"]


def test_a_groups_lessons_give_one_tagger_in_any_order(mixed, single):
    lessons = [{name: files} for name, files in examples(mixed).items()]
    scores = []
    for order in lessons, lessons[::-1]:
        tagger = Tagger(backbone=standin.NAME).teach(
            name=[next(iter(each)) for each in order], one_of="colour"
        )
        for lesson in order:
            tagger.teach(lesson, unlabelled=single)
        scores.append([tags.scores for tags in tagger.tag(single)])
    assert scores[0] == scores[1]


def test_some_labels_search_and_batches_decide_as_a_full_tag_does(grouped, single):
    grouped.teach(name=["warm", "warm|red thing"]).teach(name=["x", "y"], one_of="other", or_none=True)
    full, scores = grouped.predict(single), grouped.predict_proba(single)
    for column, label in enumerate(grouped.labels):
        assert [bool(tags.labels) for tags in grouped.tag(single, label)] == full[:, column].tolist()
        assert (
            list(map(bool, laso_tf.BatchTagger(grouped, label)(single)["labels"])) == full[:, column].tolist()
        )
        for match in laso_tf.search(f"{{{label}}}", single, tagger=grouped, top=3):
            assert match.probability == pytest.approx(scores[match.row, column], abs=2e-4)


def test_an_example_in_the_wrong_class_is_listed_with_the_likelier_one(mixed, single):
    given = examples(mixed, 6)
    wrong = standin.showing(mixed, "blue")[-1]
    tagger = Tagger(backbone=standin.NAME).teach(given | {"red": [*given["red"], wrong]}, unlabelled=single)
    assert "--one_of" in tagger.changes[-1]
    (row,) = tagger.teach(name=COLOURS, one_of="colour").label_errors()
    assert (row["image"], row["label"], row["likelier"]) == (str(wrong), "red", "blue")
    assert wrong.name in tagger.show() and "--one_of" not in "".join(tagger.teach(given).changes)


def test_refusals_about_groups(grouped, mixed):
    both = standin.showing(mixed, "red")[0]
    grouped.teach({"a": [both], "b": [both]})
    for change, message in [
        (lambda: grouped.teach(name=["a", "b"], one_of="pair"), "has a yes for both"),
        (lambda: grouped.teach(name="alone", one_of="pair"), "two labels or more"),
        (lambda: grouped.teach(name="a", or_none=True), "--one_of"),
        (lambda: grouped.edit(group="shape", remove=True), "Its groups are: colour"),
        (lambda: grouped.edit(strictness=9), "no strictness"),
    ]:
        with pytest.raises(UserError, match=message):
            change()


def test_a_label_joins_and_leaves_a_group(grouped, mixed, single):
    grouped.edit("red", one_of="")
    assert not grouped["red"].fit.is_member and grouped.predict(single)[:, 1:].sum(axis=1).max() == 1
    assert accuracy(grouped.edit("red", one_of="colour"), single) > 0.97
    for colour in COLOURS[1:]:
        grouped.edit(colour, remove=True)
    assert grouped.predict(single).mean() < 0.5  # One label is no group.


def test_truth_gives_a_groups_accuracy_and_confusions(grouped, mixed, single, tmp_path):
    truth = {file: colour_of(file) for file in single} | {standin.showing(mixed, "red")[0]: "blue"}
    (tmp_path / "truth.csv").write_text(
        "\n".join(["image,labels", *(f"{f.name},{c}" for f, c in truth.items())])
    )
    options = {"tagger": grouped.path, "images": str(mixed), "truth": str(tmp_path / "truth.csv")}
    (group,) = json.loads(Job(Request(**options, json=True), FeatureStore()).run())["truth"]["groups"]
    confusion = np.array(group["confusion"])
    assert confusion[COLOURS.index("blue"), COLOURS.index("red")] == 1 and confusion.sum() == len(single)
    assert group["accuracy"]["value"] == np.trace(confusion) / len(single) > 0.95
    assert "colour: accuracy" in Job(Request(**options), FeatureStore()).run()


def test_a_child_implies_its_parents_and_a_no_for_a_parent_holds_below_it(scenes, tmp_path):
    names = ["Colours", "Colours|Warm", "Colours|Warm|Red", "Colours|Blue"]
    tagger = Tagger(backbone=standin.NAME).teach(name=names, unlabelled=scenes)
    files = sorted(scenes.iterdir())
    tags, scores = tagger.predict(files), tagger.predict_proba(files)
    assert np.mean(tags[:, 2] == ["red" in file.name for file in files]) > 0.9
    assert (tags[:, 0] >= tags[:, 1:].max(axis=1)).all() and (tags[:, 1] >= tags[:, 2]).all()
    assert (scores[:, 0] >= scores[:, 1:].max(axis=1)).all()

    red, plain = files[tags[:, 2].argmax()], files[(~tags.any(axis=1)).argmax()]
    tagger.teach({"Colours|Warm": {red: False}, "Colours|Blue": {plain: True}})
    assert "Colours|Warm|Red" not in next(tagger.tag(red)).labels
    assert {"Colours", "Colours|Blue"} <= set(next(tagger.tag(plain)).labels)
    (tmp_path / "truth.csv").write_text(f"image,labels\n{files[-1].name},red\n")
    with pytest.raises(UserError, match="Check the labels below it"):
        tagger.check(0.9, tmp_path / "truth.csv", label="Colours", reading=ReadOptions(str(scenes)))


def test_a_list_that_names_a_child_is_no_negative_for_its_parent(scenes):
    lists = {"Warm": standin.showing(scenes, "yellow")[:3], "Warm|Red": standin.showing(scenes, "red")[:3]}
    tagger = Tagger(backbone=standin.NAME).teach(lists, unlabelled=scenes)
    assert tagger["Warm"].fit.quality.negatives == 0 < tagger["Warm|Red"].fit.quality.negatives


def test_a_label_is_learned_from_its_synonyms_and_found_by_them(scenes):
    tagger = Tagger(backbone=standin.NAME).teach(name="rouge", synonyms={"rouge": ["red"]}, unlabelled=scenes)
    reds = standin.showing(scenes, "red")
    assert all("red" in match.image for match in laso_tf.search("{Red}", scenes, tagger=tagger))
    assert tagger.teach({"RED": reds[:2]}).labels == ["rouge"] and tagger["red"].fit.quality.positives == 2
    assert "synonyms red → none" in tagger.edit("rouge", synonyms=[]).changes[0]


def test_strictness_moves_every_fitted_threshold_and_no_own_one(named, scenes):
    fitted = named.edit("blue", threshold=0.3).thresholds
    stricter = named.edit(strictness=1).thresholds
    assert stricter[0] / (1 - stricter[0]) == pytest.approx(2 * fitted[0] / (1 - fitted[0]), rel=1e-3)
    assert stricter[1] == 0.3 and "Strictness: 0 → 1." in named.changes
    assert named.edit(strictness=5).predict(scenes).sum() < named.edit(strictness=-5).predict(scenes).sum()


@pytest.mark.parametrize("copy", [False, True])
def test_folders_follow_the_tags_and_lose_no_file(grouped, mixed, single, tmp_path, copy):
    photos, output = tmp_path / "photos", tmp_path / "sorted"
    red, blue = (standin.showing(mixed, colour) for colour in ("red", "blue"))
    for name, source in {"a/1.png": red[0], "b/1.png": red[1], "2.png": blue[0], "3.png": blue[1]}.items():
        (photos / name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(source, photos / name)

    def sort(folder=output):
        Job(Request(grouped.path, str(photos), folders=str(folder), copy=copy), FeatureStore()).run()
        entries = [path for path in output.rglob("*") if path.suffix == ".png"]
        return {str(path.parent.relative_to(output)) for path in entries}, entries

    folders, entries = sort()
    assert folders == {"red", "blue"} and len(entries) == 4 and entries[0].is_symlink() != copy
    (output / "red" / "mine.png").write_text("mine")
    (photos / "3.png").unlink()
    grouped.edit("red", rename="../Warm|con")
    folders, entries = sort()
    assert folders == {"red", "blue", "_._Warm/_con"}
    assert (output / "red" / "mine.png").exists() and os.path.lexists(output / "blue" / "3.png") == copy
    assert len(list(photos.rglob("*.png"))) == 3
    for folder, message in (photos / "sorted", "inside the other"), (mixed, "holds other files"):
        with pytest.raises(UserError, match=message):
            sort(folder)


@pytest.mark.slow
def test_the_commands(mixed, tmp_path):
    names = [f"--name={colour}" for colour in COLOURS]
    flags = [f"--unlabelled={mixed}", f"--backbone={standin.NAME}", "--one_of=colour", "--or_none"]
    assert "one of 4 labels, or none" in laso("teach", *names, *flags, f"--output={tmp_path}/t").stdout
    assert (
        laso("tag", f"--tagger={tmp_path}/t", f"--images={mixed}", f"--folders={tmp_path}/f").returncode == 0
    )
    assert {path.name for path in (tmp_path / "f").glob("[!.]*")} == {*COLOURS, "(no label)"}
    again = Tagger(backbone=standin.NAME).teach(tmp_path / "f")
    assert sorted(again.labels) == sorted(COLOURS)
    edited = laso("edit", f"--tagger={tmp_path}/t", "--label=red", "--synonyms=rouge,rot", "--strictness=1")
    assert "synonyms none → rouge, rot" in edited.stdout
    assert (
        "one of 4 labels." in laso("edit", f"--tagger={tmp_path}/t", "--group=colour", "--noor_none").stdout
    )


def test_a_table_of_the_taggers_own_names_needs_no_separator(mixed, tmp_path):
    names = {"red": "dark red", "blue": "dark blue", "green": "pale green", "yellow": "pale yellow"}
    tagger = Tagger(tmp_path / "tagger", backbone=standin.NAME).teach(name=list(names.values()))
    rows = [
        f"{file.name},{name.title()}" for name, files in examples(mixed, 9, names).items() for file in files
    ]
    for name, some in ("examples.csv", rows[::2]), ("truth.csv", rows[1::2]):
        (tmp_path / name).write_text("\n".join(["image,labels", *some]))
    tagger.teach(tmp_path / "examples.csv", reading=ReadOptions(str(mixed)), one_of="colour")
    request = Request(tagger.path, str(mixed), truth=str(tmp_path / "truth.csv"))
    assert "colour: accuracy" in Job(request, FeatureStore()).run() and len(tagger.labels) == 4


def test_a_lesson_on_many_labels_is_reported_briefly(scenes):
    files = sorted(scenes.iterdir())
    tagger = Tagger(backbone=standin.NAME).teach(name=[f"kind{n}" for n in range(60)], unlabelled=files[:30])
    tagger.teach(unlabelled=files[30:])
    assert len(tagger.changes) < 25 and "Learned again too" in tagger.changes[-2]
    assert len(tagger.show().splitlines()) < 35 < len(tagger.show(in_full=True).splitlines())


def test_a_new_rival_changes_only_its_look_alikes_and_says_so(named, scenes):
    yellow = standin.showing(scenes, "yellow")[0]
    before = named.teach({"red": {yellow: True}}).predict_proba(scenes)
    blue_key = named["blue"].fit.key
    after = named.teach(name="red green").predict_proba(scenes)
    (line,) = [line for line in named.changes if "competes" in line]
    assert line.startswith("'red'") and line.endswith("It now competes with 'red green'.")
    assert named["blue"].fit.key == blue_key and (after[:, 0] != before[:, 0]).any()
    assert "red" in next(named.tag(yellow)).labels
    np.testing.assert_array_equal(named.edit("red green", remove=True).predict_proba(scenes), before)


def test_a_parent_and_its_child_are_no_rivals(scenes):
    tagger = Tagger(backbone=standin.NAME).teach(
        name=["red", "red|red square", "red disc"], unlabelled=scenes
    )
    assert tagger["red"].fit.rivals == ("red disc",)


def test_a_name_that_the_photos_do_not_show_is_said_to_be_not_found(mixed):
    others = [file for file in mixed.iterdir() if "green" not in file.name]
    tagger = Tagger(backbone=standin.NAME).teach(name=["red", "green"], unlabelled=others)
    assert "Not found in the unlabelled images: 'green'." in tagger.show()
    assert not tagger.predict(others)[:, 1].any()


def test_a_check_of_a_member_counts_only_images_that_it_can_win(mixed, single, tmp_path):
    grouped = Tagger(backbone=standin.NAME).teach(name=COLOURS, one_of="colour")
    rows = [f"{file.name},1" for file in single]
    (tmp_path / "truth.csv").write_text("\n".join(["image,red", *rows]))
    grouped.check(0.6, tmp_path / "truth.csv", reading=ReadOptions(str(mixed)))
    tagged = grouped.predict_proba(single)[:, 0] >= grouped["red"].threshold
    assert grouped["red"].label.check.threshold and (tagged == grouped.predict(single)[:, 0]).all()
