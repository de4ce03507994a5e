"""The HTTP routes of `laso serve`: TensorFlow Serving's REST API, and plain file uploads."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

import flask
from werkzeug import exceptions

from laso_tf.serving import protocol
from laso_tf.serving.batcher import Overloaded
from laso_tf.serving.saved_model import DEFAULT_SIGNATURE
from laso_tf.serving.servable import Servable

_USAGE = "POST images to /v1/models/NAME:predict or to /, as with: curl -F image=@a.jpg ADDRESS"


@dataclasses.dataclass(frozen=True)
class Limits:
    """Bytes in a request's body, instances in a request, and images waiting in all requests together."""

    body: int = 64_000_000
    instances: int = 256
    queue: int = 1024


def create_app(model: Servable, limits: Limits) -> flask.Flask:
    app = flask.Flask(__name__, static_folder=None)
    app.config["MAX_CONTENT_LENGTH"] = limits.body

    @app.url_value_preprocessor
    def check_model(endpoint: str | None, values: dict[str, Any] | None) -> None:
        if endpoint == "status" and flask.request.path.endswith(":predict"):  # As when a browser opens it.
            raise exceptions.MethodNotAllowed()
        if values and (values.pop("name"), values.pop("version", model.version)) != (
            model.name,
            model.version,
        ):
            raise exceptions.NotFound(f"Only {model.name}, version {model.version}, is served here.")

    def status() -> dict[str, Any]:
        state = {
            "version": model.version,
            "state": "AVAILABLE",
            "status": {"error_code": "OK", "error_message": ""},
        }
        return {"model_version_status": [state]}

    def metadata() -> dict[str, Any]:
        return {
            "model_spec": {"name": model.name, "signature_name": "", "version": model.version},
            "metadata": {"signature_def": {"signature_def": model.signature_defs}},
        }

    def predict() -> dict[str, Any]:
        return _predict(model, limits)

    for stem in ("/v1/models/<name>", "/v1/models/<name>/versions/<version>"):
        app.get(stem)(status)
        app.get(f"{stem}/metadata")(metadata)
        app.post(f"{stem}:predict")(predict)
    app.post("/")(predict)

    @app.errorhandler(exceptions.HTTPException)
    def refuse(error: exceptions.HTTPException) -> Any:
        messages = {
            405: _USAGE,
            413: f"A request may hold {limits.body / 1e6:g} MB and {limits.instances} instances. Split it.",
        }
        return {"error": messages.get(error.code or 0, error.description)}, error.code

    @app.errorhandler(Overloaded)
    def overloaded(error: Overloaded) -> Any:
        return (
            {"error": f"The queue of {limits.queue} images is full. Try again shortly."},
            503,
            {"Retry-After": "1"},
        )

    return app


def _predict(model: Servable, limits: Limits) -> dict[str, Any]:
    body, uploads = _body(flask.request)
    signature = body.get("signature_name") or DEFAULT_SIGNATURE
    if not isinstance(signature, str) or (specs := model.inputs(signature)) is None:
        names = ", ".join(name for name in model.signature_defs if model.inputs(name))
        raise exceptions.BadRequest(f"There is no such signature. Choose from: {names}.")
    if uploads is None:
        columns = protocol.read_inputs(body, sorted(specs))
    elif uploads and "images" in specs:
        columns = {"images": uploads}
    else:
        raise exceptions.BadRequest(
            "Send images as files, to a signature that takes them: curl -F image=@a.jpg"
        )
    inputs: dict[str, Any] = {}
    for name, values in columns.items():
        if len(values) > limits.instances:
            raise exceptions.RequestEntityTooLarge()
        if name == "images":
            inputs[name] = uploads or protocol.as_bytes(values)
        else:
            inputs[name] = protocol.as_matrix(values, name, specs[name].shape[1])
    return protocol.response(model.predict(signature, inputs), model.outputs(signature), "inputs" in body)


def _body(request: flask.Request) -> tuple[Mapping[str, Any], list[bytes] | None]:
    """The request's fields, and its files unless it is JSON."""
    if request.mimetype == "multipart/form-data":
        return request.form, [file.read() for _, file in request.files.items(multi=True)]
    if request.mimetype.startswith("image/"):
        return request.args, [request.get_data(cache=False)]
    return _json_object(request.get_data(cache=False)), None


def _json_object(content: bytes) -> dict[str, Any]:
    """Whatever the Content-Type says: Serving's own examples send JSON as a form."""
    try:
        body = json.loads(content)
    except (ValueError, RecursionError) as error:
        raise exceptions.BadRequest(f"The body is not valid JSON ({error}). {_USAGE}") from error
    if not isinstance(body, dict):
        raise exceptions.BadRequest("The body must be a JSON object.")
    return body
