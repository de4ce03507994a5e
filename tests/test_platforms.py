"""What differs on Windows, macOS and ARM. These pass anywhere, and `.ci/emulate` runs them where they can fail."""

import contextlib
import mimetypes
import os
import pathlib
import runpy
import sqlite3
import stat
import subprocess
import sys
import threading
import types
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import numpy as np
import pytest

from laso_tf import UserError, portable, storage
from laso_tf.data import listing
from laso_tf.data.refs import ImageRef
from laso_tf.engines import converter
from laso_tf.engines.cpu_engines import OpenVinoEngine
from laso_tf.labelling import app, command
from laso_tf.tagger import database
from laso_tf.tagging import sorted_folders
from tests.data.files import write

on_windows = pytest.mark.skipif(sys.platform != "win32", reason="only Windows refuses this")


def test_a_file_is_replaced_once_its_reader_has_closed_it(tmp_path):
    path = write(tmp_path / "a.xmp", "old")
    with open(path, "rb") as reader:
        threading.Timer(0.5, reader.close).start()
        storage.write_bytes(str(path), b"new")
    assert path.read_text() == "new"


@on_windows
def test_a_file_that_stays_open_is_named_and_kept(tmp_path, monkeypatch):
    monkeypatch.setattr(portable, "_WAIT_FOR_READERS", 0.1)
    path = write(tmp_path / "tags.csv", "old")
    with open(path, "rb"), pytest.raises(UserError, match=r"tags\.csv is open in another program"):
        storage.write_bytes(str(path), b"new")
    assert (os.listdir(tmp_path), path.read_text()) == (["tags.csv"], "old")


def test_a_read_only_file_is_replaced_and_stays_read_only(tmp_path):
    path = write(tmp_path / "a.xmp", "old")
    path.chmod(0o444)
    storage.write_bytes(str(path), b"new")
    assert (os.listdir(tmp_path), path.read_text()) == (["a.xmp"], "new")
    assert not path.stat().st_mode & stat.S_IWUSR


@pytest.mark.parametrize("other", ["CAF\u00c9", "cafe\u0301"])
def test_spellings_that_a_mac_takes_for_one_name_share_a_lock(tmp_path, other):
    def lock():
        with storage.locked(str(tmp_path / other)):
            pass

    with storage.locked(str(tmp_path / "caf\u00e9")), ThreadPoolExecutor(1) as pool:
        lock()
        with pytest.raises(UserError, match="Another command"):
            pool.submit(lock).result()


def test_a_record_opens_under_any_name_and_on_a_network_share(tmp_path):
    path = str(tmp_path / "50% #1 猫.sqlite")
    if sys.platform == "win32":
        path = rf"\\localhost\{path[0]}${path[2:]}"  # Windows shares each drive under this name.
        if not os.path.isdir(os.path.dirname(path)):
            pytest.skip("the drive is not shared")
    with contextlib.closing(database.Database(path)) as db:
        db.execute("PRAGMA user_version = 7")
    with contextlib.closing(sqlite3.connect(tmp_path / os.path.basename(path))) as db:
        assert db.execute("PRAGMA user_version").fetchone() == (7,)


def test_a_folder_that_the_system_guards_is_left_out(tmp_path, monkeypatch, capsys):
    """Windows' `Documents\\My Pictures` is one. `os.access` knows nothing of that."""
    write(tmp_path / "guarded" / "b.jpg", "")
    write(tmp_path / "a.jpg", "")

    def scandir(folder, scandir=os.scandir):
        if folder.endswith("guarded"):
            raise PermissionError
        return scandir(folder)

    with monkeypatch.context() as patch:
        patch.setattr(os, "scandir", scandir)
        assert listing.list_files(str(tmp_path)) == ["a.jpg"]
    assert "guarded: no permission" in capsys.readouterr().err


def sort(folder, photo, label, copies):
    folders = sorted_folders.SortedFolders(str(folder), ["cat", "dog"], copies)
    folders.add(types.SimpleNamespace(source=ImageRef("", str(photo)), labels=[label]))
    return folders.write()


