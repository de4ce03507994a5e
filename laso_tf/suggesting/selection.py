"""Which of many candidate keywords a sample shows, and a tagger would tag well from their names. On arrays only.

Each candidate on a short list is fitted as a tagger would fit it, and judged by the tags that it then gives. A tagger
knows only its own labels, so it puts `Tram` on buses. Here all candidates have a say: a tag is *upheld* if no unrelated
candidate scores higher at the keyword's best region.
"""

import dataclasses
from collections.abc import Sequence

import numpy as np

from laso_tf import blas, progress
from laso_tf.learning import decisions, learner, rivals, zero_shot
from laso_tf.learning.classifiers import Classifiers
from laso_tf.learning.sample import UnlabelledSample

_HOPEFUL_PROBABILITY = 0.8  # Of a keyword's tags, before it is fitted.
_IMAGES_AT_ONCE = 32


@dataclasses.dataclass(frozen=True)
class SelectionConfig:
    """Chosen on training images. A score is the plain zero-shot score, before any calibration.

    Attributes:
        strictness: of the tagger that the keywords are for. Thresholds for the best F1 give too many wrong tags
            for keywords that nobody will check.
        trial_strictness: that of the tags by which a keyword is judged. A bad keyword's very best tags look good.
        min_images, small_sample: a keyword tags at least so many of the sample, or one fewer of a small one.
        min_clarity, min_commonplace_clarity, min_activity_clarity: a keyword's clarity is the mean, over its tags,
            of the score, plus `probability_weight` times the probability, plus `subject_weight` where it or a relative
            is the image's subject, the candidate that scores highest. That lets in broad words, which score low.
        min_upheld: the share of its tags that is upheld.
        clarity_slack, min_upheld_alone: looser bounds for a keyword that has no rivals yet, which may still improve it.
        look_alike_cosine: a commonplace thing seldom fills a region, so it must outscore only the candidates whose
            texts have this cosine with its own.
        max_kind_share: a kind that scores lower than its parent tags at most this share of as many images.
        duplicate_cosine, duplicate_overlap: two keywords are one if their texts have this cosine, and their images
            this intersection over union.
    """

    strictness: float = 2
    trial_strictness: float = 1.5
    min_images: int = 3
    small_sample: int = 200
    probability_weight: float = 0.25
    subject_weight: float = 0.05
    min_clarity: float = 1.23
    min_commonplace_clarity: float = 0.86
    min_activity_clarity: float = 1.35
    min_upheld: float = 0.6
    clarity_slack: float = 0.05
    min_upheld_alone: float = 0.4
    look_alike_cosine: float = 0.45
    max_kind_share: float = 0.3
    duplicate_cosine: float = 0.7
    duplicate_overlap: float = 0.5


@dataclasses.dataclass(frozen=True)
class Candidates:
    """Keywords, each known by its row in these arrays.

    Attributes:
        texts: (keywords, d) unit embeddings.
        ancestors: for each, the keywords that it is a kind of, the nearest last.
        is_commonplace: see `taxonomy.commonplace`.
        is_activity: it scores high on the things that it is done with, so it does not count against those.
    """

    texts: np.ndarray
    ancestors: Sequence[Sequence[int]]
    is_commonplace: np.ndarray
    is_activity: np.ndarray


@dataclasses.dataclass(frozen=True)
class _Tags:
    """The `rows` of the sample that a keyword is put on, the clearest first, and their probabilities."""

    rows: np.ndarray
    probabilities: np.ndarray
    fitted_threshold: float = 0

    def at(self, strictness: float) -> "_Tags":
        is_kept = decisions.decide(self.probabilities, decisions.stricter(self.fitted_threshold, strictness))
        return _Tags(self.rows[is_kept], self.probabilities[is_kept], self.fitted_threshold)


