"""Writes a run as a SavedModel, in TensorFlow Serving's layout: OUTPUT/1, then OUTPUT/2, and so on.

laso export --run=run --output=saved
"""

from absl import flags

from laso_tf import cli, quiet

_RUN = flags.DEFINE_string("run", None, "The run's folder.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The model's folder.", required=True)


def main() -> None:
    from laso_tf.runs.run import Run

    run = Run.open(_RUN.value)
    quiet.load_tensorflow()
    from laso_tf.serving.export_run import export_run

    print(f"Saved in {export_run(run, _OUTPUT.value)}")


if __name__ == "__main__":
    cli.run(main)
