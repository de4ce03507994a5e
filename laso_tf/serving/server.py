"""Runs a WSGI application under waitress until a signal comes, and then finishes what it has begun."""

import logging
import signal
import socket
import threading
import time
from collections.abc import Callable
from typing import Any

import waitress
from waitress import wasyncore
from waitress.channel import HTTPChannel

from laso_tf.errors import UserError

THREADS = 64
CONNECTIONS = 256
DRAIN_SECONDS = 60


def listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UserError(
            f"Cannot listen on {host}:{port}: {error.strerror}. Choose another --port or --host."
        ) from error


def serve(app: Any, listener: socket.socket, max_body: int, on_ready: Callable[[], None]) -> None:
    """Returns after SIGTERM or SIGINT. waitress's own loop would drop the requests under way."""
    logging.getLogger("waitress.queue").setLevel(logging.ERROR)
    channels: dict[int, Any] = {}
    # waitress refuses on the header alone, in plain text, and a client that is still sending may see only a
    # reset. So it is kept for the grossly large, and the application refuses the rest in JSON.
    server = waitress.create_server(  # type: ignore[attr-defined]
        app,
        channels,
        sockets=[listener],
        threads=THREADS,
        connection_limit=CONNECTIONS,
        max_request_body_size=2 * max_body,
        recv_bytes=1 << 18,
    )
    stopping = threading.Event()
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: stopping.set())
    on_ready()
    while not stopping.is_set():
        wasyncore.poll(0.2, channels)
    for _ in range(2):  # Accepts, and then reads, a request that arrived with the signal.
        wasyncore.poll(0, channels)
    wasyncore.dispatcher.close(server)
    deadline = time.monotonic() + DRAIN_SECONDS
    while time.monotonic() < deadline and any(map(_is_busy, list(channels.values()))):
        wasyncore.poll(0.05, channels)


def _is_busy(channel: Any) -> bool:
    return isinstance(channel, HTTPChannel) and bool(
        channel.request or channel.requests or channel.total_outbufs_len
    )