def select(
    candidates: Candidates, sample: UnlabelledSample, vocabulary: np.ndarray, config: SelectionConfig
) -> dict[int, list[int]]:
    """For each keyword that is worth suggesting, the rows that a tagger of all those would tag, the clearest first."""
    judge = _Judge(candidates, sample, vocabulary, config)
    alone = judge.fit(judge.short_list(), with_rivals=False)
    kept = [keyword for keyword in alone if judge.is_promising(keyword, alone)]
    # Dropping a keyword changes the rivals of others, so they are judged again.
    while True:
        tags = judge.fit(kept, with_rivals=True)
        kept = judge.without_duplicates(judge.good(tags), tags)
        if len(kept) == len(tags):
            break
    rows = {keyword: tags[keyword].at(config.strictness).rows.tolist() for keyword in kept}
    for keyword in kept:
        for ancestor in filter(rows.__contains__, candidates.ancestors[keyword]):
            rows[ancestor] = list(dict.fromkeys(rows[ancestor] + rows[keyword]))
    return rows


class _Judge:
    """It holds every candidate's score and best region on every image, and the fits that it has made."""

    def __init__(
        self,
        candidates: Candidates,
        sample: UnlabelledSample,
        vocabulary: np.ndarray,
        config: SelectionConfig,
    ) -> None:
        self._candidates, self._sample = candidates, sample
        self._vocabulary, self._config = vocabulary, config
        self._fits: dict[tuple[int, ...], _Tags] = {}
        texts = self._texts = candidates.texts
        self._region_weight = sample.config.zero_shot.region_weight
        self._scores = sample.features.vectors @ texts.T
        self._subjects = self._scores.argmax(axis=1)
        self._best_regions = np.empty(self._scores.shape, int)
        for start in range(0, len(sample), _IMAGES_AT_ONCE):
            rows = slice(start, start + _IMAGES_AT_ONCE)
            regions = np.tensordot(sample.features.patches[rows], texts.T, 1)
            self._best_regions[rows] = regions.argmax(axis=1)
            self._scores[rows] += self._region_weight * regions.max(axis=1)

        self._is_kin = np.eye(len(texts), dtype=bool)
        for keyword, ancestors in enumerate(candidates.ancestors):
            self._is_kin[keyword, ancestors] = self._is_kin[ancestors, keyword] = True
        self._cosines = texts @ texts.T
        self._min_images = config.min_images - (len(sample) < config.small_sample)
        self._min_clarity = np.select(
            [candidates.is_commonplace, candidates.is_activity],
            [config.min_commonplace_clarity, config.min_activity_clarity],
            config.min_clarity,
        )

    def short_list(self) -> list[int]:
        """The keywords that could pass on their few best images. Fitting all others would take much longer."""
        best = np.argsort(-self._scores, axis=0)[: self._min_images]
        hopeful = np.full(len(best), _HOPEFUL_PROBABILITY)
        return [
            keyword
            for keyword, rows in enumerate(best.T)
            if self._passes(keyword, _Tags(rows, hopeful), self._config.min_upheld_alone)
        ]

    def fit(self, keywords: list[int], with_rivals: bool) -> dict[int, _Tags]:
        """As a tagger of these keywords would, from their names."""
        chosen: list[list[int]] = [[] for _ in keywords]
        if with_rivals:
            kin = [np.flatnonzero(row).tolist() for row in self._is_kin[np.ix_(keywords, keywords)]]
            chosen = rivals.choose(self._texts[keywords], self._sample.config.zero_shot_rivals, kin)
        keys = [(k, *(keywords[row] for row in rows)) for k, rows in zip(keywords, chosen, strict=True)]
        if new := [key for key in keys if key not in self._fits]:
            with blas.one_thread():
                classifiers = [
                    zero_shot.classifier(
                        self._texts[keyword],
                        self._sample,
                        self._sample.config,
                        self._vocabulary,
                        self._texts[others],
                    )
                    for keyword, *others in progress.bar(new, "Trying keywords", unit="keyword")
                ]
            logits = self._sample.logits(Classifiers.concatenate(classifiers))
            self._fits.update(zip(new, map(self._tags, classifiers, logits.T), strict=True))
        return {key[0]: self._fits[key] for key in keys}

    def is_promising(self, keyword: int, alone: dict[int, _Tags]) -> bool:
        """A parent is no rival of its kinds, so `Pony` may be put on every horse. That is ruled out here."""
        config, rows = self._config, alone[keyword].rows
        if not self._passes(keyword, alone[keyword], config.min_upheld_alone, config.clarity_slack):
            return False
        for parent in self._candidates.ancestors[keyword][-1:]:
            if parent in alone and len(rows) > config.max_kind_share * len(alone[parent].rows):
                return bool(self._wins(keyword, rows, [parent]).mean() >= 0.5)
        return True

    def good(self, tags: dict[int, _Tags]) -> list[int]:
        """A parent is judged by what it adds to its good kinds, which is often its worst: `Fruit` on cucumbers."""
        ancestors, kept = self._candidates.ancestors, []
        is_implied = {keyword: np.zeros(len(self._sample), bool) for keyword in tags}
        for keyword in sorted(tags, key=lambda k: -len(ancestors[k])):
            rows, probabilities = tags[keyword].rows, tags[keyword].probabilities
            is_own = ~is_implied[keyword][rows]
            own = _Tags(rows[is_own], probabilities[is_own], tags[keyword].fitted_threshold)
            tags_several = len(own.at(self._config.strictness).rows) > 1
            if tags_several and self._passes(keyword, own, self._config.min_upheld):
                kept.append(keyword)
                for ancestor in filter(tags.__contains__, ancestors[keyword]):
                    is_implied[ancestor][rows] = True
        return kept

    def without_duplicates(self, keywords: list[int], tags: dict[int, _Tags]) -> list[int]:
        """A thing is kept before an activity, and otherwise the clearer keyword."""

        def are_duplicates(a: int, b: int) -> bool:
            if self._is_kin[a, b] or self._cosines[a, b] < self._config.duplicate_cosine:
                return False
            both, either = np.intersect1d(tags[a].rows, tags[b].rows), np.union1d(tags[a].rows, tags[b].rows)
            return len(both) >= self._config.duplicate_overlap * len(either)

        ranks = {k: (self._candidates.is_activity[k], -self._clarity(k, tags[k])) for k in keywords}
        kept: list[int] = []
        for k in sorted(keywords, key=ranks.__getitem__):
            if not any(are_duplicates(k, other) for other in kept):
                kept.append(k)
        return kept

    def _tags(self, classifier: Classifiers, logits: np.ndarray) -> _Tags:
        no_annotations = np.zeros(0, bool), np.zeros(0, str)
        only_the_name = learner.Candidates([0], classifier, np.zeros((0, 1)), logits[:, None])
        threshold = learner.average(only_the_name, *no_annotations, self._sample.config).decision.threshold
        rows = np.argsort(-logits)
        return _Tags(rows, decisions.probabilities(logits[rows]), threshold).at(self._config.trial_strictness)

    def _passes(self, keyword: int, tags: _Tags, min_upheld: float, clarity_slack: float = 0) -> bool:
        return bool(
            len(tags.rows) >= self._min_images
            and self._clarity(keyword, tags) + clarity_slack >= self._min_clarity[keyword]
            and self._upheld_share(keyword, tags.rows) >= min_upheld
        )

    def _clarity(self, keyword: int, tags: _Tags) -> float:
        is_subject = self._is_kin[keyword, self._subjects[tags.rows]]
        bonuses = self._config.probability_weight * tags.probabilities
        bonuses += self._config.subject_weight * is_subject
        return float(np.mean(self._scores[tags.rows, keyword] + bonuses))

    def _upheld_share(self, keyword: int, rows: np.ndarray) -> float:
        competes = ~self._is_kin[keyword]
        if self._candidates.is_commonplace[keyword]:
            competes &= self._cosines[keyword] > self._config.look_alike_cosine
        if not self._candidates.is_activity[keyword]:
            competes &= ~self._candidates.is_activity
        is_upheld = self._wins(keyword, rows, competes)
        # Part of a melon looks like a lemon, so a kind also loses an image whose subject is another kind.
        for parent in self._candidates.ancestors[keyword][-1:]:
            subjects = self._subjects[rows]
            is_upheld &= self._is_kin[keyword, subjects] | ~self._is_kin[parent, subjects]
        return float(is_upheld.mean())

    def _wins(self, keyword: int, rows: np.ndarray, others: np.ndarray | list[int]) -> np.ndarray:
        """For each of these images, whether the keyword outscores all the others at its own best region."""
        features = self._sample.features
        regions = features.patches[rows, self._best_regions[rows, keyword]]
        scores = (features.vectors[rows] + self._region_weight * regions) @ self._texts.T
        return scores[:, keyword] > scores[:, others].max(axis=1, initial=0)
