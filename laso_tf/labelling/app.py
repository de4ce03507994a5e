"""The page's routes. Images are named by their digest, so no request can name a file."""

import os
from typing import Any

import flask
from werkzeug import exceptions

from laso_tf.data import images
from laso_tf.data.refs import digest_of
from laso_tf.errors import UserError
from laso_tf.labelling import guard, table
from laso_tf.labelling.journal import NO, SKIP, YES
from laso_tf.labelling.workspace import Ready, Workspace

MAX_BODY, MAX_BATCH, MAX_TEXT = 100_000, 100, 10_000
_SIDES = {"small": 320, "medium": 720, "large": 1600}


def create_app(workspace: Workspace, token: str | None = None) -> flask.Flask:
    app = flask.Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY
    guard.install(app, token)

    def ready() -> Ready:
        if workspace.ready is None:
            raise exceptions.ServiceUnavailable("The images are still being read.")
        return workspace.ready

    def view(label: str) -> dict[str, Any]:
        return ready().session.view(label, _count())

    @app.get("/")
    def page() -> str:
        folder = os.path.basename(os.path.abspath(workspace.request.images))
        return flask.render_template("label.html", folder=folder.encode(errors="replace").decode())

    @app.get("/api/status")
    def status() -> dict[str, Any]:
        if (done := workspace.ready) is None:
            return {"ready": False, **workspace.status.current}
        with done.session.lock:
            labels, saved = list(done.session.topics), not (done.session.stale or done.saver.busy)
        first = done.first if done.first in labels else next(iter(labels), None)
        pool = {"images": len(done.session.collection.images), "labels": labels, "first": first}
        return {"ready": True, **pool, "saved": saved, "failure": done.saver.failure}

    @app.post("/api/view")
    def show() -> dict[str, Any]:
        return view(_text("label"))

    @app.post("/api/labels")
    def add_label() -> dict[str, Any]:
        return view(ready().session.add_label(_text("label")))

    @app.post("/api/remove")
    def remove_label() -> dict[str, Any]:
        ready().session.remove_label(_text("label"))
        return {}

    @app.post("/api/answers")
    def answer() -> dict[str, Any]:
        answers, _ = _field("answers", dict), _count()
        if len(answers) > MAX_BATCH or any(value not in (YES, NO, SKIP) for value in answers.values()):
            raise exceptions.BadRequest(f"`answers` gives up to {MAX_BATCH} images yes, no or skip.")
        ready().session.answer(_text("label"), _text("action"), answers, _field("asked", bool, True))
        return view(_text("label"))

    @app.post("/api/undo")
    def undo() -> dict[str, Any]:
        _count()
        ready().session.undo(_text("label"), _text("action"))
        return view(_text("label"))

    @app.post("/api/search")
    def search() -> dict[str, Any]:
        query, more, less, dialog = _text("query", ""), _digests("more"), _digests("less"), ready().dialog
        if query or more or less:
            rows = dialog.search(query, more, less)
        else:
            rows = dialog.browse(_text("name", ""), abs(_field("seed", int, 0)))
        return {"images": [ready().session.collection.card(row) for row in rows]}

    @app.get("/images/<any(small, medium, large):size>/<digest>")
    def image(size: str, digest: str) -> flask.Response:
        collection = ready().session.collection
        try:
            row = collection.pool_row(digest)
            if row is None or digest_of(content := images.read(collection.images[row])) != digest:
                raise exceptions.NotFound("The folder holds no such image.")
            jpeg = images.thumbnail(content, _SIDES[size])
        except images.BadImage as error:
            raise exceptions.NotFound(f"The image has gone or changed: {error}.") from error
        return flask.Response(
            jpeg, mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=86400"}
        )

    @app.get(f"/{table.FILE}")
    def download() -> flask.Response:
        headers = {"Content-Disposition": f"attachment; filename={table.FILE}"}
        return flask.Response(table.of(ready().session), mimetype="text/csv", headers=headers)

    @app.errorhandler(exceptions.HTTPException)
    def refuse(error: exceptions.HTTPException) -> tuple[dict[str, Any], int]:
        return {"error": error.description}, error.code or 500

    @app.errorhandler(UserError)
    def explain(error: UserError) -> tuple[dict[str, Any], int]:
        return {"error": str(error)}, 400

    return app


def _field(name: str, kind: type, default: Any = None) -> Any:
    try:
        body = flask.request.get_json()
    except RecursionError as error:
        raise exceptions.BadRequest("The body is nested too deeply.") from error
    value = body.get(name, default) if isinstance(body, dict) else None
    if not isinstance(value, kind):
        raise exceptions.BadRequest(f"The body must be a JSON object whose `{name}` is a {kind.__name__}.")
    return value


def _text(name: str, default: str | None = None) -> str:
    text: str = _field(name, str, default)
    if len(text) > MAX_TEXT:
        raise exceptions.BadRequest(f"`{name}` is longer than the limit of {MAX_TEXT:,} characters.")
    return text.encode(errors="replace").decode()


def _count() -> int:
    count: int = _field("count", int, 1)
    if not 1 <= count <= MAX_BATCH:
        raise exceptions.BadRequest(f"`count` must be from 1 to {MAX_BATCH}.")
    return count


def _digests(name: str) -> list[str]:
    digests: list[str] = _field(name, list, [])
    if len(digests) > MAX_BATCH or not all(isinstance(digest, str) for digest in digests):
        raise exceptions.BadRequest(f"`{name}` lists up to {MAX_BATCH} images.")
    return digests
