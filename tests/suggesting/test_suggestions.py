import shutil

import pytest

import laso_tf
from laso_tf.backbones.extractor import Extractor
from laso_tf.errors import UserError
from laso_tf.suggesting import taxonomy
from laso_tf.tagger import keyword_list, teaching
from tests import standin
from tests.examples import laso

COLOURS = [f"Colours|{colour.capitalize()}" for colour in standin.COLOURS]


@pytest.fixture
def suggest(monkeypatch, scenes):
    def suggest(*others, images=scenes):
        monkeypatch.setattr(taxonomy, "keywords", lambda: [*COLOURS, *others])
        monkeypatch.setattr(taxonomy, "commonplace", lambda: {*COLOURS, *others})  # The stand-in scores low.
        return laso_tf.suggest(images, backbone=standin.NAME)

    return suggest


def names(keywords):
    return {keyword.name for keyword in keywords}


def test_it_names_what_the_images_show_and_nothing_else(suggest, scenes):
    found = suggest("Animals|Dog", "Animals|Dog|Poodle", "Food|Cake")
    assert names(found) == set(COLOURS)
    for keyword in found:
        showing = standin.showing(scenes, keyword.name.removeprefix("Colours|").lower())
        assert {image.path for image in found.images(keyword)} <= set(map(str, showing))


def test_a_second_name_a_look_alike_and_a_kind_that_tags_all_of_its_parent_are_left_out(suggest):
    found = suggest("Paint|Red", "Toys|Green green green balloon", "Colours|Blue|Blue blue blue lagoon")
    assert sorted(name.rpartition("|")[2] for name in names(found)) == ["Blue", "Green", "Red", "Yellow"]


def test_a_parent_that_adds_nothing_to_its_kind_gets_no_line(monkeypatch, scenes):
    parent = "Paint|Red red red red paint"
    monkeypatch.setattr(taxonomy, "commonplace", lambda: set(taxonomy.keywords()))
    for candidates in [parent], [parent, f"{parent}|Red"]:
        monkeypatch.setattr(taxonomy, "keywords", candidates.copy)
        assert names(laso_tf.suggest(scenes, backbone=standin.NAME)) == {candidates[-1]}


def test_a_thing_is_kept_before_the_activity_that_tags_the_same_images(suggest):
    assert names(suggest("Activities|Red")) == set(COLOURS)


@pytest.mark.parametrize("encoding", [None, "utf-8", "utf-16"])
def test_a_tagger_of_the_suggestions_tags_the_images_that_were_counted(suggest, scenes, tmp_path, encoding):
    keywords = found = suggest()
    if encoding:
        keywords = tmp_path / "keywords.txt"
        keywords.write_text(str(found), encoding)
    tagger = laso_tf.teach(keywords=keywords, unlabelled=scenes, backbone=standin.NAME)
    assert tagger.labels == [keyword.name for keyword in found]
    assert tagger.predictor.strictness == found.strictness > 0
    rows = list(tagger.tag(scenes))
    for keyword in found:
        tagged = {row.source.path for row in rows if keyword.name in row.labels}
        assert tagged == {image.path for image in found.images(keyword)}


def test_the_files_strictness_yields_to_the_commands_and_to_an_existing_taggers(suggest, scenes):
    lines = str(suggest()).splitlines()
    tagger = laso_tf.teach(keywords=lines, unlabelled=scenes, backbone=standin.NAME, strictness=-1)
    assert tagger.predictor.strictness == -1
    assert tagger.teach(keywords=lines).predictor.strictness == -1


def test_without_drops_a_keyword_or_a_heading_and_refuses_a_typing_error(suggest):
    found = suggest()
    assert names(found.without("red", "Colours|Blue")) == {"Colours|Green", "Colours|Yellow"}
    assert not found.without("Colours")
    with pytest.raises(UserError, match="'Rde' is not among"):
        found.without("Rde")


def test_a_large_folder_is_sampled_as_teach_samples_it(suggest, scenes, monkeypatch):
    monkeypatch.setattr(teaching, "SAMPLE_PER_LESSON", 40)
    found = suggest()
    assert "of 40, drawn from 60 files" in str(found)
    monkeypatch.setattr(Extractor, "_load", lambda *_: pytest.fail("An image was embedded again."))
    tagger = laso_tf.teach(keywords=found, unlabelled=scenes, backbone=standin.NAME)
    with tagger.reading() as record:
        assert set(record.sample()) == {image.digest for image in found.sample}


def test_a_damaged_file_is_named_once_and_passed_over(suggest, scenes, tmp_path, capsys):
    folder = shutil.copytree(scenes, tmp_path / "photos")
    (folder / "00_broken.jpg").write_bytes(b"\xff\xd8 not a photo")
    found = suggest(images=folder)
    assert capsys.readouterr().err.count("00_broken.jpg") == 1
    assert len(found.sample) == 60 and names(found) == set(COLOURS)


def test_it_says_when_nothing_fits(monkeypatch, scenes, capsys):
    monkeypatch.setattr(taxonomy, "keywords", lambda: ["Animals|Dog"])
    assert not laso_tf.suggest(scenes, backbone=standin.NAME)
    assert "No keyword fits" in capsys.readouterr().err


def test_too_few_images_and_a_backbone_without_text_are_refused(suggest, scenes):
    with pytest.raises(UserError, match="at least 20 images"):
        suggest(images=sorted(scenes.iterdir())[:19])
    with pytest.raises(UserError, match="no text tower"):
        laso_tf.suggest(scenes, backbone="resnet18")


@pytest.mark.real
@pytest.mark.slow
def test_the_command_describes_portraits_by_what_can_be_seen(real_data, tmp_path):
    faces = sorted((real_data / "celeba" / "img_align_celeba").iterdir())[:60]
    (tmp_path / "faces.txt").write_text("\n".join(map(str, faces)))
    done = laso("suggest", f"--images={tmp_path / 'faces.txt'}", f"--gallery={tmp_path / 'page.html'}")
    assert done.returncode == 0, done.stderr
    found = names(keyword_list.parse(done.stdout).keywords)
    assert {"People|Person|Portrait", "Clothing|Hat"} <= found
    assert not [name for name in found if name.startswith(("Animals", "Vehicles", "Food"))]
    assert "Portrait" in (tmp_path / "page.html").read_text("utf-8")
