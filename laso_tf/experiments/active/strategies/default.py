"""The `default` rule, which the labelling page runs.

Of the images near the boundary it asks about the one whose answer should teach most about the other doubtful
ones: the expected fall in their variance under the model's Laplace approximation. While yes is in short supply
it looks above the boundary, as MCLE does. While the prior finds nothing, it explores.
"""

import numpy as np
import scipy.special

from laso_tf.experiments.active.strategies.base import Strategy
from laso_tf.learning.refiner import Refiner

CANDIDATES, DOUBTFUL, REMEMBERED = 60, 300, 150
LEAN = 3.0  # The log-odds to look at while yes is in short supply.
# Exploring begins after PATIENCE answers, while so few are yes that a person who is often WRONG might give them all.
PATIENCE, WRONG, MARGIN = 3, 0.1, 1.2
# Turns then go to the most (t)elling question, or explore (n)ear what the name suggests or (f)ar from it.
LOST, DOUBTING = "nnft", "tntf"
NEAR, EXPLORED = 0.15, 600


class Default(Strategy[Refiner]):
    def _choose(self, count: int, closed: np.ndarray) -> np.ndarray:
        asked, yes = len(self.learner.rows), int(self.learner.yes.sum())
        scarce = yes < WRONG * asked + MARGIN * asked**0.5
        if self.learner.names is None:
            pattern = "f" if not yes else "tft" if scarce else "t"
        elif asked < PATIENCE or not scarce:
            pattern = "t"
        else:
            pattern = DOUBTING if yes else LOST
        kinds = [pattern[turn % len(pattern)] for turn in range(asked, asked + count)]
        near = self._unlike_any(kinds.count("n"), closed, NEAR)
        far = self._unlike_any(kinds.count("f"), closed, 1.0)
        return np.array([*self._most_telling(kinds.count("t"), closed), *near, *far], int)

    def _most_telling(self, count: int, closed: np.ndarray) -> list[int]:
        """Each pick is taken as answered when the next is made, so that a batch does not repeat itself."""
        if not count:
            return []
        learner, left = self.learner, int((~closed).sum())
        scores, answered = learner.scores, np.array(learner.rows, int)
        centre = LEAN if 2 * learner.yes.sum() < len(answered) else 0.0
        doubtful = self._best(-np.abs(scores), min(DOUBTFUL, left), closed.copy())
        candidates = self._best(-np.abs(scores - centre), min(CANDIDATES + 2 * count, left), closed)
        answered = answered[np.argsort(np.abs(scores[answered]))[:REMEMBERED]]
        x, known = learner.inputs(candidates), learner.inputs(answered)
        kernel = known @ known.T + np.diag(1 / _doubt(scores[answered]))
        unexplained = x - np.linalg.solve(kernel, known @ x.T).T @ known
        among, outward = unexplained @ x.T, unexplained @ learner.inputs(doubtful).T
        noise, weights, chosen = (
            1 / _doubt(scores[candidates] - centre),
            _doubt(scores[doubtful]),
            list[int](),
        )
        for _ in range(count):
            gains = np.square(outward) @ weights / (among.diagonal() + noise)
            gains[chosen] = -np.inf
            chosen.append(best := int(gains.argmax()))
            shares = among[best] / (among[best, best] + noise[best])
            among, outward = among - np.outer(shares, among[best]), outward - np.outer(shares, outward[best])
        return [int(row) for row in candidates[chosen]]

    def _unlike_any(self, count: int, closed: np.ndarray, share: float) -> list[int]:
        """Of the `share` that fit the name best, closes and gives those most typical of what no answer covers."""
        if not count:
            return []
        rows = self.rng.permutation(np.flatnonzero(~closed))[: max(int(EXPLORED / share), count)]
        if share < 1:
            rows = rows[np.argsort(-self.learner.named_scores(rows))[: max(int(share * len(rows)), count)]]
        vectors, chosen = self.learner.pool.vectors, list[int]()
        likeness = vectors[rows] @ vectors[rows].T
        covered = (vectors[rows] @ vectors[self.learner.rows[-EXPLORED:]].T).max(axis=1, initial=0)
        for _ in range(count):
            gains = np.maximum(likeness - covered, 0).sum(axis=1)
            gains[chosen] = -np.inf
            chosen.append(int(gains.argmax()))
            covered = np.maximum(covered, likeness[chosen[-1]])
        closed[rows[chosen]] = True
        return [int(row) for row in rows[chosen]]


def _doubt(logits: np.ndarray) -> np.ndarray:
    """`p (1 − p)`, the information in an answer, kept above 0."""
    return np.asarray(scipy.special.expit(logits) * scipy.special.expit(-logits) + np.float32(1e-3))
