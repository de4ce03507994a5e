"""Ways to choose the next questions, and the simulated person who answers them."""

import abc
from collections.abc import Iterator, Sequence
from typing import Any, Generic, TypeVar

import numpy as np
import scipy.linalg.blas
import scipy.special

from laso_tf.data.labels import PRESENT, UNKNOWN
from laso_tf.experiments import user_methods
from laso_tf.experiments.active.learners import BIAS_VARIANCE, NOISE, Gp, Learner, Svm, with_room

Model = TypeVar("Model", bound=Learner)
BURN_IN = 10  # MCLE's first questions, which all come from F+.
OUTPUTS = 200  # The images whose change GP EMOC averages.
BETA = 2.0  # A cluster's label is admissible if it errs at most this many times as much as the other might.
BATCH, CANDIDATES, ALTERNATIONS = 10, 300, 4  # BBAL's.
_BLOCK = 1 << 16  # Numbers that fit in the processor's cache.


class Strategy(abc.ABC, Generic[Model]):
    """Chooses questions for a learner, and sees no label but the answers that the learner was told."""

    def __init__(self, learner: Model, rng: np.random.Generator) -> None:
        self.learner, self.rng = learner, rng

    def ask(self, count: int = 1) -> np.ndarray:
        """`count` different open rows of the pool, or all that are left. Equal seeds give equal questions."""
        if count < 1:
            raise ValueError("Ask for one question or more.")
        closed = self.learner.closed.copy()
        count = min(count, int((~closed).sum()))
        return self._choose(count, closed) if count else np.zeros(0, int)

    @abc.abstractmethod
    def _choose(self, count: int, closed: np.ndarray) -> np.ndarray:
        """There are `count` open rows at least. `closed` is a copy, which may be changed."""

    def _best(self, utilities: np.ndarray, count: int, closed: np.ndarray) -> np.ndarray:
        """The open rows of highest utility, best first, with ties broken at random. It closes them."""
        utilities = np.where(closed, -np.inf, utilities)
        bar = utilities.max() if count == 1 else np.partition(utilities, -count)[-count]
        rows = self.rng.permutation(np.flatnonzero((utilities >= bar) & ~closed))
        rows = rows[np.argsort(-utilities[rows], kind="stable")[:count]]
        closed[rows] = True
        return rows


class Uniform(Strategy[Learner]):
    """`random`: any image."""

    def _choose(self, count: int, closed: np.ndarray) -> np.ndarray:
        return self.rng.choice(np.flatnonzero(~closed), count, replace=False)


class PositiveZone(Strategy[Learner]):
    """F+ only: the images scored highest, where a no would conflict most with the model."""

    def _choose(self, count: int, closed: np.ndarray) -> np.ndarray:
        return self._best(self.learner.scores, count, closed)


class MarginZone(Strategy[Learner]):
    """The images nearest the boundary: F0 only with the SVM, and GP mean (Kapoor et al., IJCV 2010) with the GP."""

    def _choose(self, count: int, closed: np.ndarray) -> np.ndarray:
        return self._best(-np.abs(self.learner.scores), count, closed)


class ByFunction(Strategy[Svm]):
    """A user's rule: `function(vectors, answers, scores)` gives each image's utility, and the highest are asked."""

    def __init__(self, function: user_methods.UserMethod, learner: Svm, rng: np.random.Generator) -> None:
        super().__init__(learner, rng)
        self._function = function

    def _choose(self, count: int, closed: np.ndarray) -> np.ndarray:
        known = (self.learner.vectors.pool, self.learner.answers, self.learner.scores)
        return self._best(user_methods.checked(self._function, closed.shape, *known), count, closed)


class Mcle(Strategy[Learner]):
    """Maximum conflict, label equality (Gavves et al., ICCV 2015). The rule is our reading of the poster.

    Asks from F+ during the burn-in and while yes is in short supply, and otherwise from F0.
    """

    def _choose(self, count: int, closed: np.ndarray) -> np.ndarray:
        scores, rows = self.learner.scores, np.zeros(count, int)
        asked, yes = len(self.learner.rows), int(self.learner.yes.sum())
        for place in range(count):
            # Within a round, F+ is expected to give a yes and F0 a no.
            positive = asked < BURN_IN or not self.learner.yes.any() or self._wants_positive(yes / asked)
            (rows[place],) = self._best(scores if positive else -np.abs(scores), 1, closed)
            self._drawn(int(rows[place]), positive)
            asked, yes = asked + 1, yes + positive
        return rows

    def _wants_positive(self, share_of_yes: float) -> bool:
        return share_of_yes < 0.5

    def _drawn(self, row: int, positive: bool) -> None:
        """Hears which zone a question came from."""


