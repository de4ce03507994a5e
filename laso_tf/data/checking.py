"""Works through a catalogue's image files on every core, in order and in bounded memory."""

import collections
import concurrent.futures
import contextlib
import os
from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

from laso_tf import cpus, progress
from laso_tf.data import images
from laso_tf.data.catalogue import Item
from laso_tf.errors import UserError

T = TypeVar("T")

_BATCH_FILES = 32
_BATCH_BYTES = 4 << 20
_MAX_THREADS = 8


def check_images(
    items: Sequence[Item], work: Callable[[bytes], T], faults: list[str], title: str
) -> Iterator[tuple[Item, T]]:
    """Yields `work` of each file's bytes. A file for which it raises `BadImage` adds a line to `faults`."""

    def run(batch: Sequence[Item]) -> list[tuple[Item, T | images.BadImage]]:
        results: list[tuple[Item, T | images.BadImage]] = []
        for item in batch:
            try:
                with images.reading(item.image) as content:
                    results.append((item, work(content)))
                del content
            except images.BadImage as error:
                results.append((item, images.BadImage(str(error))))  # Its traceback would keep the pixels.
        return results

    results = (result for batch in _in_order(run, _batches(items)) for result in batch)
    for item, result in progress.bar(results, title, len(items), unit="image"):
        if isinstance(result, images.BadImage):
            faults.append(f"{item.image.name}: {result}")
        else:
            yield item, result


def listed(faults: Sequence[str]) -> str:
    return "".join(f"\n  {fault}" for fault in faults)


def refusal(faults: Sequence[str]) -> UserError:
    return UserError(
        f"Nothing was written, because of these images:{listed(faults)}\n"
        f"Mend them ({len(faults):,} in all), or leave them out with --skip_bad_images."
    )


def _batches(items: Sequence[Item]) -> Iterator[Sequence[Item]]:
    start = size = 0
    for end, item in enumerate(items, 1):
        with contextlib.suppress(OSError):  # Reading it will say why.
            size += item.image.length or os.path.getsize(item.image.path)
        if end - start == _BATCH_FILES or size >= _BATCH_BYTES or end == len(items):
            yield items[start:end]
            start, size = end, 0


def _in_order(run: Callable[[Sequence[Item]], T], batches: Iterator[Sequence[Item]]) -> Iterator[T]:
    """`Executor.map`, but it keeps only a few results waiting."""
    cores = cpus.count()
    threads = min(cores, _MAX_THREADS)
    pool = concurrent.futures.ThreadPoolExecutor(threads)
    pending: collections.deque[concurrent.futures.Future[T]] = collections.deque()
    try:
        for batch in batches:
            pending.append(pool.submit(run, batch))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
    finally:
        pool.shutdown(cancel_futures=True)
