"""A move to another backbone, when some annotated photos are outside the unlabelled folder."""

import pytest

import laso_tf
from laso_tf.embeddings.store import FeatureStore
from laso_tf.tagger.fitting import key_of
from tests import standin


@pytest.mark.parametrize("lost", ["the store", "the working folder"])
def test_a_move_reads_annotated_photos_where_they_were(scenes, tmp_path, monkeypatch, lost):
    monkeypatch.chdir(tmp_path)
    examples = standin.showing(standin.scenes(tmp_path / "elsewhere", 20, seed=5), "red")
    store, output = FeatureStore(tmp_path / "store"), tmp_path / "tagger"
    given = {"red": [path.relative_to(tmp_path) for path in examples]}
    laso_tf.teach(given, unlabelled=scenes, backbone=standin.NAME, output=output, store=store)
    if lost == "the store":
        store = FeatureStore(tmp_path / "new store")
    else:
        monkeypatch.chdir(scenes)
    larger = laso_tf.Backbone(standin.NAME, image_size=32)
    moved = laso_tf.teach(unlabelled=scenes, backbone=larger, output=output, store=store)
    with moved.reading() as record:
        assert len(record.annotated()) == len(examples) > 2
        assert record.annotated() <= set(record.embedded(key_of(larger)))
