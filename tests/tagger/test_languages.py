"""Names in other languages, and saying how a name was understood."""

import numpy as np
import pytest

import laso_tf
from laso_tf import UserError
from laso_tf.backbones import text, word_lists
from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.text import LabelText
from laso_tf.embeddings.store import FeatureStore
from tests import standin


def test_every_language_has_the_words_and_as_many_prompts_as_english():
    english = word_lists.languages()["en"]
    for language in word_lists.languages().values():
        assert len(set(language.words)) == len(english.words)
        assert [template.count("{}") for template in language.templates] == [1] * len(english.templates)


@pytest.mark.parametrize("given", ["de", "DE", "de-AT", "de_DE.UTF-8", "German", "deutsch"])
def test_a_language_is_known_by_its_code_or_name(given):
    assert word_lists.language_code(given) == "de"


def test_the_language_is_kept_and_can_be_undone(named, scenes):
    english = named.predict_proba(scenes)
    with pytest.raises(UserError, match="not one of the languages en, de"):
        named.teach(language="Klingon")
    assert "Language of all labels: en → de." in named.teach(language="de").changes
    assert (named.predict_proba(scenes) != english).any()
    np.testing.assert_array_equal(named.undo().predict_proba(scenes), english)

    later = laso_tf.teach(name="green", output=named.redo().purge().path)
    assert later["green"].label.text.language == "de" and "in German" in later.show()


def test_the_glossary_translates_what_the_tower_does_not_know():
    """The stand-in reads `dog` as itself in any language, and knows no French."""
    encoder = text.TextEncoder(Backbone(standin.NAME), FeatureStore())
    assert encoder.translate(["dog", "Micro ondes", "xq42"], "fr") == ["dog", "microwave", None]
    french, english = encoder.embed_labels([LabelText("Cuisine|micro-ondes", language="fr"), ("microwave",)])
    assert french @ english > 0.95


def test_the_summary_says_how_a_name_was_understood(named):
    named.teach(name="Rex")
    assert "dog" not in named["Rex"].fit.nearest_words
    assert "understood as" in named.edit("Rex", describe="dog").changes[0]
    assert "dog" in laso_tf.load(named.path)["Rex"].fit.nearest_words and "understood as" in named.show()
    assert named["red"].fit.nearest_words[0] == "red"


@pytest.mark.real
def test_boot_is_a_boat_in_german():
    texts = [LabelText("Boot"), LabelText("Boot", language="de"), LabelText("rotes Auto", language="de")]
    *embeddings, red_car, car = text.TextEncoder(text.SIGLIP, FeatureStore()).embed_labels(
        [*texts, ("red car",), ("car",)]
    )
    english, german, _ = (
        text.nearest_words(text.SIGLIP, *pair) for pair in zip(embeddings, texts, strict=True)
    )
    assert german[0] == "boat" and "boat" not in english
    assert embeddings[2] @ red_car > embeddings[2] @ car + 0.1
