"""Loads a function or a class that a flag names as `FILE.py:NAME`."""

import importlib.util
import os
import sys
from collections.abc import Callable
from typing import Any

from laso_tf.errors import UserError


def load(path: str, name: str, usage: str) -> Callable[..., Any]:
    """Runs the file. `usage` shows how the flag is written, for the error messages."""
    spec = importlib.util.spec_from_file_location(f"laso_user_{name}", path)
    if not (os.path.isfile(path) and spec and spec.loader):
        raise UserError(f"There is no Python file {path}. Write {usage}.")
    module = sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    if not callable(found := getattr(module, name, None)):
        raise UserError(f"{path} defines no function or class {name}. Check the name after the colon.")
    return found
