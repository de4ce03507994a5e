"""Runs a paper's experiments, and reports them beside its figures. Repeat the command to resume it.

    laso reproduce --data=coco --output=tables             # LaSO's Tables 1 to 5
    laso reproduce --data=celeba --output=faces            # LaSO's Tables 3 and 6, and the loss ablation
    laso reproduce --paper=mcle --data=coco --output=mcle  # MCLE's priors, schedules and baselines

It takes the flags of `laso train` and, for MCLE, those of `laso active`. The --recipe is by default coco_mlp,
celeba_mlp or coco_mcle. Any other dataset gets COCO's settings, with the --unseen labels that you name.
"""

import dataclasses
import os

from absl import flags

from laso_tf import backend, cli
from laso_tf.errors import UserError
from laso_tf.launch import active_flags, run_flags
from laso_tf.runs.config import RunConfig

_DATA = flags.DEFINE_string("data", None, "The dataset, from `laso convert`.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The folder for the runs and report.html.", required=True)
_PAPER = flags.DEFINE_enum("paper", "laso", ["laso", "mcle"], "Whose experiments to run.")
_SEEDS = flags.DEFINE_integer("seeds", 3, "LaSO: runs of each variant.", 1)
_PAIRS = flags.DEFINE_integer(
    "pairs", 100_000, "LaSO: pairs for `plain` mAP; `authors` takes a quarter.", 100, 2_000_000
)
_METHODS = flags.DEFINE_list(
    "fewshot_methods", [], "LaSO: the methods of Table 5; by default all of the paper's."
)
_open_store = cli.declare_store_flags()


def main() -> None:
    _refuse_the_other_papers_flags()
    config = _run_config()
    if _PAPER.value == "mcle" and not config.unseen:
        raise UserError(f"MCLE learns new labels. Name some of {_DATA.value}'s with --unseen=LABEL,LABEL.")
    backend.load_tensorflow()
    from laso_tf.cluster import Cluster
    from laso_tf.experiments import reproduce
    from laso_tf.experiments.report import terminal

    cluster = Cluster.detect(run_flags.DEVICES.value)
    data, output, store = _DATA.value, _OUTPUT.value, _open_store()
    if _PAPER.value == "mcle":
        plan, inputs = active_flags.plan(config.seed), active_flags.inputs(data)
        runs = [reproduce.reproduce_mcle(config, data, output, plan, inputs, store, cluster)]
    else:
        seeds, pairs = _SEEDS.value, _PAIRS.value
        runs = reproduce.reproduce(config, data, output, seeds, pairs, store, _METHODS.value, cluster)
    print(terminal.summary(runs))
    print(f"Report: {os.path.join(output, reproduce.REPORT)}")


def _refuse_the_other_papers_flags() -> None:
    of_laso = [flag.name for flag in (_SEEDS, _PAIRS, _METHODS) if flag.present]
    other, given = ("laso", of_laso) if _PAPER.value == "mcle" else ("mcle", active_flags.given())
    if given:
        raise UserError(f"--{given[0]} is for --paper={other}. Give that, or leave --{given[0]} out.")


def _run_config() -> RunConfig:
    from laso_tf.data.dataset import Dataset
    from laso_tf.experiments.report import published

    dataset = published.dataset_of(Dataset.open(_DATA.value).labels)
    names_unseen = dataset == "coco" or flags.FLAGS["unseen"].present or flags.FLAGS["recipe"].present
    of_laso = "celeba_mlp" if dataset == "celeba" else "coco_mlp"
    config = run_flags.run_config(default_recipe="coco_mcle" if _PAPER.value == "mcle" else of_laso)
    return config if names_unseen else dataclasses.replace(config, unseen=())


if __name__ == "__main__":
    cli.run(main)
