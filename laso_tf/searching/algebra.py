"""A query and its scoring function, and union, intersection and subtraction of queries."""

import dataclasses
import functools
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np
import scipy.special

from laso_tf.backbones import text
from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.vocabulary import Vocabulary
from laso_tf.errors import UserError
from laso_tf.features import Features, unit
from laso_tf.learning import decisions, zero_shot
from laso_tf.learning.classifiers import Classifiers
from laso_tf.operators import expressions, forms
from laso_tf.operators.expressions import Expression, Words
from laso_tf.tagger.prediction import Predictor

if TYPE_CHECKING:
    from laso_tf.runs.run import Run

# Rocchio's weights of relevant and non-relevant images, against a query of length 1.
_RELEVANT_WEIGHT = 1.0
_NON_RELEVANT_WEIGHT = 0.5
_EXPANSION_WEIGHT = 1.4  # Of an intersection's shared words, against 1 for its cosine.
_HALVING_WEIGHT = 0.01  # Subtracting a word of this weight halves it, so even faint evidence removes a word.
# The soft minimum over conditions, all in log-odds.
_TEMPERATURE = 3.0
_EXCLUSION_MARGIN = 1.5  # Added to the logit of what must be absent.
_MAX_LOGIT = 200.0  # Keeps its exponentials within float32.


@dataclasses.dataclass(frozen=True)
class Condition:
    """A text or a tagger's label, which an image shows or does not.

    Attributes:
        classifier: a single one, whose logits are calibrated log-odds.
        text_embedding: of a text. A label has none.
        overrides: by digest, a label's explicit answers, which replace the classifier's output.
        predictor: of a label alone. It gives the exact log-odds, which `classifier` only approximates.
    """

    name: str
    classifier: Classifiers = dataclasses.field(repr=False, compare=False)
    text_embedding: np.ndarray | None = dataclasses.field(default=None, repr=False, compare=False)
    overrides: Mapping[str, bool] = dataclasses.field(default_factory=dict, repr=False, compare=False)
    predictor: Predictor | None = dataclasses.field(default=None, repr=False, compare=False)


@dataclasses.dataclass(frozen=True)
class Expansion:
    """Query expansion: the uncalibrated zero-shot score of words that two images share, added to the cosine."""

    classifier: Classifiers
    weight: float


