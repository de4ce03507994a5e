"""Trains a classifier and the three set operators on a dataset. Repeat the command to resume it.

    laso train --data=coco --output=run --recipe=coco_best

Flags on the command line take precedence over a recipe's.
"""

from absl import flags

from laso_tf import backend, cli
from laso_tf.launch import run_flags

_DATA = flags.DEFINE_string("data", None, "The dataset, from `laso convert`.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The run's folder.", required=True)
_open_store = cli.declare_store_flags()


def main() -> None:
    config = run_flags.run_config()
    backend.load_tensorflow()
    from laso_tf.cluster import Cluster
    from laso_tf.training import trainer

    cluster = Cluster.detect(run_flags.DEVICES.value)
    trainer.train(config, _DATA.value, _OUTPUT.value, _open_store(), cluster)
    print(f"Trained {_OUTPUT.value}. Next: laso evaluate --run={_OUTPUT.value}")


if __name__ == "__main__":
    cli.run(main)