class McleLikelihood(Mcle):
    """MCLE with the poster's running likelihood of each answer in each zone. How they are used is our reading.

    Draws the zone in proportion to its likelihood of giving the answer that is in short supply.
    """

    def __init__(self, learner: Learner, rng: np.random.Generator) -> None:
        super().__init__(learner, rng)
        self._zones: dict[int, int] = {}
        self._counts = np.zeros((2, 2))  # [F0, F+] × [no, yes]
        self._likelihoods = np.full((2, 2), 0.5)
        self._heard = 0

    def likelihoods(self) -> np.ndarray:
        """`p(answer | zone, t) ∝ p(answer | zone, t − 1) + (such answers from that zone) / (t − 1)`."""
        for row in self.learner.rows[self._heard :]:
            if row in self._zones:
                self._counts[self._zones[row], self.learner.answers[row]] += 1
                self._likelihoods += self._counts / self._counts.sum()
                self._likelihoods /= self._likelihoods.sum(axis=1, keepdims=True)
        self._heard = len(self.learner.rows)
        return self._likelihoods

    def _wants_positive(self, share_of_yes: float) -> bool:
        margin, positive = self.likelihoods()[:, int(share_of_yes < 0.5)] + 1e-12
        return bool(self.rng.random() * (margin + positive) < positive)

    def _drawn(self, row: int, positive: bool) -> None:
        self._zones[row] = int(positive)


class GpVariance(Strategy[Gp]):
    """GP variance (Kapoor et al., IJCV 2010): the images least like those answered."""

    def _choose(self, count: int, closed: np.ndarray) -> np.ndarray:
        return self._best(self.learner.variances, count, closed)


def expected_step(gp: Gp) -> np.ndarray:
    """`E|y − μ| / (σ² + s²)`: the size of the weight that each image would get, were it answered."""
    mean, total = gp.scores, gp.variances + NOISE
    chance = scipy.special.ndtr(mean / np.sqrt(total))
    return np.asarray((chance * np.abs(1 - mean) + (1 - chance) * np.abs(1 + mean)) / total)


