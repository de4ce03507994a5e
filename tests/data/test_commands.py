import os
import resource
import subprocess
import sys

import pytest

from laso_tf.data.conversion import convert
from laso_tf.data.dataset import Dataset, is_dataset
from laso_tf.data.options import ReadOptions
from tests.data.files import add_images, write

_WITHOUT_TENSORFLOW = "import sys; sys.modules['tensorflow'] = None; from laso_tf import cli; cli.main()"


def laso(*arguments):
    """Runs a command in 2 GB of memory, where importing TensorFlow fails."""
    return subprocess.run(
        [sys.executable, "-c", _WITHOUT_TENSORFLOW, *arguments],
        capture_output=True,
        text=True,
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (2 << 30, 2 << 30)),
    )


@pytest.mark.slow
def test_convert_then_describe(tmp_path):
    add_images(tmp_path / "photos", "a.jpg", "b.jpg")
    table = write(tmp_path / "labels.csv", "image,labels\na.jpg,cat;dog\nb.jpg,dog\n")
    converted = laso(
        "convert", f"--input={table}", f"--images={tmp_path}/photos", f"--output={tmp_path}/data"
    )
    assert "2 images (2 train)" in converted.stdout
    assert "cat + dog" in laso("describe", f"--data={tmp_path}/data").stdout
    assert "Contact sheet" in (tmp_path / "data/describe.html").read_text()


@pytest.mark.slow
@pytest.mark.parametrize(("command", "flag"), [("convert", "--label_separator"), ("describe", "--data")])
def test_help_and_flag_errors(command, flag):
    helped = laso(command, "--help")
    assert (helped.returncode, flag in helped.stdout) == (0, True)
    assert laso(command).returncode == 2


@pytest.mark.slow
def test_a_file_past_the_limit_gets_one_line(tmp_path):
    with open(tmp_path / "labels.json", "wb") as file:
        file.truncate(3 << 30)
    result = laso("convert", f"--input={tmp_path}", f"--output={tmp_path}/data")
    assert result.returncode == 1
    assert len(result.stderr.splitlines()) == 1
    assert "labels.json: larger than the limit" in result.stderr


_PAUSING = """
from laso_tf import cli
from laso_tf.data import records
write = records.write
records.write = lambda *arguments: (write(*arguments), print("paused", flush=True), input())
cli.main()
"""


@pytest.mark.parametrize("is_killed", [False, True])
@pytest.mark.parametrize("has_old", [False, True])
def test_a_second_conversion_is_refused_and_a_killed_one_leaves_nothing(tmp_path, has_old, is_killed):
    add_images(tmp_path, "old/cat/a.jpg", "first/dog/a.jpg", "second/fox/a.jpg")
    output = tmp_path / "out" / "data"

    def arguments(name):
        return ["convert", f"--input={tmp_path / name}", f"--output={output}", "--overwrite"]

    if has_old:
        convert(str(tmp_path / "old"), str(output), ReadOptions())
    command = [sys.executable, "-c", _PAUSING, *arguments("first")]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as first:
        assert "paused\n" in first.stdout
        if is_killed:
            first.kill()
            first.wait()
            assert is_dataset(str(output)) == has_old
        second = laso(*arguments("second"))
        first.communicate("\n")
    assert (second.returncode, "Another command" in second.stderr) == ((0, False) if is_killed else (1, True))
    dataset = Dataset.open(str(output))
    assert (dataset.labels, len(dataset.split("train"))) == (("fox" if is_killed else "dog",), 1)
    assert (os.listdir(output.parent), len(os.listdir(output))) == (["data"], 2)
