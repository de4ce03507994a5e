"""What TensorBoard shows of a run, in its `logs` folder: the hyperparameters, and each benchmark's results."""

import collections
import contextlib
import dataclasses
import os
import pathlib
import re
from collections.abc import Iterator, Sequence
from typing import Any

from laso_tf import backend, storage
from laso_tf.runs.results import Row
from laso_tf.runs.run import Run

LOGS = "logs"
_STEPS = ("shots", "queries")
_IN_TAG = ("protocol", "labels", "operation")


@contextlib.contextmanager
def writer(run: Run, *subfolders: str) -> Iterator[Any]:
    """TensorBoard draws each subfolder as a line of its own, in every chart whose tag it has."""
    backend.load_tensorflow()
    import tensorflow as tf

    with contextlib.closing(tf.summary.create_file_writer(os.path.join(run.file(LOGS), *subfolders))) as made:
        yield made


def log_hyperparameters(run: Run) -> None:
    """The run's flags and devices, for the HParams dashboard."""
    values = dataclasses.asdict(run.config) | {"unseen": ", ".join(run.config.unseen)}
    values["devices"] = ", ".join(run.devices.get("names", ()))
    with writer(run) as output, output.as_default():
        from tensorboard.plugins.hparams import api

        api.hparams(values, trial_id="/".join(pathlib.PurePath(run.path).parts[-2:]))


def log_results(run: Run, path: str, rows: Sequence[Row]) -> None:
    """Shows the rows of the results file at `path` in place of its earlier ones, if it is one of the run's own.

    Each method is a line. The step is the number of examples or of answers.
    """
    command, extension = os.path.splitext(os.path.basename(path))
    if storage.absolute(path) != run.file(command + extension):
        return
    lines = collections.defaultdict(list)
    for row in rows:
        name = "-".join(row[key] for key in ("method", "prior") if row.get(key))
        lines[re.sub(r"[^\w.-]", "_", name)].append(row)
    backend.load_tensorflow()
    import tensorflow as tf

    with contextlib.suppress(tf.errors.NotFoundError):
        tf.io.gfile.rmtree(os.path.join(run.file(LOGS), command))
    for name, line in lines.items():
        with writer(run, command, name) as output, output.as_default():
            for step, tag, value in sorted(point for row in line for point in _points(command, row)):
                tf.summary.scalar(tag, value, step=step)


def _points(command: str, row: Row) -> list[tuple[int, str, float]]:
    """A lone point would not show in a chart, so a value with no step becomes a level line from 0 to 1."""
    parts = [row[key] for key in _IN_TAG if key in row]
    tag = "/".join([f"results_{command}_{row['metric']}", *parts]).replace("/none", "/real")
    steps = [row[key] for key in _STEPS if row.get(key) is not None] or [0, 1]
    return [(step, tag, row["value"]) for step in steps]
