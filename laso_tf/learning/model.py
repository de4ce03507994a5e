"""All of a tagger's labels together: from embeddings to scores, and from scores to tags, in NumPy or in Keras.

Most labels are decided alone. The members of a group share a softmax, a child implies its parents, and an
unfamiliar image is scored with caution.
"""

import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from laso_tf.features import Features
from laso_tf.learning import decisions
from laso_tf.learning.classifiers import EMPTY_LOGIT, Classifiers
from laso_tf.learning.novelty import NoveltyDetector


@dataclasses.dataclass(frozen=True)
class Group:
    """Mutually exclusive labels.

    Attributes:
        columns: its members.
        gates: only if an image may have none of them. One binary classifier for each, positive where it is present.
        novelty: an image that is unlike the group's gets none.
    """

    columns: Sequence[int]
    gates: Classifiers | None = None
    novelty: NoveltyDetector | None = None


@dataclasses.dataclass(frozen=True)
class Model:
    """Arrays may be NumPy's or Keras variables. In each method, `xp` is NumPy or `keras.ops` to match.

    Attributes:
        fallback: its logits cap the classifiers' on an image that is far from the tagger's.
        descendants: by a parent's column, the columns of all labels below it.
    """

    classifiers: Classifiers
    thresholds: Any
    fallback: Classifiers | None = None
    novelty: NoveltyDetector | None = None
    groups: Sequence[Group] = ()
    descendants: Mapping[int, Sequence[int]] = dataclasses.field(default_factory=dict)

    @property
    def is_joint(self) -> bool:
        """Whether a label's score depends on other labels'."""
        return bool(self.groups or self.descendants)

    def forward(self, features: Features, xp: Any = np) -> tuple[Any, Any]:
        """(images, labels) log-odds, and (images,) whether each is unfamiliar, to the tagger or to a group."""

        def run(classifiers: Classifiers) -> Any:
            if xp is np:
                return classifiers.logits(features)
            return classifiers.forward(features.vectors, features.patches, xp)

        logits = run(self.classifiers)
        unfamiliar = xp.zeros_like(features.vectors[:, 0], "bool")
        if self.novelty:
            unfamiliar = self.novelty.is_unfamiliar(features.vectors, xp)
            if self.fallback and (xp is not np or unfamiliar.any()):
                is_far = self.novelty.is_far(features.vectors, xp)
                logits = xp.where(is_far[:, None], xp.minimum(logits, run(self.fallback)), logits)

        for group in self.groups:
            members = _columns(logits, group.columns, xp)
            p = xp.exp(members - xp.max(members, axis=1, keepdims=True))
            p = p / xp.sum(p, axis=1, keepdims=True)
            if group.gates:
                p = p / (1 + xp.exp(xp.minimum(-xp.max(run(group.gates), axis=1, keepdims=True), 50.0)))
            members = xp.log(p + 1e-12) - xp.log(1 - p + 1e-7)
            if group.novelty:
                is_outside = group.novelty.is_far(features.vectors, xp)
                members = xp.where(is_outside[:, None], EMPTY_LOGIT, members)
                unfamiliar = xp.logical_or(unfamiliar, is_outside)
            logits = _replaced(logits, group.columns, members, xp)
        logits = self.raised_to_descendants(logits, xp)
        return features.with_best_pieces(logits, lambda pieces: self.forward(pieces)[0]), unfamiliar

    def decide(self, scores: Any, answers: Any = None, xp: Any = np) -> Any:
        """`decisions.decide`, under the groups and the hierarchy. A person's answer for a label always stands."""
        present = decisions.decide(scores, self.thresholds, xp=xp)
        if answers is not None:
            answers = self.with_implied_answers(answers)
        for group in self.groups:
            members = _columns(scores, group.columns, xp)
            if answers is not None:
                members = np.where(answers[:, group.columns] == 0, 0, members)
            total = xp.sum(members, axis=1, keepdims=True)
            is_best = xp.logical_and(_is_first_best(members, xp), total >= 0.5 if group.gates else total > 0)
            present = _replaced(
                present, group.columns, xp.logical_and(is_best, _columns(present, group.columns, xp)), xp
            )
        if answers is not None:
            present = np.where(answers < 0, present, answers > 0)
        if self.descendants:
            present = self.raised_to_descendants(xp.where(present, 1.0, 0.0), xp) > 0
        return present if answers is None else np.where(answers < 0, present, answers > 0)

    def with_implied_answers(self, answers: np.ndarray) -> np.ndarray:
        """Fills in what answers imply for other labels that have none.

        A yes holds for the label's parents too. It is a no for the other members of a group, and a no for a parent
        is one for the labels below it.
        """
        if self.descendants:
            answers = np.where((answers < 0) & (self.raised_to_descendants(answers, np) > 0), 1, answers)
        implied = np.zeros(answers.shape, bool)
        for group in self.groups:
            implied[:, group.columns] = (answers[:, group.columns] > 0).any(axis=1, keepdims=True)
        for parent, below in self.descendants.items():
            implied[:, below] |= answers[:, [parent]] == 0
        return np.where(implied & (answers < 0), 0, answers)

    def raised_to_descendants(self, values: Any, xp: Any = np) -> Any:
        """(images, labels) values, where each parent has the highest of its own and its descendants'."""
        if not self.descendants:
            return values
        families = [[parent, *below] for parent, below in self.descendants.items()]
        highest = xp.stack([xp.max(_columns(values, family, xp), axis=1) for family in families], axis=1)
        return _replaced(values, list(self.descendants), highest, xp)

    # For Keras, which keeps a layer's structure in its config and its arrays as weights

    def structure(self) -> dict[str, Any]:
        return {
            "groups": [list(group.columns) for group in self.groups],
            "descendants": [[parent, list(below)] for parent, below in self.descendants.items()],
        }

    def arrays(self) -> dict[str, np.ndarray]:
        parts = {"classifiers": self.classifiers, "fallback": self.fallback, "novelty": self.novelty}
        for number, group in enumerate(self.groups):
            parts |= {f"gates{number}": group.gates, f"novelty{number}": group.novelty}
        return flattened(parts) | {"thresholds": self.thresholds}

    @classmethod
    def of(cls, structure: Mapping[str, Any], arrays: Mapping[str, Any]) -> "Model":
        groups = [
            Group(
                list(columns),
                part(Classifiers, f"gates{number}", arrays),
                part(NoveltyDetector, f"novelty{number}", arrays),
            )
            for number, columns in enumerate(structure["groups"])
        ]
        return cls(
            part(Classifiers, "classifiers", arrays),
            arrays["thresholds"],
            part(Classifiers, "fallback", arrays),
            part(NoveltyDetector, "novelty", arrays),
            groups,
            {parent: list(below) for parent, below in structure["descendants"]},
        )