@dataclasses.dataclass(frozen=True, eq=False)
class Query:
    """An image's score is its similarity to the query's images, times how well it meets the conditions.

    Attributes:
        positive: the (d,) embedding that matches should be similar to, if the query has images.
        negative: the one that they should differ from, if it has only subtracted images.
        word_weights: (words,) from 0 to 1: how clearly the query holds each word of the vocabulary.
        required, excluded: what a match must show, and what it must not.
    """

    positive: np.ndarray | None = None
    negative: np.ndarray | None = None
    expansions: tuple[Expansion, ...] = ()
    word_weights: np.ndarray | None = None
    required: tuple[Condition, ...] = ()
    excluded: tuple[Condition, ...] = ()

    @property
    def conditions(self) -> tuple[Condition, ...]:
        return self.required + self.excluded

    @property
    def direction(self) -> np.ndarray | None:
        """The embedding that `scores` needs each image's cosine with."""
        return self.negative if self.positive is None else self.positive

    @property
    def is_empty(self) -> bool:
        """Whether it asks for nothing. `positive` has unit length, unless a subtraction has cancelled it."""
        return not self.required and (self.positive is None or bool(np.linalg.norm(self.positive) < 0.5))

    @functools.cached_property
    def classifiers(self) -> Classifiers:
        """Those of the conditions, and then those of the expansions."""
        return Classifiers.concatenate([each.classifier for each in self.conditions + self.expansions])

    def log_odds(self, features: Features) -> np.ndarray:
        """(images, classifiers), exactly."""
        logits = features.with_best_pieces(self.classifiers.logits(features), self.classifiers.logits)
        for column, condition in enumerate(self.conditions):
            if condition.predictor:
                logits[:, column] = condition.predictor.log_odds(features)[:, 0]
        return logits

    def probabilities(self, logits: np.ndarray) -> np.ndarray:
        """(images,): that all conditions hold, if they are independent. Each is rounded as `tag` rounds it."""
        return decisions.probabilities(self._satisfied_logits(logits)).prod(axis=0)

    def scores(self, cosines: np.ndarray, logits: np.ndarray) -> np.ndarray:
        """(images,) from the cosines with `direction` and the (images, classifiers) logits."""
        satisfaction = self._satisfaction(logits)
        if self.positive is None:
            return satisfaction * (1 - np.maximum(cosines, 0))
        weights = np.array([each.weight for each in self.expansions], np.float32)
        expansion_scores = logits[:, len(self.conditions) :] @ weights
        similarity = (cosines + expansion_scores) / (1 + np.abs(weights).sum())
        # A product with a negative similarity would reward images that fail the conditions.
        return np.where(similarity > 0, similarity * satisfaction, similarity + satisfaction - 1)

    def _satisfaction(self, logits: np.ndarray) -> np.ndarray:
        """(images,) from 0 to 1: the sigmoid of a soft minimum of the conditions' log-odds, or 1 with none.

        That ranks better than the product of the probabilities, which ignores a condition once it is likely.
        """
        satisfied = self._satisfied_logits(logits)
        if len(self.conditions) <= 1:
            return scipy.special.expit(satisfied, dtype=float).prod(axis=0)
        satisfied[len(self.required) :] -= _EXCLUSION_MARGIN
        mean = np.exp(satisfied.clip(-_MAX_LOGIT, _MAX_LOGIT) / -_TEMPERATURE).mean(axis=0).astype(float)
        return 1 / (1 + mean**_TEMPERATURE)

    def _satisfied_logits(self, logits: np.ndarray) -> np.ndarray:
        """(conditions, images): the log-odds that a required one is present, or an excluded one absent."""
        signs = np.array([1] * len(self.required) + [-1] * len(self.excluded), np.float32)
        return np.ascontiguousarray(logits[:, : len(signs)].T) * signs[:, None]


@dataclasses.dataclass(frozen=True)
class Algebra:
    """Makes and combines queries: with a run's learned operators, or else with formulas and a vocabulary.

    Attributes:
        centre: the mean of the corpus's embeddings.
        vocabulary: only for a backbone with a text tower.
    """

    centre: np.ndarray
    run: "Run | None"
    backbone: Backbone | None
    vocabulary: Vocabulary | None

    def of_image(self, image: Features) -> Query:
        word_weights = self.vocabulary.in_image(image) if self.vocabulary and image.patches.size else None
        return Query(self._embed(image.vectors)[0], word_weights=word_weights)

    def of_condition(self, condition: Condition) -> Query:
        word_weights = None
        if self.vocabulary and condition.text_embedding is not None:
            word_weights = self.vocabulary.in_text(condition.text_embedding)
        return Query(word_weights=word_weights, required=(condition,))

    def apply(self, operation: str, a: Query, b: Query) -> Query:
        positive = a.positive
        if a.positive is not None and b.positive is not None:
            operator = self.run.heads.apply if self.run else _analytic_operator
            positive = operator(operation, a.positive[None], b.positive[None])[0]
        word_weights = a.word_weights
        if a.word_weights is not None and b.word_weights is not None:
            word_weights = combine_word_weights(operation, a.word_weights, b.word_weights)

        if operation == "union":
            return Query(
                positive=b.positive if positive is None else positive,
                negative=_optional_sum(a.negative, b.negative),
                expansions=a.expansions + b.expansions,
                word_weights=b.word_weights if word_weights is None else word_weights,
                required=_distinct(a.required + b.required),
                excluded=_distinct(a.excluded + b.excluded, without=a.required + b.required),
            )
        if operation == "subtraction":
            negated = tuple(Expansion(each.classifier, -each.weight) for each in b.expansions)
            return Query(
                positive=positive,
                negative=_optional_sum(a.negative, b.positive) if positive is None else a.negative,
                expansions=a.expansions + negated,
                word_weights=word_weights,
                required=_distinct(a.required, without=b.required),
                excluded=_distinct(a.excluded + b.required),
            )
        if word_weights is None or not (self.vocabulary and self.backbone) or self.run:
            return Query(positive, word_weights=word_weights)
        assert a.positive is not None and b.positive is not None
        shared_words = self.vocabulary.mixed(word_weights)
        classifier = zero_shot.similarity(shared_words, self.backbone.preset.learner.zero_shot)
        expansion = Expansion(classifier, _EXPANSION_WEIGHT)
        return Query(unit(a.positive + b.positive), expansions=(expansion,), word_weights=word_weights)

    def in_corpus_space(self, query: Query) -> Query:
        """The last step: its embeddings become one unit direction, to compare centred image embeddings with."""
        origin = self._embed(self.centre[None])[0]
        positive = None if query.positive is None else unit(query.positive - origin)
        negative = None if query.negative is None else unit(query.negative - origin)
        if positive is not None and negative is not None:
            positive = _analytic_operator("subtraction", positive[None], negative[None])[0]
            negative = None
        return dataclasses.replace(query, positive=positive, negative=negative)

    def rocchio(
        self, direction: np.ndarray | None, relevant: np.ndarray, non_relevant: np.ndarray
    ) -> np.ndarray:
        """Relevance feedback from two sets of (n, d) embeddings. Each set's weight grows as √n."""
        result = np.zeros_like(self.centre) if direction is None else direction
        for vectors, weight in (relevant, _RELEVANT_WEIGHT), (non_relevant, -_NON_RELEVANT_WEIGHT):
            if len(vectors):
                result = result + weight * len(vectors) ** 0.5 * unit(vectors - self.centre).mean(axis=0)
        return unit(result)

    def _embed(self, vectors: np.ndarray) -> np.ndarray:
        """Into the space that the operators work in."""
        return self.run.heads.embed(vectors) if self.run else unit(vectors - self.centre)


