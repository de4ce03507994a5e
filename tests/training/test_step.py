import keras
import numpy as np
import pytest
import tensorflow as tf
from tensorflow.python.ops import op_selector

from laso_tf.backbones.extractor import Extractor
from laso_tf.cluster import Cluster
from laso_tf.runs.partition import partition
from laso_tf.training import loop, trainer
from laso_tf.training.batches import Batches
from laso_tf.training.callbacks import RateSchedule
from laso_tf.training.loop import Position, Timetable
from laso_tf.training.model import cross_entropy, retrieval_miss
from tests.examples import UNANNOTATED, config

MLP = {"operator": "mlp", "depth": 1, "dropout": 0.0, "retrieval_weight": 0.0, "collapse_weight": 1.0}


@pytest.fixture
def train(scene_data, trained_run, monkeypatch):
    """Takes a few steps with plain SGD, whose updates show the gradients as they are."""

    def run(settings, devices=1, steps=2, classifier_loss=True):
        split, cluster = partition(scene_data, settings).seen_training, Cluster.detect(devices)
        extractor = None if settings.joint else Extractor(trained_run.backbone)
        vectors = extractor.vectors(split.images) if extractor else None
        model = trainer.assemble(settings, cluster, split, vectors, extractor)
        with cluster.strategy.scope():
            optimizers = [keras.optimizers.SGD(0.01) for _ in range(2)]
            if settings.precision == "mixed_float16":
                optimizers = [
                    keras.optimizers.LossScaleOptimizer(sgd, initial_scale=scale)
                    for sgd, scale in zip(optimizers, (16.0, 4.0), strict=True)
                ]
            model.compile(*optimizers)
        if not classifier_loss:
            call = model.classifier.call
            monkeypatch.setattr(model.classifier, "call", lambda features, **_: 0 * call(features))
        before = {part: [v.numpy() for v in model.variables_of(part)] for part in model.optimizers}
        batches = Batches(split, vectors, settings)
        position, history = Position(), keras.callbacks.History()
        loop.run(model, cluster, batches, Timetable(steps, 0, steps), position, [history])
        moved = {
            part: np.concatenate(
                [(v.numpy() - old).ravel() for v, old in zip(model.variables_of(part), olds, strict=True)]
            )
            for part, olds in before.items()
        }
        return moved, {name[5:]: values[0] for name, values in history.history.items() if name != "loss"}

    return run


def test_cross_entropy_by_hand_leaves_out_unknown_labels():
    value = cross_entropy(tf.constant([[0.0, np.log(3), 50.0]]), tf.constant([[1.0, 0.0, -1.0]]))
    np.testing.assert_allclose(value, [np.log(2) + np.log(4)], rtol=1e-6)


def test_retrieval_miss_by_hand():
    images, labels = tf.constant([[0.0], [1.0], [9.0]]), tf.constant([[1.0, 0], [1, 1], [1, 0]])
    # The nearest image is a source, so the second is retrieved, with an IoU of one half.
    miss = retrieval_miss(images[:1], labels[:1], images, labels, tf.constant([[1.0, 0, 0]]))
    np.testing.assert_allclose(miss, [0.5])


def test_the_operators_losses_leave_the_classifier_and_the_backbone_unchanged(train):
    moved, sums = train(config(joint=True, **MLP), classifier_loss=False)
    assert set(sums) == {"classifier", "set", "symmetry", "collapse", "operators"}
    assert sums["operators"] == pytest.approx(sums["set"] + sums["symmetry"] + sums["collapse"], rel=1e-5)
    assert not moved["classifier"].any()
    assert np.abs(moved["operators"]).max() > 1e-3


def test_end_to_end_they_change_the_backbone_as_much_under_float16_and_never_the_classifier(train):
    def moved_by_operators(precision):
        settings = config(joint=True, end_to_end=True, precision=precision, **MLP)
        return train(settings, steps=1, classifier_loss=False)[0]["classifier"]

    exact, half = moved_by_operators("float32"), moved_by_operators("mixed_float16")
    head = (128 + 1) * 24  # The classifier's weights come before the backbone's.
    assert not exact[:head].any() and exact[head:].any()
    assert np.linalg.norm(half) == pytest.approx(np.linalg.norm(exact), rel=0.1)


@pytest.mark.parametrize(
    ("settings", "tolerance"),
    [
        (config(joint=True, **MLP), 1e-3),
        (config(joint=True, end_to_end=True, **MLP), 1e-3),
        (config(concept_weight=1.0, concepts=8), 1e-3),
        (UNANNOTATED, 1e-3),
        (config(precision="mixed_float16", **MLP), 5e-2),
    ],
    ids=["joint", "end_to_end", "hybrid", "dictionary", "float16"],
)
def test_two_devices_match_one(train, settings, tolerance):
    (one, one_sums), (two, two_sums) = train(settings, devices=1), train(settings, devices=2)
    assert two_sums == pytest.approx(one_sums, rel=tolerance, abs=1e-6)
    for part in one:
        assert 0 <= np.linalg.norm(two[part] - one[part]) < tolerance * np.linalg.norm(one[part])


def test_tracing_on_two_devices_walks_no_more_of_the_graph_than_it_has(train, monkeypatch):
    """TensorFlow's own `all_reduce` walks it once for every tensor, which took InceptionV3 many minutes."""
    walk, walked, sizes = op_selector.get_backward_walk_ops, [], []

    def counting(*arguments, **options):
        walked.extend(found := walk(*arguments, **options))
        sizes.append(len(tf.compat.v1.get_default_graph().get_operations()))
        return found

    monkeypatch.setattr(op_selector, "get_backward_walk_ops", counting)
    train(config(joint=True, **MLP), devices=2, steps=1)
    assert 0 < len(walked) < max(sizes)


def test_bfloat16_follows_float32(train):
    (_, exact), (moved, mixed) = train(config()), train(config(precision="mixed_bfloat16"))
    assert mixed["set"] == pytest.approx(exact["set"], rel=0.05)
    assert moved["operators"].any()


def test_each_optimizer_has_its_own_plateau():
    schedule = RateSchedule({"classifier": 1e-3, "operators": 1e-3}, "plateau", patience=2)
    for epoch, (classifier, operators) in enumerate([(5, 5), (4, 6), (3, 5), (2, 7), (3, 7)]):
        schedule.on_epoch_end(epoch, {"loss/classifier": classifier, "loss/operators": operators})
    assert schedule.rate("classifier") == 1e-3
    assert schedule.rate("operators") == pytest.approx(1e-3 * 0.3**2)


def test_shard_groups_read_apart(scene_data):
    settings = config(joint=True)
    batches = Batches(partition(scene_data, settings).seen_training, None, settings, groups=2)
    rows = np.stack([batches.rows(step) for step in range(50)])
    assert not set(rows[:, :4].ravel()) & set(rows[:, 4:].ravel())