def flattened(parts: Mapping[str, Any]) -> dict[str, np.ndarray]:
    """The fields of some dataclasses of arrays, as `NAME.FIELD`. Those that are None are left out."""
    return {
        f"{name}.{field.name}": np.asarray(getattr(value, field.name))
        for name, value in parts.items()
        if value is not None
        for field in dataclasses.fields(value)
    }


def part(kind: type, name: str, arrays: Mapping[str, Any]) -> Any:
    """One of the dataclasses that were `flattened`, or None."""
    fields = {key.partition(".")[2]: array for key, array in arrays.items() if key.startswith(f"{name}.")}
    return kind(**fields) if fields else None


def _columns(x: Any, columns: Sequence[int], xp: Any) -> Any:
    return xp.take(x, np.array(columns, np.int32), axis=1)


def _is_first_best(x: Any, xp: Any) -> Any:
    """True at each row's argmax. Keras's own `argmax` uses bitwise operations that LiteRT lacks."""
    countdown = np.arange(x.shape[1], 0, -1, dtype=np.float32)
    ranks = xp.where(x >= xp.max(x, axis=1, keepdims=True), countdown, np.float32(0))
    return ranks >= xp.max(ranks, axis=1, keepdims=True)


def _replaced(x: Any, columns: Sequence[int], new: Any, xp: Any) -> Any:
    """`x[:, columns] = new`, for tensors that cannot be assigned to."""
    order = np.arange(x.shape[1])
    order[list(columns)] = x.shape[1] + np.arange(len(columns))
    return _columns(xp.concatenate([x, new], axis=1), order.tolist(), xp)
