"""The HTTP routes of `laso serve`: TensorFlow Serving's REST API, and plain file uploads."""

import contextlib
import time
from typing import Any

import flask
from werkzeug import exceptions

from laso_tf.serving import metrics, protocol
from laso_tf.serving.exports import DEFAULT_SIGNATURE
from laso_tf.serving.limits import BodyMemory, Limits, Overloaded
from laso_tf.serving.servable import Servable, Versions

_SHARED_BODIES = (
    2  # How many of the largest bodies may be in memory at once, besides the one that may overdraw.
)


def create_app(versions: Versions, limits: Limits) -> flask.Flask:
    app, memory = flask.Flask(__name__, static_folder=None), BodyMemory(_SHARED_BODIES * limits.body)
    measured = metrics.Metrics(
        versions.name, lambda: {number: each.waiting for number, each in versions.loaded.items()}
    )

    @app.before_request
    def receive() -> None:
        flask.g.start = time.perf_counter()
        flask.g.held = contextlib.ExitStack()
        flask.g.body = flask.g.held.enter_context(protocol.received(flask.request, limits.body, memory))

    @app.after_request
    def measure(response: flask.Response) -> flask.Response:
        if flask.request.endpoint == "predict" and flask.request.method == "POST":
            measured.count_request(response.status_code, time.perf_counter() - flask.g.start)
        return response

    @app.teardown_request
    def release(error: BaseException | None) -> None:
        flask.g.pop("body", None)
        flask.g.pop("held").close()

    def chosen(name: str = "", version: int | None = None, label: str | None = None) -> list[Servable]:
        """The loaded versions that an address names, the latest first."""
        if flask.request.method != "POST" and flask.request.path.endswith(":predict"):
            raise exceptions.MethodNotAllowed()  # As when a browser opens it.
        loaded = versions.loaded
        if name in ("", versions.name):
            if label is not None and (version := versions.labels.get(label)) is None:
                raise exceptions.BadRequest("There is no such version label. Give it in --version_labels.")
            if found := [loaded[number] for number in sorted(loaded)[::-1] if version in (None, number)]:
                return found
        raise exceptions.NotFound(
            f"Only {versions.name}, version {', '.join(map(str, loaded))}, is served here."
        )

    def status(**address: Any) -> dict[str, Any]:
        state = {"state": "AVAILABLE", "status": {"error_code": "OK", "error_message": ""}}
        return {
            "model_version_status": [{"version": str(model.version), **state} for model in chosen(**address)]
        }

    def metadata(**address: Any) -> dict[str, Any]:
        model = chosen(**address)[0]
        return {
            "model_spec": {"name": versions.name, "signature_name": "", "version": str(model.version)},
            "metadata": {"signature_def": {"signature_def": model.signature_defs}},
        }

    def predict(**address: Any) -> flask.Response:
        return flask.Response(
            _predict(chosen(**address)[0], limits.instances, measured), mimetype="application/json"
        )

    for part in ("", "/versions/<int:version>", "/labels/<label>"):
        app.get(f"/v1/models/<name>{part}")(status)
        app.get(f"/v1/models/<name>{part}/metadata")(metadata)
        app.post(f"/v1/models/<name>{part}:predict")(predict)
    app.post("/")(predict)
    app.add_url_rule(metrics.PATH, "metrics", measured.page)
    app.add_url_rule("/health", "health", lambda: {"status": "SERVING"})

    @app.errorhandler(exceptions.HTTPException)
    def refuse(error: exceptions.HTTPException) -> Any:
        messages = {
            405: protocol.USAGE,
            413: f"A request may hold {limits.body / 1e6:g} MB and {limits.instances} instances. Split it.",
        }
        answer = {"error": messages.get(error.code or 0, error.description)}, error.code
        # Its frames hold the request's data, and would keep it until the next garbage collection.
        error.__traceback__ = error.__context__ = error.__cause__ = None
        return answer

    @app.errorhandler(Overloaded)
    def overloaded(error: Overloaded) -> Any:
        message = f"The queue of {limits.queue} images is full. Try again shortly."
        return {"error": message}, 503, {"Retry-After": "1"}

    return app


def _predict(model: Servable, instances: int, measured: metrics.Metrics) -> str:
    fields, uploads = protocol.parse(flask.request, flask.g.pop("body"), instances, model.most_numbers)
    signature = fields.get("signature_name") or DEFAULT_SIGNATURE
    if not isinstance(signature, str) or (specs := model.inputs.get(signature)) is None:
        raise exceptions.BadRequest(f"There is no such signature. Choose from: {', '.join(model.inputs)}.")
    if uploads is None:
        columns = protocol.read_inputs(fields, sorted(specs))
    elif uploads and "images" in specs:
        columns = {"images": uploads}
    else:
        raise exceptions.BadRequest(
            "Send images as files, to a signature that takes them: curl -F image=@a.jpg"
        )
    inputs: dict[str, Any] = {}
    for name, values in columns.items():
        if len(values) > instances:
            raise exceptions.RequestEntityTooLarge()
        if name == "images":
            inputs[name] = uploads or protocol.as_bytes(values)
        else:
            inputs[name] = protocol.as_matrix(values, name, specs[name].shape[1])
    rows = model.predict(signature, inputs)
    for row in rows if "images" in inputs else ():
        measured.count_image(is_readable=not row["error"])
    return protocol.response(rows, model.outputs(signature), "inputs" in fields)
