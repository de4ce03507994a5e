import dataclasses

import keras
import numpy as np
import pytest

from laso_tf.backbones.backbone import Backbone
from laso_tf.errors import UserError
from laso_tf.networks import transformer
from laso_tf.training import fine_tuning, trainer
from tests.examples import config


def names(stage):
    return {layer.name.split(".")[0] for layer in stage}


def test_a_resnets_stages_are_its_four_and_the_stem():
    found = fine_tuning.stages(Backbone("resnet18", "scratch", 64).build())
    assert [names(stage) for stage in found] == [{"conv1", "bn1"}, *({f"layer{n}"} for n in (1, 2, 3, 4))]


def test_a_transformers_stages_are_its_blocks_and_the_last_has_the_final_norm():
    pixels = keras.Input((8, 8, 3))
    tokens = keras.layers.Reshape((4, 6))(keras.layers.Conv2D(6, 4, 4, name="projection")(pixels))
    found = fine_tuning.stages(keras.Model(pixels, transformer.encoder(tokens, 2, 2, "gelu")))
    assert [names(stage) for stage in found] == [{"projection"}, {"0"}, {"1", "norm"}]


def test_fine_tuning_starts_from_a_run_and_changes_only_the_last_stage(trained_run, scene_data, tmp_path):
    settings = config(joint=True, trainable_stages=1, classifier_epochs=1, epochs=0, seed=5)
    settings = dataclasses.replace(settings, start_from=trained_run.path, classifier_learning_rate=1e-5)
    tuned = trainer.train(settings, scene_data.path, str(tmp_path / "tuned"))
    before, after = (fine_tuning.stages(run.backbone.build()) for run in (trained_run, tuned))
    moved = [
        max(np.abs(x - y).max() for old, new in zip(*stage) for x, y in zip(old.weights, new.weights))  # noqa: B905
        for stage in zip(before, after, strict=True)
    ]
    assert moved[0] == 0 < moved[1]
    assert 0 < np.abs(tuned.heads.classifier.kernel - trained_run.heads.classifier.kernel).max() < 1e-3
    a, b = np.ones((2, 1, tuned.heads.length), np.float32)
    np.testing.assert_array_equal(tuned.heads.apply("union", a, b), trained_run.heads.apply("union", a, b))

    frozen = trainer.train(config(weights=tuned.backbone.weights), scene_data.path, str(tmp_path / "frozen"))
    assert frozen.backbone.identity == tuned.backbone.identity  # So no feature is computed twice.


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"unseen": ()}, "other seen or unseen"),
        ({"width": 16}, "--width=32"),
        ({"image_size": 32}, "size=24"),
    ],
)
def test_a_start_that_does_not_fit_is_refused_before_anything_is_written(
    changes, message, trained_run, scene_data, tmp_path
):
    with pytest.raises(UserError, match=message):
        trainer.train(
            config(joint=True, start_from=trained_run.path, **changes), scene_data.path, str(tmp_path)
        )
    assert not (tmp_path / "run.json").exists()


@pytest.mark.parametrize("changes", [{"trainable_stages": 1}, {"end_to_end": True}, {"start_from": "run"}])
def test_these_flags_need_joint_training(changes):
    with pytest.raises(UserError, match="needs --joint"):
        config(**changes)
