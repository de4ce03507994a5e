"""An index makes queries and answers them: it shortlists by approximate scores, and re-ranks by exact ones."""

import contextlib
import dataclasses
from collections.abc import Collection, Mapping, Sequence
from typing import TYPE_CHECKING

import numpy as np

from laso_tf import progress
from laso_tf.backbones import text, vocabulary, word_lists
from laso_tf.backbones.extractor import Extractor
from laso_tf.data.images import BadImage
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError
from laso_tf.features import Features
from laso_tf.learning import decisions, zero_shot
from laso_tf.learning.classifiers import Classifiers
from laso_tf.operators import expressions
from laso_tf.operators.expressions import Expression, Term, Words
from laso_tf.searching import algebra, clips
from laso_tf.searching.algebra import Algebra, Condition, Query
from laso_tf.searching.arrays import Rows, map_blocks, top_k
from laso_tf.searching.corpus import Corpus
from laso_tf.searching.shortlist import EmbeddingShortlist, QuantisedShortlist, Stage
from laso_tf.tagger import labels
from laso_tf.tagger.prediction import Overrides, Predictor
from laso_tf.tagger.tagger import Tagger

if TYPE_CHECKING:
    from laso_tf.runs.run import Run

_SCORES_PER_BLOCK = 1 << 15
_EXPLAINED_IMAGES = 8  # The latest relevant images, which add their words to an explanation.
_OVERRIDE_LOGIT = 40.0  # Its probability rounds to 1, and it outranks any model's.


@dataclasses.dataclass(frozen=True)
class Match:
    """An image that was found, or the best frame of a clip.

    Attributes:
        row: its position in the index.
        score: how well it meets the words, from 0 to 1, or its similarity to the images, or the product of the two.
        probability: that it shows what the query's words ask for; 1 if there are none. A label's is that of
            `tag`, or 1 or 0 where a person said yes or no.
    """

    source: ImageRef
    row: int
    score: float
    probability: float = 1.0

    @property
    def image(self) -> str:
        """Its path, or its file name in a dataset."""
        return self.source.name

    @property
    def time(self) -> float | None:
        """In a clip, the seconds from its start."""
        ms = self.source.milliseconds
        return None if ms is None else ms / 1000

    def __repr__(self) -> str:
        figures = f"score={self.score:.4f}, probability={self.probability:.4f}"
        return f"Match(image={self.image!r}, row={self.row}, {figures})"


