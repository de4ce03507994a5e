"""Label texts, on the stand-in's text tower, where a text is the sum of its words' directions."""

import numpy as np
import pytest

from laso_tf.backbones import text, vocabulary
from laso_tf.backbones.backbone import Backbone
from laso_tf.embeddings.store import FeatureStore
from laso_tf.features import unit
from tests import standin


@pytest.fixture(scope="module")
def embed():
    encoder = text.TextEncoder(Backbone(standin.NAME), FeatureStore())
    return lambda *label: encoder.embed_labels([label])[0]


def test_a_path_is_read_as_its_leaf(embed):
    path = embed("Animals|Mammals|Cow", "")
    assert path @ embed("cow", "") > 0.9
    assert path @ embed("mammals", "") < 0.4


def test_parents_tell_senses_apart(embed):
    difference = embed("Animals|Bat", "") - embed("Sports|Bat", "")
    assert difference @ embed("animals", "") > 0.2 > -0.2 > difference @ embed("sports", "")


@pytest.mark.parametrize("path", ["Apple|Gala apple", "apple | gala_apple", "|Gala apple|"])
def test_a_parent_that_the_leaf_repeats_adds_nothing(embed, path):
    np.testing.assert_array_equal(embed(path, ""), embed("gala apple", ""))


def test_a_description_settles_the_sense_in_place_of_the_parents(embed):
    np.testing.assert_array_equal(embed("Sports|Bat", "a wooden club"), embed("bat", "a wooden club"))


def test_synonyms_count_as_much_as_the_name(embed):
    both = embed("sofa", "", ("couch",))
    assert both @ embed("couch", "") == pytest.approx(both @ embed("sofa", ""), abs=0.03)
    assert both @ embed("couch", "") > 0.6


def test_a_label_does_not_depend_on_those_embedded_with_it(embed):
    labels = [("A|B|Cow", ""), ("sofa", "a seat", ("couch", "settee")), ("|", ""), ("dog", "")]
    together = text.TextEncoder(Backbone(standin.NAME), FeatureStore()).embed_labels(labels)
    np.testing.assert_array_equal(together, [embed(*label) for label in labels])


def test_parents_leave_a_names_specificity_as_it_is(embed):
    """The calibration reads it."""
    words = text.vocabulary_embeddings(Backbone(standin.NAME))
    axis = unit(words.mean(axis=0))
    parent = list(vocabulary.listed())[(words @ axis).argmax()]
    leaf = embed("bat", "") @ axis
    assert embed(f"{parent} bat", "") @ axis > leaf + 0.1
    assert embed(f"{parent}|bat", "") @ axis == pytest.approx(leaf, abs=0.03)
