"""Table 5 at every learning rate: how much of an augmentation's gain is a matter of the rate?

    python benchmarks/fewshot_rates.py --run=joint

`laso fewshot` gives each method its own best rate, chosen on training images. The paper's methods share one.
This scores the evaluation images at each, to show the sensitivity. Choose no rate from it.
"""

import numpy as np
from absl import flags

from laso_tf import cli, progress
from laso_tf.data import episodes
from laso_tf.evaluation.protocols import PROTOCOLS
from laso_tf.experiments.fewshot import augmentations
from laso_tf.experiments.fewshot.task import unseen_task
from laso_tf.runs import results
from laso_tf.runs.run import Run

RUN = flags.DEFINE_string("run", None, "A run that `laso fewshot` has scored.", required=True)
METHODS = flags.DEFINE_list("methods", ["none", "analytic_union", "learned_union"], "The augmentations.")
open_store = cli.declare_store_flags()


def main() -> None:
    run = Run.open(RUN.value)
    parts = run.partition()
    drawn = episodes.load(run.file(results.EPISODES), parts.training.ids)
    task = unseen_task(run, parts, run.extractor(open_store()), drawn)
    lines = [
        f"{'mAP under `authors`, at the rate':32}" + "".join(f"{rate:7g}" for rate in augmentations.RATES)
    ]
    for shots, method in progress.bar([(k, method) for k in drawn for method in METHODS.value], "Methods"):
        by_episode = [
            [task.score(scores)[PROTOCOLS.index("authors")] for scores in by_rate]
            for by_rate in augmentations.scores(task, method, shots, augmentations.RATES)
        ]
        means = 100 * np.mean(by_episode, axis=0)
        lines.append(f"{f'{shots}-shot, {method}':32}" + "".join(f"{mean:7.1f}" for mean in means))
    print(*lines, sep="\n")


if __name__ == "__main__":
    cli.run(main)
