"""The page's routes. Images are named by their digest, so no request can name a file."""

import dataclasses
import mimetypes
import os
from typing import Any

import flask
import numpy as np
from werkzeug import exceptions

from laso_tf.backbones.word_lists import ENGLISH
from laso_tf.data import images
from laso_tf.data.identity import picture_digest
from laso_tf.errors import UserError
from laso_tf.labelling import answers_csv, clips, fields, guard, overview, search, snapshot, writing
from laso_tf.labelling.actions import Target
from laso_tf.labelling.selection import Place, ShownAnswer
from laso_tf.labelling.views import CONFUSED
from laso_tf.labelling.workspace import Workspace
from laso_tf.learning import precision
from laso_tf.operators.expressions import Expression
from laso_tf.searching import queries
from laso_tf.suggesting.suggestions import STRICTNESS
from laso_tf.tagger import editing
from laso_tf.tagger.keyword_list import Keyword
from laso_tf.tagger.labels import Answer

MAX_BODY = 100_000
_MAX_QUESTIONS = 24
_MAX_SUGGESTED = 2000
_SIDES = {"small": 360, "medium": 720, "large": 1600}
# Python would take these from Windows' registry, where editors change them. A browser then refuses the files.
_STATIC_TYPES = {".js": "text/javascript", ".css": "text/css", ".svg": "image/svg+xml"}
_GRID_WAIT_SECONDS = (
    1.0  # For the refit. A whole grid from the fit before would waste more of a person's time.
)

Json = dict[str, Any]


def create_app(workspace: Workspace, token: str) -> flask.Flask:
    for suffix, media_type in _STATIC_TYPES.items():
        mimetypes.add_type(media_type, suffix)
    app = flask.Flask(__name__)
    app.config["MAX_CONTENT_LENGTH"] = MAX_BODY
    guard.install(app, token)

    @app.before_request
    def wait_for_the_first_images() -> None:
        if not workspace.is_ready and flask.request.endpoint not in ("page", "static", "status"):
            raise exceptions.ServiceUnavailable("The images are still being read.")
        if flask.request.method == "POST" and not 0 <= fields.value("count", int, 0) <= _MAX_QUESTIONS:
            raise exceptions.BadRequest(f"`count` must be from 0 to {_MAX_QUESTIONS}.")

    @app.errorhandler(exceptions.HTTPException)
    def refuse(error: exceptions.HTTPException) -> tuple[Json | flask.Response, int]:
        if flask.request.path == "/":
            return flask.Response(error.description, mimetype="text/plain"), error.code or 500
        return {"error": error.description}, error.code or 500

    @app.errorhandler(UserError)
    def explain(error: UserError) -> tuple[Json, int]:
        return {"error": str(error)}, 400

    _add_views(app, workspace)
    _add_actions(app, workspace)
    _add_overview(app, workspace)
    _add_files(app, workspace)
    return app


def _add_views(app: flask.Flask, workspace: Workspace) -> None:
    """The routes that change nothing."""
    pool = workspace.pool
    worker = workspace.worker
    views = workspace.views

    @app.get("/")
    def page() -> str:
        folder = os.path.basename(os.path.abspath(workspace.request.images)).encode(errors="replace").decode()
        targets = {target: precision.fewest(target / 100) for target in (80, 90, 95, 99)}
        return flask.render_template("label.html", folder=folder, targets=targets)

    @app.get("/api/status")
    def status() -> Json:
        copies = pool.copies
        return {
            "ready": workspace.is_ready,
            "pool": pool.id,
            "read": pool.files_read,
            "files": len(pool.files),
            "readable": int(copies.sum()),
            "images": int(np.count_nonzero(copies)),
            "whole": pool.is_complete,
            "words": pool.extractor.backbone.reads_text,
            "first": workspace.first,
            "asked_for": bool(workspace.request.names or workspace.request.examples),
            "version": worker.version,
            "overview": workspace.overview.version,
            "saved": worker.is_up_to_date,
            "failure": worker.failure or workspace.failure or workspace.overview.failure,
            "folder_error": pool.error,
            "news": list(filter(None, [*workspace.training_images.news.values(), pool.news])),
        }

    @app.get("/api/labels")
    def labels() -> Json:
        return views.labels(flask.request.args.get("known"))

    @app.get("/api/suggestions")
    def suggestions() -> Json:
        with worker.tagger.reading() as record:
            reads_english = worker.fitter.reads_names(record) and record.language == ENGLISH
        return workspace.suggestions.view() if reads_english else {"suggestions": [], "final": True}

    @app.post("/api/view")
    def view() -> Json:
        return views.label(fields.text("label"), fields.value("count", int, 0))

    @app.post("/api/list")
    def listed() -> Json:
        kind = fields.choice("kind", (*snapshot.LISTS, CONFUSED))
        return views.listed(fields.text("label"), kind) | {"pool": pool.id}

    @app.post("/api/cards")
    def cards() -> Json:
        rows = [*fields.items("rows", int), *map(pool.find, fields.items("ids", str))]
        if fields.text("pool", pool.id) != pool.id or not all(0 <= row < len(pool) for row in rows):
            raise UserError("That list is from before `laso label` was started again. Reload the page.")
        if label := fields.text("label", ""):
            return {"cards": views.cards(label, rows)}
        return {"cards": [snapshot.card(pool, row) for row in rows]}

    @app.post("/api/place")
    def heat_map() -> Json:
        with worker.tagger.reading() as record:
            classifier = record.fit(snapshot.existing_label(record, fields.text("label")).id).classifier
        image = clips.shown(pool.images[pool.find(fields.text("id"))], fields.body().get("ms"))
        found = pool.extractor.features([image], patches=True)
        heat = classifier.heat_maps(found.refuse_unreadable().features)
        return {"cells": heat[0, :, 0].astype(float).round(2).tolist()}

    @app.post("/api/search")
    def find() -> Json:
        more = fields.items("more", str)
        less = fields.items("less", str)
        expression: Expression | None
        if name := fields.text("name", "").strip():
            expression = queries.of_text(name)
        else:
            names = [label["name"] for label in views.labels()["labels"]]
            expression = search.expression_of(fields.text("words", ""), fields.items("terms", str), names)
        if expression is None and not (more or less):
            rows = search.browse(pool, fields.text("file", ""), abs(fields.value("seed", int, 0)))
            return {"rows": rows, "pool": pool.id}
        matches, explained = search.search(pool, worker.tagger, expression, more, less)
        read_as = search.in_words(expression) if expression else ""
        understood = search.understood(pool, worker.tagger, name) if name else []
        return {
            "rows": [match.row for match in matches],
            "frames": {match.row: match.source.milliseconds for match in matches if match.source.is_clip},
            "pool": pool.id,
            "explained": explained,
            "read_as": read_as,
            "understood": understood,
        }


