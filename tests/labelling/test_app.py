import io

import pytest
from PIL import Image


def test_only_this_machines_own_pages_are_answered(visit):
    page = visit()
    get = page.client.get
    assert get("/", headers={"Host": "127.0.0.1:8600", "Origin": "http://127.0.0.1:8600"}).status_code == 200
    for headers in (
        {"Host": "other.example"},
        {"Host": "localhost.other.example"},
        {"Origin": "http://other.example"},
        {"Origin": "http://localhost:9"},
        {"Origin": "null"},
    ):
        assert get("/api/status", headers=headers).status_code == 403
    assert (
        page.client.post("/api/labels", data='{"label": "x"}', content_type="text/plain").status_code == 415
    )


def test_a_token_is_needed_for_everything_and_becomes_a_cookie(visit):
    page = visit(token="secret")
    paths = ["/", "/api/status", "/answers.csv", f"/images/small/{page.ids['validation-00000.png']}"]
    assert {page.client.get(path).status_code for path in [*paths, "/?token=é"]} == {403}
    assert page.client.get("/?token=secret").headers["Location"] == "/"
    assert {page.client.get(path).status_code for path in paths} == {200}


def test_only_the_pools_images_are_served(visit, photos):
    page = visit()
    url = f"/images/large/{page.ids['validation-00000.png']}"
    assert Image.open(io.BytesIO(page.client.get(url).data)).size == (96, 96)
    (photos / "validation-00000.png").write_bytes((photos / "validation-00001.png").read_bytes())
    for path in url, "/images/large/validation-00001.png", "/static/../app.py":
        assert page.client.get(path).status_code == 404


def test_bad_requests_are_explained_and_change_nothing(visit):
    page = visit()
    image = page.ids["validation-00000.png"]
    for body, message in [
        ({"answers": {image: "maybe"}}, "yes, no or skip"),
        ({"answers": {image: "yes", "gone": "no"}}, "no longer in the folder"),
        ({"answers": [image]}, "`answers` is a dict"),
        ({"answers": {image: "yes"}, "count": 0}, "`count` must be"),
        ({"answers": {image: "yes"}, "label": "other"}, "no label 'other'"),
    ]:
        assert message in page.post("answers", 400, action="a", **body)["error"]
    page.post("labels", 413, label="x" * 200_000)
    assert page.counts() == (0, 0, 0)


@pytest.mark.parametrize("sign", "∪∩−")
def test_search_leaves_out_its_own_images_and_follows_feedback(visit, sign):
    page = visit()
    a, b = list(page.ids.values())[:2]

    def found(**body):
        return [image["id"] for image in page.post("search", **body)["images"]]

    plain = found(query=f"{a} {sign} {b}")
    assert len(plain) == 58 and not {a, b} & set(plain)
    neighbour = next(other for other in found(more=[plain[30]]) if other in plain)
    more, less = (found(query=f"{a} {sign} {b}", **{kind: [plain[30]]}) for kind in ("more", "less"))
    assert more.index(neighbour) < less.index(neighbour)
    assert found(name="00007") == [page.ids["validation-00007.png"]]
