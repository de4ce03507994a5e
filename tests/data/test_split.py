import numpy as np
import pytest

from laso_tf.data.refs import ImageRef
from laso_tf.data.split import Split, hold_out
from laso_tf.errors import UserError


def make_split(labels, digests=None):
    ids = [str(n) for n in range(len(labels))]
    return Split(ids, [ImageRef("", "", digest=str(d)) for d in digests or ids], np.array(labels, np.int8))


def random_split(images=1000):
    return make_split(np.random.default_rng(0).random((images, 12)) < np.geomspace(0.7, 0.01, 12))


def test_each_label_is_shared_in_proportion():
    split = random_split()
    kept, aside = hold_out(split, 0.2, seed=0)
    assert sorted([*kept.ids, *aside.ids], key=int) == split.ids
    assert len(aside) == pytest.approx(200, abs=3)
    np.testing.assert_allclose(aside.labels.sum(0), 0.2 * split.labels.sum(0), atol=3, rtol=0.05)


@pytest.mark.parametrize("seed", range(10))
def test_rare_positives_and_negatives_are_on_both_sides(seed):
    labels = np.zeros((50, 5), np.int8)
    labels[[0, 1], 0] = labels[[1, 2], 1] = labels[[7, 8, 9], 2] = labels[2:, 3] = 1
    labels[30, 4] = 1
    kept, aside = hold_out(make_split(labels), 0.2, seed)
    for side in (kept, aside):
        assert side.labels[:, :4].any(axis=0).all()
        assert not side.labels[:, 3].all()
    assert kept.labels[:, 4].any()  # A label's only image is more use in training.
    assert len(aside) == 10


@pytest.mark.parametrize("seed", range(5))
def test_identical_images_stay_together(seed):
    kept, aside = hold_out(make_split([[n % 2] for n in range(90)], [n // 3 for n in range(90)]), 0.2, seed)
    assert not {image.digest for image in kept.images} & {image.digest for image in aside.images}
    assert 15 <= len(aside) <= 21


def test_the_seed_alone_decides():
    split = random_split(200)
    chosen = hold_out(split, 0.2, 1)[1].ids
    assert hold_out(split.take(np.arange(200)[::-1]), 0.2, 1)[1].ids == chosen[::-1]
    assert hold_out(split, 0.2, 2)[1].ids != chosen


@pytest.mark.parametrize("labels", [[[1], [0]], [[], []], [[-1], [-1]]])
@pytest.mark.parametrize("fraction", [0.01, 0.99])
def test_neither_side_is_empty(labels, fraction):
    assert [len(side) for side in hold_out(make_split(labels), fraction, 0)] == [1, 1]


def test_one_image_cannot_be_divided():
    with pytest.raises(UserError, match="two different images"):
        hold_out(make_split([[1], [1]], ["same", "same"]), 0.2, 0)
