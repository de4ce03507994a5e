import json

import numpy as np
import pytest

import laso_tf
from laso_tf.backbones import extractor
from tests.examples import on_two_workers


def test_a_worker_computes_only_its_share_and_what_it_alone_has():
    class Second:
        """The second of two workers. The first has a to d, and says that it could not read c."""

        rank, workers = 1, 2

        def exchange(self, message):
            if message.startswith(b"["):
                return [json.dumps([list("abcd"), list("abcd")]).encode(), message]
            return [extractor.pack({"a": {"vector": np.array([7])}, "c": "unreadable"}), message]

    computed = []

    def begin(digests):
        computed.extend(digests)
        return lambda: {digest: {"vector": np.array([1])} for digest in digests}

    found = extractor.begin_together(Second(), list("abcde"), list("abcde"), begin)()
    assert computed == ["b", "d", "e", "c"]
    assert [outputs["vector"].item() for outputs in found.values()] == [7, 1, 1, 1, 1]


@pytest.mark.slow
def test_two_workers_with_their_own_stores_tag_as_one_does(teach, scene_data, tmp_path):
    images = scene_data.split("train").images
    teach({"a": images[:5], "b": images[5:10]})
    shared = ["tag", f"--tagger={tmp_path / 'tagger'}", f"--images={scene_data.path}"]
    on_two_workers(
        lambda i: [*shared, f"--output={tmp_path / str(i)}.jsonl", f"--cache_dir={tmp_path}/store{i}"]
    )
    together = [json.loads(line) for line in (tmp_path / "0.jsonl").read_text().splitlines()]
    alone = list(laso_tf.tag(tmp_path / "tagger", scene_data.path))
    assert [row["image"] for row in together] == [tags.image for tags in alone]
    np.testing.assert_allclose(
        [row["scores"]["a"] for row in together], [tags.scores["a"] for tags in alone], atol=5e-3
    )
    assert not (tmp_path / "1.jsonl").exists()