def test_the_copy_of_a_protected_photo_follows_its_tags(tmp_path):
    photo = write(tmp_path / "a.jpg", "photo")
    photo.chmod(0o444)
    for label in "cat", "dog":
        assert sort(tmp_path / "sorted", photo, label, copies=True) == 0
    assert [path.parent.name for path in tmp_path.glob("sorted/*/a.jpg")] == ["dog"]


def test_a_link_is_known_again_though_windows_lengthens_its_target(tmp_path, monkeypatch, symlinks):
    photo = write(tmp_path / "a.jpg", "photo")
    if sys.platform != "win32":
        monkeypatch.setattr(os, "readlink", lambda path, read=os.readlink: "\\\\?\\" + read(path))
    for label in "cat", "dog":
        assert sort(tmp_path / "sorted", photo, label, copies=False) == 0
    assert [path.parent.name for path in tmp_path.glob("sorted/*/a.jpg")] == ["dog"]


def test_the_pages_scripts_have_their_type_whatever_the_registry_says(monkeypatch):
    mimetypes.init()
    monkeypatch.setitem(mimetypes.types_map, ".js", "text/plain")
    client = app.create_app(mock.Mock(), "token").test_client()
    client.get("/?token=token")
    assert client.get("/static/main.js").mimetype == "text/javascript"


def test_a_browser_can_read_the_file_that_leads_to_the_page(tmp_path):
    with command._redirect_file("http://localhost:1/", str(tmp_path)):
        (file,) = tmp_path.iterdir()
        assert "http://localhost:1/" in file.read_text()
    assert not os.listdir(tmp_path)


@on_windows
def test_redirected_output_is_utf8_as_the_commands_that_read_it_expect():
    program = "from laso_tf import cli; cli.run(lambda: print('K\\xe4se \\u732b'))"
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, stdin=subprocess.DEVNULL)
    assert done.stdout.decode().strip() == "Käse 猫"


@pytest.mark.parametrize(
    ("system", "machine", "build", "macos", "cause"),
    [
        ("darwin", "arm64", "macosx-10.9-universal2", "15.1", None),
        ("darwin", "arm64", "macosx-11.0-arm64", "13.6", "macOS 14"),
        ("darwin", "x86_64", "macosx-10.9-universal2", "15.1", "Intel Macs"),
        ("win32", "ARM64", "win-amd64", "", None),
        ("win32", "ARM64", "win-arm64", "", "x86-64 build of Python"),
        ("linux", "aarch64", "linux-aarch64", "", None),
        ("linux", "armv7l", "linux-armv7l", "", "64-bit"),
    ],
)
def test_an_install_stops_at_once_where_there_are_no_wheels(system, machine, build, macos, cause):
    script = runpy.run_path(str(pathlib.Path(__file__).parents[1] / "setup.py"))
    refusal = script["refusal"](system, machine, build, macos)
    assert cause in refusal if cause else refusal is None


def test_openvino_does_not_compute_in_float16_as_it_would_on_arm():
    ov = converter.import_openvino()
    x = ov.opset13.parameter([1, 64], np.float32)
    sums = ov.opset13.matmul(x, np.full((64, 8), 100, np.float32), False, False)
    sums.output(0).get_tensor().set_names({"vector"})
    outputs = OpenVinoEngine(ov.Model([sums], [x]))(np.full((1, 64), 100, np.float32))
    np.testing.assert_allclose(outputs["vector"], 640_000, rtol=0.01)  # Float16 ends at 65,504.


def test_folders_inside_the_photos_are_refused_under_any_spelling(tmp_path):
    write(tmp_path / "Photos" / "a.jpg", "")
    if not (tmp_path / "photos").exists():  # This disk tells case apart.
        (tmp_path / "photos").symlink_to("Photos")
    with pytest.raises(UserError, match="one inside the other"):
        sorted_folders.check_output(str(tmp_path / "photos" / "sorted"), str(tmp_path / "Photos"))
    sorted_folders.check_output(str(tmp_path / "sorted"), str(tmp_path / "Photos"))
