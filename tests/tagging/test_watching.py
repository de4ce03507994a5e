"""`tag --watch`, on real folders and with the system's own notifications."""

import json
import os
import shutil
import signal
import subprocess
import sys
import threading
import time

import pytest

import laso_tf
from laso_tf.embeddings.store import FeatureStore
from laso_tf.errors import UserError
from laso_tf.tagging import arrivals, watching
from laso_tf.tagging.job import Job
from laso_tf.tagging.request import Request
from tests.tagging.photos import first
from tests.tagging.sidecars.tools import keywords

SETTLE = 0.15


def until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


class Watch:
    """`laso_tf.watch` on a thread."""

    def __init__(self, tagger, folder, **options):
        self.rows = []
        self._stop = threading.Event()
        rows = laso_tf.watch(tagger, folder, stop=self._stop, **{"settle": SETTLE} | options)
        self._thread = threading.Thread(target=lambda: [self.rows.append(tags) for tags in rows])

    def __enter__(self):
        self._thread.start()
        return self

    def __exit__(self, *_):
        assert self._thread.is_alive()
        self._stop.set()
        self._thread.join()

    def wait(self, count):
        """The names and labels of the next rows."""
        until(lambda: len(self.rows) >= count)
        taken, self.rows[:count] = self.rows[:count], []
        return {os.path.basename(tags.image): tags.error or tags.labels for tags in taken}


@pytest.fixture
def colours(teach, album):
    teach({colour: first(album, colour) for colour in ("red", "green")}, unlabelled=album)
    return teach.output


@pytest.fixture
def inbox(album, tmp_path):
    (folder := tmp_path / "inbox").mkdir()
    shutil.copy(album / "red4.png", folder)
    return folder


def single_pass(tagger, folder, output):
    Job(Request(str(tagger), str(folder), str(output)), FeatureStore()).run()
    return output.read_bytes()


@pytest.mark.parametrize("name", ["tags.csv", "tags.jsonl", "tags.json", "tags.parquet"])
def test_the_table_is_that_of_a_single_pass_as_files_come_move_and_go(colours, inbox, album, tmp_path, name):
    table, expected = tmp_path / name, tmp_path / f"expected-{name}"
    with Watch(colours, inbox, output=table) as watch:
        assert watch.wait(1) == {"red4.png": ["red"]}
        (inbox / "new" / "deep").mkdir(parents=True)
        shutil.copy(album / "green4.png", inbox / "new" / "deep")
        shutil.copy(album / "grey0.png", inbox / "a.png")
        assert watch.wait(2) == {"green4.png": ["green"], "a.png": []}
        assert table.read_bytes() == single_pass(colours, inbox, expected)
        (inbox / "new").rename(inbox / "old")
        shutil.copy(album / "red5.png", inbox / "a.png")
        assert watch.wait(2) == {"green4.png": ["green"], "a.png": ["red"]}
        (inbox / "red4.png").unlink()
        wanted = single_pass(colours, inbox, expected)
        until(lambda: table.read_bytes() == wanted)
    assert not watch.rows and not list(tmp_path.glob("*.bak"))


def test_a_slow_copy_is_tagged_once_and_a_damaged_file_is_named_once(colours, inbox, album):
    content = (album / "green4.png").read_bytes()
    with Watch(colours, inbox, xmp=True) as watch:
        watch.wait(1)
        (inbox / "download.png.crdownload").write_bytes(content)
        with open(inbox / "slow.png", "wb", buffering=0) as file:
            file.write(content[:500])
            time.sleep(4 * SETTLE)
            file.write(content[500:])
        assert watch.wait(1) == {"slow.png": ["green"]}
        (inbox / "download.png.crdownload").rename(inbox / "download.png")
        (inbox / "damaged.png").write_bytes(content[:500])
        found = watch.wait(2)
        assert found["download.png"] == ["green"] and "truncated" in found["damaged.png"]
    assert not watch.rows
    assert {path.name for path in inbox.glob("*.xmp")} == {"red4.png.xmp", "slow.png.xmp", "download.png.xmp"}


def test_a_file_is_not_whole_while_it_or_its_sidecar_grows(tmp_path):
    updates = arrivals.Arrivals(str(tmp_path), settle=0.5).follow()
    next(updates)
    for name in "a.jpg", "a.jpg.xmp":
        end = time.monotonic() + 0.8
        while time.monotonic() < end:
            with open(tmp_path / name, "ab") as file:
                file.write(b"more")
            assert not next(updates)
    until(lambda: [os.path.basename(image.path) for image in next(updates)] == ["a.jpg"])
    updates.close()


