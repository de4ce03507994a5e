"""Scores a run's operators by mAP and retrieval, on seen and unseen labels, under both protocols.

laso evaluate --run=run
laso evaluate --run=run --data=other --split=test --output=other.json
"""

from absl import flags

from laso_tf import cli

_RUN = flags.DEFINE_string("run", None, "The run's folder.", required=True)
_DATA = flags.DEFINE_string("data", None, "Another dataset to score, or the run's own if it has moved.")
_SPLIT = flags.DEFINE_enum("split", None, ["train", "validation", "test"], "Another split to score.")
_OUTPUT = flags.DEFINE_string(
    "output", None, "The results file. By default the run's evaluate.json, which other images never replace."
)
_PAIRS = flags.DEFINE_integer(
    "pairs", 100_000, "Pairs for `plain` mAP; `authors` takes a quarter.", 100, 2_000_000
)
_QUERIES = flags.DEFINE_integer("queries", 3000, "Queries for each retrieval figure.", 1)
_ALL_FORMS = flags.DEFINE_bool("all_forms", True, "Score every analytic form, not only the best.")
_SEED = flags.DEFINE_integer("seed", 0, "Seed of the pairs.", 0)
_open_store = cli.declare_store_flags()


def main() -> None:
    from laso_tf.evaluation import evaluator
    from laso_tf.evaluation.evaluator import evaluation_images
    from laso_tf.experiments.report import tables
    from laso_tf.runs import results
    from laso_tf.runs.run import Run

    run = Run.open(_RUN.value)
    images = evaluation_images(run, _DATA.value, _SPLIT.value)
    output = _OUTPUT.value or (run.file(results.EVALUATE) if images.is_own else None)
    if output:
        results.check_output(output)
    settings = evaluator.Sampling(_PAIRS.value, _QUERIES.value, _SEED.value, _ALL_FORMS.value)
    content = evaluator.evaluate(run, images, _open_store(), settings)
    if output:
        evaluator.save(run, content, output)
    print(tables.of_evaluation(content))
    print(
        f"Saved in {output}" if output else "These are not the run's own images; --output saves the results."
    )


if __name__ == "__main__":
    cli.run(main)
