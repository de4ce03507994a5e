"""A run's one checkpoint, replaced whole: every variable, both optimizers, the schedule and the step."""

import dataclasses
import json

import numpy as np

from laso_tf import storage
from laso_tf.errors import UserError
from laso_tf.training.model import LasoModel

CHECKPOINT = "checkpoints/latest.npz"
FORMAT_VERSION = 1


@dataclasses.dataclass
class Position:
    """What a run has to remember besides its variables.

    Attributes:
        step: steps done, which is also the position in the data.
        sums: each loss, summed over the current epoch's steps.
        plateaus: for each optimizer, its `best` epoch loss, the epochs it has `waited`, and its rate's `cuts`.
        history: what each finished epoch logged.
    """

    step: int = 0
    sums: dict[str, float] = dataclasses.field(default_factory=dict)
    plateaus: dict[str, dict[str, float]] = dataclasses.field(default_factory=dict)
    history: list[dict[str, float]] = dataclasses.field(default_factory=list)


class NotFinite(UserError):
    def __init__(self, what: str, step: int) -> None:
        super().__init__(
            f"Training stopped at step {step}: {what} not finite. The last good checkpoint is kept. "
            "Train again into a new --output, with lower learning rates or --precision=float32."
        )


def save(path: str, model: LasoModel, position: Position) -> None:
    arrays = {str(number): variable.numpy() for number, variable in enumerate(_variables(model))}
    if not all(np.isfinite(array).all() for array in arrays.values()):
        raise NotFinite("some weights are", position.step)
    state = json.dumps({"format_version": FORMAT_VERSION, **dataclasses.asdict(position)})
    storage.write_arrays(path, {"position": np.array(state), **arrays})


def restore(path: str, model: LasoModel) -> Position:
    """Loads the checkpoint into a compiled model. With no checkpoint, the position is the start."""
    if not storage.exists(path):
        return Position()
    arrays, variables = storage.read_arrays(path), _variables(model)
    state = json.loads(arrays.pop("position").item())
    shapes = [array.shape for array in arrays.values()]
    if state.pop("format_version") > FORMAT_VERSION or shapes != [tuple(v.shape) for v in variables]:
        raise UserError(f"{path} was written by another version of laso. Resume with that, or train again.")
    for variable, array in zip(variables, arrays.values(), strict=True):
        variable.assign(array)
    return Position(**state)


def _variables(model: LasoModel) -> list:
    """A model's `variables` include the state of dropout's random numbers, which `weights` leave out."""
    return [variable for owner in (model, *model.optimizers.values()) for variable in owner.variables]
