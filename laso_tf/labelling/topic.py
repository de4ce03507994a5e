"""One label on the page: its answers, its next questions and its best matches."""

import numpy as np

from laso_tf.experiments.active.default import Default
from laso_tf.labelling.collection import Collection
from laso_tf.labelling.journal import NO, OPEN, SKIP, YES
from laso_tf.learning import settling
from laso_tf.learning.refiner import Refiner

Lesson = tuple[Refiner, np.ndarray, np.ndarray, np.ndarray]
"""The arguments of `finishing.finish`."""


class Topic:
    """`answers` maps rows to yes, no or skip, oldest first. `picked` are the rows that were not questions."""

    def __init__(self, collection: Collection, refiner: Refiner) -> None:
        self.answers: dict[int, str] = {}
        self.picked: set[int] = set()
        self.refiner, self._size = refiner, len(collection.images)
        self._strategy = Default(refiner, np.random.default_rng(0))
        self._questions: list[int] = []
        self._returned: list[int] = []
        self._change: tuple[int, float | None] = (-1, None)
        refiner.closed[self._size :] = True

    def put(self, row: int, answer: str, asked: bool) -> None:
        if self.answers.pop(row, None) in (YES, NO):
            self.refiner.forget([row])
        if answer in (YES, NO):
            self.refiner.tell([row], [answer == YES])
        if answer != OPEN:
            self.answers[row] = answer
        self.refiner.closed[row] = answer != OPEN or row >= self._size
        (self.picked.discard if asked else self.picked.add)(row)
        self._questions = []

    def ask_again(self, rows: list[int]) -> None:
        """Puts images whose answers were undone first in line."""
        self._returned = rows + [row for row in self._returned if row not in rows]

    def questions(self, count: int) -> list[int]:
        """They stay the same until there is an answer, so a reload or a second tab shows the same ones."""
        self._returned = [row for row in self._returned if not self.refiner.closed[row]]
        if len(self._questions) < count:
            rows = [*self._returned, *self._questions, *self._strategy.ask(count).tolist()]
            self._questions = list(dict.fromkeys(rows))
        return self._questions[:count]

    def matches(self, count: int) -> list[int]:
        """The best of the images that have no answer."""
        scores = np.where(self.refiner.closed, np.inf, -self.refiner.scores)
        rows = np.argpartition(scores, min(count, len(scores) - 1))[:count]
        return [int(row) for row in rows[np.argsort(scores[rows])] if not self.refiner.closed[row]]

    def recent(self, count: int) -> list[int]:
        return [row for row in reversed(self.answers) if row < self._size][:count]

    def counts(self) -> dict[str, int]:
        given = list(self.answers.values())
        counts = {answer: given.count(answer) for answer in (YES, NO, SKIP)}
        return counts | {OPEN: int((~self.refiner.closed).sum())}

    def change(self) -> float | None:
        """`settling.change`, worked out again after every few answers."""
        if (step := len(self.refiner.rows) // settling.EVERY) != self._change[0]:
            self._change = step, settling.change(self.refiner)
        return self._change[1]

    def lesson(self) -> Lesson:
        """The answers are copied, so another thread may work on it while more come."""
        rows = np.array(self.refiner.rows, int)
        return self.refiner, rows, self.refiner.yes, ~np.isin(rows, list(self.picked))
