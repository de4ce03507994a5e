"""`laso label`: serves the page at once, reads and fits in the background, and saves the tagger at the end."""

import contextlib
import functools
import html
import os
import pathlib
import secrets
import signal
import socket
import sys
import tempfile
import threading
import urllib.parse
import webbrowser
from collections.abc import Callable, Iterator

from laso_tf import blas, progress
from laso_tf.embeddings.store import FeatureStore
from laso_tf.labelling import app
from laso_tf.labelling.workspace import Request, Workspace
from laso_tf.serving import server
from laso_tf.tagger.tagger import Tagger

TOKEN_VARIABLE = "LASO_TOKEN"


def run(request: Request, store: FeatureStore, host: str, port: int, open_browser: bool) -> Tagger | None:
    """Returns after Ctrl-C or SIGTERM, with the saved tagger if the page had opened."""
    share_the_processor()
    workspace = Workspace(request, store)
    listener = server.listen(host, port)
    token = os.environ.get(TOKEN_VARIABLE) or secrets.token_urlsafe(24)
    stop = threading.Event()
    failures: list[BaseException] = []

    def in_background(work: Callable[[], None]) -> None:
        def guarded() -> None:
            try:
                work()
            except BaseException as error:
                if not stop.is_set():  # Otherwise it is the process's exit that cut the work short.
                    failures.append(error)
                    signal.raise_signal(signal.SIGTERM)

        threading.Thread(target=guarded, daemon=True).start()

    def read() -> None:
        workspace.open()
        progress.note("Ready. Each answer is kept as you give it; Ctrl-C stops.")
        for job in workspace.jobs:
            in_background(functools.partial(job, stop))
        workspace.read_on()
        workspace.follow_folder(stop)

    def begin() -> None:
        address = _address(listener, token)
        print(address, flush=True)
        in_background(read)
        in_background(workspace.prepare_for_words)
        # With no desktop, `webbrowser` would start a text browser in this terminal.
        desktop = sys.platform != "linux" or "DISPLAY" in os.environ or "WAYLAND_DISPLAY" in os.environ
        if open_browser and desktop:
            redirect = stack.enter_context(_redirect_file(address, request.output))
            threading.Thread(target=webbrowser.open, args=[redirect], daemon=True).start()

    with contextlib.ExitStack() as stack:
        server.serve(app.create_app(workspace, token), listener, app.MAX_BODY, begin)
    stop.set()
    workspace.writer.close()
    if failures:
        raise failures[0]
    if not workspace.is_ready:
        return None
    workspace.close()
    return workspace.tagger.reload()


def share_the_processor() -> None:
    """A request releases the GIL for each SQLite row that it reads, and must get it back soon from a refit."""
    blas.keep_one_thread()
    sys.setswitchinterval(1e-4)


def _address(listener: socket.socket, token: str) -> str:
    host, port = listener.getsockname()[:2]
    if host in ("0.0.0.0", "::"):
        host = socket.gethostname()
    elif ":" in host:
        host = f"[{host}]"
    return f"http://{host}:{port}/?token={urllib.parse.quote(token, safe='')}"


@contextlib.contextmanager
def _redirect_file(address: str, output: str) -> Iterator[str]:
    """A private file that leads to the address, since any user of the machine can read a browser's arguments.

    It lies in the tagger's folder, because browsers in a sandbox cannot read the system's temporary one.
    """
    os.makedirs(output, exist_ok=True)
    # On Windows, others cannot read a file that deletes itself.
    with tempfile.NamedTemporaryFile("w", prefix=".open-", suffix=".html", dir=output, delete=False) as file:
        file.write(f'<!doctype html><meta http-equiv="refresh" content="0;url={html.escape(address)}">')
    try:
        yield pathlib.Path(file.name).absolute().as_uri()
    finally:
        with contextlib.suppress(OSError):
            os.remove(file.name)
