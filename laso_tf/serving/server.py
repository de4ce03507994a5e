"""Runs a WSGI application until a signal comes, and then finishes what it has begun."""

import signal
import socket
import threading
from collections.abc import Callable
from typing import Any

import cheroot.wsgi

from laso_tf.errors import UserError

THREADS = 64
CONNECTIONS = 256
SILENT_SECONDS = 30
DRAIN_SECONDS = 60


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port or --host."
        ) from error


def serve(app: Any, listener: socket.socket, max_body: int, on_ready: Callable[[], None]) -> None:
    """Returns after SIGTERM or SIGINT. The application reads each body from the socket: none is buffered for it."""
    server = _Server(app, listener)
    # The server refuses on the header alone, in plain text, and a client that is still sending may see only a
    # reset. So it is kept for the grossly large, and the application refuses the rest in JSON.
    server.max_request_body_size = 2 * max_body
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    server.prepare()
    threading.Thread(target=server.serve).start()
    try:
        on_ready()
        while not stopping.wait(0.2):  # A signal that reaches another thread does not end an endless wait.
            pass
    finally:
        server.stop()


class _Server(cheroot.wsgi.Server):
    keep_alive_conn_limit = CONNECTIONS
    max_request_header_size = 1 << 18

    def __init__(self, app: Any, listener: socket.socket) -> None:
        super().__init__(
            listener.getsockname()[:2],
            app,
            THREADS,
            request_queue_size=CONNECTIONS,
            timeout=SILENT_SECONDS,
            shutdown_timeout=DRAIN_SECONDS,
        )
        self._listener = listener
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)

    def bind(self, *_: Any, **__: Any) -> Any:
        self.socket = self._listener
        return self.socket

    def process_conn(self, conn: Any) -> None:
        """A new connection gets a thread only once it speaks. Browsers open spare ones, which would delay a stop."""
        if conn.last_used is None:
            self.put_conn(conn)
        else:
            super().process_conn(conn)
