"""What the overview says of a label: how much it tags, its best and its least sure tags, and what is amiss."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from laso_tf.labelling.answered import AnsweredRows
from laso_tf.labelling.pool import Pool
from laso_tf.labelling.sparse_scores import Column, dense_blocks
from laso_tf.learning import decisions
from laso_tf.tagger import checks
from laso_tf.tagger.prediction import FittedLabel, Predictor

PICTURES = 4  # Of each kind.
UNSURE_BELOW = 0.6  # The mean score of a label's tags.
_TIGHTENED_SHARE = 0.25

Pictures = Sequence[tuple[int, float]]
"""Rows, each with its score."""


@dataclasses.dataclass(frozen=True)
class Summary:
    """One label on the pool's first `done` rows.

    Attributes:
        files: how many of those rows' files it tags.
        mean_score: of its tags, or 1 if there are none. A person's yes counts as 1.
        best: its best tags or, if it has none, the images that come nearest.
        least_sure: the lowest of its tags first, spread over those that `tighter` would take away.
        tighter: the threshold that takes away the lowest quarter of its tags, if a threshold can.
        tightened_files: how many files that is.
        is_blank: whether neither it nor any label below it has learned anything.
        best_ms: by row, the time of a clip's best frame. It is filled as the pictures are asked for.
    """

    fitted: FittedLabel
    done: int
    is_blank: bool = False
    files: int = 0
    mean_score: float = 1.0
    best: Pictures = ()
    least_sure: Pictures = ()
    tighter: float | None = None
    tightened_files: int = 0
    best_ms: dict[int, int | None] = dataclasses.field(default_factory=dict)

    @property
    def guarantee(self) -> float | None:
        """The precision that a check has shown, while that holds."""
        check = checks.holding(self.fitted)
        return check.target if check else None

    @property
    def concern(self) -> str:
        """Why it needs attention unless it is accepted, or ""."""
        if self.guarantee:
            return ""
        if self.is_blank:
            return "knows nothing yet"
        if checks.state(self.fitted) == "outdated":
            return "check out of date"
        return "unsure tags" if self.mean_score < UNSURE_BELOW else ""


def summarise(
    pool: Pool, predictor: Predictor, columns: Sequence[Column], answered: AnsweredRows, ids: Sequence[str]
) -> list[Summary]:
    """Of the labels with these `ids`. `columns` and `answered` are for all of the predictor's labels."""
    model = predictor.model
    done = min(column.done for column in columns)
    is_candidate = np.zeros(len(pool), bool)
    for rows in answered.rows, *(column.rows for column in columns):
        is_candidate[rows] = True
    answer_numbers = np.full(len(pool), -1)
    answer_numbers[answered.rows] = np.arange(len(answered.rows))

    wanted = [predictor.ids.index(id_) for id_ in ids]
    parts: dict[int, list[_Scored]] = {column: [] for column in wanted}
    for rows, own_scores in dense_blocks(columns, np.flatnonzero(is_candidate[:done])):
        scores = model.raised_to_descendants(own_scores)
        tagged = model.decide(scores)
        is_confirmed = np.zeros_like(tagged)
        if (has_answers := answer_numbers[rows] >= 0).any():
            answers = answered.matrix[answer_numbers[rows[has_answers]]]
            tagged[has_answers] = model.decide(scores[has_answers], answers)
            is_confirmed[has_answers] = model.with_implied_answers(answers) > 0
        for column in wanted:
            is_certain = is_confirmed[:, column] | tagged[:, model.descendants.get(column, [])].any(axis=1)
            is_near = ~has_answers & (scores[:, column] > 0)
            kept = (tagged[:, column] | is_near) & (pool.copies[rows] > 0)
            arrays = rows, scores[:, column], tagged[:, column], is_confirmed[:, column], is_certain
            parts[column].append(_Scored(*(array[kept] for array in arrays)))

    summaries = []
    for column in wanted:
        family = (predictor.fitted[each] for each in (column, *model.descendants.get(column, ())))
        empty = Summary(predictor.fitted[column], done, all(each.fit.classifier.is_empty for each in family))
        summaries.append(_filled(empty, _Scored.joined(parts[column]), pool) if parts[column] else empty)
    return summaries


@dataclasses.dataclass(frozen=True)
class _Scored:
    """Some rows under one label. A tag `is_confirmed` by a yes, and `is_certain` if no threshold takes it away."""

    rows: np.ndarray
    scores: np.ndarray
    is_tagged: np.ndarray
    is_confirmed: np.ndarray
    is_certain: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence["_Scored"]) -> "_Scored":
        return cls(*map(np.concatenate, zip(*(vars(part).values() for part in parts), strict=True)))

    def ranked(self, chosen: np.ndarray) -> np.ndarray:
        """The positions where `chosen` is true, the lowest score first."""
        positions = np.flatnonzero(chosen)
        return positions[np.argsort(self.scores[positions], kind="stable")]

    def pictures(self, positions: np.ndarray) -> Pictures:
        return list(zip(self.rows[positions].tolist(), self.scores[positions].tolist(), strict=True))


def _filled(summary: Summary, scored: _Scored, pool: Pool) -> Summary:
    tagged = scored.ranked(scored.is_tagged)
    if not len(tagged):
        return dataclasses.replace(summary, best=scored.pictures(np.argsort(-scored.scores)[:PICTURES]))

    quarter = max(round(_TIGHTENED_SHARE * len(tagged)), 1)
    removable = scored.ranked(scored.is_tagged & ~scored.is_certain)
    tighter, removed = None, removable[:0]
    if len(removable) and (highest := scored.scores[removable[:quarter][-1]]) < 1:
        tighter = round(float(highest) + 10**-decisions.DECIMALS, decisions.DECIMALS)
        removed = removable[scored.scores[removable] <= highest]
    lowest = removed if len(removed) else scored.ranked(scored.is_tagged & ~scored.is_confirmed)[:quarter]
    spread = lowest[np.linspace(0, len(lowest) - 1, min(PICTURES, len(lowest))).round().astype(int)]
    best = tagged[::-1][:PICTURES]
    return dataclasses.replace(
        summary,
        files=int(pool.copies[scored.rows[tagged]].sum()),
        mean_score=float(np.where(scored.is_confirmed, 1, scored.scores)[tagged].mean()),
        best=scored.pictures(best[~np.isin(best, lowest)]),
        least_sure=scored.pictures(spread),
        tighter=tighter,
        tightened_files=int(pool.copies[scored.rows[removed]].sum()),
    )
