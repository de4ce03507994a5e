"""One BLAS thread, for many small products in a row and for work beside a running backbone.

There, waking and joining a pool's threads takes longer than the products do. The limit holds for the whole
process, so overlapping users are counted, and the last to leave lifts it.
"""

import contextlib
import functools
import threading
from collections.abc import Iterator

import scipy.linalg  # noqa: F401  (SciPy's own BLAS must be loaded to be limited.)
import threadpoolctl

_lock = threading.Lock()
_limit = contextlib.ExitStack()
_users = 0


@contextlib.contextmanager
def one_thread() -> Iterator[None]:
    global _users
    keep_one_thread()
    try:
        yield
    finally:
        with _lock:
            _users -= 1
            if not _users:
                _limit.close()


def keep_one_thread() -> None:
    """For the rest of the process."""
    global _users
    with _lock:
        if not _users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))
        _users += 1


def limit_threads(threads: int) -> None:
    """The size of the pools while nobody asks for one thread."""
    with _lock:
        _limit.close()
        _controller().limit(limits=threads, user_api="blas")
        if _users:
            _limit.enter_context(_controller().limit(limits=1, user_api="blas"))


@functools.cache
def _controller() -> threadpoolctl.ThreadpoolController:
    return threadpoolctl.ThreadpoolController()
