import contextlib
import os
import pathlib
import shutil
import signal

import pillow_heif
import pytest
from hypothesis import settings

import laso_tf
from tests import standin
from tests.tagging import photos as made

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# A shell starts a background job with SIGINT ignored, and some tests interrupt themselves or a command.
signal.signal(signal.SIGINT, signal.default_int_handler)

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")

OPT_IN_MARKERS = ("real", "slow")


pillow_heif.register_heif_opener()  # For tests that write HEIC. laso itself registers no plugin.


def pytest_addoption(parser):
    for marker in OPT_IN_MARKERS:
        parser.addoption(f"--{marker}", action="store_true", help=f"also run the tests marked {marker}")


def pytest_runtest_setup(item):
    if item.get_closest_marker("posix") and os.name != "posix":
        pytest.skip("needs POSIX permissions, signals or file names")


def pytest_collection_modifyitems(config, items):
    for marker in OPT_IN_MARKERS:
        if not config.getoption(marker):
            for item in items:
                if item.get_closest_marker(marker):
                    item.add_marker(pytest.mark.skip(reason=f"runs with --{marker}"))


@pytest.fixture(scope="session", autouse=True)
def private_cache(tmp_path_factory):
    """Keeps tests, and the commands that they start, out of the user's feature store.

    It starts as a copy of LASO_TEST_PREPARED, if `laso prepare` has filled such a folder for a slow machine.
    """
    os.environ["LASO_CACHE_DIR"] = cache = str(tmp_path_factory.mktemp("cache"))
    if prepared := os.environ.get("LASO_TEST_PREPARED"):
        shutil.copytree(prepared, cache, dirs_exist_ok=True)


@pytest.fixture(scope="session")
def real_data():
    """The folder of real samples, with coco/, celeba/ and formats/."""
    default = pathlib.Path(__file__).parents[2] / "shared" / "data"
    folder = pathlib.Path(os.environ.get("LASO_TEST_DATA", default))
    if not folder.is_dir():
        pytest.skip("no real samples: set LASO_TEST_DATA to their folder")
    return folder


@pytest.fixture(scope="session")
def scene_data(tmp_path_factory):
    from laso_tf.data import scenes

    return scenes.generate(str(tmp_path_factory.mktemp("scenes") / "data"), training=300, validation=80)


@pytest.fixture(scope="session")
def trained_run(scene_data, tmp_path_factory):
    """A finished run on a frozen, random backbone. Copy it before writing into it."""
    from laso_tf.runs.run import Run
    from laso_tf.training import trainer
    from tests.examples import FROZEN

    return Run.open(trainer.train(FROZEN, scene_data.path, str(tmp_path_factory.mktemp("runs") / "run")).path)


@pytest.fixture(scope="module")
def browser():
    from playwright.sync_api import sync_playwright

    path = shutil.which("chromium") or shutil.which("google-chrome") or pytest.skip("no Chromium on PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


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


@pytest.fixture(scope="session")
def scenes(tmp_path_factory):
    """Images for the stand-in backbone, which a test must not change."""
    return standin.scenes(tmp_path_factory.mktemp("standin") / "photos")


@pytest.fixture
def symlinks(tmp_path_factory):
    """Skips a test where links cannot be made: on Windows outside Developer Mode, and under Wine."""
    link = tmp_path_factory.mktemp("symlinks") / "link"
    with contextlib.suppress(OSError):
        link.symlink_to(__file__)
    if not link.is_symlink():
        pytest.skip("no symbolic links")
