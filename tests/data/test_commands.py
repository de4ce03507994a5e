import resource
import subprocess
import sys

import pytest

from tests.data.files import add_images, write

pytestmark = pytest.mark.slow

_WITHOUT_TENSORFLOW = "import sys; sys.modules['tensorflow'] = None; from laso_tf import cli; cli.main()"


def laso(*arguments):
    """Runs a command in 2 GB of memory, where importing TensorFlow fails."""
    return subprocess.run(
        [sys.executable, "-c", _WITHOUT_TENSORFLOW, *arguments],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30)),
    )


def test_convert_then_describe(tmp_path):
    add_images(tmp_path / "photos", "a.jpg", "b.jpg")
    table = write(tmp_path / "labels.csv", "image,labels\na.jpg,cat;dog\nb.jpg,dog\n")
    converted = laso(
        "convert", f"--input={table}", f"--images={tmp_path}/photos", f"--output={tmp_path}/data"
    )
    assert "2 images (2 train)" in converted.stdout
    assert "cat + dog" in laso("describe", f"--data={tmp_path}/data").stdout
    assert "Contact sheet" in (tmp_path / "data/describe.html").read_text()


@pytest.mark.parametrize(("command", "flag"), [("convert", "--label_separator"), ("describe", "--data")])
def test_help_and_flag_errors(command, flag):
    helped = laso(command, "--help")
    assert (helped.returncode, flag in helped.stdout) == (0, True)
    assert laso(command).returncode == 2


def test_a_file_past_the_limit_gets_one_line(tmp_path):
    with open(tmp_path / "labels.json", "wb") as file:
        file.truncate(3 << 30)
    result = laso("convert", f"--input={tmp_path}", f"--output={tmp_path}/data")
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1
    assert "labels.json: larger than the limit" in result.stderr
