"""The flags that configure a run, and the recipes that set them."""

import dataclasses
import pathlib
from typing import Any

from absl import flags

from laso_tf.runs.config import RunConfig

_RECIPES = {path.stem: path for path in sorted((pathlib.Path(__file__).parent / "recipes").glob("*.flags"))}

_RECIPE = flags.DEFINE_enum("recipe", None, list(_RECIPES), "A ready set of flags.")
DEVICES = flags.DEFINE_integer(
    "devices",
    None,
    "GPUs to train on; by default all. With no GPU, logical CPU devices; by default one.",
    1,
    64,
)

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


def run_config(default_recipe: str | None = None) -> RunConfig:
    """Flags on the command line take precedence over the recipe's."""
    if recipe := _RECIPE.value or default_recipe:
        _apply_recipe(recipe)
    values: dict[str, Any] = flags.FLAGS.flag_values_dict()
    return RunConfig(**{field.name: values[field.name] for field in dataclasses.fields(RunConfig)})
