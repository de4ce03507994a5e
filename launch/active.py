"""Simulates a person who answers yes or no, and scores each way of asking on a run's unseen labels.

laso active --run=run --pool=pool_ids.txt --cooccurrence=other_labels.tsv.gz
"""

from absl import flags

from laso_tf import cli
from laso_tf.launch import active_flags

_RUN = flags.DEFINE_string("run", None, "The run's folder.", required=True)
_DATA = flags.DEFINE_string("data", None, "The run's dataset, if it has moved.")
_OUTPUT = flags.DEFINE_string("output", None, "The results file; by default the run's active.json.")
_SEED = flags.DEFINE_integer("seed", 0, "Seed of the random choices.", 0)
_open_store = cli.declare_store_flags()


def main() -> None:
    from laso_tf.experiments.active import benchmark
    from laso_tf.experiments.active.task import ActiveTask
    from laso_tf.experiments.report import active as report
    from laso_tf.runs import results
    from laso_tf.runs.run import Run

    run = Run.open(_RUN.value)
    output = _OUTPUT.value or run.file(results.ACTIVE)
    plan, inputs = active_flags.plan(_SEED.value), active_flags.inputs(_DATA.value)
    content = benchmark.benchmark(ActiveTask(run, _open_store(), inputs), plan, output)
    print("\n".join(filter(None, map(str, report.tables(content)))))
    print(f"Saved in {output}")


if __name__ == "__main__":
    cli.run(main)
