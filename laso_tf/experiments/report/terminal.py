"""The report's tables and conclusion as text."""

from collections.abc import Sequence

from laso_tf.experiments.report import conclusion, paper_tables, poster
from laso_tf.experiments.report.experiment import group
from laso_tf.runs import results
from laso_tf.runs.run import Run


def summary(runs: Sequence[Run]) -> str:
    experiments = group(runs)
    tables = paper_tables.all_tables(experiments)
    for experiment in experiments:
        tables += [
            table for content in experiment.files(results.ACTIVE)[:1] for table in poster.tables(content)
        ]
    said = conclusion.sentences(experiments, conclusion.between_runs(experiments))
    return "\n".join([*map(str, tables), *said, *conclusion.warnings(experiments)])
