"""Hierarchical sampling (Dasgupta and Hsu, ICML 2008): most questions go to large, impure clusters."""

import numpy as np

from laso_tf.experiments.active.strategies.base import Strategy
from laso_tf.experiments.active.svm import Svm

BETA = 2.0  # A cluster's label is admissible if it errs at most this many times as much as the other might.


class Hierarchical(Strategy[Svm]):
    """Keeps a pruning of the cluster tree, and splits a cluster once the answers show that this lowers the error."""

    def __init__(self, learner: Svm, rng: np.random.Generator) -> None:
        super().__init__(learner, rng)
        self._leaves, self._children = len(learner.answers), learner.vectors.tree
        nodes = 2 * self._leaves - 1
        self._parents, self._sizes, self._starts = (
            np.full(nodes, -1),
            np.ones(nodes, int),
            np.zeros(nodes, int),
        )
        for node, (left, right) in enumerate(self._children.tolist(), self._leaves):
            self._parents[left] = self._parents[right] = node
            self._sizes[node] = self._sizes[left] + self._sizes[right]
        for node, (left, right) in reversed(list(enumerate(self._children.tolist(), self._leaves))):
            self._starts[left], self._starts[right] = (
                self._starts[node],
                self._starts[node] + self._sizes[left],
            )
        self._order = np.argsort(self._starts[: self._leaves])  # Each cluster is a run of these rows.
        self._counts = np.zeros((nodes, 2))
        self._errors, self._impurities = np.ones(nodes), np.ones(nodes)
        self._split = np.zeros(nodes, bool)
        self.pruning, self._heard = [nodes - 1], 0

    def _choose(self, count: int, closed: np.ndarray) -> np.ndarray:
        for row in self.learner.rows[self._heard :]:
            self._hear(row)
        self._heard = len(self.learner.rows)
        self.pruning = [part for node in self.pruning for part in self._best_pruning(node)]
        chances = np.zeros(self._leaves)
        for node in self.pruning:
            start = self._starts[node]
            chances[self._order[start : start + self._sizes[node]]] = self._impurities[node] + 1e-9
        chances[closed] = 0
        return self.rng.choice(self._leaves, count, replace=False, p=chances / chances.sum())

    def _hear(self, row: int) -> None:
        """Updates, from the leaf up, each cluster's bounds and the least error of any pruning of it."""
        node = row
        while node >= 0:
            self._counts[node, self.learner.answers[row]] += 1
            answers = self._counts[node].sum()
            majority = self._counts[node].max() / answers
            doubt = 1 / answers + np.sqrt(majority * (1 - majority) / answers)
            self._impurities[node] = 1 - max(majority - doubt, 0)
            admissible = self._impurities[node] < BETA * (1 - min(1 - majority + doubt, 1))
            self._errors[node], self._split[node] = 1 - majority if admissible else 1, False
            if node >= self._leaves:
                children = self._children[node - self._leaves]
                below = self._errors[children] @ self._sizes[children] / self._sizes[node]
                if admissible and below < self._errors[node]:
                    self._errors[node], self._split[node] = below, True
            node = self._parents[node]

    def _best_pruning(self, node: int) -> list[int]:
        pruning, waiting = [], [node]
        while waiting:
            if self._split[node := waiting.pop()]:
                waiting += self._children[node - self._leaves].tolist()
            else:
                pruning.append(node)
        return pruning
