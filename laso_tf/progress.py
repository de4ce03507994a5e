"""Progress bars and notes, on standard error."""

import sys
from collections.abc import Iterable
from typing import Any

from tqdm import tqdm


def bar(items: Iterable[Any] | None, title: str, total: int | None = None, **options: Any) -> tqdm:
    """A progress bar that stays hidden for quick work, and writes seldom when the output is a log."""
    interval = 0.2 if sys.stderr.isatty() else 15.0
    return tqdm(
        items, title, total, mininterval=interval, maxinterval=60, delay=2, file=sys.stderr, **options
    )


def note(message: str) -> None:
    """Tells the user something without breaking a running bar."""
    tqdm.write(message, file=sys.stderr)
