"""Who may use the page: on this machine its own tabs, and on any other address those who have the token."""

import hmac
import ipaddress
from urllib.parse import urlsplit

import flask
from werkzeug import exceptions
from werkzeug.wrappers import Response

_HEADERS = {
    "Content-Security-Policy": "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "same-origin",
    "X-Content-Type-Options": "nosniff",
}


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ipaddress.ip_address(host).is_loopback
    except ValueError:
        return False


def install(app: flask.Flask, token: str | None) -> None:
    """With a token any host name will do, since a name that another site points here never gets the cookie."""

    @app.before_request
    def check() -> Response | None:
        request = flask.request
        if not token and not is_loopback(urlsplit(f"//{request.host}").hostname or ""):
            raise exceptions.Forbidden("This page answers only as 127.0.0.1 or localhost.")
        if request.origin is not None and request.origin.partition("://")[2] != request.headers.get("Host"):
            raise exceptions.Forbidden("Other sites may not use this page.")
        if not token:
            return None
        cookie = f"laso_token_{request.environ['SERVER_PORT']}"  # Browsers share cookies between ports.
        given = request.args.get("token") or request.cookies.get(cookie, "")
        if not hmac.compare_digest(given.encode(), token.encode()):
            raise exceptions.Forbidden("Open the whole address that `laso label` printed, with its token.")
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
