"""Methods that users bring to a benchmark: `--methods=FILE.py:FUNCTION`, a function of arrays."""

from collections.abc import Callable, Collection, Sequence

import numpy as np

from laso_tf import user_code
from laso_tf.errors import UserError

UserMethod = Callable[..., np.ndarray]


def resolve(given: Sequence[str], built_in: Collection[str]) -> dict[str, UserMethod | None]:
    """Each method's name in the results, with its function if it is a user's. That runs the user's file."""
    methods: dict[str, UserMethod | None] = {}
    for method in dict.fromkeys(given):
        path, _, name = method.rpartition(":")
        if not path and name not in built_in:
            raise UserError(
                f"There is no method {name!r}. Choose from {', '.join(built_in)}, or give FILE.py:FUNCTION."
            )
        if path and (name in built_in or name in methods):
            raise UserError(f"{path}: another method is called {name} already. Rename the function.")
        methods[name] = user_code.load(path, name, "--methods=FILE.py:FUNCTION") if path else None
    return methods


def checked(function: UserMethod, shape: tuple[int, ...], *arrays: np.ndarray) -> np.ndarray:
    """Calls it on arrays that it cannot change, and refuses a result that could not be scored."""
    views = [array.view() for array in arrays]
    for view in views:
        view.flags.writeable = False
    result = np.asarray(function(*views), float)
    if result.shape != shape or np.isnan(result).any():
        found = "NaN" if result.shape == shape else f"the shape {result.shape}"
        raise UserError(f"Your method gave {found}. It must give numbers in the shape {shape}.")
    return result
