"""Made-up SigLIP features: an image is named after its things, and a thing is its word's direction."""

import itertools
import os

import numpy as np
import pytest

import laso_tf
from laso_tf.backbones import text, vocabulary
from laso_tf.backbones.extractor import Extractor
from laso_tf.data import sources
from laso_tf.data.refs import digest_of
from laso_tf.embeddings.store import FeatureStore
from laso_tf.features import unit
from laso_tf.learning import zero_shot
from laso_tf.operators.expressions import parse
from laso_tf.searching import shortlist
from laso_tf.searching.index import Index
from laso_tf.searching.queries import explain
from tests.examples import laso

THINGS = [
    "lion",
    "sushi",
    "cage",
    "frisbee",
    "violin",
    "pizza",
    "tractor",
    "tulip",
    "igloo",
    "anchor",
    "lipstick",
    "windmill",
    "crab",
]
SCENES = [things for size in (1, 2) for things in itertools.combinations(THINGS, size)]
VOCABULARY = vocabulary.of(text.SIGLIP)


def direction(word):
    return VOCABULARY.embeddings[VOCABULARY.words.index(word)]


@pytest.fixture(scope="module")
def world(tmp_path_factory):
    folder, store = tmp_path_factory.mktemp("photos"), FeatureStore(tmp_path_factory.mktemp("store"))
    rng, key = np.random.default_rng(0), Extractor(text.SIGLIP, store).key
    for things in SCENES:
        name = "_".join(things)
        (folder / f"{name}.jpg").write_text(f"P6 {name}")  # It begins as an image does, and is never decoded.
        cells = unit(rng.normal(size=(10, 768)))
        cells[0] = cells[0] / 2 + 0.2 * sum(map(direction, things))
        cells[1 : 1 + len(things)] += [0.5 * direction(thing) for thing in things]
        store.put(
            key, {digest_of(f"P6 {name}".encode()): {"vector": unit(cells[0]), "patches": unit(cells[1:])}}
        )
    return folder, store


@pytest.fixture(autouse=True)
def words(monkeypatch):
    def embed_labels(encoder, labels):
        return [direction(description or name) for name, description, *_ in labels]

    monkeypatch.setattr(text.TextEncoder, "embed_labels", embed_labels)


def found(world, query, **options):
    matches = laso_tf.search(query, world[0], store=world[1], **options)
    return [os.path.basename(match.image)[:-4] for match in matches]


@pytest.mark.parametrize(
    ("query", "best"),
    [
        ("{lion} + {cage}", "lion_cage"),
        ("{lion} | {cage}", "lion_cage"),
        ("lion.jpg + {pizza}", "lion_pizza"),
        ("{lion} + {cage} + {sushi} - {sushi}", "lion_cage"),
    ],
)
def test_a_union_finds_what_shows_both(world, query, best):
    assert found(world, query, top=1) == [best]


@pytest.mark.parametrize(
    "query",
    ["{lion} - {cage}", "lion_cage.jpg - {cage}", "{lion} - cage.jpg", "lion.jpg - ({cage} + {crab})"],
)
def test_a_subtraction_leaves_out(world, query):
    names = found(world, query, top=8)
    assert ["lion" in name and "cage" not in name for name in names] == [True] * 8


def test_an_intersection_finds_and_names_what_both_show(world):
    query = "lion_cage.jpg & sushi_cage.jpg"
    assert ["cage" in name for name in found(world, query)] == [True] * 10
    assert explain(query, world[0], store=world[1])[0] == "cage"
    assert explain(f"lion_cage.jpg - ({query})", world[0], store=world[1])[0] == "lion"
    remaining = explain("lion_cage.jpg - {cage}", world[0], store=world[1])
    assert remaining[0] == "lion" and "cage" not in remaining


def test_a_probability_cuts_off_instead_of_a_count(world):
    assert set(found(world, "{crab}", min_probability=0.5)) == {"_".join(s) for s in SCENES if "crab" in s}
    assert len(found(world, "{crab}", min_probability=0.5, top=3)) == 3


def test_a_label_is_a_term_and_a_persons_word_stands(world):
    answers = {"Leo": {world[0] / "lion.jpg": False, world[0] / "crab.jpg": True}}
    tagger = laso_tf.Tagger(store=world[1])
    tagger.teach(name={"Leo": "lion"}, corrections=answers, unlabelled=world[0], names="trust")
    lions = {"_".join(things) for things in SCENES if "lion" in things}
    assert set(found(world, "{leo}", tagger=tagger, min_probability=0.5)) == lions - {"lion"} | {"crab"}
    assert found(world, "{Leo} + {pizza}", tagger=tagger, top=1) == ["lion_pizza"]


