"""Simulates a person who answers yes or no, and scores each way of asking on a run's unseen labels.

laso active --run=run --pool=pool_ids.txt --cooccurrence=other_labels.tsv.gz
"""

from absl import flags

from laso_tf import cli

_RUN = flags.DEFINE_string("run", None, "The run's folder.", required=True)
_DATA = flags.DEFINE_string("data", None, "The run's dataset, if it has moved.")
_OUTPUT = flags.DEFINE_string("output", None, "The results file; by default the run's active.json.")
_POOL = flags.DEFINE_string(
    "pool", None, "Ids of the training images to ask about, one to a line. By default half, up to 4,000."
)
_COOCCURRENCE = flags.DEFINE_string(
    "cooccurrence",
    None,
    "Lines of another image's id and its labels. By default the images outside the pool.",
)
_RELATED = flags.DEFINE_string(
    "related", None, "Lines of an unseen label and the seen labels related to it, for the attribute prior."
)
_EXAMPLES = flags.DEFINE_string(
    "examples", None, "A folder of 12 images for each unseen label. By default images outside the pool."
)
_EXTERNAL_RUN = flags.DEFINE_string(
    "external_run", None, "Another run, whose classifiers give external priors."
)
_KNOWN = flags.DEFINE_bool(
    "known_classifiers",
    True,
    "Use ImageNet and the labels' names. That downloads ResNet-50, a sentence encoder and SigLIP.",
)
_METHODS = flags.DEFINE_list(
    "methods", [], "The methods to run, or FILE.py:FUNCTION for your own. By default all."
)
_QUERIES = flags.DEFINE_list(
    "queries", "0,10,25,50,100,150,200,250,300", "The counts of answers to score at."
)
_BATCH = flags.DEFINE_integer("batch", 1, "Answers in each round.", 1, 100)
_SEED = flags.DEFINE_integer("seed", 0, "Seed of the random choices.", 0)
_open_store = cli.declare_store_flags()

flags.register_validator(
    _QUERIES, lambda counts: bool(counts) and all(map(str.isdecimal, counts)), "give numbers, as in 0,50,100"
)


def main() -> None:
    from laso_tf import blas
    from laso_tf.experiments.active import benchmark
    from laso_tf.experiments.active.task import ActiveInputs, ActiveTask
    from laso_tf.experiments.report import active as report
    from laso_tf.runs import results
    from laso_tf.runs.run import Run

    blas.one_thread()
    run = Run.open(_RUN.value)
    output = _OUTPUT.value or run.file(results.ACTIVE)
    plan = benchmark.ActivePlan(
        _METHODS.value or benchmark.NAMES, list(map(int, _QUERIES.value)), _BATCH.value, _SEED.value
    )
    inputs = ActiveInputs(
        data=_DATA.value,
        pool=_POOL.value,
        cooccurrence=_COOCCURRENCE.value,
        related=_RELATED.value,
        examples=_EXAMPLES.value,
        external_run=_EXTERNAL_RUN.value,
        downloads=_KNOWN.value,
    )
    content = benchmark.benchmark(ActiveTask(run, _open_store(), inputs), plan, output)
    print("\n".join(filter(None, map(str, report.tables(content)))))
    print(f"Saved in {output}")


if __name__ == "__main__":
    cli.run(main)
