"""The benchmarks take too long to run here, but they must keep up with the library's names."""

import ast
import importlib
import io
import pathlib
import pkgutil
import subprocess
import sys

import numpy as np
from PIL import Image

from laso_tf.data import images
from laso_tf.data.identity import picture_digest

FOLDER = pathlib.Path(__file__).parents[2] / "benchmarks"
NEED_A_PEER = {"active_peers", "larger_model", "torch_peers"}
SCRIPTS = sorted(FOLDER.rglob("*.py"))

# Several scripts define the same flags, so each gets an empty set of them.
IMPORT_ALL = """
import importlib, sys
from absl import flags
for name in sys.argv[1:]:
    before = set(flags.FLAGS)
    importlib.import_module(name)
    flags.FLAGS.remove_flag_values(set(flags.FLAGS) - before)
    print(name)
"""


def module_name(script):
    return ".".join(script.relative_to(FOLDER).with_suffix("").parts)


def test_every_script_that_needs_no_peer_imports():
    names = [name for name in map(module_name, SCRIPTS) if name not in NEED_A_PEER]
    assert "fit_constants" in names
    done = subprocess.run(
        [sys.executable, "-c", IMPORT_ALL, *names], cwd=FOLDER, capture_output=True, text=True
    )
    assert done.stdout.split() == names, done.stderr


def test_what_scripts_take_from_the_librarys_modules_exists():
    """An import does not notice a name such as `text.encode` in a function's body."""
    used = set()
    for script in SCRIPTS:
        nodes = list(ast.walk(ast.parse(script.read_text("utf-8"))))
        imported = {
            alias.asname or alias.name: f"{node.module}.{alias.name}"
            for node in nodes
            if isinstance(node, ast.ImportFrom) and node.module.startswith("laso_tf")
            for alias in node.names
        }
        used.update(imported.values())
        for node in nodes:
            if isinstance(node, ast.Attribute) and getattr(node.value, "id", None) in imported:
                used.add(f"{imported[node.value.id]}.{node.attr}")
    assert "laso_tf.learning.zero_shot.midpoint" in used
    assert [name for name in sorted(used) if not exists(name)] == []


def exists(dotted_name):
    try:
        pkgutil.resolve_name(dotted_name)
    except (AttributeError, ImportError):
        return False
    return True


def test_generated_copies_have_the_same_pixels_and_different_digests(monkeypatch):
    monkeypatch.syspath_prepend(FOLDER)
    distinct_jpeg = importlib.import_module("copies").distinct_jpeg
    original = io.BytesIO()
    Image.effect_mandelbrot((16, 16), (-2, -1, 1, 1), 20).save(original, "JPEG")
    copies = [original.getvalue(), *(distinct_jpeg(original.getvalue(), number) for number in range(2))]
    assert len(set(map(picture_digest, copies))) == 3
    np.testing.assert_array_equal(images.load(copies[0], 16), images.load(copies[2], 16))
