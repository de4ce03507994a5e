import gzip

import numpy as np
import pytest

from laso_tf.data.refs import ImageRef
from laso_tf.data.split import Split
from laso_tf.errors import UserError
from laso_tf.evaluation.precision import mean_average_precision
from laso_tf.experiments.active import lists, priors
from laso_tf.experiments.active.priors import Classifiers
from tests.experiments.active import pools

TRAINING = Split(["7", "61", "81"], [ImageRef(f"img_{n}.jpg", "") for n in (7, 61, 81)], np.zeros((3, 1)))
NAMES = ["cup", "stop sign", "fork"]


@pytest.fixture
def file(tmp_path):
    def write(content, name="list.txt"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return str(tmp_path / name)

    return write


def test_betas_on_paper():
    # Dice: 2·2/(4+4) = .5 and 2·1/(4+4) = .25; squared, .25 and .0625.
    assert priors.costa(np.array([2, 1, 0]), np.array([4, 4, 0]), 4).tolist() == [0.8, 0.2, 0]
    assert priors.attribute(NAMES, {"fork"}).tolist() == [0, 0, 1]
    assert priors.name(np.eye(2), np.array([0.1, 0])) == pytest.approx([0.881, 0.119], abs=1e-3)  # e² : 1


def test_a_mixture_ignores_each_classifiers_scale_and_reaches_the_margin():
    scores = np.random.default_rng(0).normal(size=(1000, 2))
    plain, scaled = (Classifiers(["a", "b"], s, s).mixed(np.ones(2)) for s in (scores, scores * [1, 50] + 3))
    np.testing.assert_allclose(plain.test, scaled.test, atol=1e-6)
    assert np.quantile(plain.pool, 0.99) == pytest.approx(1)


def test_twelve_examples_find_the_label():
    vectors, _, labels, test_labels = pools.vectors(400)
    prior = priors.examples(vectors, vectors.test[test_labels > 0][:12], np.random.default_rng(0))
    assert mean_average_precision(prior.pool[:, None], labels[:, None]) > 2.5 * labels.mean()


@pytest.mark.parametrize(
    "text",
    ["81\n6.10e+01\n", "\ufeffid\r\n61\r\n\r\n 81 \r\n61", '"0061",,\n81.0,,\n', "a/img_61.jpg\nimg_81.jpg"],
)
def test_a_pool_as_people_write_it(file, text):
    assert lists.read_pool(file(text), TRAINING).tolist() == [1, 2]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("99\n61", "line 1: '99' is no training image"),
        ("61\nsixty", "line 2: 'sixty' is no training image"),
        ("61,81", "holds 2 values"),
        ("", "names no training image"),
        ("61".encode("utf-16"), "not UTF-8"),
    ],
)
def test_bad_pools(file, content, message):
    with pytest.raises(UserError, match=message):
        lists.read_pool(file(content), TRAINING)


@pytest.mark.parametrize(
    "text",
    [
        "1\tcup\tstop sign\n2\tcup\n61\tfork\tcup\n",
        'id,labels\r\n1,"Cup; Stop_Sign"\r\n2,cup\r\n0061.jpg,fork\r\n',
        "1;cup\n1;stop sign\n2;cup;kettle\n",
    ],
)
def test_cooccurrence_counts_no_hidden_image(file, text):
    for path in file(text), file(gzip.compress(text.encode()), "list.tsv.gz"):
        assert lists.read_cooccurrence(path, NAMES, ["61"]).counts.tolist() == [
            [2, 1, 0],
            [1, 1, 0],
            [0, 0, 0],
        ]


def test_bad_cooccurrence(file):
    with pytest.raises(UserError, match="not a whole gzip"):
        lists.read_cooccurrence(file(gzip.compress(b"1\tcup\n")[:-6], "cut.gz"), NAMES, [])
    with pytest.raises(UserError, match="begins with a label"):
        lists.read_cooccurrence(file("cup\tfork\n"), NAMES, [])
    with pytest.raises(UserError, match="gives none of the dataset's labels"):
        lists.read_cooccurrence(file("1\tkettle\n"), NAMES, [])


def test_related_labels(file):
    assert lists.read_related(file("new,related\nMug, cup, fork\n"), ["mug"], NAMES) == {
        "mug": {"cup", "fork"}
    }
    with pytest.raises(UserError, match="line 1: 'cap' is no seen label"):
        lists.read_related(file("mug\tcap\n"), ["mug"], NAMES)
    with pytest.raises(UserError, match="relates nothing to jug"):
        lists.read_related(file("mug\tcup\n"), ["mug", "jug"], NAMES)
