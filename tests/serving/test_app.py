import base64
import gzip
import io
import json
import shutil
import tempfile
import threading

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image
from prometheus_client.parser import text_string_to_metric_families

from laso_tf.budget import Budget
from laso_tf.embeddings.store import FeatureStore
from laso_tf.serving.app import create_app
from laso_tf.serving.exports import export_run
from laso_tf.serving.limits import Batcher, BodyMemory, Limits, Overloaded
from laso_tf.serving.servable import Versions

LIMITS = Limits(body=300_000, instances=4, queue=3, pixels=1_000_000)
MODEL = "/v1/models/shapes"


@pytest.fixture(scope="module")
def client(exported):
    return create_app(Versions(exported.removesuffix("/1"), FeatureStore(), LIMITS), LIMITS).test_client()


@pytest.fixture(scope="module")
def photo(scene_data):
    return scene_data.split("validation").images[0].read()


def b64(content):
    return {"b64": base64.b64encode(content).decode()}


def test_status_and_metadata(client):
    state = {"version": "1", "state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
    assert (
        client.get(MODEL).json == client.get(f"{MODEL}/versions/1").json == {"model_version_status": [state]}
    )
    signatures = client.get(f"{MODEL}/metadata").json["metadata"]["signature_def"]["signature_def"]
    assert signatures["serving_default"]["inputs"]["images"]["dtype"] == "DT_STRING"
    shape = signatures["serving_default"]["inputs"]["images"]["tensor_shape"]
    assert shape == {"dim": [{"size": "-1", "name": ""}], "unknown_rank": False}
    for path in ("/v1/models/other", f"{MODEL}/versions/2", "/elsewhere"):
        assert (client.get(path).status_code, list(client.get(path).json)) == (404, ["error"])


def test_rows_columns_and_uploads_give_what_the_saved_model_gives(client, photo, exported, trained_run):
    rows = client.post(f"{MODEL}:predict", json={"instances": [b64(photo), {"images": b64(b"junk")}]}).json[
        "predictions"
    ]
    columns = client.post(f"{MODEL}/versions/1:predict", json={"inputs": {"images": [b64(photo)]}}).json[
        "outputs"
    ]
    uploaded = client.post("/", data={"image": (io.BytesIO(photo), "a.png")}).json["predictions"]
    direct = tf.saved_model.load(exported).signatures["serving_default"](images=tf.constant([photo]))
    assert uploaded == rows[:1] and columns == {name: [value] for name, value in rows[0].items()}
    np.testing.assert_allclose(rows[0]["scores"], direct["scores"][0], atol=0.02)
    assert (rows[0]["error"], rows[0]["names"]) == ("", trained_run.seen)
    assert "not a readable" in rows[1]["error"] and rows[1]["scores"] == [0] * 24
    assert client.post(f"{MODEL}:predict", json={"instances": []}).json == {"predictions": []}


def test_an_image_may_be_the_whole_body(client, photo):
    for signature, kind in [("serving_default", "image/png"), ("features", "application/octet-stream")]:
        raw = client.post(f"/?signature_name={signature}", data=photo, content_type=kind).json
        assert raw == client.post("/", json={"signature_name": signature, "instances": [b64(photo)]}).json
        assert raw["predictions"][0]["error"] == ""


def test_other_ways_to_send_an_image_give_the_same_and_touch_no_disk(client, photo, monkeypatch):
    monkeypatch.setattr(tempfile, "TemporaryFile", None)
    plain = json.dumps({"instances": [b64(photo)]}).encode()
    form = (
        b'--x\r\nContent-Disposition: form-data; name="image"; filename="caf\xe9.png"\r\n\r\n%b\r\n--x--\r\n'
    )
    requests = [
        {"data": gzip.compress(plain), "headers": {"Content-Encoding": "gzip"}},
        {"data": plain, "content_type": "application/octet-stream"},
        {"data": form % photo, "content_type": "multipart/form-data; boundary=x"},
        {"json": {"instances": [{"b64": base64.encodebytes(photo).decode()}]}},
        {"json": {"instances": [{"b64": base64.urlsafe_b64encode(photo).decode().rstrip("=")}]}},
    ]
    expected = client.post("/", data=plain).json
    assert [client.post("/", **request).json for request in requests] == [expected] * len(requests)


@pytest.mark.parametrize(
    ("body", "encoding", "code"),
    [
        (gzip.compress(bytes(10**7)), "gzip", 413),
        (b"{}", "gzip", 400),
        (gzip.compress(b"{}")[:-3], "gzip", 400),
        (b"{}", "br", 415),
    ],
    ids=["bomb", "not gzip", "cut", "other"],
)
def test_compressed_bodies_that_are_refused(client, body, encoding, code):
    assert client.post("/", data=body, headers={"Content-Encoding": encoding}).status_code == code


def test_an_image_is_refused_by_the_pixels_that_it_would_take(client):
    errors = []
    for format, options in [("JPEG", {}), ("JPEG", {"progressive": True}), ("PNG", {})]:
        Image.new("RGB", (1200, 1000)).save(file := io.BytesIO(), format, **options)
        errors.append(
            client.post("/", data=file.getvalue(), content_type="image/*").json["predictions"][0]["error"]
        )
    assert ["1 megapixels" in error for error in errors] == [False, True, True] and not errors[0]


def test_new_versions_are_picked_up_once_whole_and_labelled_ones_stay(exported, trained_run, photo, tmp_path):
    folder = tmp_path / "shapes"
    shutil.copytree(exported, folder / "1")
    versions = Versions(str(folder), FeatureStore(), LIMITS, {"stable": 1})
    client = create_app(versions, LIMITS).test_client()

    def served(address=""):
        versions.refresh()
        answer = client.post(f"{MODEL}{address}:predict", json={"instances": [b64(photo)]})
        assert answer.json["predictions"][0]["error"] == ""
        return [state["version"] for state in client.get(MODEL + address).json["model_version_status"]]

    assert export_run(trained_run, str(folder)) == str(folder / "2")
    assert (served(), served("/labels/stable"), served("/versions/2")) == (["2", "1"], ["1"], ["2"])
    shutil.copytree(folder / "2", folder / "03", ignore=shutil.ignore_patterns("*.index"))
    assert served() == ["2", "1"]
    shutil.copytree(folder / "2", folder / "03", dirs_exist_ok=True)
    assert served() == ["3", "1"]
    for name in ("2", "03"):
        shutil.rmtree(folder / name)
    assert served() == ["1"]
    assert client.post(f"{MODEL}/labels/canary:predict", json={"instances": []}).status_code == 400


def test_a_thread_waits_for_its_part_of_a_budget():
    budget, entered = Budget(10), threading.Event()

    def second():
        with budget.holding(6):
            entered.set()

    with budget.holding(8):
        threading.Thread(target=second).start()
        assert not entered.wait(0.05)
    assert entered.wait(60)


def test_when_the_memory_for_bodies_is_used_up_one_request_at_a_time_goes_on():
    memory, entered = BodyMemory(10), threading.Event()

    def third():
        with memory.growing() as take:
            take(3)
            entered.set()

    with memory.growing() as take_first:
        take_first(8)
        with memory.growing() as take_second:
            for _ in range(3):
                take_second(3)
            threading.Thread(target=third, daemon=True).start()
            assert not entered.wait(0.05)
        assert entered.wait(60)


def test_health_and_metrics_count_what_was_asked(exported, photo):
    client = create_app(Versions(exported, FeatureStore(), LIMITS), LIMITS).test_client()
    assert client.get("/health").json == {"status": "SERVING"}
    client.post("/", json={"instances": [b64(photo), b64(photo), b64(b"junk")]})
    client.post("/", data="{")
    client.post("/", data=bytes(LIMITS.body + 1))
    client.post("/v1/models/other:predict", json={"instances": []})
    page = client.get("/monitoring/prometheus/metrics").text
    values = {
        (sample.name.removeprefix(":tensorflow:serving:"), *sample.labels.values()): sample.value
        for family in text_string_to_metric_families(page)
        for sample in family.samples
    }
    for status in "OK", "INVALID_ARGUMENT", "RESOURCE_EXHAUSTED", "NOT_FOUND":
        assert values["request_count", "shapes", status] == 1
    assert values["request_latency_count", "predict", "REST", "shapes"] == 1
    assert values["request_latency_sum", "predict", "REST", "shapes"] > 1000
    assert [values["laso_images_total", "shapes", readable] for readable in ("true", "false")] == [2, 1]
    assert values["laso_waiting_images", "shapes", "1"] == 0
    assert ":tensorflow:serving:request_count{" in page and "other" not in page


@pytest.mark.parametrize("path", ["/", f"{MODEL}:predict", f"{MODEL}/versions/1:predict"])
def test_a_browser_is_told_how_to_ask(client, path):
    answer = client.get(path)
    assert answer.status_code == 405 and "curl -F image=@" in answer.json["error"]


def test_it_reads_formats_that_tensorflow_cannot(client, photo):
    tiff = io.BytesIO()
    Image.open(io.BytesIO(photo)).save(tiff, "TIFF")
    first, second = client.post("/", json={"instances": [b64(photo), b64(tiff.getvalue())]}).json[
        "predictions"
    ]
    np.testing.assert_allclose(first["scores"], second["scores"], atol=1e-4)


def test_an_operation_takes_named_inputs_and_its_one_output_has_no_name(client, trained_run):
    a, b = np.random.default_rng(0).random((2, 2, 128), np.float32)
    instances = [{"a": x.tolist(), "b": y.tolist()} for x, y in zip(a, b, strict=True)]
    answer = client.post(
        f"{MODEL}:predict", json={"signature_name": "subtraction", "instances": instances}
    ).json
    np.testing.assert_allclose(answer["predictions"], trained_run.heads.apply("subtraction", a, b), atol=1e-5)


@pytest.mark.parametrize(
    ("body", "code", "cause"),
    [
        ("{", 400, "not valid JSON"),
        ("[" * 1200, 400, "not valid JSON"),
        ("[" * 100_000, 413, "4 instances"),
        ('{"instances": [{"b64": "not base64!"}]}', 400, "base64"),
        ('{"instances": [{"b64": "data:image/png;base64,AAAA"}]}', 400, "base64"),
        ('{"instances": [{"b64": "AA==AAAA"}]}', 400, "base64"),
        ('{"instances": [{"b64": "AAAAA"}]}', 400, "base64"),
        *(
            (
                json.dumps({"signature_name": "union", "inputs": {key: [[value] * 128] for key in "ab"}}),
                400,
                "finite",
            )
            for value in (float("nan"), 1e39, 10**400, None, "1", True, 3e38)
        ),
        ("[]", 400, "JSON object"),
        ('{"instances": [], "inputs": []}', 400, "exactly one"),
        ('{"instances": ["a.jpg"]}', 400, "b64"),
        ('{"instances": [{"b64": 7}]}', 400, "b64"),
        ('{"instances": [{"picture": 1}]}', 400, "keys: images"),
        ('{"signature_name": "sum", "instances": []}', 400, "Choose from"),
        ('{"signature_name": "union", "inputs": {"a": [[1]], "b": [[1]]}}', 400, "128 numbers"),
        ('{"signature_name": "union", "inputs": {"a": [[1]], "b": []}}', 400, "same length"),
        ('{"instances": [1, 2, 3, 4, 5]}', 413, "4 instances"),
        (" " * 300_001, 413, "0.3 MB"),
        ('{"instances": [' + ", ".join(['{"b64": ""}'] * 4) + "]}", 503, "queue of 3"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_refusals_name_their_cause(client, body, code, cause):
    answer = client.post(f"{MODEL}:predict", data=body)
    assert answer.status_code == code and cause in answer.json["error"]


def test_a_few_items_are_spread_over_the_idle_workers():
    together = threading.Barrier(2)

    def process(items):
        together.wait(10)
        return [len(items)] * len(items)

    futures = Batcher(process, batch_size=4, workers=2, limit=4).submit(range(4))
    assert [future.result(20) for future in futures] == [2, 2, 2, 2]


def test_what_waits_is_batched_and_a_failure_spares_the_worker():
    started, go, batches = threading.Event(), threading.Event(), []

    def process(items):
        started.set()
        go.wait()
        batches.append(items)
        return [1 / item for item in items]

    batcher = Batcher(process, batch_size=3, workers=1, limit=4)
    (failing,) = batcher.submit([0])
    started.wait()
    futures = batcher.submit([1, 2]) + batcher.submit([4, 5])
    with pytest.raises(Overloaded):
        batcher.submit([8])
    go.set()
    assert [future.result(10) for future in futures] == [1, 0.5, 0.25, 0.2]
    assert isinstance(failing.exception(), ZeroDivisionError) and batches == [[0], [1, 2, 4], [5]]
