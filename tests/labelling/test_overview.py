"""The overview of all labels and the start screen's suggestions, through their routes."""

import collections

import pytest

import laso_tf
from laso_tf.backbones.text import TextEncoder
from laso_tf.labelling import sparse_scores
from laso_tf.suggesting import taxonomy
from laso_tf.suggesting.suggestions import STRICTNESS
from tests import standin

TREE = ["warm", "warm|red", "warm|yellow", "cool|blue", "green"]


def listed(page, kind="all"):
    """By name, the rows of a list, once all is counted."""
    page.post("overview", list=kind)
    page.workspace.catch_up()
    while page.workspace.worker.step() or page.workspace.overview.step():
        pass
    found = page.post("overview", list=kind)
    assert found["exact"]
    return {row["name"]: row for row in page.post("summaries", labels=found["ids"])["rows"]}


def counts(page):
    return {name: row["files"] for name, row in listed(page).items()}


def counts_of_tag(path, folder):
    found = collections.Counter(name for tags in laso_tf.tag(path, folder) for name in tags.labels)
    return {name: found[name] for name in laso_tf.load(path).labels}


@pytest.mark.parametrize("group", [None, "colour"])
def test_it_counts_what_tag_gives_through_answers_thresholds_and_removals(
    named, folder, path, group, monkeypatch
):
    monkeypatch.setattr(sparse_scores, "_ROWS_PER_BLOCK", (50, 50))
    options = {"unlabelled": folder, "output": path, "backbone": standin.NAME}
    laso_tf.teach(name=TREE, **options)
    if group:
        laso_tf.teach(name=TREE[1:], one_of=group, or_none=True, **options)
    page = named(names=["warm|red"])
    ids, before = page.labels(), counts(page)
    assert before == counts_of_tag(path, folder) and before["warm"] >= before["warm|red"] > 10

    page.settle()
    first, second = page.listed("tagged")[:2]
    page.answer({first: "no"}, place="review", label=ids["warm"])
    page.answer({second: "yes"}, place="review", label=ids["cool|blue"])
    page.post("threshold", threshold=0.01, label=ids["warm"])
    page.post("remove", label=ids["warm|yellow"])
    assert before != counts(page) == counts_of_tag(path, folder)
    assert first not in page.listed("tagged") and page.settle()["counts"]["files"] == counts(page)["warm|red"]


def test_tighten_takes_away_the_least_sure_pictures_and_each_action_is_undone(named, folder, path):
    page = named(names=["red", "blue"])
    red = listed(page)["red"]
    assert min(card["score"] for card in red["best"]) > max(card["score"] for card in red["least_sure"])
    (tightened,) = page.post("tighten", threshold=red["tighter"], fit=red["fit"], key="tighten")["rows"]
    assert 0 < red["tightened"] == red["files"] - tightened["files"] < red["files"] / 2
    tagged = {tags.image for tags in laso_tf.tag(path, folder) if "red" in tags.labels}
    assert len(tagged) == tightened["files"]
    assert not tagged & {str(folder / card["name"]) for card in red["least_sure"]}

    page.post("accept", accepted=True, key="accept")
    assert list(listed(page, "open")) == ["blue"] and list(listed(named(), "accepted")) == ["red"]
    page.post("remove", key="drop")
    assert list(listed(page)) == ["blue"]
    for key in "drop", "accept", "tighten":
        page.post("undo", key=key)
    assert listed(page, "open")["red"] == red


def test_a_label_that_knows_nothing_needs_attention_first(visit):
    page = visit(names=["red", "blue"])
    page.answer({"red0": "yes", "red1": "yes", "blue0": "no"})
    rows = listed(page, "open")
    assert list(rows) == ["blue", "red"] and rows["blue"]["concern"] == "knows nothing yet"
    assert list(listed(page, "absent")) == ["blue"]


def test_a_part_of_the_pool_gives_an_estimate(named, monkeypatch):
    monkeypatch.setattr(sparse_scores, "_ROWS_PER_BLOCK", (80, 80))
    page = named()
    page.settle()
    while not page.post("overview", list="all")["counted"]:
        page.workspace.overview.step()
    (early,) = page.post("summaries", labels=[page.label])["rows"]
    assert not early["exact"] and early["files"] == pytest.approx(counts(page)["red"], rel=0.35)


def suggested(page):
    page.client.get("/api/suggestions")
    page.workspace.suggestions.thread.join()
    return page.client.get("/api/suggestions").json


def test_the_suggestions_are_those_of_the_command_and_one_undo_takes_all_back(
    named, folder, path, monkeypatch
):
    monkeypatch.setattr(taxonomy, "keywords", lambda: ["Colours|Red", "Colours|Blue", "Colours|Green"])
    monkeypatch.setattr(taxonomy, "commonplace", taxonomy.keywords)  # The stand-in scores low.
    page = named(names=[])
    found = suggested(page)
    names = [each["name"] for each in found["suggestions"]]
    expected = laso_tf.suggest(folder, backbone=standin.NAME)
    assert found["final"] and len(names) > 1
    assert [(each["name"], each["count"]) for each in found["suggestions"]] == [
        (k.name, len(k.rows)) for k in expected
    ]
    page.post("suggested", names=names, key="all")
    assert list(page.labels()) == names and laso_tf.load(path)[names[0]].label.unexported == ("Colours",)
    assert laso_tf.load(path).predictor.strictness == STRICTNESS
    page.post("undo", key="all")
    assert not page.labels() and laso_tf.load(path).predictor.strictness == 0

    page.post("undo", key="all", redo=True)
    page.answer({next(iter(page.ids)): "yes"}, label=min(page.labels().values()))
    assert "taught since" in page.post("undo", status=400, key="all")["error"]


def test_the_language_is_kept_for_labels_and_searches(named, monkeypatch):
    named(language="Deutsch")
    page, prompts, encode = named(), [], TextEncoder.encode
    monkeypatch.setattr(
        TextEncoder, "encode", lambda self, texts: prompts.extend(texts) or encode(self, texts)
    )
    page.post("search", words="green")
    page.label = page.post("labels", name="blue")["id"]
    page.settle()
    assert {"ein foto von einem green.", "ein foto von einem blue."} <= set(prompts)
    assert page.client.get("/api/suggestions").json["suggestions"] == []
