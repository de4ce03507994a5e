import dataclasses
import json
import shutil

import numpy as np
import pytest

from laso_tf.backbones.backbone import Backbone
from laso_tf.data.labels import UNKNOWN
from laso_tf.errors import UserError
from laso_tf.evaluation.precision import average_precision
from laso_tf.learning import names
from laso_tf.learning.background import Background
from laso_tf.tagging import folder, summary
from laso_tf.tagging.examples import Examples
from laso_tf.tagging.tagger import Tagger
from tests.experiments.fewshot import world

POOL, POOL_LABELS = world.images(500, seed=1)
TEST, TEST_LABELS = world.images(400, seed=2)


@pytest.fixture(autouse=True)
def names_by_number(monkeypatch):
    monkeypatch.setattr(names, "encode", lambda given: world.NAME_VECTORS[[int(n.split()[1]) for n in given]])


@pytest.fixture(scope="module")
def background():
    return Background.of(POOL, world.known(POOL_LABELS))


def examples(things, rows=None, asked=False):
    values = POOL_LABELS[:, things]
    rows = world.positives(values, 5) if rows is None else np.asarray(rows)
    return Examples(
        [f"thing {thing}" for thing in things],
        [f"{row}.jpg" for row in rows],
        [f"{row:032x}" for row in rows],
        POOL.take(rows),
        values[rows],
        np.full(values[rows].shape, asked),
    )


def test_a_moved_tagger_scores_the_same_and_can_be_taught_more(background, tmp_path):
    tagger = Tagger.fit(Backbone(), examples([0, 1]), background)
    folder.save(tagger, str(tmp_path / "a"))
    shutil.move(tmp_path / "a", tmp_path / "b")
    loaded = folder.load(str(tmp_path / "b"))
    assert np.array_equal(loaded.probabilities(TEST), tagger.probabilities(TEST))
    assert loaded.taught.qualities == tagger.taught.qualities
    more = loaded.with_examples(examples([2]))
    assert np.array_equal(more.probabilities(TEST), tagger.with_examples(examples([2])).probabilities(TEST))
    assert more.labels == ["thing 0", "thing 1", "thing 2"]
    assert np.allclose(more.probabilities(TEST)[:, :2], tagger.probabilities(TEST), atol=1e-4)
    assert average_precision(more.probabilities(TEST), TEST_LABELS[:, :3]).min() > 0.8


def test_an_update_leaves_only_current_files_and_keeps_the_background(background, tmp_path):
    tagger = Tagger.fit(Backbone(), examples([0]), background)
    folder.save(tagger, str(tmp_path))
    (tmp_path / "notes.txt").write_text("mine")
    (before,) = tmp_path.glob("background-*")
    written = before.stat().st_mtime_ns
    folder.save(tagger.with_examples(examples([1])), str(tmp_path))
    assert before.stat().st_mtime_ns == written
    assert len(list(tmp_path.glob("*.npz"))) == 3
    assert (tmp_path / "notes.txt").read_text() == "mine"


def test_an_image_scores_the_same_in_any_company(background):
    tagger = Tagger.fit(Backbone(), examples([0, 1, 2]), background)
    logits = [
        tagger.taught.detectors.logits(tagger.space.embed(TEST.take(slice(7, end)))) for end in (8, 400)
    ]
    assert np.array_equal(logits[0][0], logits[1][0])


def test_a_name_alone_starts_a_label(background, tmp_path):
    folder.save(Tagger.fit(Backbone(), Examples.none(["thing 3"]), background), str(tmp_path))
    tagger = folder.load(str(tmp_path))
    assert average_precision(tagger.probabilities(TEST), TEST_LABELS[:, [3]]) > 0.8
    assert tagger.with_examples(examples([3], [0], asked=True)).examples.asked.tolist() == [[True]]


def test_answers_about_one_label_keep_improving_it():
    tagger = Tagger.fit(
        Backbone(), examples([0], world.positives(POOL_LABELS[:, :1], 1)), Background.of(POOL)
    )
    precisions = []
    for count in (5, 60, 400):
        answered = tagger.with_examples(examples([0], range(count), asked=True))
        precisions.append(average_precision(answered.probabilities(TEST), TEST_LABELS[:, :1])[0])
    assert precisions[0] < 0.8 and min(precisions[1:]) > 0.98


def test_later_examples_win_and_an_image_counts_once():
    first, second = examples([0], [4, 5]), examples([1, 0], [5, 6, 6])
    first.values[:] = 1
    second.values[:] = [[1, 0], [1, UNKNOWN], [UNKNOWN, 0]]
    merged = Examples.none().merged(first).merged(second)
    assert merged.images == ["4.jpg", "5.jpg", "6.jpg"]
    assert merged.values.tolist() == [[1, UNKNOWN], [0, 1], [0, 1]]
    assert np.array_equal(merged.features.vectors, POOL.vectors[4:7])
    assert merged.without("thing 1", merged.digests[1:2]).values[:, 1].tolist() == [UNKNOWN, UNKNOWN, 1]


def test_a_folder_of_other_files_is_refused(tmp_path):
    (tmp_path / "a.jpg").write_text("photo")
    with pytest.raises(UserError, match="is not a tagger"):
        folder.save(Tagger.fit(Backbone(), examples([0])), str(tmp_path))
    assert [path.name for path in tmp_path.iterdir()] == ["a.jpg"]


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda manifest: manifest["labels"][0].update(threshold=70), "not from 0 to 1"),
        (lambda manifest: manifest["labels"].pop(), "removed"),
        (lambda manifest: manifest.update(format_version=99), "Upgrade"),
        (lambda manifest: manifest["files"].update(model="gone.npz"), "gone.npz is missing"),
    ],
)
def test_damage_is_named(tmp_path, damage, message):
    folder.save(Tagger.fit(Backbone(), examples([0, 1])), str(tmp_path))
    manifest = json.loads((tmp_path / "tagger.json").read_text())
    damage(manifest)
    (tmp_path / "tagger.json").write_text(json.dumps(manifest))
    with pytest.raises(UserError, match=message):
        folder.load(str(tmp_path))


def test_a_label_whose_examples_are_missed_gets_a_caution_and_no_estimate(background):
    tagger = Tagger.fit(Backbone(), examples([0, 1]), background)
    qualities = [
        dataclasses.replace(q, found=found) for q, found in zip(tagger.taught.qualities, (1, 99), strict=True)
    ]
    printed = summary.describe(
        dataclasses.replace(tagger, taught=dataclasses.replace(tagger.taught, qualities=qualities))
    )
    assert printed.count(" low ") == 1 and "Do not rely on 'thing 0' yet" in printed
