"""`teach --sidecars` and `tag --xmp` in turn, on a real tagger."""

import os
import shutil
import subprocess
import sys

import pytest

import laso_tf
from laso_tf.tagging import sidecars
from tests.tagging.photos import first, said
from tests.tagging.sidecars.tools import delete, edit, give, keywords


@pytest.fixture
def colours(teach, photos):
    """It gives red4.png and red5.png `red` of its own accord, and the grey photos nothing."""
    teach({colour: first(photos, colour) for colour in ("red", "green")}, unlabelled=photos)
    return teach.output


@pytest.fixture
def write(colours, photos):
    def write(tagger=colours, **options):
        return list(sidecars.write(laso_tf.load(tagger), laso_tf.tag(tagger, photos), **options))

    return write


@pytest.fixture
def learn(colours, photos):
    """Gives the answers that changed, by label and file name. `learn.report` is what the lesson said."""

    def answers():
        labels = laso_tf.load(colours).labels
        rows = {(label, name): row for label in labels for name, row in said(colours, label).items()}
        return {key: answer for key, (answer, origin) in rows.items() if origin != "implied"}

    def learn(**options):
        before = answers()
        learn.report = "\n".join(laso_tf.teach(sidecars=photos, output=colours, **options).changes)
        return {key: answer for key, answer in answers().items() if before.get(key) != answer}

    return learn


def write_list(sidecar, *texts):
    """As a manager writes the list of its catalogue."""
    names = ("Subject", "HierarchicalSubject")
    edit(sidecar, *(f"-{name}={text}" for name in names for text in texts or [""]))


def test_edits_are_learned_once_and_named(write, learn, photos):
    write()
    assert learn() == {} and "Learned nothing from keywords" in learn.report
    delete(photos / "red4.png.xmp", "red")
    give(photos / "red5.png.xmp", "Green")
    give(photos / "grey7.png", "red")
    (photos / "grey8.png.xmp").write_text("<")
    assert learn() == {("red", "red4.png"): "no", ("green", "red5.png"): "yes", ("red", "grey7.png"): "yes"}
    assert "2 yes and 1 no" in learn.report and "red4.png: no for 'red'" in learn.report
    write()
    assert learn() == {} and "Learned nothing from keywords" in learn.report


def test_only_whole_paths_are_answers(colours, write, learn, photos):
    laso_tf.edit(colours, "red", rename="Toys|bus")
    laso_tf.edit(colours, "green", rename="rose")
    for name, keyword in {
        "grey0": "Vehicles|bus",
        "grey1": "People|Rose",
        "grey2": "bus",
        "grey3": "Rose|Tea",
    }.items():
        give(photos / f"{name}.png", keyword)
    give(photos / "grey4.png", "toys|Bus")
    write()
    assert learn() == {("Toys|bus", "grey4.png"): "yes"}


@pytest.mark.parametrize("later", ["yes", "forget", "undo", "purge"])
def test_an_old_deletion_is_not_learned_over_what_came_later(colours, teach, write, learn, photos, later):
    write()
    delete(photos / "red4.png.xmp", "red")
    assert learn() == {("red", "red4.png"): "no"}
    if later == "yes":
        teach({"red": {photos / "red4.png": True}})
    elif later == "undo":
        laso_tf.edit(colours, undo=True)
    else:
        laso_tf.edit(colours, "red", forget=photos / "red4.png")
    if later == "purge":
        laso_tf.load(colours).purge()
    assert learn() == {}
    write()
    edit(photos / "red4.png.xmp", "-Rating=5")
    assert learn() == {}


def test_an_edit_that_was_never_learned_yields_to_a_newer_answer(teach, write, learn, photos):
    write()
    delete(photos / "red4.png.xmp", "red")
    give(photos / "grey7.png", "red")
    teach({"red": {photos / "red4.png": True, photos / "grey7.png": False}})
    assert learn(trust_keywords=True) == {} and "Passed over 2" in learn.report
    write()
    os.utime(photos / "grey7.png")
    assert learn() == {}


def test_a_deletion_counts_over_an_older_answer(write, learn, photos):
    write()
    delete(photos / "red0.png.xmp", "red")
    assert learn() == {("red", "red0.png"): "no"}


@pytest.mark.parametrize("tags_between", [False, True])
def test_taking_an_edit_back_is_an_edit(write, learn, photos, tags_between):
    write()
    sidecar = photos / "red4.png.xmp"
    for change, answer in [(delete, "no"), (give, "yes"), (delete, "no")]:
        change(sidecar, "red")
        if tags_between:
            write()
        assert learn() == {("red", "red4.png"): answer}
    for change, answer in [(give, "yes"), (delete, "no")]:
        change(sidecar, "green")
        assert learn() == {("green", "red4.png"): answer}


@pytest.fixture
def overwritten(write, photos):
    """A sidecar whose manager wrote back the list that it had before `red` was added."""
    sidecar = photos / "red4.png.xmp"
    edit(photos / "red4.png", "-XMP:Subject=holiday")
    edit(photos / "red4.png", "-o", sidecar)
    write()
    write_list(sidecar, "holiday")
    return sidecar


def test_an_older_list_teaches_nothing_and_can_be_put_right(overwritten, write, learn):
    for _ in range(2):
        assert learn() == {} and "Left out 1 that may not be your edits" in learn.report
        assert [change.doubtful for change in write()] == [["red"]]
    write(restore=True)
    assert keywords(overwritten) == ["holiday", "red"] and learn() == {}


