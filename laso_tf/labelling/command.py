"""`laso label`: serves the page at once, prepares behind it, and saves the tagger when it is stopped."""

import os
import secrets
import signal
import socket
import sys
import threading
import urllib.parse
import webbrowser

from laso_tf import blas, progress
from laso_tf.backbones.store import FeatureStore
from laso_tf.labelling import app, guard
from laso_tf.labelling.workspace import Request, Workspace
from laso_tf.serving import server
from laso_tf.tagging.tagger import Tagger

TOKEN_VARIABLE = "LASO_TOKEN"


def run(request: Request, store: FeatureStore, host: str, port: int, open_browser: bool) -> Tagger | None:
    """Returns after Ctrl-C or SIGTERM, with the saved tagger if the preparation had finished."""
    blas.one_thread()
    workspace, stop, failures = Workspace(request, store), threading.Event(), list[BaseException]()
    listener = server.listen(host, port)
    local = guard.is_loopback(listener.getsockname()[0])
    token = os.environ.get(TOKEN_VARIABLE) or (None if local else secrets.token_urlsafe(24))

    def work() -> None:
        try:
            workspace.prepare()
            assert workspace.ready
            progress.note("Ready. Each answer is kept as you give it; Ctrl-C stops.")
            workspace.ready.saver.keep_saving(stop)
        except BaseException as error:
            if not stop.is_set():  # Otherwise it is the process's exit that cut the preparation short.
                failures.append(error)
                signal.raise_signal(signal.SIGTERM)

    def begin() -> None:
        print(address := _address(listener, token), flush=True)
        threading.Thread(target=work, daemon=True).start()
        # With no desktop, `webbrowser` would start a text browser in this terminal.
        desktop = sys.platform != "linux" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
        if open_browser and desktop:
            threading.Thread(target=webbrowser.open, args=[address], daemon=True).start()

    server.serve(app.create_app(workspace, token), listener, app.MAX_BODY, begin)
    stop.set()
    if failures:
        raise failures[0]
    if not workspace.ready:
        return None
    workspace.ready.saver.save()
    return workspace.ready.saver.tagger


def _address(listener: socket.socket, token: str | None) -> str:
    host, port = listener.getsockname()[:2]
    host = socket.gethostname() if host in ("0.0.0.0", "::") else f"[{host}]" if ":" in host else host
    return f"http://{host}:{port}/" + (f"?token={urllib.parse.quote(token, safe='')}" if token else "")