def test_a_restart_catches_up_and_its_own_files_are_no_arrivals(colours, inbox, album):
    tagger, table = shutil.move(colours, inbox / "tagger"), inbox / "tags.parquet"
    options = {"xmp": True, "output": table, "store": FeatureStore(str(inbox / "cache"))}
    with Watch(tagger, inbox, **options) as watch:
        watch.wait(1)
    written = (inbox / "red4.png.xmp").stat().st_mtime_ns
    shutil.copy(album / "green4.png", inbox)
    with Watch(tagger, inbox, **options) as watch:
        assert watch.wait(2) == {"green4.png": ["green"], "red4.png": ["red"]}
        saved = table.stat().st_mtime_ns
        time.sleep(20 * SETTLE)
    assert not watch.rows and table.stat().st_mtime_ns == saved
    assert (inbox / "red4.png.xmp").stat().st_mtime_ns == written
    assert keywords(inbox / "green4.png.xmp") == ["green"]


@pytest.mark.parametrize("is_saved", [True, False])
def test_a_change_of_the_tagger_reaches_every_output(
    colours, teach, inbox, album, tmp_path, is_saved, symlinks
):
    tagger = laso_tf.load(colours)
    if not is_saved:
        tagger = teach(
            {"red": first(album, "red"), "green": first(album, "green")}, unlabelled=album, output=None
        )
    table, folders = tmp_path / "tags.jsonl", tmp_path / "sorted"
    with Watch(colours if is_saved else tagger, inbox, xmp=True, output=table, folders=folders) as watch:
        watch.wait(1)
        tagger.edit("red", rename="crimson")
        assert watch.wait(1) == {"red4.png": ["crimson"]}
    assert keywords(inbox / "red4.png.xmp") == json.loads(table.read_text())["labels"] == ["crimson"]
    assert [path.relative_to(folders).as_posix() for path in folders.glob("*/*")] == ["crimson/red4.png"]


@pytest.mark.posix
def test_it_outlasts_a_missing_tagger_a_replaced_folder_and_an_odd_name(colours, inbox, album, tmp_path):
    table = tmp_path / "tags.csv"
    with Watch(colours, inbox, output=table) as watch:
        watch.wait(1)
        shutil.rmtree(colours)
        shutil.rmtree(inbox)
        time.sleep(4 * SETTLE)
        assert "red4.png" in table.read_text()
        inbox.mkdir()
        shutil.copy(album / "green4.png", inbox / os.fsdecode(b"caf\xe9.png"))
        assert watch.wait(1) == {"caf\udce9.png": ["green"]}
        shutil.copy(album / "green5.png", inbox / os.fsdecode(b"th\xe9.png"))
        assert watch.wait(1) == {"th\udce9.png": ["green"]}
        shutil.copy(album / "red5.png", inbox)
        assert watch.wait(1) == {"red5.png": ["red"]}


def test_a_stop_during_the_backlog_keeps_the_earlier_table(colours, photos, tmp_path, monkeypatch):
    monkeypatch.setattr(watching, "_BATCH", 8)
    table = tmp_path / "tags.csv"
    earlier = single_pass(colours, photos, table)
    time.sleep(SETTLE)
    rows = laso_tf.watch(colours, photos, output=table, settle=SETTLE)
    next(rows)
    rows.close()
    assert table.read_bytes() == earlier == single_pass(colours, photos, table)


@pytest.mark.parametrize(
    "options", [{"truth": "a.csv"}, {"format": "coco"}, {"settle": 0}, {"images": "list.txt"}], ids=str
)
def test_what_cannot_be_watched_is_refused(inbox, options):
    with pytest.raises(UserError, match=r"--watch|--settle"):
        Request(**{"tagger": "t", "images": str(inbox), "watch": True} | options).check()


@pytest.mark.slow
@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.posix
def test_the_command_prints_each_row_at_once_and_stops_cleanly(colours, inbox, album, number):
    flags = [f"--tagger={colours}", f"--images={inbox}", "--watch", "--settle=0.2", "--format=jsonl", "--xmp"]
    command = [sys.executable, "-m", "laso_tf.launch.tag", *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert json.loads(process.stdout.readline())["labels"] == ["red"]
            shutil.copy(album / "green4.png", inbox)
            assert json.loads(process.stdout.readline())["labels"] == ["green"]
        finally:
            process.send_signal(number)
        rest, notes = process.communicate(timeout=60)
    assert (process.returncode, rest) == (0, "") and "Wrote to 2 sidecars" in notes
