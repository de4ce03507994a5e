import shutil

import pytest

import laso_tf
from laso_tf.tagging import sidecars
from laso_tf.tagging.sidecars import files, xmp
from tests import standin, videos
from tests.tagging.sidecars.tools import edit


@pytest.fixture(scope="module")
def named(scenes):
    return laso_tf.teach(name=["red", "blue"], unlabelled=scenes, backbone=standin.NAME)


def film(path):
    return videos.shots(path, (1,), (2, "red"), (1, "blue"), g="10", sc_threshold="0")


def tag(tagger, folder):
    changes = list(sidecars.write(tagger, tagger.tag(folder)))
    assert not any(change.fault for change in changes)
    return changes


@pytest.mark.parametrize("suffix", [".MOV", ".MTS"])
def test_a_clip_beside_a_photo_of_its_name_has_its_own_sidecar_with_times(named, scenes, tmp_path, suffix):
    film(tmp_path / f"IMG_1{suffix}")
    shutil.copy(next(scenes.glob("??_blue.png")), tmp_path / "IMG_1.PNG")
    tag(named, tmp_path)
    of_clip, of_photo = (files.load(str(tmp_path / f"IMG_1{each}.xmp")) for each in (suffix, ".PNG"))
    assert of_photo.get(xmp.SUBJECT) == ["blue"] and xmp.TIMES not in of_photo
    assert sorted(of_clip.get(xmp.SUBJECT)) == ["blue", "red"] and len(list(tmp_path.glob("*.xmp"))) == 2
    assert of_clip.get(xmp.TIMES) == ["red 0:01.0-0:03.0", "blue 0:03.0-0:04.0"]
    assert not tag(named, tmp_path)


def test_times_go_with_their_keyword_and_those_of_other_labels_stay(named, tmp_path):
    path = film(tmp_path / "a.mp4")
    tag(named, tmp_path)
    videos.shots(path, (2,))
    list(sidecars.write(named.predictor.only("red"), named.tag(tmp_path, "red")))
    assert files.load(f"{path}.xmp").get(xmp.TIMES) == ["blue 0:03.0-0:04.0"]


@pytest.mark.parametrize("name", ["a.mp4", "a.mov"])
def test_a_new_sidecar_hides_nothing_that_the_clip_holds(named, tmp_path, name):
    path = film(tmp_path / name)
    edits = [
        "-XMP:Subject=Anna",
        "-XMP:Rating=4",
        "-XMP:CreateDate=2020:01:01 10:00",
        "-Keys:Keywords=sea,sun",
    ]
    edit(path, *edits)
    tag(named, tmp_path)
    packet = files.load(f"{path}.xmp")
    assert sorted(packet.get(xmp.SUBJECT)) == ["Anna", "blue", "red", "sea", "sun"]
    assert packet.get("xmp:Rating") == ["4"] and "xmp:CreateDate" not in packet
