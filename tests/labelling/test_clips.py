import io

import numpy as np
import pytest
from PIL import Image

import laso_tf
from tests import standin, videos


@pytest.fixture
def clip(folder):
    return videos.shots(folder / "film.mp4", (1,), (2, "red"), (4,), (1, "blue"), g="10", sc_threshold="0")


def card_of(page, label=None):
    return page.post("cards", ids=[page.ids["film"]], label=label or page.label)["cards"][0]


def colour_shown(page, card):
    response = page.client.get(f"/images/small/{card['id']}?ms={card['ms']}")
    pixel = np.asarray(Image.open(io.BytesIO(response.data)), int)[36:60, 4:28].mean(axis=(0, 1))
    return min(standin.COLOURS, key=lambda name: np.abs(pixel - standin.COLOURS[name]).sum())


def test_a_clip_is_one_image_with_the_score_of_tag_and_each_labels_best_frame(named, clip, path):
    page = named(names=["red", "blue"])
    page.settle()
    (tags,) = laso_tf.tag(path, clip)
    assert len(page.workspace.pool) == 161 and page.listed("tagged").count("film") == 1
    for name, label in page.labels().items():
        page.settle(label=label)
        card = card_of(page, label)
        assert card["clip"] and card["score"] == tags.scores[name] and colour_shown(page, card) == name


def test_an_answer_holds_for_the_clip_and_teaches_through_the_frame_that_was_shown(named, clip, path):
    page = named()
    page.settle()
    card = card_of(page)

    def answer(value, was, ms):
        given = {"id": card["id"], "ms": ms, "answer": value, "was": was}
        view = page.post("answers", answers=[given], place="review")
        page.settle()
        page.save()
        return view

    answer("no", None, card["ms"])
    assert "red" not in next(laso_tf.tag(path, clip)).labels and "film" in page.listed("no")
    view = answer("yes", "no", 7000)
    assert page.counts() == (1, 0, 0) and card_of(page)["ms"] == 1000
    with laso_tf.load(path).reading() as record:
        assert list(record.annotations(page.label)) == [f"{card['id']}-1000"]
        assert f"{card['id']}-1000" in record.embedded(record.backbone.features_key)
    assert page.post("undo", key=view["undo"])["undone"]["answers"] == {card["id"]: "yes"}
    page.post(
        "answers", 400, answers=[{"id": card["id"], "ms": "x", "answer": "yes", "was": "no"}], place="review"
    )


def test_search_gives_the_frame_that_it_found_and_the_clip_plays(named, clip):
    page = named()
    card = card_of(page)
    assert page.post("search", words="blue")["frames"] == {str(card["row"]): 7000}
    with page.client.get(f"/clips/{card['id']}", headers={"Range": "bytes=4-11"}) as part:
        assert (part.status_code, part.data) == (206, clip.read_bytes()[4:12])
    assert page.client.get(f"/clips/{page.workspace.pool.digest(0)}").status_code == 404
    videos.shots(clip, (1, "green"))
    assert {page.client.get(f"/{route}/{card['id']}").status_code for route in ("clips", "images/small")} == {
        404
    }