def combine_word_weights(operation: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """Fuzzy set operations on (words,) weights from 0 to 1."""
    if operation == "subtraction":
        return a / (1 + (b / _HALVING_WEIGHT) ** 2)
    return np.sqrt(a * b) if operation == "intersection" else np.maximum(a, b)


def refuse_intersection_of_words(expression: Expression) -> None:
    """People write `&` for "and", which is a union here."""

    def has_words(operation: str, a: bool, b: bool) -> bool:
        if operation == "intersection" and (a or b):
            raise UserError(
                "`&` keeps only what two images have in common, so it does not join words. To find images that "
                "show both things, write `+`, as in {dog} + {frisbee}."
            )
        return a or b

    expressions.evaluate(expression, lambda term: isinstance(term, Words), has_words)


def require_text_tower(backbone: Backbone | None, purpose: str) -> None:
    if not (backbone and backbone.reads_text):
        name = f"The backbone {backbone.name}" if backbone else "An index with no extractor"
        raise UserError(
            f"{name} knows no words, so it cannot {purpose}. Use {text.SIGLIP.name}, the default."
        )


def _distinct(conditions: Sequence[Condition], without: Sequence[Condition] = ()) -> tuple[Condition, ...]:
    return tuple(dict.fromkeys(each for each in conditions if each not in without))


def _optional_sum(a: np.ndarray | None, b: np.ndarray | None) -> np.ndarray | None:
    if a is None:
        return b
    return a if b is None else a + b


def _analytic_operator(operation: str, a: np.ndarray, b: np.ndarray) -> np.ndarray:
    """A set operation on (n, d) centred embeddings, with unit or zero results."""
    if operation == "intersection":
        # LaSO's elementwise minimum, for signed values: the one nearer to 0, or 0 where the signs differ.
        return unit(np.maximum(np.minimum(a, b), 0) + np.minimum(np.maximum(a, b), 0))
    result = forms.apply("sum" if operation == "union" else "rejection", a, b)
    is_nonzero = np.linalg.norm(result, axis=1, keepdims=True) > 1e-3  # a − a leaves only rounding error.
    return unit(result) * is_nonzero
