"""Gathers the items of concurrent requests into batches, behind a queue of limited length."""

import collections
import threading
from collections.abc import Callable, Sequence
from concurrent.futures import Future
from typing import Any


class Overloaded(Exception):
    """The queue has no room for a request's items."""


class Batcher:
    """Worker threads each take what is waiting, up to `batch_size` items; none waits for a batch to fill."""

    def __init__(self, process: Callable[[list[Any]], list[Any]], batch_size: int, workers: int, limit: int):
        self._process, self._batch_size, self._limit = process, batch_size, limit
        self._waiting = collections.deque[tuple[Any, Future[Any]]]()
        self._changed = threading.Condition()
        for _ in range(workers):
            threading.Thread(target=self._work, daemon=True).start()

    def submit(self, items: Sequence[Any]) -> list[Future[Any]]:
        """Queues all the items, or none."""
        futures = [Future[Any]() for _ in items]
        with self._changed:
            if len(self._waiting) + len(items) > self._limit:
                raise Overloaded
            self._waiting.extend(zip(items, futures, strict=True))
            self._changed.notify(len(items))
        return futures

    def _work(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._waiting)
                batch = [self._waiting.popleft() for _ in range(min(self._batch_size, len(self._waiting)))]
            try:
                for (_, future), result in zip(
                    batch, self._process([item for item, _ in batch]), strict=True
                ):
                    future.set_result(result)
            except Exception as error:  # It goes to the requests that wait, and the worker lives on.
                for _, future in batch:
                    if not future.done():
                        future.set_exception(error)
