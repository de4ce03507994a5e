import base64
import io
import threading

import numpy as np
import pytest
import tensorflow as tf
from PIL import Image

from laso_tf.backbones.store import FeatureStore
from laso_tf.serving.app import Limits, create_app
from laso_tf.serving.batcher import Batcher, Overloaded
from laso_tf.serving.servable import Servable

MODEL = "/v1/models/shapes"


@pytest.fixture(scope="module")
def client(exported):
    model = Servable(exported.removesuffix("/1"), FeatureStore(), max_queue=3)
    return create_app(model, Limits(body=300_000, instances=4, queue=3)).test_client()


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
    for signature in ("serving_default", "features"):
        raw = client.post(f"/?signature_name={signature}", data=photo, content_type="image/png").json
        assert raw == client.post("/", json={"signature_name": signature, "instances": [b64(photo)]}).json
        assert raw["predictions"][0]["error"] == ""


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
        ("[" * 100_000, 400, "not valid JSON"),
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
