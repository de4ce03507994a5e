"""Writes one self-contained HTML page for one or more runs: tables, curves, per-label AP and retrievals.

    laso report --run=run --run=other --output=report.html

Runs that differ only in their seed are averaged.
"""

from absl import flags

from laso_tf import cli

_RUN = flags.DEFINE_multi_string(
    "run", None, "A run's folder. Repeat it, or list several with commas.", required=True
)
_OUTPUT = flags.DEFINE_string("output", None, "The page; by default report.html in the first run.")


def main() -> None:
    from laso_tf import storage
    from laso_tf.experiments.report import conclusion, experiment, page
    from laso_tf.runs.run import Run

    paths = [
        path for given in _RUN.value for path in ([given] if storage.exists(given) else given.split(","))
    ]
    runs = [Run.open(path) for path in dict.fromkeys(map(storage.absolute, paths))]
    output = _OUTPUT.value or runs[0].file("report.html")
    page.write(runs, output)
    print(*conclusion.warnings(experiment.group(runs)), f"Saved in {output}", sep="\n")


if __name__ == "__main__":
    cli.run(main)
