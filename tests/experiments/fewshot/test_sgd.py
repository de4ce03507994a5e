import dataclasses

import numpy as np
import pytest

from laso_tf.backbones.extractor import Extractor
from laso_tf.data import episodes
from laso_tf.data.labels import OPERATIONS, combine
from laso_tf.experiments.fewshot import augmentations
from laso_tf.experiments.fewshot.augmentations import AUGMENTATIONS, Samples, originals
from laso_tf.experiments.fewshot.task import unseen_task
from laso_tf.operators import forms


@pytest.fixture(scope="module")
def task(trained_run):
    parts = trained_run.partition()
    drawn = episodes.draw_many(parts.training.labels[:, parts.unseen], [2], 1, seed=0)
    return unseen_task(trained_run, parts, Extractor(trained_run.backbone), drawn)


def test_one_step_by_hand_for_each_rate_and_not_for_an_unknown_label():
    samples = Samples.of(np.float32([[2, 1]]), np.array([[1, -1]]))
    weights = augmentations.train(samples, iter([np.array([0])]), [16, 32])  # A batch is 16.
    error = 1 - 1 / (1 + np.exp(4))
    np.testing.assert_allclose(weights, error * np.array([[2, 0, 4, 0], [1, 0, 2, 0]]), rtol=1e-5)


@pytest.mark.parametrize("method", AUGMENTATIONS)
def test_a_method_reads_no_label_outside_its_episode(method, task):
    rows, hidden = task.episodes[2][0], np.full_like(task.training.labels, -1)
    hidden[rows] = task.training.labels[rows]
    blind = dataclasses.replace(task, training=dataclasses.replace(task.training, labels=hidden))
    (scores,) = augmentations.scores(task, method, 2, [1.0])
    assert scores.shape == (1, len(task.test), 4) and scores.std() > 0
    np.testing.assert_array_equal(next(augmentations.scores(blind, method, 2, [1.0])), scores)


@pytest.mark.parametrize("operation", OPERATIONS)
def test_synthesized_features_come_with_their_own_pairs_labels(operation, task):
    rows = task.episodes[2][0][:3]
    features, labels, form = (
        originals(task, rows).features,
        task.training.labels[rows],
        task.run.analytic[operation],
    )
    possible = [
        np.r_[forms.apply(form, features[i], features[j]), combine(operation, labels[i], labels[j])]
        for i in range(3)
        for j in range(3)
        if i != j
    ]
    made = AUGMENTATIONS[f"analytic_{operation}"](task, rows, 20, np.random.default_rng(0))
    assert len(made.features) == 20
    for sample in np.hstack([made.features, made.targets]):
        assert any(np.allclose(sample, one, atol=1e-5) for one in possible)