@pytest.mark.parametrize(
    ("query", "options", "message"),
    [
        ("{lion} & {cage}", {}, r"write `\+`"),
        ("lion.jpg & (sushi.jpg - {cage})", {}, r"write `\+`"),
        ("lion", {}, r"neither a file.*\{lion\}"),
        ("loin.jpg - {cage}", {}, "neither a file"),
        ("{lion} - {lion}", {}, "Nothing is left"),
        ("lion.jpg", {"min_probability": 0.5}, "Only words"),
        ("{lion}", {"top": 0}, "at least one"),
        ("{lion}", {"backbone": laso_tf.Backbone("dinov2_small")}, "knows no words"),
    ],
)
def test_refusals(world, query, options, message):
    with pytest.raises(laso_tf.UserError, match=message):
        found(world, query, **options)


def test_images_in_memory(world):
    images = [b"P6 sushi", b"P6 lion_cage", b"P6 lion", b"P6 crab"]
    assert laso_tf.search(b"P6 lion", images, store=world[1], top=1)[0].row == 1
    matches = laso_tf.search("a - {cage}", images, examples={"a": b"P6 lion_cage"}, store=world[1])
    assert (matches[0].row, matches[0].image) == (2, "<image 2>")


@pytest.fixture
def grown(world, monkeypatch):
    """Filled seven at a time, with shortlists so short that every stage is used."""
    monkeypatch.setattr(shortlist, "REGION_BUDGET", 40)
    monkeypatch.setattr(shortlist, "RERANKED", 12)
    extractor, images = Extractor(text.SIGLIP, world[1]), sources.list_images(world[0])
    index = Index.empty(extractor)
    for start in range(0, len(images), 7):
        chunk = extractor.features(images[start : start + 7], patches=True)
        index.add(chunk.images, chunk.features)
        assert index.search(index.query(parse("{lion}"), {}), 1)
    return index


@pytest.mark.parametrize("typed", ["{lion}", "{lion} + {cage}", "a", "a - {cage}", "a & b"])
def test_a_growing_index_agrees_with_an_exact_search(grown, typed):
    query = grown.query(parse(typed), {"a": grown.features([1]), "b": grown.features([2])})
    quick, exact = (grown.search(query, 1, [1, 2], exact=exact)[0] for exact in (False, True))
    assert (quick.row, quick.score) == (exact.row, pytest.approx(exact.score, abs=1e-5))


def test_approximate_logits_follow_the_exact_ones(grown):
    classifier = zero_shot.similarity(direction("lion"), text.SIGLIP.preset.learner.zero_shot)
    exact = grown.corpus.logits(classifier)[:, 0]
    for rows in None, range(len(grown)):
        assert np.corrcoef(grown.approximate_logits(classifier, rows)[:, 0], exact)[0, 1] > 0.9


def test_more_and_less_steer_words(grown):
    rows = {os.path.basename(image.name)[:-4]: row for row, image in enumerate(grown.images)}
    query = grown.query(parse("{lion}"), {})
    steered = grown.steered(query, more=[rows["pizza"]])
    assert grown.search(steered, 1, without=[rows["pizza"]])[0].row == rows["lion_pizza"]
    assert grown.explain(steered)[:2] == ["lion", "pizza"]
    best = grown.search(query, 1)[0].row
    assert grown.search(grown.steered(query, less=[best]), 1)[0].row != best


def test_the_vocabulary_has_a_vector_for_each_of_its_words():
    assert VOCABULARY.embeddings.shape == (len(VOCABULARY.words), 768)
    assert VOCABULARY.in_text(direction("dog")).argmax() == VOCABULARY.words.index("dog")
    assert direction("dog") @ direction("puppy") > 0.4 > direction("dog") @ direction("turquoise")


def test_the_command_explains_with_no_folder(world):
    query = f"--query={world[0]}/lion_cage.jpg & {world[0]}/sushi_cage.jpg"
    assert laso("search", "--explain", query, f"--cache_dir={world[1].folder}").stdout.startswith("cage")


@pytest.mark.real
def test_the_shipped_vectors_are_those_of_the_words():
    encoder = text.TextEncoder(text.SIGLIP, FeatureStore())
    vectors = encoder.encode([f"a photo of a {word}." for word in VOCABULARY.words[::700]])
    assert np.allclose(encoder.model.word_embeddings("vocabulary")[::700], vectors, atol=0.02)
