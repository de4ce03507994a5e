import dataclasses
import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from laso_tf import storage
from laso_tf.data import scenes
from laso_tf.data.dataset import write_dataset
from laso_tf.data.records import Record
from laso_tf.errors import UserError
from laso_tf.runs.run import Run
from laso_tf.training import loop, saving, trainer
from laso_tf.training.batches import Batches
from tests.examples import FROZEN, UNANNOTATED, config

JOINT = config(
    joint=True, operator="mlp", depth=1, classifier_epochs=1, epochs=1, schedule="plateau", patience=1
)


def assert_same_checkpoint(first, second, skipped=()):
    one, two = (storage.read_arrays(run.file(loop.CHECKPOINT)) for run in (first, second))
    assert one.keys() == two.keys()
    for name in one.keys() - set(skipped):
        np.testing.assert_array_equal(one[name], two[name])


@pytest.fixture(scope="module")
def joint_run(scene_data, tmp_path_factory):
    return trainer.train(JOINT, scene_data.path, str(tmp_path_factory.mktemp("joint")))


@pytest.mark.parametrize("fixture", ["trained_run", "joint_run"])
def test_images_with_an_unseen_label_have_no_effect_on_the_model(fixture, request, scene_data, tmp_path):
    original = request.getfixturevalue(fixture)
    unseen = [scenes.LABELS.index(name) for name in scenes.UNSEEN]

    def records(name):
        split = scene_data.split(name)
        for id_, image, row in zip(split.ids, split.images, split.labels, strict=True):
            if name == "train" and row[unseen].any():  # Other pixels, and other seen labels.
                image, row = split.images[0], np.where(np.isin(np.arange(len(row)), unseen), row, 1 - row)
            yield Record(image.read(), image.name, id_, 96, 96, np.flatnonzero(row))

    altered = write_dataset(
        str(tmp_path / "data"), scenes.LABELS, {name: records(name) for name in scene_data.counts}
    )
    assert altered.fingerprint != scene_data.fingerprint
    other = trainer.train(original.config, altered.path, str(tmp_path / "run"))
    assert_same_checkpoint(other, original, skipped=["position"])  # It holds the curves of the unseen labels.


@pytest.mark.parametrize("operator", ["dictionary", "hybrid"])
def test_with_no_annotation_other_labels_give_the_same_operators(operator, scene_data, tmp_path):
    def records(name):
        split = scene_data.split(name)
        for id_, image, row in zip(split.ids, split.images, split.labels[::-1], strict=True):
            yield Record(image.read(), image.name, id_, 96, 96, np.flatnonzero(row))

    altered = write_dataset(
        str(tmp_path / "data"), scenes.LABELS, {name: records(name) for name in scene_data.counts}
    )
    one, two = (
        trainer.train(dataclasses.replace(UNANNOTATED, operator=operator), data.path, str(tmp_path / name))
        for data, name in [(scene_data, "one"), (altered, "two")]
    )
    assert not np.allclose(one.heads.classifier.kernel, two.heads.classifier.kernel)
    for first, second in zip(*(run.heads.operators.get_weights() for run in (one, two)), strict=True):
        np.testing.assert_array_equal(first, second)
    assert "loss/concept" in one.history[0] and "loss/set" not in one.history[0]


def test_a_run_stopped_within_an_epoch_ends_as_an_uninterrupted_one(
    joint_run, scene_data, tmp_path, monkeypatch
):
    def stop_at_step_six(self, batch, logs=None):
        if self._position.step == 6:
            self._save()
            raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(loop.Checkpointer, "on_train_batch_begin", stop_at_step_six)
        trainer.train(JOINT, scene_data.path, str(tmp_path))
    with pytest.raises(UserError, match="has not finished"):
        Run.open(str(tmp_path))
    resumed = trainer.train(JOINT, scene_data.path, str(tmp_path))
    assert_same_checkpoint(resumed, joint_run)
    assert resumed.history == joint_run.history


def test_a_loss_that_is_not_finite_stops_the_run_and_keeps_the_checkpoint(scene_data, tmp_path, monkeypatch):
    part = Batches.part

    def poisoned(self, step, *place):
        inputs, labels = part(self, step, *place)
        return inputs * np.float32(np.nan if step == 5 else 1), labels

    monkeypatch.setattr(Batches, "part", poisoned)
    with pytest.raises(UserError, match="step 6: the loss is not finite"):
        trainer.train(FROZEN, scene_data.path, str(tmp_path))
    kept = storage.read_arrays(str(tmp_path / loop.CHECKPOINT))
    assert '"step": 4' in kept.pop("position").item()
    assert all(np.isfinite(array).all() for array in kept.values())


def test_a_run_stopped_right_after_saving_its_backbone_resumes(
    trained_run, scene_data, tmp_path, monkeypatch
):
    save = saving.copy_inputs

    def save_and_stop(*arguments):
        save(*arguments)
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(saving, "copy_inputs", save_and_stop)
        trainer.train(FROZEN, scene_data.path, str(tmp_path))
    assert_same_checkpoint(trainer.train(FROZEN, scene_data.path, str(tmp_path)), trained_run)


def test_refusals(trained_run, scene_data, tmp_path):
    with pytest.raises(UserError, match="--width was 32, not 33"):
        trainer.train(config(width=33), scene_data.path, trained_run.path)
    with (
        storage.locked(str(tmp_path)),
        ThreadPoolExecutor() as other,
        pytest.raises(UserError, match="Another"),
    ):
        other.submit(trainer.train, FROZEN, scene_data.path, str(tmp_path)).result()
    with pytest.raises(UserError, match="Did you mean 'red ring'"):
        trainer.train(config(unseen=("red rings",)), scene_data.path, str(tmp_path))
    with pytest.raises(UserError, match="holds other files"):
        trainer.train(FROZEN, scene_data.path, scene_data.path)
    with pytest.raises(UserError, match="--batch_size=0 is out of range"):
        config(batch_size=0)
    with pytest.raises(UserError, match="Give a --concept_weight"):
        config(annotation=False)
    with pytest.raises(UserError, match="choose another --operator"):
        config(operator="dictionary", joint=True)


def test_a_run_opens_after_it_and_its_dataset_are_moved(scene_data, tmp_path):
    shutil.copytree(scene_data.path, tmp_path / "old" / "data")
    run = trainer.train(config(epochs=1), str(tmp_path / "old" / "data"), str(tmp_path / "old" / "run"))
    (tmp_path / "old").rename(tmp_path / "new")
    moved = Run.open(str(tmp_path / "new" / "run"))
    assert dataclasses.replace(moved, path=run.path) == run
    assert moved.dataset().path == str(tmp_path / "new" / "data")
    assert moved.heads.classifier.kernel.shape == (128, 24)


def test_a_bucket_can_hold_the_dataset_and_the_run(scene_data):
    gfile = storage.gfile()
    gfile.makedirs("ram://bucket/data")
    for name in gfile.listdir(scene_data.path):
        gfile.copy(f"{scene_data.path}/{name}", f"ram://bucket/data/{name}")
    trainer.train(config(epochs=1), "ram://bucket/data", "ram://bucket/run")
    run = Run.open("ram://bucket/run")
    assert run.heads.classifier.kernel.shape == (128, 24)
    assert run.dataset().fingerprint == scene_data.fingerprint
