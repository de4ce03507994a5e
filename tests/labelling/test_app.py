import io

import pytest
from PIL import Image

from laso_tf.labelling import finder
from laso_tf.operators import expressions


def test_nothing_opens_without_the_token(visit):
    page = visit()
    client = page.client.application.test_client()
    paths = ["/", "/api/status", "/static/main.js", "/answers.csv", f"/images/small/{page.ids['red0']}"]
    assert {client.get(path).status_code for path in [*paths, "/?token=é", "/?token="]} == {401}
    assert client.post("/api/labels", json={"name": "x"}).status_code == 401
    assert client.get("/?token=secret").headers["Location"] == "/"
    assert {client.get(path).status_code for path in paths} == {200}


def test_other_sites_are_refused_even_with_the_cookie(visit):
    client = visit().client
    for origin in "http://other.example", "http://localhost:9", "null":
        assert client.get("/api/status", headers={"Origin": origin}).status_code == 403
    assert client.post("/api/labels", data='{"name": "x"}', content_type="text/plain").status_code == 415


def test_only_the_pools_images_are_served(visit, photos):
    page = visit()
    url = f"/images/large/{page.ids['red0']}"
    assert Image.open(io.BytesIO(page.client.get(url).data)).size == (32, 24)
    (photos / "red0.png").write_bytes((photos / "red1.png").read_bytes())
    for path in url, "/images/large/red1.png", "/static/../app.py", "/tags.csv":
        assert page.client.get(path).status_code == 404


def test_bad_requests_are_explained_and_change_nothing(visit):
    page = visit()
    good = {"id": page.ids["red0"], "answer": "yes"}
    for body, message in [
        ({"answers": [good | {"answer": "maybe"}]}, "yes, no, skip"),
        ({"answers": [good | {"was": [1]}]}, "yes, no, skip"),
        ({"answers": [good, good | {"id": "gone"}]}, "no longer in the folder"),
        ({"answers": good}, "`answers` must be a list"),
        ({"answers": [good], "count": -1}, "`count` must be"),
        ({"answers": [good], "label": "other"}, "removed"),
        ({"answers": [good], "place": "check"}, "check is over"),
    ]:
        assert message in page.post("answers", 400, **{"place": "question"} | body)["error"]
    page.post("labels", 413, name="x" * 200_000)
    page.post("cards", 400, rows=[40])
    page.post("edit", 400, threshold="nan")
    page.post("check", 400, target=1)
    assert page.settle()["undo"] is None and page.counts() == (0, 0, 0)


@pytest.mark.parametrize("sign", "∪∩−")
def test_search_leaves_out_its_own_images_and_follows_feedback(visit, sign):
    page = visit()
    a, b = page.ids["red0"], page.ids["red1" if sign == "∩" else "blue0"]

    def found(**body):
        return [
            card["name"][:-4]
            for card in page.post("cards", rows=page.post("search", **body)["rows"])["cards"]
        ]

    plain = found(terms=["∪", a, sign, b])
    assert len(plain) == 38 and "red0" not in plain and plain.index("red2") < plain.index("green1")
    more, less = (found(terms=["∪", a, sign, b], **{kind: [page.ids["green0"]]}) for kind in ("more", "less"))
    assert more.index("green1") < less.index("green1")
    assert found(file="EEN3") == ["green3"]


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("t-shirt & tie", "{t-shirt & tie}"),
        ("hot dog + beach - person -", "{hot dog} + {beach} - {person}"),
        ("{a} - ({b} + {c})", "{a} - ({b} + {c})"),
    ],
)
def test_typed_words_need_no_braces(typed, meant):
    assert finder.expression_of(typed, []) == expressions.parse(meant)
    assert finder.expression_of(typed, ["−", "x"]) == expressions.parse(f"({meant}) - x")


def test_words_that_name_a_label_find_it_and_its_place(visit):
    page = visit()
    page.answer({"red0": "yes", "red1": "yes", "grey0": "no", "blue0": "no"})
    page.settle()
    cards = page.post("cards", rows=page.post("search", words="Red")["rows"][:6])["cards"]
    assert sorted(card["name"] for card in cards) == [f"red{number}.png" for number in range(6)]
    assert all(0 <= cell <= 1 for cell in page.post("place", id=cards[0]["id"])["cells"])
    assert "siglip" in page.post("search", 400, words="dog")["error"].lower()
