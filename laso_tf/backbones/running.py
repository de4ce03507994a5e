"""Keeps an engine busy: threads that each decode a batch of images and then run the backbone on it."""

import threading
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Generic, TypeVar

import numpy as np

from laso_tf.backbones import engines
from laso_tf.backbones.store import rounded
from laso_tf.data.images import BadImage

_LARGEST = 60_000  # Float16 ends at 65,504.
Item = TypeVar("Item")
Result = dict[str, np.ndarray] | str
"""The backbone's outputs for one image, as the store keeps them, or the reason why there are none."""


class LazyEngine:
    """Loads an engine the first time that it is called for, which takes seconds."""

    def __init__(self, name: str, backbone: engines.Network, cache_folder: str) -> None:
        self._arguments, self._lock = (name, backbone, cache_folder), threading.Lock()
        self._engine: engines.Engine | None = None

    def __call__(self) -> engines.Engine:
        with self._lock:
            self._engine = self._engine or engines.load(*self._arguments)
            return self._engine


class Threads(Generic[Item]):
    """Works through items in the order that they were given. `close` drops those not yet begun."""

    def __init__(self, engine: LazyEngine, load: Callable[[Item], np.ndarray]) -> None:
        self._engine, self._load, self._pool = engine, load, ThreadPoolExecutor(engines.callers())

    def begin(self, items: Sequence[Item]) -> Callable[[], list[Result]]:
        """Returns at once, with a function that waits for the results."""
        if not items:
            return list
        engine = self._engine()
        batches = (items[at : at + engine.batch_size] for at in range(0, len(items), engine.batch_size))
        futures = [self._pool.submit(run_batch, engine, batch, self._load) for batch in batches]
        return lambda: [result for future in futures for result in future.result()]

    def close(self) -> None:
        self._pool.shutdown(cancel_futures=True)


def run_batch(
    engine: engines.Engine, batch: Sequence[Item], load: Callable[[Item], np.ndarray]
) -> list[Result]:
    results: list[Result] = [""] * len(batch)
    loaded = {}
    for position, item in enumerate(batch):
        try:
            loaded[position] = load(item)
        except (BadImage, OSError) as error:
            results[position] = str(error)
    if loaded:
        outputs = engine(np.stack(list(loaded.values())))
        for row, position in enumerate(loaded):
            if all(np.abs(value[row]).max() < _LARGEST for value in outputs.values()):
                results[position] = {name: rounded(name, value[row]) for name, value in outputs.items()}
            else:
                results[position] = "the backbone's features for it are not finite"
    return results
