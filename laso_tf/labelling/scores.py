"""The pool's scores for labels that are decided together: approximate at once, and then exact, the highest first.

An exact score needs the image's region embeddings from the store. Reading those for all of a large pool takes too
long to do after every answer.
"""

import dataclasses
import functools
import weakref
from collections.abc import Callable, Iterator

import numpy as np
import scipy.special

from laso_tf.backbones.backbone import Backbone
from laso_tf.features import Features
from laso_tf.labelling import clips
from laso_tf.labelling.pool import Pool
from laso_tf.learning import decisions
from laso_tf.learning.classifiers import EMPTY_LOGIT, Classifiers
from laso_tf.learning.model import Group, Model
from laso_tf.tagger.labels import Label, LabelFit
from laso_tf.tagger.prediction import FittedLabel, Predictor
from laso_tf.tagger.record import Record
from laso_tf.tagger.relations import Relations

_ALL_AT_ONCE = 1200  # Up to this many images are scored exactly from the start.
_STEP = 400
_SCORES_PER_BLOCK = 1 << 20
_UNREACHABLE = 2.0  # A threshold.


def deciding_labels(relations: Relations, label: Label) -> list[Label]:
    """The label and all whose scores enter its decisions: its group, the labels below it, and theirs in turn."""
    found = {label.id: label}
    seen_groups = set()
    waiting = [label]
    while waiting:
        current = waiting.pop()
        others = list(relations.descendants.get(current.id, ()))
        if current.group not in seen_groups:
            seen_groups.add(current.group)
            others += relations.group_of(current)
        waiting += [each for each in others if each.id not in found]
        found.update((each.id, each) for each in others)
    return list(found.values())


def related_labels(
    relations: Relations, label: Label, fitted: Callable[[Label], FittedLabel]
) -> list[FittedLabel]:
    """Its `deciding_labels` in the tagger's order, and with no fit those above them, where only answers count."""
    deciding = deciding_labels(relations, label)
    above = {parent.id: parent for each in deciding for parent in relations.ancestors.get(each.id, ())}
    found = {id_: FittedLabel(parent, LabelFit(), _UNREACHABLE) for id_, parent in above.items()}
    found |= {each.id: fitted(each) for each in deciding}
    return [found[id_] for id_ in sorted(found, key=_positions(relations).__getitem__)]


@functools.lru_cache(maxsize=1)
def _positions(relations: Relations) -> dict[str, int]:
    return {id_: position for position, id_ in enumerate(relations.by_id)}


def related_predictor(record: Record, backbone: Backbone, label: Label) -> Predictor:
    """Of the `related_labels`, without people's answers. It is right for the label and its group only."""
    fitted = related_labels(record.relations(), label, functools.partial(FittedLabel.read, record))
    return Predictor(backbone, fitted, novelty=record.novelty(), strictness=record.strictness)


def scores_key(record: Record, predictor: Predictor) -> object:
    """A value that differs whenever the predictor's scores may."""
    fits = [(each.label.id, each.fit.key) for each in predictor.fitted]
    return fits, predictor.model.structure(), record.novelty_key(), predictor.strictness


