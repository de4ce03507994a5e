"""Who may use the page: those who have its token, from its own tabs."""

import hmac

import flask
from werkzeug import exceptions
from werkzeug.wrappers import Response

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def install(app: flask.Flask, token: str) -> None:
    """Any host name will do, since a name that another site points here never gets the cookie."""

    @app.before_request
    def check() -> Response | None:
        request = flask.request
        if request.origin is not None and request.origin.partition("://")[2] != request.headers.get("Host"):
            raise exceptions.Forbidden("Other sites may not use this page.")
        cookie = f"laso_token_{request.environ['SERVER_PORT']}"  # Browsers share cookies between ports.
        given = request.args.get("token") or request.cookies.get(cookie, "")
        if not hmac.compare_digest(given.encode(), token.encode()):
            raise exceptions.Unauthorized("Open the whole address that `laso label` printed, with its token.")
        if request.path != "/" or "token" not in request.args:
            return None
        response = flask.redirect("/")
        response.set_cookie(cookie, token, httponly=True, samesite="Lax")
        return response

    @app.after_request
    def add_headers(response: flask.Response) -> flask.Response:
        response.headers.update(_HEADERS)
        response.headers.setdefault("Cache-Control", "no-store")
        return response
