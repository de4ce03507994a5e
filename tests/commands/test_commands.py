import json
import pathlib
import subprocess
import sys
from importlib import metadata

import numpy as np
import pytest

from laso_tf import cli, launch, progress
from laso_tf.data import scenes
from laso_tf.runs.results import select
from tests.examples import laso

RECIPES = sorted(path.stem for path in (pathlib.Path(launch.__file__).parent / "recipes").glob("*.flags"))
WITHOUT_TENSORFLOW = "import sys; sys.modules['tensorflow'] = sys.modules['keras'] = None\n"


def without_tensorflow(*arguments, code="from laso_tf import cli; cli.main()"):
    return subprocess.run(
        [sys.executable, "-c", WITHOUT_TENSORFLOW + code, *arguments], capture_output=True, text=True
    )


def succeed(*arguments, **options):
    done = laso(*arguments, **options)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("command", cli.COMMANDS)
def test_help_and_flag_errors_need_no_tensorflow(command):
    helped, mistyped = without_tensorflow(command, "--help"), without_tensorflow(command, "--no_such_flag=1")
    assert helped.returncode == 0 and helped.stdout.startswith(f"usage: laso {command}")
    assert (
        mistyped.returncode == 2 and "no_such_flag" in mistyped.stderr and "Traceback" not in mistyped.stderr
    )


def test_the_version_is_that_of_the_package():
    assert without_tensorflow("--version").stdout == f"laso {metadata.version('laso-tf')}\n"


def test_a_note_leaves_a_hidden_bar_hidden_and_a_shown_one_on_its_own_line(capsys):
    with progress.bar(None, "Quick", 2):
        progress.note("first")
    assert capsys.readouterr().err == "first\n"
    with progress.bar(None, "Slow", 2) as bar:
        bar.start_t = bar.last_print_t = bar.start_t - 100
        bar.update()
        progress.note("second")
    lines = [line.rpartition("\r")[2] for line in capsys.readouterr().err.split("\n")]
    assert lines[0] == "second" and lines[1].startswith("Slow:  50%") and lines[2:] == [""]


def test_a_mistyped_command_or_path_gets_one_message():
    assert "Did you mean `laso train`?" in without_tensorflow("trian").stderr
    missing = without_tensorflow("evaluate", "--run=nowhere")
    assert (missing.returncode, missing.stderr.count("\n")) == (
        1,
        1,
    ) and "nowhere is not a run" in missing.stderr


@pytest.mark.parametrize("recipe", RECIPES)
def test_recipes_are_valid_and_yield_to_the_command_line(recipe):
    code = (
        "from absl import flags; from laso_tf.launch import run_flags\n"
        "flags.FLAGS(sys.argv); print(run_flags.run_config())"
    )
    printed = without_tensorflow("--epochs=77", f"--recipe={recipe}", code=code).stdout
    assert " epochs=77," in printed
    assert ("'stop sign'" in printed) == recipe.startswith("coco")


@pytest.mark.slow
def test_the_demo_learns(tmp_path):
    printed = succeed("demo", f"--output={tmp_path}")
    rows = select(
        json.loads((tmp_path / "run" / "evaluate.json").read_text())["results"], metric="mAP", labels="seen"
    )
    assert select(rows, method="real", protocol="plain")[0]["value"] > 0.8  # Chance is 0.11.
    assert min(row["value"] for row in select(rows, method="learned", protocol="authors")) > 0.6
    assert "tensorboard --logdir=" in printed and (tmp_path / "retrievals.png").exists()


@pytest.mark.slow
@pytest.mark.real
def test_fifty_photos_and_a_csv_go_all_the_way_with_default_flags(tmp_path):
    split = scenes.generate(str(tmp_path / "scenes"), training=50, validation=0).split("train")
    (tmp_path / "photos").mkdir()
    lines = ["image,warm,ring"]
    for number, (image, row) in enumerate(zip(split.images, split.labels, strict=True)):
        (tmp_path / "photos" / image.name).write_bytes(image.read())
        lines.append(f"{image.name},{int(row[:4].any())},{int(row[3::4].any()) if number % 7 else ''}")
    (tmp_path / "labels.csv").write_text("\n".join(lines))
    succeed("convert", "--input=labels.csv", "--images=photos", "--output=data", cwd=tmp_path)
    succeed("train", "--data=data", "--output=run", cwd=tmp_path)
    succeed("evaluate", "--run=run", cwd=tmp_path)
    own = (tmp_path / "run" / "evaluate.json").read_text()
    succeed("evaluate", "--run=run", "--split=train", cwd=tmp_path)
    succeed("report", "--run=run", cwd=tmp_path)
    assert (tmp_path / "run" / "evaluate.json").read_text() == own
    assert json.loads(own)["images"]["count"] == pytest.approx(10, abs=1)
    assert all(row["labels"] == "seen" and np.isfinite(row["value"]) for row in json.loads(own)["results"])
    assert "Tables 1 and 6" in (tmp_path / "run" / "report.html").read_text()
