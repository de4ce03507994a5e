import collections
import re

import numpy as np
import pytest

from laso_tf.backbones.text import SIGLIP, TextEncoder
from laso_tf.embeddings.store import FeatureStore
from laso_tf.suggesting import taxonomy
from laso_tf.suggesting.suggestions import Suggestion, Suggestions
from laso_tf.tagger import keyword_list

KEYWORDS = taxonomy.keywords()
ABOUT_A_PERSON = (
    "man|woman|boy|girl|elderly|couple|family|bride|asian|african|latino|skin|wheelchair|crutch|pregnant|hospital|"
    "pills?|medicine|x-ray|wound|cigarette|priest|monk|nun|hijab|turban|prayer|pride|gay|nude|underwear|protest|"
    "politician|election|homeless|prisoner|gorilla|chimpanzee|monkey|ape|baboon|orangutan"
)


def test_each_word_is_there_once_under_a_heading_or_a_keyword():
    words = collections.Counter(keyword.rpartition("|")[2] for keyword in KEYWORDS)
    assert len(words) == len(KEYWORDS) > 1900
    parents = {keyword.rpartition("|")[0] for keyword in KEYWORDS}
    assert {parent for parent in parents if "|" in parent} <= set(KEYWORDS)
    assert set(taxonomy.ACTIVITIES) <= parents


def test_nothing_guesses_who_a_person_is():
    assert [each for each in KEYWORDS if re.search(rf"\b({ABOUT_A_PERSON})\b", each.lower())] == []


def test_teach_reads_every_keyword_as_it_is_written():
    keywords = [Suggestion(name, rows=tuple(range(1200))) for name in KEYWORDS]
    text = str(Suggestions(keywords=keywords, strictness=1, sample=[], total=0))
    read = keyword_list.parse(text)
    assert [keyword.name for keyword in read.keywords] == KEYWORDS and not read.notes
    assert text.isascii()  # So that it passes through any shell's redirection.


def test_every_keyword_has_a_shipped_embedding():
    assert list(taxonomy.shipped(SIGLIP)) == KEYWORDS, "Run benchmarks/taxonomy_embeddings.py."


@pytest.mark.real
def test_the_shipped_embeddings_are_those_that_a_tagger_would_compute():
    names = ["Animals|Dog", "Kitchenware|Cup", "Food|Fruit|Orange"]
    computed = TextEncoder(SIGLIP, FeatureStore()).embed_labels([(name, "") for name in names])
    assert np.vecdot(computed, taxonomy.embeddings(names, SIGLIP, FeatureStore())).min() > 0.995
