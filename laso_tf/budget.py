"""Bounds the memory that concurrent threads use."""

import contextlib
import threading
from collections.abc import Iterator


class Budget:
    """An amount, such as of bytes, that threads share. Each waits until its part is free."""

    def __init__(self, total: int) -> None:
        self.total = total
        self.reset()

    def reset(self) -> None:
        """Frees it all. For a forked process, which lacks the threads that held parts of it."""
        self._free = self.total
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def holding(self, amount: int) -> Iterator[None]:
        """Holds that much, or the whole budget if that is less."""
        amount = min(amount, self.total)
        with self._changed:
            self._changed.wait_for(lambda: self._free >= amount)
            self._free -= amount
        try:
            yield
        finally:
            with self._changed:
                self._free += amount
                self._changed.notify_all()
