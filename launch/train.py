"""Trains a classifier and the three set operators on a dataset. Repeat the command to resume it.

    laso train --data=coco --output=run --recipe=coco_best

Flags on the command line take precedence over a recipe's.
"""

import dataclasses
import pathlib

from absl import flags

from laso_tf import cli, quiet
from laso_tf.runs.config import RunConfig

_RECIPES = {path.stem: path for path in sorted((pathlib.Path(__file__).parent / "recipes").glob("*.flags"))}

_DATA = flags.DEFINE_string("data", None, "The dataset, from `laso convert`.", required=True)
_OUTPUT = flags.DEFINE_string("output", None, "The run's folder.", required=True)
_RECIPE = flags.DEFINE_enum("recipe", None, list(_RECIPES), "A ready set of flags.")
_open_store = cli.declare_store_flags()

_DEFINE = {
    bool: flags.DEFINE_bool,
    float: flags.DEFINE_float,
    int: flags.DEFINE_integer,
    str: flags.DEFINE_string,
    tuple: flags.DEFINE_list,
}
for _field in dataclasses.fields(RunConfig):
    if _choices := _field.metadata["choices"]:
        flags.DEFINE_enum(_field.name, str(_field.default), _choices, _field.metadata["help"])
    else:
        _default = list(_field.default) if isinstance(_field.default, tuple) else _field.default
        _DEFINE[type(_field.default)](_field.name, _default, _field.metadata["help"])  # type: ignore[operator]


def _apply_recipe(name: str) -> None:
    """Sets the flags that are not set yet. A recipe that names another takes precedence over that one."""
    arguments = flags.FLAGS.read_flags_from_files([f"--flagfile={_RECIPES[name]}"])
    settings = dict(argument.removeprefix("--").split("=", 1) for argument in arguments)
    for flag, value in settings.items():
        if not flags.FLAGS[flag].present:
            flags.FLAGS[flag].parse(value)
    if "recipe" in settings:
        _apply_recipe(settings["recipe"])


def main() -> None:
    if _RECIPE.value:
        _apply_recipe(_RECIPE.value)
    config = RunConfig(
        **{field.name: flags.FLAGS[field.name].value for field in dataclasses.fields(RunConfig)}
    )

    quiet.load_tensorflow()
    from laso_tf.training import trainer

    trainer.train(config, _DATA.value, _OUTPUT.value, _open_store())
    print(f"Trained {_OUTPUT.value}. Next: laso evaluate --run={_OUTPUT.value}")


if __name__ == "__main__":
    cli.run(main)
