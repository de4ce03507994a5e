import json

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from laso_tf.data import episodes
from laso_tf.errors import UserError


@given(st.integers(0, 1000), st.integers(1, 5))
def test_each_label_gets_its_shots_or_all_that_there_are(seed, shots):
    rng = np.random.default_rng(seed)
    labels = rng.choice([1, 0, -1], (40, 6), p=[0.12, 0.8, 0.08])
    rows = episodes.draw(labels, shots, rng)
    assert ((labels[rows] == 1).sum(axis=0) >= np.minimum((labels == 1).sum(axis=0), shots)).all()
    assert (labels[rows] == 1).any(axis=1).all()
    assert len(set(rows)) == len(rows) <= 6 * shots


def test_saved_and_loaded_by_id(tmp_path):
    path = str(tmp_path / "episodes.json")
    episodes.save(path, {1: [np.array([0, 2])]}, ["7", "8", "9"])
    assert episodes.load(path, ["9", "8", "7", "6"])[1][0].tolist() == [0, 2]
    with pytest.raises(UserError, match="names the image 9"):
        episodes.load(path, ["7"])


def test_a_typed_file_may_have_numbers_for_ids_a_bom_and_no_version(tmp_path):
    (tmp_path / "typed.json").write_text(json.dumps({"episodes": {"5": [[8, 9]]}}), "utf-8-sig")
    assert episodes.load(str(tmp_path / "typed.json"), ["7", "8", "9"])[5][0].tolist() == [1, 2]


@pytest.mark.parametrize("groups", [None, {}, {"one": [["7"]]}, {"1": []}, {"1": [[]]}, {"1": ["7"]}])
def test_other_shapes_are_refused(groups, tmp_path):
    (tmp_path / "bad.json").write_text(json.dumps({"episodes": groups}))
    with pytest.raises(UserError, match="holds no episodes"):
        episodes.load(str(tmp_path / "bad.json"), ["7"])
