"""The start screen's suggestions: those of `laso suggest`, found once, when they are first asked for."""

import threading
from collections.abc import Sequence
from typing import Any

from laso_tf import blas
from laso_tf.errors import UserError
from laso_tf.labelling import snapshot
from laso_tf.labelling.pool import Pool
from laso_tf.suggesting import suggestions
from laso_tf.tagger import teaching
from laso_tf.tagger.keyword_list import Keyword

_PICTURES = 3


class Suggestions:
    """Threads may share it.

    Attributes:
        thread: the one that last looked for them.
    """

    def __init__(self, pool: Pool) -> None:
        self.thread = threading.Thread()
        self._pool = pool
        self._result: dict[str, Any] | None = None
        self._sample_size = 0
        self._keywords: dict[str, Keyword] = {}  # By name, all that have been on show.
        self._lock = threading.Lock()

    def view(self) -> dict[str, Any]:
        """Reading the whole sample may take minutes, so the first images give a list that is not `final` yet."""
        pool = self._pool
        is_sample_read = pool.is_complete or pool.files_read >= teaching.SAMPLE_PER_LESSON
        size = len(pool.first_files(teaching.SAMPLE_PER_LESSON))
        with self._lock:
            is_due = self._result is None or (is_sample_read and size != self._sample_size)
            if is_due and not self.thread.is_alive():
                self.thread = threading.Thread(target=self._find, args=[size], daemon=True)
                self.thread.start()
            return (self._result or {"suggestions": []}) | {"final": is_sample_read and not is_due}

    def named(self, names: Sequence[str]) -> list[Keyword]:
        if not all(name in self._keywords for name in names):
            raise UserError(
                "Those suggestions are from before `laso label` was started again. Reload the page."
            )
        return [self._keywords[name] for name in names]

    def _find(self, size: int) -> None:
        result: dict[str, Any] = {"suggestions": [], "failure": "It failed: see the terminal."}
        try:
            extractor = self._pool.extractor
            with blas.one_thread():
                features = self._pool.index.features(range(size))
                found = suggestions.from_features(features, extractor.backbone, extractor.store)
            self._keywords |= {each.name: each for each in found}
            result = {"suggestions": [self._entry(each) for each in found], "sample": size}
        except (UserError, OSError) as error:
            result["failure"] = str(error)
        finally:
            with self._lock:
                self._result, self._sample_size = result, size

    def _entry(self, suggestion: suggestions.Suggestion) -> dict[str, Any]:
        cards = [snapshot.card(self._pool, row) for row in suggestion.rows[:_PICTURES]]
        return {"name": suggestion.name, "count": len(suggestion.rows), "cards": cards}
