"""Runs the examples of docs/extending.md, and gives bad input to what they use."""

import pathlib
import re
import shlex
import subprocess
import sys

import numpy as np
import pytest

from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError
from laso_tf.experiments import user_methods
from laso_tf.runs import results
from laso_tf.runs.feature_array import FeatureArray
from tests.examples import laso

PAGE = pathlib.Path(__file__).parents[2] / "docs" / "extending.md"


@pytest.mark.slow
def test_the_pages_examples(tmp_path):
    blocks = re.findall(r"```(\w+)\n(.*?)```", PAGE.read_text("utf-8"), re.DOTALL)
    python = [text for kind, text in blocks if kind == "python"]
    module = [text for text in python if text.startswith("# mine.py")]
    script = [text for text in python if text not in module]
    (tmp_path / "mine.py").write_text("\n".join(module), "utf-8")
    subprocess.run([sys.executable, "-c", "\n".join(script)], cwd=tmp_path, check=True)
    for line in "".join(text for kind, text in blocks if kind == "sh").splitlines():
        done = laso(*shlex.split(line)[1:], cwd=tmp_path)
        assert done.returncode == 0, done.stderr
    for name, method in ((results.FEWSHOT, "nearest"), (results.ACTIVE, "likely_and_new")):
        assert results.select(
            results.read(str(tmp_path / "own_features" / name))["differences"], method=method
        )
    assert "Against those of own_backbone, the operators of own_features" in (
        tmp_path / "report.html"
    ).read_text("utf-8")


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"vectors": np.eye(2)}, "not a file of `names` and `vectors`"),
        ({"names": np.array(["a", "b"], object), "vectors": np.eye(2)}, "not an .npz file of plain arrays"),
        ({"names": ["a"], "vectors": np.eye(2)}, "1 names for 2 vectors"),
        ({"names": ["a", "a"], "vectors": np.eye(2)}, "names a more than once"),
        ({"names": ["b", "a"], "vectors": [[1, 0], [0, np.nan]]}, "vector of a is not finite"),
        ({"names": ["b", "c"], "vectors": np.eye(2)}, "no vector for 1 images, such as a"),
    ],
)
def test_a_bad_array_of_features_is_refused(arrays, message, tmp_path):
    np.savez(tmp_path / "features.npz", **arrays)
    with pytest.raises(UserError, match=message):
        FeatureArray(str(tmp_path / "features.npz")).vectors([ImageRef("a", "a")])


def test_features_are_found_by_name_in_any_order(tmp_path):
    np.savez(tmp_path / "features.npz", names=["b", "a"], vectors=[[1, 2], [3, 4]])
    found = FeatureArray(str(tmp_path / "features.npz")).vectors([ImageRef(name, name) for name in "aba"])
    assert found.tolist() == [[3, 4], [1, 2], [3, 4]]


def test_a_bad_method_is_refused(tmp_path):
    (tmp_path / "mine.py").write_text("def same(x): return x\ndef mcle(x): return x")
    for given, message in [
        ("other.py:same", "no Python file"),
        ("mine.py:nil", "no function or class nil"),
        ("mine.py:mcle", "already"),
    ]:
        with pytest.raises(UserError, match=message):
            user_methods.resolve([f"{tmp_path}/{given}"], ["mcle"])
    same = user_methods.resolve([f"{tmp_path}/mine.py:same"], [])["same"]
    for array, message in [(np.zeros(3), r"the shape \(3,\)"), (np.full(2, np.nan), "NaN")]:
        with pytest.raises(UserError, match=message):
            user_methods.checked(same, (2,), array)
