"""People's answers for labels that are decided together, by the pool's rows."""

import dataclasses
from collections.abc import Sequence

import numpy as np

from laso_tf.labelling.pool import Pool
from laso_tf.tagger.labels import Answer
from laso_tf.tagger.prediction import Predictor
from laso_tf.tagger.record import Record


@dataclasses.dataclass(frozen=True)
class AnsweredRows:
    """The rows with a yes, a no or a skip for any of some labels, the one that was answered last at the end.

    Attributes:
        matrix: the (rows, labels) `answers` of `Model.decide`.
        skipped: like `matrix`, but bool.
    """

    rows: np.ndarray
    matrix: np.ndarray
    skipped: np.ndarray

    @classmethod
    def read(cls, record: Record, pool: Pool, ids: Sequence[str]) -> "AnsweredRows":
        entries = [
            (each.action, row, column, each.answer == Answer.YES, each.answer == Answer.SKIP)
            for column, id_ in enumerate(ids)
            for digest, each in record.annotations(id_, implied=False).items()
            if (row := pool.row(digest)) is not None
        ]
        actions, rows, columns, is_yes, is_skip = np.array(entries, int).reshape(-1, 5).T
        rows, positions = np.unique(rows, return_inverse=True)
        matrix = np.full((len(rows), len(ids)), -1, np.int8)
        matrix[positions, columns] = np.where(is_skip, -1, is_yes)
        skipped = np.zeros(matrix.shape, bool)
        skipped[positions, columns] = is_skip
        latest = np.zeros(len(rows), int)
        np.maximum.at(latest, positions, actions)
        order = np.argsort(latest, kind="stable")
        return cls(rows[order], matrix[order], skipped[order])

    @classmethod
    def empty(cls, labels: int) -> "AnsweredRows":
        return cls(np.zeros(0, int), np.zeros((0, labels), np.int8), np.zeros((0, labels), bool))

    def choices(self) -> np.ndarray:
        """(rows,), if the K labels are a group: the column of the yes, K for all noes, K + 1 for a skip, or −1."""
        count = self.matrix.shape[1]
        is_yes = self.matrix > 0
        cases = [is_yes.any(axis=1), (self.matrix == 0).all(axis=1), self.skipped.any(axis=1)]
        return np.select(cases, [is_yes.argmax(axis=1), count, count + 1], -1)

    def of_columns(self, columns: Sequence[int]) -> "AnsweredRows":
        return AnsweredRows(self.rows, self.matrix[:, columns], self.skipped[:, columns])

    def settled(self, predictor: Predictor, label: str) -> list[int]:
        """The rows where the answers decide this label, through its group and its kin too."""
        implied = predictor.model.with_implied_answers(self.matrix)
        return list(self.rows[implied[:, predictor.ids.index(label)] >= 0].tolist())
