import dataclasses
import zlib

import numpy as np
import pytest

from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.store import FeatureStore
from laso_tf.data import episodes
from laso_tf.data.labels import UNKNOWN
from laso_tf.directions import unit
from laso_tf.experiments.fewshot import benchmark
from laso_tf.experiments.fewshot.learners import LEARNERS
from laso_tf.experiments.fewshot.materials import Materials
from laso_tf.experiments.fewshot.task import unseen_task
from laso_tf.learning import known, names
from laso_tf.tagging.examples import Examples
from laso_tf.tagging.tagger import Tagger
from laso_tf.tagging.unlabelled import prepare


@pytest.fixture
def offline(monkeypatch):
    """Random name vectors, and an ImageNet head of three classes that knows nothing."""

    def encode(given):
        return unit(
            np.float32([np.random.default_rng(zlib.crc32(n.encode())).normal(size=384) for n in given])
        )

    def of_imagenet(images, store):
        return known.Known(list("abc"), encode("abc"), -np.random.default_rng(0).random((len(images), 3)))

    monkeypatch.setattr(names, "encode", encode)
    monkeypatch.setattr(known, "of_imagenet", of_imagenet)


@pytest.fixture(scope="module")
def task(trained_run):
    parts = trained_run.partition()
    drawn = episodes.draw_many(parts.training.labels[:, parts.unseen], [20], 1, seed=0)
    return unseen_task(trained_run, parts, Extractor(trained_run.backbone), drawn)


@pytest.mark.parametrize("method", LEARNERS)
def test_a_learner_beats_chance_and_reads_only_its_episodes_labels(task, method, offline):
    (rows,) = task.episodes[20]
    prediction = LEARNERS[method](Materials(task), rows)
    assert task.score(prediction.scores)[0] > task.score(np.zeros(task.test.labels.shape))[0] + 0.03
    hidden = np.full_like(task.training.labels, UNKNOWN)
    hidden[rows] = task.training.labels[rows]
    training, test = (
        dataclasses.replace(task.training, labels=hidden),
        dataclasses.replace(task.test, labels=None),
    )
    blind = LEARNERS[method](Materials(dataclasses.replace(task, training=training, test=test)), rows)
    assert np.array_equal(blind.scores, prediction.scores)


def test_default_is_what_teach_runs(task, offline):
    (rows,), materials = task.episodes[20], Materials(task)
    episode, extractor = task.training.take(rows), task.extractor
    examples = Examples.extract(extractor, task.names, episode.images, episode.labels)
    tagger = Tagger.fit(extractor.backbone, examples, prepare(extractor, task.training.images, task.run))
    logits = tagger.taught.detectors.logits(materials.embedded_test)
    assert np.allclose(logits, LEARNERS["default"](materials, rows).scores, atol=1e-4)


def test_a_label_that_plays_a_new_one_is_hidden_from_the_known(trained_run, task, offline):
    verdicts = known.of_run(trained_run, task.test.images, FeatureStore(), hidden=trained_run.seen[:1])
    assert verdicts.names == trained_run.seen[1:]


def test_the_benchmark_reports_each_case_once(trained_run):
    settings = benchmark.Settings(methods=["logistic", "prototypes", "default_offline"], shots=[2], count=2)
    content, _ = benchmark.benchmark(trained_run, FeatureStore(), settings)
    keys = [(row["metric"], row["method"], row["protocol"]) for row in content["results"]]
    assert len(set(keys)) == len(keys) == 3 * 2 + 2
    assert {row["minus"] for row in content["differences"]} == {"logistic"}


@pytest.mark.real
def test_names_mean_what_they_say():
    # The first two are the model card's example sentences.
    vectors = names.encode(
        ["This is an example sentence", "Each sentence is converted", "sofa", "Couch", "defect_7"]
    )
    assert vectors[0, :3] == pytest.approx([0.0677, 0.0635, 0.0487], abs=1e-3)
    assert vectors[2] @ vectors[3] > 0.7 > 0.3 > vectors[2] @ vectors[4]
