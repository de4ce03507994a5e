import shutil
import subprocess
import sys

import pytest

import laso_tf
from laso_tf import ReadOptions, UserError
from laso_tf.tagging import summary
from tests.examples import laso
from tests.tagging.photos import first


def tagged(tagger, images, label):
    return sorted(tags.image.rsplit("/")[-1] for tags in laso_tf.tag(tagger, images) if label in tags.labels)


def all_of(colour):
    return [f"{colour}{number}.png" for number in range(6)]


@pytest.mark.parametrize("with_unlabelled", [False, True])
def test_one_label_from_positive_examples_only(album, trained_run, with_unlabelled):
    tagger = laso_tf.teach(
        {"defect_7": first(album, "blue")},
        unlabelled=album if with_unlabelled else None,
        backbone=trained_run.backbone,
        known_classifiers=False,
    )
    ranked = sorted(laso_tf.tag(tagger, album), key=lambda tags: -tags.scores["defect_7"])
    assert all("blue" in tags.image and tags.labels for tags in ranked[:6])
    assert not (with_unlabelled and any(tags.labels for tags in ranked if "grey" in tags.image))
    assert "3/3" in summary.describe(tagger)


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


def test_a_run_lends_its_backbone_and_its_images(album, trained_run):
    tagger = laso_tf.teach({"red": first(album, "red")}, run=trained_run.path, known_classifiers=False)
    assert (tagger.backbone.name, len(tagger.background.vectors)) == ("tiny", 300)


def test_subtracted_images_stop_matching(album, trained_run):
    examples = {"red": first(album, "red") + first(album, "blue", 1)}
    given = {"unlabelled": album, "backbone": trained_run.backbone, "known_classifiers": False}
    plain, cleaned = (
        laso_tf.teach(examples, subtract=o, **given) for o in (None, first(album, "blue", 5)[1:])
    )
    scores = [next(laso_tf.tag(tagger, album / "blue5.png")).scores["red"] for tagger in (plain, cleaned)]
    assert scores[1] < scores[0] / 2
    with pytest.raises(UserError, match="both an example and an image to subtract"):
        laso_tf.teach(examples, subtract=album, **given)


def test_an_image_under_two_labels_has_both(album, trained_run):
    examples = {"red": first(album, "red", 2), "warm": first(album, "red", 1)}
    assert laso_tf.teach(examples, backbone=trained_run.backbone).examples.values.tolist() == [[1, 1], [1, 0]]


def test_refusals_name_the_cause(tagger, album):
    with pytest.raises(UserError, match="is not that of the tagger"):
        laso_tf.teach({"red": first(album, "red")}, output=tagger, backbone=laso_tf.Backbone("resnet18"))
    with pytest.raises(UserError, match="is not a tagger"):
        laso_tf.teach({"red": first(album, "red")}, output=album)
    with pytest.raises(UserError, match="gives no image a label"):
        laso_tf.teach(album, output=tagger)


@pytest.mark.slow
def test_importing_the_package_loads_nothing():
    code = "import sys, laso_tf; print('numpy' in sys.modules); laso_tf.teach; print('tensorflow' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).split() == ["False", "False"]


@pytest.mark.slow
def test_the_commands(tagger, album, tmp_path):
    copy = shutil.copytree(tagger, tmp_path / "copy")
    (tmp_path / "few.csv").write_text("image,labels\nblue0.png,blue\n")
    taught = laso("teach", f"--examples={tmp_path}/few.csv", f"--images={album}", f"--output={copy}")
    assert "3 label(s) from 7 example(s) and 40 unlabelled images" in taught.stdout
    printed = laso("tag", f"--tagger={copy}", f"--images={album}/blue4.png")
    assert printed.stdout.splitlines()[1].startswith(f"{album}/blue4.png,blue,")
    refused = laso("tag", f"--tagger={album}", f"--images={album}")
    assert (refused.returncode, refused.stderr.count("\n"), "is not a tagger" in refused.stderr) == (
        1,
        1,
        True,
    )