def test_a_person_can_vouch_for_a_doubtful_edit(overwritten, learn):
    assert learn(trust_keywords=True) == {("red", "red4.png"): "no"}


def test_a_keyword_that_laso_wrote_later_is_no_witness(overwritten, colours, write, learn):
    laso_tf.edit(colours, "green", threshold=0)
    write()
    assert keywords(overwritten) == ["holiday", "green"] and learn() == {}


def test_a_list_from_before_a_renaming_is_put_right_unasked(colours, write, learn, photos):
    write()
    laso_tf.edit(colours, "red", rename="crimson")
    write()
    write_list(photos / "red4.png.xmp", "red")
    assert learn(trust_keywords=True) == {}
    write()
    assert keywords(photos / "red4.png.xmp") == ["crimson"]


def test_a_removed_keyword_that_comes_back_is_no_yes(colours, write, learn, photos):
    write()
    laso_tf.edit(colours, "red", threshold=1)
    write()
    write_list(photos / "red4.png.xmp", "red")
    write()
    assert learn() == {} and keywords(photos / "red4.png.xmp") == ["red"]
    write(restore=True)
    assert keywords(photos / "red4.png.xmp") == []


def test_a_keyword_that_is_renamed_in_a_manager_gives_no_noes(colours, write, learn, photos):
    laso_tf.edit(colours, "green", threshold=0)
    write()
    tagged = [sidecar for sidecar in photos.glob("*.xmp") if "red" in keywords(sidecar)]
    for sidecar in tagged:
        sidecar.write_text(sidecar.read_text().replace("<rdf:li>red<", "<rdf:li>rot<"))
    assert learn() == {} and f"Left out {len(tagged)} " in learn.report


def test_an_export_with_our_keywords_and_no_record_teaches_nothing(write, learn, photos):
    write()
    (photos / "exports").mkdir()
    export = shutil.copy(photos / "red4.png", photos / "exports" / "small.png")
    edit(export, "-tagsFromFile", photos / "red4.png.xmp", "-XMP:Subject")
    assert learn() == {} and "may be a copy" in learn.report


def test_a_new_tagger_takes_over_only_when_asked(teach, write, photos, tmp_path):
    write()
    new = teach({"Red": first(photos, "red")}, unlabelled=photos, output=tmp_path / "new").path
    write(new)
    laso_tf.edit(new, "Red", threshold=1)
    write(new)
    assert keywords(photos / "red4.png.xmp") == ["red"]
    assert ["red"] in [change.left_to_others for change in write(new)]
    write(new, take_over=True)
    laso_tf.edit(new, "Red", rename="crimson")
    write(new)
    found = [keywords(photos / f"{name}.png.xmp") for name in ("red0", "red4", "green4")]
    assert found == [["crimson"], [], ["green"]]


@pytest.mark.parametrize("change", [{"threshold": 1}, {"rename": "crimson"}, {"remove": True}])
def test_a_copied_tagger_does_not_fight_its_original(colours, write, photos, tmp_path, change):
    write()
    copy = shutil.copytree(colours, tmp_path / "copy")
    laso_tf.edit(copy, "red", **change)
    assert write(copy)
    assert not any(change.is_written for change in write() + write(copy))
    write(take_over=True)
    assert keywords(photos / "red4.png.xmp") == ["red"]


def test_a_tagger_keeps_its_keywords_through_moves_undos_purges_and_edits_by_hand(
    colours, write, photos, tmp_path
):
    sidecar = photos / "red4.png.xmp"
    laso_tf.edit(colours, "red", rename="crimson")
    write()
    moved = shutil.move(colours, tmp_path / "moved")
    laso_tf.edit(moved, undo=True)
    write(moved)
    assert keywords(sidecar) == ["red"]
    laso_tf.load(moved).purge()
    manifest = moved / "tagger.json"
    for old, new in [("red", "ruby"), ("ruby", "rose")]:
        manifest.write_text(manifest.read_text().replace(f'"{old}"', f'"{new}"'))
        write(moved)
        assert keywords(sidecar) == [new]


@pytest.mark.slow
def test_the_commands_preview_learn_and_report(colours, overwritten, photos):
    def laso(name, *arguments):
        command = [sys.executable, "-m", f"laso_tf.launch.{name}", *arguments]
        return subprocess.run(command, capture_output=True, text=True, check=True).stdout

    delete(photos / "red5.png.xmp", "red")
    teach = ["teach", f"--sidecars={photos}", f"--output={colours}"]
    before = {path: path.read_bytes() for path in [*colours.iterdir(), *photos.iterdir()]}
    preview = laso(*teach, "--dry_run")
    assert "Would learn 0 yes and 1 no" in preview and "red4.png: no for 'red' (your manager" in preview
    assert {path: path.read_bytes() for path in [*colours.iterdir(), *photos.iterdir()]} == before
    assert "red5.png: no for 'red'" in laso(*teach)
    laso_tf.edit(colours, "red", threshold=0)
    tag = ["tag", f"--tagger={colours}", f"--images={photos}", "--xmp"]
    assert "1 keyword(s) went or came back" in laso(*tag)
    assert "1 keywords added" in laso(*tag, "--restore", "--take_over")
