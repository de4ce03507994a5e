"""Commands and paths as newcomers type them."""

import os
import socket

import pytest
from PIL import Image

import laso_tf
from laso_tf import Tagger, paths
from tests import standin
from tests.examples import laso


@pytest.fixture
def home(tmp_path, monkeypatch):
    """A home folder with `Pictures`. The current folder is another, which is empty."""
    for name in "home/Pictures", "current":
        (tmp_path / name).mkdir(parents=True)
    for name in "HOME", "USERPROFILE":
        monkeypatch.setenv(name, str(tmp_path / "home"))
    monkeypatch.chdir(tmp_path / "current")
    for colour in "red", "blue":
        Image.new("RGB", (48, 48), colour).save(tmp_path / "home" / "Pictures" / f"{colour}.png")
    (tmp_path / "home" / "few.csv").write_text("image,labels\nred.png,red\nblue.png,blue\n")
    return tmp_path / "home"


def test_a_tilde_in_a_flag_is_the_home_folder(home):
    done = laso("convert", "--input=~/few.csv", "--images", "~/Pictures", "--output=~/data", "--max-side=32")
    assert done.returncode == 0, done.stderr
    assert (home / "data" / "dataset.json").exists() and not os.listdir()


def test_a_tilde_in_python_is_the_home_folder(home):
    reading = laso_tf.ReadOptions(images="~/Pictures")
    Tagger(backbone=standin.NAME).teach("~/few.csv", reading=reading).save("~/tagger")
    assert len(Tagger.open("~/tagger").predict("~/Pictures")) == 2
    assert (home / "tagger" / "tagger.json").exists() and not os.listdir()


@pytest.mark.parametrize("name", ["~root", "~1.jpg", "a/~/b", "./~/b", ""])
def test_any_other_tilde_is_part_of_a_name(name):
    assert paths.expanded(name) == name


def test_a_missing_flag_is_named_with_its_meaning():
    done = laso("tag", "--images=photos")
    assert done.returncode == 2 and "--tagger is required. The tagger's folder." in done.stderr


def test_a_stray_argument_is_named_before_the_flag_that_it_was_meant_for():
    done = laso("suggest", "photos")
    assert done.returncode == 2 and "unexpected argument 'photos'" in done.stderr
    assert "--images is required" in done.stderr


def test_help_shows_only_defaults_that_say_something():
    printed = laso("help", "teach").stdout
    assert printed.startswith("usage: laso teach") and "Default: 40." in printed
    assert "--names=check|trust|ignore" in printed and "--[no]known_classifiers" in printed
    assert not any(noise in printed for noise in ("'[]'", "false", ".;"))


def test_a_web_address_is_refused_and_not_fetched(home):
    with socket.create_server(("127.0.0.1", 0)) as server:
        server.setblocking(False)
        with pytest.raises(laso_tf.UserError, match="Download it"):
            laso_tf.embed(f"http://127.0.0.1:{server.getsockname()[1]}/a.jpg", backbone=standin.NAME)
        with pytest.raises(BlockingIOError):
            server.accept()