def _add_actions(app: flask.Flask, workspace: Workspace) -> None:
    """The routes that change the tagger. Each gives the label's new view, and whether there is an action to undo."""
    actions = workspace.actions
    views = workspace.views

    def reply(label: str | None = None, timeout: float = 0) -> Json:
        view = views.label(label or fields.text("label"), fields.value("count", int, 0), timeout)
        key = fields.text("key")
        return view | {"done": view["undo"] == key or actions.is_recorded(key)}

    @app.post("/api/labels")
    def add_label() -> Json:
        label = actions.add_labels([Keyword(fields.text("name"))], fields.text("key"))
        return reply(label) | {"named": actions.reads_names()}

    @app.post("/api/suggested")
    def add_suggested() -> Json:
        key = fields.text("key")
        keywords = workspace.suggestions.named(fields.items("names", str, _MAX_SUGGESTED))
        label = actions.add_labels(keywords, key, STRICTNESS)
        return views.labels() | {"label": label, "done": actions.is_recorded(key)}

    @app.post("/api/edit")
    def edit() -> Json:
        changes: Json = {name: fields.text(name) for name in ("rename", "describe") if name in fields.body()}
        if "relearn" in fields.body():
            changes["relearn"] = fields.value("relearn", bool)
        actions.edit(_target(), **changes)
        return reply() | {"named": actions.reads_names()}

    @app.post("/api/threshold")
    def set_threshold() -> Json:
        is_auto = fields.body().get("threshold") == editing.AUTO
        value = None if is_auto else float(fields.value("threshold", fields.NUMBER))
        actions.set_threshold(_target(), value, fields.optional_text("fit"), fields.optional_text("replaces"))
        return reply()

    @app.post("/api/remove")
    def remove() -> Json:
        actions.edit(_target(), remove=True)
        return {"done": True}

    @app.post("/api/answers")
    def answer() -> Json:
        outcome = actions.answer(_target(), _answers(), Place(fields.choice("place", tuple(Place))))
        is_grid = fields.value("count", int, 0) > 1
        return reply(timeout=_GRID_WAIT_SECONDS if is_grid else 0) | dataclasses.asdict(outcome)

    @app.post("/api/choices")
    def choose() -> Json:
        place = Place(fields.choice("place", (Place.QUESTION, Place.RECENT, Place.REVIEW)))
        shown = _choices()
        frames = {each["id"]: each.get("ms") for each in fields.items("images", dict)}
        outcome = actions.choose(_target(), fields.text("group"), fields.text("choice"), shown, place, frames)
        return reply() | dataclasses.asdict(outcome)

    @app.post("/api/group")
    def regroup() -> Json:
        joining, leaving = fields.items("joining", str), fields.items("leaving", str)
        or_none = fields.value("or_none", bool, False)
        actions.regroup(
            _target(), fields.optional_text("group"), fields.text("name"), joining, leaving, or_none
        )
        return reply()

    @app.post("/api/learn")
    def learn() -> Json:
        actions.learn_held_out(_target())
        return reply()

    @app.post("/api/check")
    def check() -> Json:
        actions.check(_target(), fields.value("target", fields.NUMBER) if "target" in fields.body() else None)
        return reply()

    @app.post("/api/undo")
    def undo() -> Json:
        undone = actions.undo(
            fields.text("key"), fields.value("redo", bool, False), fields.optional_text("under")
        )
        labels = views.labels()
        is_on_screen = undone.label == fields.optional_text("label")
        exists = any(label["id"] == undone.label for label in labels["labels"])
        view = views.label(undone.label, fields.value("count", int, 0)) if is_on_screen and exists else {}
        return labels | view | {"undone": dataclasses.asdict(undone)}