class Index:
    """Searches images by their backbone's (images, d) embeddings, which are not copied.

    Args:
        run: the run whose backbone made the embeddings, and whose operators then combine them.
        extractor: where the embeddings came from. Words and regions need it.
    """

    def __init__(
        self,
        images: Sequence[ImageRef],
        vectors: np.ndarray,
        run: "Run | None" = None,
        extractor: Extractor | None = None,
    ) -> None:
        self.corpus = Corpus(images, vectors, extractor)
        self.extractor = extractor
        self.vocabulary = vocabulary.of(extractor.backbone) if extractor else None
        self._backbone = extractor.backbone if extractor else None
        self._run = run
        # A tagger's overrides, how many rows they were matched against, and the result.
        self._recognised = Overrides(), 0, Overrides()

    @staticmethod
    def empty(extractor: Extractor, run: "Run | None" = None, capacity: int = 0) -> "GrowingIndex":
        """One to `add` to. With the final count as `capacity`, nothing is copied as it grows."""
        return GrowingIndex(extractor, run, capacity)

    # The images

    def __len__(self) -> int:
        return len(self.corpus)

    @property
    def images(self) -> list[ImageRef]:
        return self.corpus.images

    @property
    def vectors(self) -> np.ndarray:
        return self.corpus.vectors

    def vectors_of(self, rows: Sequence[int] | np.ndarray) -> np.ndarray:
        return self.corpus.vectors_of(rows)

    def features(self, rows: Sequence[int] | np.ndarray) -> Features:
        return self.corpus.features(rows)

    def rows_of(self, digest: str | None) -> list[int]:
        return self.corpus.rows_of(digest)

    # Queries of words, labels and images

    def query(
        self,
        expression: Expression,
        images: Mapping[str, Features],
        tagger: Tagger | Predictor | None = None,
        language: str | None = None,
    ) -> Query:
        """`images` has the features of each image that it names. Words that name a label of `tagger` mean it.

        Other words are in `language`, which is by default the tagger's, or English.
        """
        language = language_of(language, tagger)
        algebra.refuse_intersection_of_words(expression)
        operators = self._algebra()

        def value_of(term: Term) -> Query:
            if not isinstance(term, Words):
                return operators.of_image(images[term])
            label = self._label_condition(term.text, tagger) if tagger else None
            return operators.of_condition(label or self._text_condition(term.text, language))

        return operators.in_corpus_space(expressions.evaluate(expression, value_of, operators.apply))

    def steered(self, query: Query | None, more: Sequence[int] = (), less: Sequence[int] = ()) -> Query:
        """Relevance feedback: a query, or none yet, moved towards the rows `more` and away from the rows `less`."""
        query = query or Query()
        if self.vocabulary and len(more):
            per_image = [self.vocabulary.in_image(self.features([row])) for row in more[-_EXPLAINED_IMAGES:]]
            word_weights = np.mean(per_image, axis=0)
            if query.word_weights is not None:
                word_weights = algebra.combine_word_weights("union", query.word_weights, word_weights)
            query = dataclasses.replace(query, word_weights=word_weights)
        if query.positive is not None or len(more):
            return dataclasses.replace(
                query, positive=self.refined(query.positive, more, less), negative=None
            )
        if len(less):
            return dataclasses.replace(query, negative=self.refined(query.negative, more=less))
        return query

    def explain(self, query: Query, count: int = 5) -> list[str]:
        """The query's own words, and then the vocabulary's strongest for its images."""
        algebra.require_text_tower(self._backbone, "explain a query")
        assert self.vocabulary
        words = [condition.name for condition in query.required]
        if query.positive is not None and query.word_weights is not None and query.positive.any():
            words += self.vocabulary.top_words(query.word_weights, count)
        return list(dict.fromkeys(words))[:count]

    def search(
        self,
        query: Query,
        top: int,
        without: Collection[int] = (),
        min_probability: float = 0.0,
        exact: bool = False,
    ) -> list[Match]:
        """The best images first, except the rows `without`. Scores are always exact; `exact` skips the shortlist."""
        if query.is_empty:
            raise UserError("Nothing is left of the query to search for. Subtract something else.")
        # A group's member or a parent has no linear score of its own to shortlist by.
        exact = exact or any(each.predictor and each.predictor.model.is_joint for each in query.conditions)
        rows = range(len(self)) if exact else self._shortlist(query, top + len(without))
        if not len(rows):
            return []
        # A clip's row says nothing of its other frames, so no shortlist can rule it out.
        clip_rows = sorted(set(self.corpus.clip_rows).difference(without))
        if clip_rows and not (isinstance(rows, range) and clip_rows[-1] < len(rows)):
            rows = np.union1d(rows, clip_rows)
        cosines = self.corpus.cosines(query.direction, rows)
        logits = self.corpus.logits(query.classifiers, rows, query.log_odds)
        frames = self._best_frames(query, clip_rows)
        for position, frame in zip(np.searchsorted(rows, list(frames)), frames.values(), strict=True):
            cosines[position], logits[position] = frame.cosine, frame.logits
        self._apply_overrides(query, rows, logits)
        scores = query.scores(cosines, logits)
        probabilities = query.probabilities(logits)

        rows = np.asarray(rows)
        is_eligible = decisions.decide(probabilities, min_probability) & ~np.isin(rows, list(without))
        sources = {row: frame.image for row, frame in frames.items()}
        best = top_k(np.flatnonzero(is_eligible), scores[is_eligible], top)
        return [
            Match(
                sources.get(int(rows[i]), self.images[rows[i]]),
                int(rows[i]),
                float(scores[i]),
                float(probabilities[i]),
            )
            for i in best[np.argsort(-scores[best], kind="stable")]
        ]

    # Queries that are a single direction, which need no extractor

    def direction(self, expression: Expression, vectors: Mapping[str, np.ndarray]) -> np.ndarray:
        """The (d,) direction for an expression over whole images, given the embedding of each that it names."""
        if expressions.words(expression):
            raise UserError("Words have no direction among the images. Use `Index.query` and `Index.search`.")
        images = {name: Features.of_vectors(vectors[name][None]) for name in expressions.names(expression)}
        direction = self.query(expression, images).positive
        assert direction is not None
        return direction

    def refined(
        self, query: np.ndarray | None, more: Sequence[int] = (), less: Sequence[int] = ()
    ) -> np.ndarray:
        """`steered`, for a direction."""
        return self._algebra().rocchio(query, self.vectors_of(more), self.vectors_of(less))

    def nearest(self, query: np.ndarray, top: int, without: Collection[int] = ()) -> list[Match]:
        """The images nearest to a direction by cosine, except the rows `without`."""
        return self.search(Query(query.astype(np.float32)), top, without) if np.any(query) else []

    def _best_frames(self, query: Query, rows: Sequence[int]) -> dict[int, clips.BestFrame]:
        """By row. A clip that can no longer be read is left to its row's own embeddings."""
        frames = {}
        if self.extractor:
            for row in progress.bar(rows, "Searching videos", unit="video"):
                with contextlib.suppress(BadImage):
                    frames[row] = clips.best_frame(
                        query, self.images[row], self.extractor, self.corpus.centre
                    )
        return frames

    def _algebra(self) -> Algebra:
        return Algebra(self.corpus.centre, self._run, self._backbone, self.vocabulary)

    def _text_condition(self, words: str, language: str) -> Condition:
        algebra.require_text_tower(self._backbone, f"search for {{{words}}}")
        assert self.extractor
        backbone = self.extractor.backbone
        encoder = text.TextEncoder(backbone, self.extractor.store)
        (embedding,) = encoder.embed_labels([text.LabelText(words, language=language)])
        classifier = zero_shot.classifier(
            embedding, self.corpus.sample(), backbone.preset.learner, text.vocabulary_embeddings(backbone)
        )
        return Condition(words, classifier, embedding)

    def _label_condition(self, words: str, tagger: Tagger | Predictor) -> Condition | None:
        """A `Predictor`'s overrides are used as they are, for callers that match them to their images."""
        predictor = tagger.predictor if isinstance(tagger, Tagger) else tagger
        label = label_named(predictor, words)
        if not label:
            return None
        overrides = (
            self._recognise(predictor.overrides) if isinstance(tagger, Tagger) else predictor.overrides
        )
        one = dataclasses.replace(predictor.only(label.name), overrides=overrides)
        return Condition(
            label.name, one.fitted[0].fit.classifier, overrides=one.answers(label.id), predictor=one
        )

    def _recognise(self, overrides: Overrides) -> Overrides:
        """`Overrides.recognising`, which is slow, so later queries apply it only to rows that are new."""
        source, start, recognised = self._recognised
        if source is not overrides:
            start = 0
            recognised = overrides
        vectors = self.vectors
        recognised = recognised.recognising(self.images[start : len(vectors)], vectors[start:])
        self._recognised = overrides, len(vectors), recognised
        return recognised

    def _stages(self, query: Query, top: int) -> list[Stage]:
        return EmbeddingShortlist(self.corpus).stages(query, top)

    def _shortlist(self, query: Query, top: int) -> Rows:
        rows: Rows = range(len(self))
        for stage in self._stages(query, top):
            if len(rows) > stage.size:
                rows = top_k(rows, self._approximate_scores(query, stage, rows), stage.size)
        return rows

    def _approximate_scores(self, query: Query, stage: Stage, rows: Rows) -> np.ndarray:
        cosines, logits = stage.approximate(query.direction, query.classifiers, rows)
        self._apply_overrides(query, rows, logits)
        return map_blocks(
            len(rows), _SCORES_PER_BLOCK, lambda block: query.scores(cosines[block], logits[block])
        )

    def _apply_overrides(self, query: Query, rows: Rows, logits: np.ndarray) -> None:
        """Replaces, in place, the logits of the images that a person has answered for."""
        for column, condition in enumerate(query.conditions):
            for answer in set(condition.overrides.values()):
                digests = [digest for digest, given in condition.overrides.items() if given == answer]
                answered = [row for digest in digests for row in self.rows_of(digest)]
                logits[np.isin(rows, answered), column] = _OVERRIDE_LOGIT if answer else -_OVERRIDE_LOGIT


