"""The product's learner and its questions, as `laso label` runs them."""

import numpy as np

from laso_tf.experiments.active.learners import Learner
from laso_tf.experiments.active.strategies import Strategy
from laso_tf.features import Features
from laso_tf.learning import learner, questions
from laso_tf.learning.detectors import Detectors
from laso_tf.learning.lessons import Lesson, Origin
from laso_tf.learning.sample import Sample

_REFITS = 10  # It is fitted again whenever the answers have grown by a tenth.


class Taught(Learner):
    """`guess` is the label's name as a detector, if that is to count. Scores are log-odds."""

    def __init__(self, pool: Features, sample: Sample, guess: Detectors | None) -> None:
        super().__init__(len(pool))
        self.pool, self._sample, self._guess = pool, sample, guess

    def lesson(self) -> Lesson:
        images = self.pool.take(np.array(self.rows, int))
        return Lesson(images, self.yes, np.full(len(self.rows), Origin.ASKED.value), self._guess)

    def detector(self) -> Detectors:
        return learner.fit(self.lesson(), self._sample).detector

    def _fit(self) -> np.ndarray:
        return self.detector().logits(self.pool)[:, 0]


class Default(Strategy[Taught]):
    def __init__(self, learner: Taught, rng: np.random.Generator) -> None:
        super().__init__(learner, rng)
        self._waiting = np.zeros(0, int)

    def _choose(self, count: int, closed: np.ndarray) -> np.ndarray:
        taught, self._waiting = self.learner, self._waiting[~closed[self._waiting]]
        if len(self._waiting) < count:
            wanted = max(count, len(taught.rows) // _REFITS)
            self._waiting = questions.choose(
                taught.scores, taught.pool.vectors, closed, taught.lesson(), wanted
            )
        return self._waiting[:count]
