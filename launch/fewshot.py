"""Learns a run's unseen labels from 1 and 5 examples, with every method on the same episodes.

laso fewshot --run=run
"""

from absl import flags

from laso_tf import cli

_RUN = flags.DEFINE_string("run", None, "The run's folder.", required=True)
_DATA = flags.DEFINE_string("data", None, "The run's dataset, if it has moved.")
_OUTPUT = flags.DEFINE_string("output", None, "The results file; by default the run's fewshot.json.")
_METHODS = flags.DEFINE_list(
    "methods",
    [],
    "The methods to run, or FILE.py:FUNCTION for your own. By default all that do not use SigLIP.",
)
_SHOTS = flags.DEFINE_list("shots", ["1", "5"], "Examples for each label.")
_COUNT = flags.DEFINE_integer("episode_count", 10, "Episodes to draw for each number of shots.", 1, 10_000)
_EPISODES = flags.DEFINE_string(
    "episodes", None, "A file of episodes to use, such as an earlier episodes.json."
)
_SEED = flags.DEFINE_integer("seed", 0, "Seed of the episodes.", 0)
_open_store = cli.declare_store_flags()

flags.register_validator(
    _SHOTS,
    lambda shots: bool(shots) and all(k.isdecimal() and int(k) > 0 for k in shots),
    "give numbers, as in 1,5",
)


def main() -> None:
    from laso_tf.experiments.fewshot import benchmark
    from laso_tf.experiments.report import tables
    from laso_tf.runs.run import Run

    run = Run.open(_RUN.value)
    plan = benchmark.FewShotPlan(
        methods=_METHODS.value,
        shots=[int(shots) for shots in _SHOTS.value],
        count=_COUNT.value,
        seed=_SEED.value,
        episodes=_EPISODES.value,
        data=_DATA.value,
    )
    print(tables.of_fewshot(benchmark.benchmark(run, _open_store(), plan, _OUTPUT.value)))
    print("Saved in {}, with the episodes in {}".format(*benchmark.files_of(run, _OUTPUT.value)))


if __name__ == "__main__":
    cli.run(main)
