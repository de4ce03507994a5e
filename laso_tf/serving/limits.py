"""What keeps the server's memory bounded, whatever it is sent."""

import collections
import contextlib
import dataclasses
import math
import threading
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any


@dataclasses.dataclass(frozen=True)
class Limits:
    """Bytes and instances in a request, images waiting in all requests together, and pixels to decode."""

    body: int = 64_000_000
    instances: int = 256
    queue: int = 1024
    pixels: int = 50_000_000


class Overloaded(Exception):
    """The queue has no room for a request's items."""


class BodyMemory:
    """Room for requests' bodies, taken as they arrive, so that a stalled upload holds only what it has sent.

    When the `shared` bytes are used up, one request at a time may go on to its end. Otherwise several that are
    half read could wait for one another for ever.
    """

    def __init__(self, shared: int) -> None:
        self._free, self._has_overdraft = shared, False
        self._changed = threading.Condition()

    @contextlib.contextmanager
    def growing(self) -> Iterator[Callable[[int], None]]:
        """Gives a function that waits for so many more bytes. They are held until the block ends."""
        held, is_overdrawn = 0, False

        def take(amount: int) -> None:
            nonlocal held, is_overdrawn
            with self._changed:
                self._changed.wait_for(
                    lambda: is_overdrawn or amount <= self._free or not self._has_overdraft
                )
                if amount <= self._free:
                    self._free, held = self._free - amount, held + amount
                else:
                    is_overdrawn = self._has_overdraft = True

        try:
            yield take
        finally:
            with self._changed:
                self._free += held
                self._has_overdraft &= not is_overdrawn
                self._changed.notify_all()


class Batcher:
    """Gathers the items of concurrent requests.

    A worker takes its share of what waits, up to `batch_size`, and never waits for more.
    """

    def __init__(self, process: Callable[[list[Any]], list[Any]], batch_size: int, workers: int, limit: int):
        self._process, self._batch_size, self._limit = process, batch_size, limit
        self._waiting = collections.deque[tuple[Any, Future[Any]]]()
        self._lock, self._workers = threading.Lock(), ThreadPoolExecutor(workers)
        self._idle = workers

    @property
    def waiting(self) -> int:
        return len(self._waiting)

    def submit(self, items: Sequence[Any]) -> list[Future[Any]]:
        """Queues all the items, or none."""
        futures = [Future[Any]() for _ in items]
        with self._lock:
            if len(self._waiting) + len(items) > self._limit:
                raise Overloaded
            self._waiting.extend(zip(items, futures, strict=True))
        for _ in items:
            self._workers.submit(self._work)
        return futures

    def _work(self) -> None:
        with self._lock:
            share = min(self._batch_size, math.ceil(len(self._waiting) / self._idle))
            batch = [self._waiting.popleft() for _ in range(share)]
            self._idle -= 1
        try:
            results = self._process([item for item, _ in batch]) if batch else []
        except Exception as error:  # It goes to the requests that wait.
            for _, future in batch:
                future.set_exception(error)
            return
        finally:
            with self._lock:
                self._idle += 1
        for (_, future), result in zip(batch, results, strict=True):
            future.set_result(result)
