"""Progress bars and notes, on standard error."""

import contextlib
import contextvars
import functools
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator
from typing import Any

from tqdm import tqdm

_BARS = weakref.WeakSet[tqdm]()
_IS_QUIET = contextvars.ContextVar("is_quiet", default=False)


@contextlib.contextmanager
def quiet() -> Iterator[None]:
    """Hides this thread's bars and notes, for work that is repeated in the background."""
    token = _IS_QUIET.set(True)
    try:
        yield
    finally:
        _IS_QUIET.reset(token)


def bar(items: Iterable[Any] | None, title: str, total: int | None = None, **options: Any) -> tqdm:
    """A progress bar that stays hidden for quick work, and writes seldom when the output is a log."""
    interval = 0.2 if sys.stderr.isatty() else 15.0
    if _IS_QUIET.get():
        options["disable"] = True
    made = tqdm(
        items, title, total, mininterval=interval, maxinterval=60, delay=2, file=sys.stderr, **options
    )
    with tqdm.get_lock():
        _BARS.add(made)
    return made


@contextlib.contextmanager
def elapsed(title: str) -> Iterator[None]:
    """Shows the time that has passed, during one long call that cannot tell how far it is."""
    finished = threading.Event()
    with bar(None, title, bar_format="{desc}: {elapsed}", miniters=0, position=0, leave=False) as clock:

        def tick() -> None:
            while not finished.wait(1):
                clock.update(0)

        ticker = threading.Thread(target=tick, daemon=True)
        ticker.start()
        try:
            yield
        finally:
            finished.set()
            ticker.join()


def note(message: str) -> None:
    """Tells the user something without breaking a running bar. `tqdm.write` would also draw the hidden ones."""
    if _IS_QUIET.get():
        return
    with tqdm.get_lock():
        shown = [each for each in _BARS if not each.disable and each.last_print_t > each.start_t]
        for each in shown:
            each.clear(nolock=True)
        print(message, file=sys.stderr, flush=True)
        for each in shown if sys.stderr.isatty() else ():
            each.refresh(nolock=True)


note_once = functools.cache(note)
"""For a remark on something that a process may read many times."""