def _downdate(matrix: np.ndarray, left: np.ndarray, right: np.ndarray) -> np.ndarray:
    """Subtracts `outer(left, right)` from a float32 matrix, in place, and gives its columns' L1 norms.

    It goes by blocks of rows, so that a matrix as wide as the pool is read once and never copied.
    """
    norms, step = np.zeros(len(right), np.float32), max(_BLOCK // len(right), 1)
    for start in range(0, len(matrix), step):
        block = matrix[start : start + step]
        scipy.linalg.blas.sger(-1, right, left[start : start + step], a=block.T, overwrite_a=True)
        norms += np.abs(block).sum(axis=0)
    return norms


class GpImpact(Strategy[Gp]):
    """GP impact (Freytag et al., GCPR 2013): the largest expected L1 change of the GP's weights."""

    def __init__(self, learner: Gp, rng: np.random.Generator) -> None:
        super().__init__(learner, rng)
        self._solved = np.zeros((0, len(learner.answers)), np.float32)  # (K + s²I)⁻¹ k(x) for each x.
        self._norms, self._heard = np.zeros(len(learner.answers), np.float32), 0

    def utilities(self) -> np.ndarray:
        gp, factors = self.learner, self.learner.factors
        self._solved = with_room(self._solved, len(factors))
        for place in range(self._heard, len(factors)):
            row, earlier = gp.rows[place], self._solved[:place]
            vector = gp.vectors.pool[row]
            variance = vector @ vector + BIAS_VARIANCE - np.square(factors[:place, row]).sum()
            self._solved[place] = gain = factors[place] / np.sqrt(variance + NOISE)
            self._norms = _downdate(earlier, earlier[:, row].copy(), gain) + np.abs(gain)
        self._heard = len(factors)
        return np.asarray(expected_step(gp) * (self._norms + 1))

    def _choose(self, count: int, closed: np.ndarray) -> np.ndarray:
        return self._best(self.utilities(), count, closed)


class GpEmoc(Strategy[Gp]):
    """GP EMOC (Freytag et al., ECCV 2014): the largest expected change of the outputs over the pool.

    Every image is a candidate; the change is averaged over a sample of the pool.
    """

    def __init__(self, learner: Gp, rng: np.random.Generator) -> None:
        super().__init__(learner, rng)
        self._outputs = rng.permutation(len(learner.answers))[:OUTPUTS]
        self._covariances, self._heard = learner.kernel(self._outputs), 0
        self._norms = np.abs(self._covariances).sum(axis=0)

    def utilities(self) -> np.ndarray:
        for factor in self.learner.factors[self._heard :]:
            self._norms = _downdate(self._covariances, factor[self._outputs], factor)
        self._heard = len(self.learner.rows)
        return np.asarray(expected_step(self.learner) * self._norms / len(self._outputs))

    def _choose(self, count: int, closed: np.ndarray) -> np.ndarray:
        return self._best(self.utilities(), count, closed)


class Hierarchical(Strategy[Svm]):
    """Hierarchical sampling (Dasgupta and Hsu, ICML 2008): most questions go to large, impure clusters.

    Keeps a pruning of the cluster tree, and splits a cluster once the answers show that this lowers the error.
    """

    def __init__(self, learner: Svm, rng: np.random.Generator) -> None:
        super().__init__(learner, rng)
        self._leaves, self._tree = len(learner.answers), learner.vectors.tree
        nodes = 2 * self._leaves - 1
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
            chances[self._tree.rows(node)] = self._impurities[node] + 1e-9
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
                children = self._tree.children[node - self._leaves]
                below = self._errors[children] @ self._tree.sizes[children] / self._tree.sizes[node]
                if admissible and below < self._errors[node]:
                    self._errors[node], self._split[node] = below, True
            node = self._tree.parents[node]

    def _best_pruning(self, node: int) -> list[int]:
        pruning, waiting = [], [node]
        while waiting:
            if self._split[node := waiting.pop()]:
                waiting += self._tree.children[node - self._leaves].tolist()
            else:
                pruning.append(node)
        return pruning


class Bbal(Strategy[Svm]):
    """Budgeted batch active learning (Vijayanarasimhan et al., CVPR 2010), where every question costs the same.

    Seeks the batch whose hinge loss, under its most favourable answers, falls most when it joins the model.

    It alternates between fitting the model to a batch and choosing the batch for that model. A batch has ten
    images at least, which later rounds use up.
    """

    def __init__(self, learner: Svm, rng: np.random.Generator) -> None:
        super().__init__(learner, rng)
        self._planned = np.zeros(0, int)

    def _choose(self, count: int, closed: np.ndarray) -> np.ndarray:
        self._planned = self._planned[~closed[self._planned]]
        if len(self._planned) < count:
            self._planned = self._plan(max(count, BATCH), closed)
        return self._planned[:count]

    def _plan(self, size: int, closed: np.ndarray) -> np.ndarray:
        wanted = min(max(CANDIDATES, size), int((~closed).sum()))
        candidates = self._best(-np.abs(self.learner.scores), wanted, closed)
        before = self.learner.scores[candidates]
        batch, yes = np.arange(min(size, wanted)), before > 0
        for _ in range(ALTERNATIONS):
            after = self.learner.supposing(candidates[batch], yes[batch], candidates)
            gains = [np.maximum(1 - y * before, 0) - np.maximum(1 - y * after, 0) for y in (-1, 1)]
            yes, earlier = gains[1] > gains[0], batch
            batch = np.argsort(-np.maximum(*gains), kind="stable")[:size]
            if set(batch) == set(earlier):
                break
        return np.asarray(candidates[batch])


def simulate(
    strategy: Strategy[Any], labels: np.ndarray, stops: Sequence[int], batch: int = 1
) -> Iterator[int]:
    """Yields each of the rising `stops` once that many answers are given, or the pool is used up.

    A round has `batch` questions, or fewer to end on a stop. Images whose label is unknown are not asked.
    """
    learner = strategy.learner
    learner.closed |= labels == UNKNOWN
    for stop in stops:
        while (wanted := min(batch, stop - len(learner.rows))) > 0 and len(rows := strategy.ask(wanted)):
            learner.tell(rows, labels[rows] == PRESENT)
        yield stop


def mistaken(labels: np.ndarray, share: float, rng: np.random.Generator) -> np.ndarray:
    """The labels as a person gives them who is wrong, at random, that share of the time."""
    return np.where((rng.random(len(labels)) < share) & (labels != UNKNOWN), 1 - labels, labels)
