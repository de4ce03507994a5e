"""How far exported taggers' scores and tags are from those of `laso tag`, by default and in float32.

python benchmarks/export_match.py TAGGER PHOTOS EXPORT... [--count=200] [--litert_python=PYTHON]

An export is an .onnx or .tflite file, which the code of docs/export.md runs, or one version of a SavedModel.
"""

import json
import pathlib
import subprocess
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np
from absl import app, flags
from tabulate import tabulate

import laso_tf
from laso_tf import backend, progress
from laso_tf.embeddings.store import FeatureStore

COUNT = flags.DEFINE_integer("count", 200, "Photos, spread evenly over the folder.")
_PYTHONS = {
    ".onnx": flags.DEFINE_string("onnx_python", sys.executable, "A Python with onnxruntime and Pillow."),
    ".tflite": flags.DEFINE_string(
        "litert_python", sys.executable, "A Python with ai-edge-litert and Pillow."
    ),
}
_TOLERANCE = 0.06


def some_photos(folder: str) -> list[pathlib.Path]:
    photos = sorted(pathlib.Path(folder).glob("*.jpg"))
    return photos[:: max(len(photos) // COUNT.value, 1)][: COUNT.value]


def as_documented(export: str, photos: Sequence[pathlib.Path]) -> dict[str, Any]:
    python = _PYTHONS[pathlib.Path(export).suffix].value
    script = pathlib.Path(__file__).with_name("documented_use.py")
    return json.loads(subprocess.check_output([python, script, export, *photos]).splitlines()[-1])


def exported(export: str, photos: Sequence[pathlib.Path]) -> tuple[np.ndarray, np.ndarray]:
    """(photos, labels) scores and tags."""
    if pathlib.Path(export).is_file():
        results = as_documented(export, photos)
        return np.array(results["scores"]), np.array(results["present"])
    backend.load_tensorflow()
    import tensorflow as tf

    model = tf.saved_model.load(export)
    rows = [model.signatures["serving_default"](images=tf.constant([photo.read_bytes()])) for photo in photos]
    return tuple(np.concatenate([row[name] for row in rows]) for name in ("scores", "present"))


def tagged(
    tagger: laso_tf.Tagger, photos: Sequence[pathlib.Path], engine: str
) -> tuple[np.ndarray, np.ndarray]:
    rows = list(laso_tf.tag(tagger, photos, store=FeatureStore(engine=engine)))
    present = [[label in tags.labels for label in tagger.labels] for tags in rows]
    return np.array([list(tags.scores.values()) for tags in rows]), np.array(present)


def main(arguments: list[str]) -> None:
    _, tagger_path, folder, *exports = arguments
    tagger, photos = laso_tf.load(tagger_path), some_photos(folder)
    references = {
        f"tag --engine={engine}": tagged(tagger, photos, engine) for engine in ("tensorflow", "auto")
    }
    results = {"tag --engine=tensorflow": references["tag --engine=tensorflow"]}
    results |= {export: exported(export, photos) for export in progress.bar(exports, "Exports")}
    table = []
    for reference, (expected, expected_tags) in references.items():
        for name, (scores, tags) in results.items():
            gaps, differs = np.abs(scores - expected), tags != expected_tags
            spread = [gaps.max(), np.quantile(gaps, 0.999), np.sum(gaps > _TOLERANCE)]
            decisions = [1 - differs.mean(), f"{differs.sum()} of {np.sum(tags | expected_tags)}"]
            table += [[name, reference, *spread, *decisions]] if name != reference else []
    print(f"{len(photos)} photos and {len(tagger.labels)} labels")
    headers = [
        "",
        "against",
        "largest gap",
        "99.9%",
        f"over {_TOLERANCE}",
        "equal decisions",
        "tags that differ",
    ]
    print(tabulate(table, headers, floatfmt=".4f"))


if __name__ == "__main__":
    app.run(main)
