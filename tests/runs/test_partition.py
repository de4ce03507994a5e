import numpy as np

from laso_tf.data import scenes
from laso_tf.runs.partition import partition
from tests.examples import config


def test_trainable_images_are_exactly_those_without_an_unseen_label(scene_data):
    parts = partition(scene_data, config())
    assert [parts.names[label] for label in parts.unseen] == list(scenes.UNSEEN)
    np.testing.assert_array_equal(parts.trainable, parts.training.labels[:, parts.unseen].sum(axis=1) == 0)
    assert parts.seen_training.labels.shape == (parts.trainable.sum(), 24)


def test_developing_touches_no_evaluation_image_and_no_unseen_label(scene_data):
    real, parts = partition(scene_data, config()), partition(scene_data, config(develop=True))
    assert {*parts.training.ids, *parts.evaluation.ids} == set(real.seen_training.ids)
    assert not set(parts.training.ids) & set(parts.evaluation.ids)
    assert len(parts.unseen) == 6 and set(parts.unseen) <= set(real.seen)
    assert not set(parts.seen) & {*parts.unseen, *real.unseen}


def test_with_no_validation_split_a_fifth_is_set_aside(tmp_path):
    parts = partition(scenes.generate(str(tmp_path), training=200, validation=0), config(unseen=()))
    assert abs(len(parts.evaluation) - 40) <= 3
    assert not set(parts.training.ids) & set(parts.evaluation.ids)
