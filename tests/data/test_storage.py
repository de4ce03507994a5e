import os
import stat
import subprocess
import sys
import threading

import pytest

from laso_tf import storage
from laso_tf.errors import UserError
from tests.data.files import write


def python(code, *arguments):
    start = "import os, sys; from laso_tf import storage; path = sys.argv[1]\n"
    command = [sys.executable, "-c", start + code, *map(str, arguments)]
    return subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE)


def contents(folder):
    return {path.name: path.read_text() for path in folder.iterdir()}


def test_a_second_holder_is_refused_until_the_first_is_killed(tmp_path):
    path = write(tmp_path / "a.xmp", "old")
    code = "with storage.replacing(path) as f: f.write(b'half'); print(flush=True); input()"
    with python(code, path) as holder:
        holder.stdout.readline()
        storage.clear_leftovers(str(tmp_path))
        with pytest.raises(UserError, match="Another command"), storage.locked(str(path)):
            pass
        holder.kill()
    assert len(os.listdir(tmp_path)) == 3
    with storage.locked(str(tmp_path)), storage.locked(f"{tmp_path}/."):
        assert contents(tmp_path) == {"a.xmp": "old"}


def test_processes_and_threads_that_wait_lose_no_update(tmp_path):
    path = str(write(tmp_path / "count", "0"))
    code = (
        "for _ in range(40):\n"
        "    with storage.locked(path, wait=True): storage.write_json(path, storage.read_json(path) + 1)"
    )
    with python(code, path), python(code, path):
        threads = [
            threading.Thread(target=exec, args=(code, {"storage": storage, "path": path})) for _ in "ab"
        ]
        for action in (threading.Thread.start, threading.Thread.join):
            list(map(action, threads))
    assert contents(tmp_path) == {"count": "160\n"}


def test_a_replaced_file_keeps_its_mode_its_link_and_the_longest_name(tmp_path, symlinks):
    path = write(tmp_path / ("n" * 255), "old")
    path.chmod(0o640)
    (tmp_path / "link").symlink_to(path)
    storage.write_bytes(str(tmp_path / "link"), b"new")
    assert contents(tmp_path) == {path.name: "new", "link": "new"}
    assert stat.S_IMODE(path.stat().st_mode) == 0o640


def test_a_new_folder_appears_whole_or_not_at_all(tmp_path):
    with pytest.raises(KeyboardInterrupt), storage.replacing_folder(str(tmp_path / "out")):
        raise KeyboardInterrupt
    assert not os.listdir(tmp_path)
    with storage.replacing_folder(str(tmp_path / "out")) as new:
        storage.write_bytes(f"{new}/a", b"new")
        assert not (tmp_path / "out").exists()
    assert (os.listdir(tmp_path), contents(tmp_path / "out")) == (["out"], {"a": "new"})


@pytest.mark.parametrize(("moves", "kept"), [(1, "old"), (4, "new")])
def test_a_replacement_that_is_killed_midway_is_undone_or_finished(tmp_path, moves, kept):
    for name in ("manifest", "old", "mine"):
        write(tmp_path / name, "old")
    code = f"""
moves, replace = iter(range({moves})), os.replace
with storage.replacing_folder(path, lambda name: name != "mine", "manifest") as new:
    for name in ("manifest", "new"): storage.write_bytes(os.path.join(new, name), b"new")
    os.replace = lambda *paths: os._exit(1) if next(moves, None) is None else replace(*paths)
"""
    with python(code, tmp_path):
        pass
    assert not (tmp_path / "manifest").exists()
    with storage.locked(str(tmp_path)):
        assert contents(tmp_path) == {"manifest": kept, kept: kept, "mine": "old"}


def test_only_what_is_missing_empty_or_ours_may_be_an_output(tmp_path):
    for name, text in {"empty": "", "hidden/.DS_Store": "x", "ours": "x", "theirs/a.txt": "x"}.items():
        write(tmp_path / name, text)

    def check(name, **options):
        storage.check_output(str(tmp_path / name), lambda path: path.endswith("ours"), "a result", **options)

    for name in ("missing", "empty", "hidden", "ours"):
        check(name)
    for name in ("theirs", "theirs/a.txt"):
        with pytest.raises(UserError, match="is not a result"):
            check(name)
    with pytest.raises(UserError, match="is a file"):
        check("empty", is_folder=True)


def test_a_scheme_that_tensorflow_lacks_is_named():
    with pytest.raises(UserError, match="cannot reach nosuch://"):
        storage.exists("nosuch://bucket/data")
