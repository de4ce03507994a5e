"""Small settings that many tests share."""

import dataclasses
import subprocess
import sys

from laso_tf.data import scenes
from laso_tf.runs.config import RunConfig

FROZEN = RunConfig(
    backbone="tiny",
    weights="scratch",
    image_size=24,
    unseen=scenes.UNSEEN,
    width=32,
    epochs=2,
    steps_per_epoch=4,
    batch_size=8,
)


def config(**changes):
    return dataclasses.replace(FROZEN, **changes)


def flags_of(config):
    values = dataclasses.asdict(config) | {"unseen": ",".join(config.unseen)}
    return [f"--{name}={value}" for name, value in values.items()]


def command(*arguments):
    return [sys.executable, "-c", "from laso_tf import cli; cli.main()", *map(str, arguments)]


def laso(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, timeout=900, **options)