def _add_overview(app: flask.Flask, workspace: Workspace) -> None:
    """Its actions give the label's new row."""

    def reply(target: Target) -> Json:
        workspace.overview.catch_up(target.label)
        rows = workspace.overview.rows([target.label])
        return {"rows": rows, "done": workspace.actions.is_recorded(target.key)}

    @app.post("/api/overview")
    def overview_list() -> Json:
        return workspace.overview.listed(fields.choice("list", overview.LISTS))

    @app.post("/api/summaries")
    def summaries() -> Json:
        if changed := fields.optional_text("changed"):
            workspace.overview.catch_up(changed)
        return {"rows": workspace.overview.rows(fields.items("labels", str))}

    @app.post("/api/accept")
    def accept() -> Json:
        workspace.actions.accept(_target(), fields.value("accepted", bool))
        return reply(_target())

    @app.post("/api/tighten")
    def tighten() -> Json:
        threshold = float(fields.value("threshold", fields.NUMBER))
        workspace.actions.set_threshold(_target(), threshold, fields.text("fit"), replaces=None)
        return reply(_target())


def _add_files(app: flask.Flask, workspace: Workspace) -> None:
    pool = workspace.pool
    writer = workspace.writer

    @app.route("/api/write", methods=["GET", "POST"])
    def write() -> Json:
        if flask.request.method == "POST":
            writer.start(fields.choice("kind", writing.KINDS), fields.optional_text("plan"))
        return writer.report

    @app.get("/images/<any(small, medium, large):size>/<digest>")
    def image(size: str, digest: str) -> flask.Response:
        if (row := pool.row(digest)) is None:
            raise exceptions.NotFound("The folder holds no such image.")
        try:
            image = clips.shown(pool.images[row], flask.request.args.get("ms", type=int))
            content = images.read(image)
            if image.is_clip:
                pool.extractor.store.refuse_changed(image)
            elif picture_digest(content) != digest:
                raise exceptions.NotFound("The file holds another image now.")
            jpeg = images.thumbnail(content, _SIDES[size])
        except images.BadImage as error:
            raise exceptions.NotFound(f"The image has gone or changed: {error}.") from error
        return flask.Response(
            jpeg, mimetype="image/jpeg", headers={"Cache-Control": "private, max-age=86400"}
        )

    @app.get("/clips/<digest>")
    def clip(digest: str) -> flask.Response:
        row = pool.row(digest)
        if row is None or not (pool.images[row].is_clip and pool.verify(row)):
            raise exceptions.NotFound("The folder holds no such video.")
        return clips.play(pool.images[row])

    @app.get(f"/{answers_csv.FILE}")
    def download_answers() -> flask.Response:
        if not pool.is_complete:
            raise exceptions.ServiceUnavailable("The images are still being read.")
        headers = {"Content-Disposition": f"attachment; filename={answers_csv.FILE}"}
        return flask.Response(answers_csv.of(workspace.tagger, pool), mimetype="text/csv", headers=headers)

    @app.get(f"/{writing.FILE}")
    def download_tags() -> flask.Response:
        if not writer.has_current_table:
            raise exceptions.NotFound("No table has been written since the last change. Write it first.")
        return flask.send_file(os.path.abspath(writer.table), as_attachment=True)


def _target() -> Target:
    return Target(fields.text("label"), fields.text("key"), fields.optional_text("shown"))


def _choices() -> dict[str, str | None]:
    images = fields.items("images", dict)
    if not all(
        isinstance(each.get("id"), str) and isinstance(each.get("was"), str | None) for each in images
    ):
        raise exceptions.BadRequest(
            "`images` gives each image's `id`, and the choice that it `was` shown with."
        )
    return {each["id"]: each.get("was") for each in images}


def _answers() -> dict[str, ShownAnswer]:
    answers = {}
    try:
        for each in fields.items("answers", dict):
            was = Answer(each["was"]) if each.get("was") else None
            answers[str(each["id"])] = ShownAnswer(
                Answer(each["answer"]), was, each.get("tagged") is True, each.get("ms")
            )
    except (KeyError, ValueError) as error:
        raise exceptions.BadRequest(
            "`answers` gives each image's `id` yes, no, skip or withdrawn."
        ) from error
    return answers
