"""A pytest plugin for `.ci/emulate windows`: under Wine, the sidecar tests run the host's ExifTool.

Wine starts a Linux program, but can neither wait for it nor read its output. So those go through files.
"""

import os
import pathlib
import re
import shlex
import subprocess
import tempfile
import time

_TIMEOUT_SECONDS = 120


def pytest_configure():
    from tests.tagging.sidecars import tools

    tools.exiftool = exiftool


def exiftool(*arguments):
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as name:
        folder = pathlib.Path(name)
        command = shlex.join(["exiftool", *map(_on_the_host, arguments)])
        script = f"cd {shlex.quote(_on_the_host(folder))}; {command} >out 2>err; echo $? >rc; mv rc status\n"
        (folder / "script").write_bytes(script.encode())
        subprocess.run(["start.exe", "/unix", "/bin/sh", _on_the_host(folder / "script")], check=True)
        deadline = time.monotonic() + _TIMEOUT_SECONDS
        while not (folder / "status").exists():
            assert time.monotonic() < deadline, "ExifTool did not end"
            time.sleep(0.05)
        assert int((folder / "status").read_text()) == 0, (folder / "err").read_text("utf-8")
        return (folder / "out").read_text("utf-8")


def _on_the_host(argument):
    def host_path(match):
        return f"{os.environ['LASO_WINE_DRIVES']}/{match[1].lower()}:" + match[2].replace("\\", "/")

    return re.sub(r"([CZ]):(\\.*)", host_path, str(argument))
