"""Training as separate processes: killed, and as two workers on loopback."""

import os
import signal
import subprocess
import sys

import numpy as np
import pytest

from laso_tf import storage
from laso_tf.cluster import Cluster
from laso_tf.runs.run import Run
from laso_tf.training import loop, trainer
from laso_tf.training.batches import Batches
from laso_tf.training.model import cross_entropy
from tests.examples import FROZEN, config, flags_of, laso, on_two_workers

pytestmark = pytest.mark.slow

# Dies when the second checkpoint is written but not yet in place.
DIE_IN_A_CHECKPOINT = """
import os, signal
from laso_tf import cli
replace = os.replace
def deadly(source, target):
    if str(target).endswith("latest.npz") and os.path.exists(target):
        os.truncate(source, 1000)
        os.kill(os.getpid(), signal.SIGKILL)
    replace(source, target)
os.replace = deadly
cli.main()
"""


def weights(folder):
    return np.concatenate([w.ravel() for w in Run.open(str(folder)).heads.model.get_weights()])


def test_killed_in_a_checkpoint_write(trained_run, scene_data, tmp_path):
    arguments = ["train", f"--data={scene_data.path}", f"--output={tmp_path}", *flags_of(FROZEN)]
    killed = subprocess.run([sys.executable, "-c", DIE_IN_A_CHECKPOINT, *arguments], capture_output=True)
    assert killed.returncode == -signal.SIGKILL
    resumed = laso(*arguments)
    assert "Resuming at step 4 of 8" in resumed.stderr
    np.testing.assert_array_equal(weights(tmp_path), weights(trained_run.path))
    assert os.listdir(tmp_path / "checkpoints") == ["latest.npz"]


@pytest.mark.parametrize(
    "settings",
    [config(), config(joint=True, operator="residual", depth=1, dropout=0.0, shard_groups=2, epochs=1)],
    ids=["frozen", "joint"],
)
def test_two_workers_match_one(settings, scene_data, tmp_path):
    on_two_workers(
        lambda _: ["train", f"--data={scene_data.path}", f"--output={tmp_path / 'two'}", *flags_of(settings)]
    )
    one, two = (
        trainer.train(settings, scene_data.path, str(tmp_path / "one")),
        Run.open(str(tmp_path / "two")),
    )
    for name in ("loss/classifier", "loss/operators"):
        assert two.history[-1][name] == pytest.approx(one.history[-1][name], rel=1e-3)
    assert np.median(np.abs(weights(two.path) - weights(one.path))) < 1e-5
    assert len(list((tmp_path / "two" / "logs" / "analytic").iterdir())) == 1
    assert storage.exists(two.file(loop.CHECKPOINT))


def test_inception_trains_jointly_on_two_devices_as_on_one(scene_data, tmp_path):
    settings = config(backbone="inception_v3", image_size=75, joint=True, epochs=1, steps_per_epoch=1)
    done = laso(
        "train", f"--data={scene_data.path}", f"--output={tmp_path}", "--devices=2", *flags_of(settings)
    )
    assert "Devices: CPU:0, CPU:1, under MirroredStrategy." in done.stderr
    two, cluster = Run.open(str(tmp_path)), Cluster.detect(1)
    assert two.devices == {"strategy": "MirroredStrategy", "workers": 1, "names": ["CPU:0", "CPU:1"]}
    split = two.partition().seen_training
    one = trainer.assemble(settings, cluster, split, None, None)
    inputs, labels = Batches(split, None, settings).part(0, 0, 1)
    logits = one(inputs, training=True)["logits"]
    assert two.history[0]["loss/classifier"] == pytest.approx(
        2 * np.mean(cross_entropy(logits, labels)), rel=1e-3
    )