class GrowingIndex(Index):
    """An index for many queries, which keeps binary codes of all regions in memory to shortlist by.

    One thread may add images while others search.
    """

    def __init__(self, extractor: Extractor, run: "Run | None" = None, capacity: int = 0) -> None:
        super().__init__([], np.zeros((0, 0), np.float32), run, extractor)
        self.corpus.capacity = capacity
        self._quantised = QuantisedShortlist(self.corpus)

    def add(self, images: Sequence[ImageRef], features: Features) -> None:
        """Images with their digests and regions, as `Extractor.chunks` gives them."""
        if images:
            self._quantised.add(features)
            self.corpus.append(images, features.vectors)

    def approximate_logits(
        self, classifiers: Classifiers, rows: Sequence[int] | np.ndarray | None = None
    ) -> np.ndarray:
        """(rows, labels), of all images by default, from memory alone."""
        if not len(self):
            return np.zeros((0, len(classifiers.bias)), np.float32)
        return self._quantised.logits(classifiers, None if rows is None else np.asarray(rows, int))

    def _stages(self, query: Query, top: int) -> list[Stage]:
        return self._quantised.stages(query, top)


def language_of(given: str | None, tagger: Tagger | Predictor | None) -> str:
    if given:
        return word_lists.language_code(given)
    predictor = tagger.predictor if isinstance(tagger, Tagger) else tagger
    return predictor.language if predictor else word_lists.ENGLISH


def label_named(predictor: Predictor, words: str) -> labels.Label | None:
    return labels.named([each.label for each in predictor.fitted], words)
