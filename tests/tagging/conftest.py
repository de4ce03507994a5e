import shutil

import pytest

import laso_tf
from tests.tagging import photos as made


@pytest.fixture(scope="session")
def album(tmp_path_factory):
    return made.make(tmp_path_factory.mktemp("album") / "photos")


@pytest.fixture
def photos(album, tmp_path):
    """A copy that a test may change."""
    return shutil.copytree(album, tmp_path / "photos")


@pytest.fixture(scope="session")
def tagger(album, trained_run, tmp_path_factory):
    """A folder. Its label names are ones that a spreadsheet or a page could misread."""
    path = tmp_path_factory.mktemp("taggers") / "tagger"
    examples = {"=red;hot": made.first(album, "red"), "<b>green 猫": made.first(album, "green")}
    laso_tf.teach(
        examples, unlabelled=album, output=path, backbone=trained_run.backbone, known_classifiers=False
    )
    return path


@pytest.fixture
def teach(tmp_path):
    """`laso_tf.teach` into `teach.output`, offline, on a small backbone."""

    def teach(examples=None, **options):
        given = {"output": teach.output, "backbone": made.BACKBONE, "names": "ignore"}
        return laso_tf.teach(examples, **given | options)

    teach.output = tmp_path / "tagger"
    return teach
