"""Time and memory of `laso active` as its pool grows to the size of COCO, on generated features.

python benchmarks/active_scale.py --sizes=30000,60000,118000

Each size is one whole command: every strategy and baseline of the poster with each of its priors that needs no
download, for 300 answers about one label. An image's vector is the sum of its labels' directions, its scene's
direction and noise, and labels go together by scene.
"""

import dataclasses
import io
import os
import tempfile
from collections.abc import Iterator

import numpy as np
from absl import flags
from PIL import Image

import processes
from copies import distinct_jpeg
from laso_tf import cli, progress, storage
from laso_tf.data.dataset import write_dataset
from laso_tf.data.records import Record
from laso_tf.experiments.report.tables import cell
from laso_tf.operators import forms
from laso_tf.runs import results
from laso_tf.runs.config import RunConfig
from laso_tf.runs.partition import partition
from laso_tf.runs.run import FEATURES, Run
from laso_tf.text_table import Table

_SIZES = flags.DEFINE_list("sizes", "30000,60000,118000", "Images in the pool.")
_WIDTH = flags.DEFINE_integer("width", 384, "Length of a vector; DINOv2-S gives 384.", 2)
_METHODS = flags.DEFINE_list("methods", [], "As for `laso active`.")

NAMES = [f"label {number}" for number in range(65)]  # The first is the unseen one.
OUTSIDE, TEST, SCENES = 5000, 5000, 40
PREVALENCE, NOISE = 0.04, 0.5


def generate(count: int, width: int) -> tuple[np.ndarray, np.ndarray]:
    """(count, width) vectors, and a (count, labels) mask."""
    rng = np.random.default_rng(0)
    rates = rng.gamma(0.3, size=(SCENES, len(NAMES)))
    directions = rng.standard_normal((len(NAMES) + SCENES, width), np.float32) / np.float32(width**0.5)
    scenes = rng.integers(SCENES, size=count)
    present = rng.random((count, len(NAMES))) < (PREVALENCE * rates / rates.mean(axis=0))[scenes]
    vectors = present.astype(np.float32) @ directions[: len(NAMES)] + directions[len(NAMES) + scenes]
    return vectors + NOISE * rng.standard_normal((count, width), np.float32), present


def records(rows: range, present: np.ndarray) -> Iterator[Record]:
    blank = io.BytesIO()
    Image.new("RGB", (8, 8)).save(blank, "JPEG")
    for row in progress.bar(rows, "Generating", unit="image"):
        encoded = distinct_jpeg(blank.getvalue(), row)
        yield Record(encoded, f"{row}.jpg", str(row), 8, 8, np.flatnonzero(present[row]).tolist())


def make_run(folder: str, pool: int) -> Run:
    """A run on a file of features. `active` uses no operator, so none is trained."""
    training = pool + OUTSIDE
    vectors, present = generate(training + TEST, _WIDTH.value)
    splits = {"train": range(training), "validation": range(training, training + TEST)}
    dataset = write_dataset(
        os.path.join(folder, "data"), NAMES, {name: records(rows, present) for name, rows in splits.items()}
    )
    config = RunConfig(features=FEATURES, unseen=(NAMES[0],))
    run = Run.plan(os.path.join(folder, "run"), config, dataset, partition(dataset, config))
    run = dataclasses.replace(run, analytic=forms.usual(config.signed))
    run.save()
    names = np.array([f"{row}.jpg" for row in range(len(vectors))])
    storage.write_arrays(run.file(FEATURES), {"names": names, "vectors": vectors})
    return run


def measure(pool: int) -> dict[str, str]:
    with tempfile.TemporaryDirectory() as folder:
        run = make_run(folder, pool)
        options = [f"--pool_size={pool}", f"--methods={','.join(_METHODS.value)}", "--noknown_classifiers"]
        cost = processes.laso("active", f"--run={run.path}", *options)
        content = results.read(run.file(results.ACTIVE))
    last = {(row["method"], row["prior"]): row for row in content["results"]}
    return {
        "peak memory, MB": f"{cost.peak_mb:.0f}",
        "whole command, s": f"{cost.seconds:.0f}",
        "simulation, CPU s": f"{sum(row['cpu_seconds'] for row in content['times']):.0f}",
        **{
            f"{row['method']}, CPU s (AP)": f"{row['cpu_seconds']} ({cell(last[row['method'], row['prior']])})"
            for row in content["times"]
            if row["prior"] == "costa" or row["method"] == "all_labels_svm"
        },
    }


def main() -> None:
    columns = [measure(int(size)) for size in _SIZES.value]
    lines = [[name, *(column[name] for column in columns)] for name in columns[0]]
    print(Table("By the size of the pool; each method with the costa prior", ["", *_SIZES.value], lines))


if __name__ == "__main__":
    cli.run(main)
