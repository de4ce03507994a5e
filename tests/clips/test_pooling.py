import numpy as np
import pytest

from laso_tf.clips.pooling import ClipScores, PooledOdds
from laso_tf.clips.times import clock
from laso_tf.features import Features
from laso_tf.learning.model import Group, Model


class Given:
    """Stands in for classifiers, whose logits are these columns of the embeddings."""

    def __init__(self, columns=slice(None)):
        self._columns = columns

    def logits(self, features):
        return features.vectors[:, self._columns]


def scored(frames, batch=7, **relations):
    """One frame a second, at thresholds of a half, or of nearly 0 in a group."""
    thresholds = np.full(len(frames[0]), 0.5)
    for group in relations.get("groups", ()):
        thresholds[group.columns] = 1e-4
    scores = ClipScores(Model(Given(), thresholds, **relations))
    for start in range(0, len(frames), batch):
        starts = 1000 * np.arange(start, min(start + batch, len(frames)))
        scores.add(starts, starts + 1000, Features.of_vectors(np.float32(frames[start : start + batch])))
    return scores


def tags(scores, *answers):
    return np.flatnonzero(scores.decide(np.array(answers or [-1] * len(scores.log_odds)))).tolist()


def test_a_clip_that_never_changes_scores_as_its_photo():
    np.testing.assert_allclose(scored([[1.5, -2.0]] * 20).log_odds, [1.5, -2.0])


def test_false_tags_do_not_grow_with_length():
    rng = np.random.default_rng(0)
    rates = {}
    for frames in 1, 30, 1000:
        pooled = PooledOdds(4000)
        pooled.add(np.arange(frames), rng.normal(-4, 1.5, (frames, 4000)).clip(max=3) - 0.5)
        rates[frames] = (pooled.log_odds > 0).mean()
    assert max(rates.values()) < 0.025  # The highest of 1,000 frames would be above 0 in three cases of four.


def test_a_clear_sight_counts_in_a_long_clip_and_a_doubtful_one_does_not():
    frames = np.full((100, 2), -5.0)
    frames[[20, 21, 70], 0], frames[40, 1] = (3, 4, 1), 1
    scores = scored(frames)
    assert tags(scores) == [0] and scores.spans(0) == [(20, 22), (70, 71)] and scores.best_ms[0] == 21_000
    assert tags(scores, 0, 1) == [1] and tags(scored(frames[39:42])) == [1]


def test_a_yes_for_a_label_that_no_frame_gets_has_the_time_of_the_best():
    assert scored([[-3.0]] * 8 + [[-1.0]] + [[-3.0]] * 8).spans(0) == [(8, 9)]


A, B = [9, 0, 0, -9], [0, 9, 0, -9]
FAMILY = {"groups": [Group([0, 1, 2])], "descendants": {3: [1]}}


@pytest.mark.parametrize(
    ("frames", "expected"),
    [
        ([A] * 10 + [[0, 30, 0, -9]], [0]),
        ([A] * 10 + [[0, 1, 0, -9]] * 8, [0]),
        ([A] * 10 + [B] * 4, [0, 1, 3]),
        ([A] * 100 + [B] * 4, [0]),
    ],
)
def test_a_clip_has_one_member_of_a_group_unless_another_is_seen_surely_and_for_long(frames, expected):
    assert tags(scored(frames, **FAMILY)) == expected


def test_answers_settle_a_group():
    scores = scored([A] * 10 + [B] * 4, **FAMILY)
    assert tags(scores, -1, -1, 1, -1) == [2] and tags(scores, -1, 0, -1, -1) == [0]


def test_a_group_that_may_be_absent_gives_a_member_that_is_seen_briefly():
    group = Group([0, 1], gates=Given(columns=[2]))
    empty, bird = [1, 0, -6], [0, 5, 5]
    assert tags(scored([empty] * 50, groups=[group])) == []
    assert tags(scored([empty] * 50 + [bird] * 2, groups=[group]), -1, -1, 0) == [1]


def test_times_read_as_in_a_player():
    assert list(map(clock, (5.76, 59.97, 3725.8))) == ["0:05.8", "1:00.0", "1:02:05.8"]