class PoolScores:
    """A `related_predictor`'s log-odds of the rows that the pool had when it was made.

    One thread refines it while others read it.

    Args:
        key: the `scores_key`.
        earlier: its exact scores are reused if it has the same key.

    Attributes:
        logits: (labels, rows).
        exact: (rows,) bool: computed as `laso tag` computes them.
    """

    def __init__(
        self, pool: Pool, predictor: Predictor, key: object, earlier: "PoolScores | None" = None
    ) -> None:
        size = len(pool)
        self.key = key
        self.logits = np.full((len(predictor.ids), size), EMPTY_LOGIT, np.float32)
        self.exact = np.zeros(size, bool)
        self._pool = pool
        self._predictor = predictor
        self._best_ms: dict[int, np.ndarray] = {}  # By a clip's row, the time of each label's best frame.
        self._to_refine: np.ndarray | None = None
        self._followers: weakref.WeakSet[LabelScores] = weakref.WeakSet()
        if predictor.model.classifiers.is_empty and not predictor.model.groups:
            self.exact[:] = True
            return
        reused = np.flatnonzero(earlier.exact) if earlier and earlier.key == key else np.zeros(0, int)
        is_small = size - len(reused) <= _ALL_AT_ONCE
        if not is_small:
            self._approximate()
        if earlier and len(reused):
            self._put(reused, earlier.logits[:, reused])
        if is_small:
            self.compute(np.arange(size))

    def __len__(self) -> int:
        return len(self.exact)

    def of(self, predictor: Predictor, label: str) -> "LabelScores":
        """The predictor may differ from the one that was scored with by its thresholds."""
        column = predictor.ids.index(label)
        if not self.exact.all():
            # The page shows the best matches and those near the threshold, so these are made exact first.
            fitted, logits = predictor.fitted[column], self.logits[column]
            threshold = 0.5 if fitted.fit.is_member else np.clip(fitted.threshold, 0.01, 0.99)
            for costs in -logits, np.abs(logits - scipy.special.logit(threshold)):
                self.compute(np.argpartition(costs, _STEP)[:_STEP])
        scores = LabelScores(self, predictor, column)
        self._followers.add(scores)
        return scores

    def probabilities(self, rows: np.ndarray) -> np.ndarray:
        """(rows, labels), rounded as `laso tag` rounds them."""
        return decisions.probabilities(self.logits[:, rows].T)

    def best_ms(self, row: int, column: int) -> int | None:
        """The time of a clip's best frame for a label. A photo has none."""
        if row in self._best_ms:
            return int(self._best_ms[row][column])
        return clips.best_ms(self._predictor, self._pool, row, self._predictor.ids[column])

    def blocks(self) -> Iterator[np.ndarray]:
        """All rows, in pieces of bounded memory."""
        step = max(_SCORES_PER_BLOCK // len(self.logits), 1)
        return (np.arange(start, min(start + step, len(self))) for start in range(0, len(self), step))

    def refine(self) -> bool:
        """Makes some more scores exact, and gives whether any was left."""
        if self._to_refine is None:
            approximate = np.flatnonzero(~self.exact)
            self._to_refine = approximate[np.argsort(-self.logits.max(axis=0)[approximate])]
        rows, self._to_refine = np.split(self._to_refine, [_STEP])
        self.compute(rows)
        return bool(len(rows))

    def compute(self, rows: np.ndarray) -> None:
        """Makes these rows' scores exact."""
        rows = np.sort(rows[~self.exact[rows]])
        images = [self._pool.images[row] for row in rows]
        for found in self._pool.extractor.chunks(images, patches=self._predictor.uses_regions):
            if found.images:
                logits = self._predictor.log_odds(found.features)
                for at, clip in clips.scores(
                    self._predictor.model, self._pool, found, self._predictor.uses_regions
                ):
                    logits[at], self._best_ms[int(rows[found.rows[at]])] = clip.log_odds, clip.best_ms
                self._put(rows[found.rows], logits.T)
        lost = rows[~self.exact[rows]]  # They have left both the folder and the store.
        self._put(lost, EMPTY_LOGIT)

    def _approximate(self) -> None:
        """The model on the index's quantised logits. Novelty detection is too slow here, and is left out."""
        model, index = self._predictor.model, self._pool.index
        logits = index.approximate_logits(model.classifiers)
        gates = [index.approximate_logits(group.gates) if group.gates else None for group in model.groups]
        for rows in self.blocks():
            groups = [
                Group(group.columns, None if gate is None else _KnownLogits.of(gate[rows]))
                for group, gate in zip(model.groups, gates, strict=True)
            ]
            known = dataclasses.replace(
                model, classifiers=_KnownLogits.of(logits[rows]), groups=groups, fallback=None, novelty=None
            )
            self.logits[:, rows] = known.forward(Features.of_vectors(logits[rows]))[0].T

    def _put(self, rows: np.ndarray, logits: np.ndarray | float) -> None:
        self.logits[:, rows] = logits
        for follower in self._followers:
            follower.update(rows)
        self.exact[rows] = True


class LabelScores:
    """One label's part of `PoolScores`, which it follows as that is refined. The arrays are (rows,).

    A row is tagged if it is `certain`, or if it is `possible` and its probability reaches the label's threshold.

    Attributes:
        probabilities: rounded as `laso tag` rounds them.
        certain: tagged at any threshold, as where a child is.
        possible: False where no threshold would tag it, as where another member of its group wins.
    """

    def __init__(self, related: PoolScores, predictor: Predictor, column: int) -> None:
        self.related = related
        self.predictor = predictor
        self.column = column
        self.logits: np.ndarray = related.logits[column]
        self.exact = related.exact
        self.probabilities = np.zeros(len(related))
        self.certain = np.zeros(len(related), bool)
        self.possible = np.ones(len(related), bool)
        for rows in related.blocks():
            self.update(rows)

    def __len__(self) -> int:
        return len(self.exact)

    def update(self, rows: np.ndarray) -> None:
        self.probabilities[rows] = decisions.probabilities(self.logits[rows])
        if self.predictor.model.is_joint:
            self.certain[rows], self.possible[rows] = self.bounds(rows)

    def bounds(self, rows: np.ndarray, answers: np.ndarray | None = None) -> tuple[np.ndarray, np.ndarray]:
        """`certain` and `possible` of these rows, under the (rows, labels) `answers` of `Model.decide`."""
        scores = self.related.probabilities(rows)
        certain, possible = (self._at(threshold).decide(scores, answers) for threshold in (_UNREACHABLE, 0))
        return certain[:, self.column], possible[:, self.column]

    def _at(self, threshold: float) -> Model:
        thresholds = self.predictor.thresholds.copy()
        thresholds[self.column] = threshold
        return dataclasses.replace(self.predictor.model, thresholds=thresholds)


@dataclasses.dataclass(frozen=True)
class _KnownLogits(Classifiers):
    """Stands in for classifiers whose (images, labels) logits have been computed already."""

    values: np.ndarray

    @classmethod
    def of(cls, values: np.ndarray) -> "_KnownLogits":
        return cls(**Classifiers.empty().arrays(), values=values)

    def logits(self, features: Features) -> np.ndarray:
        return self.values
