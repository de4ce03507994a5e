"""The bodies of TensorFlow Serving's Predict API: tensorflow.org/tfx/serving/api_rest."""

import base64
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from werkzeug.exceptions import BadRequest


def read_inputs(body: Mapping[str, Any], names: Sequence[str]) -> dict[str, list[Any]]:
    """Each input's JSON values, from the row format (`instances`) or the columnar one (`inputs`)."""
    if ("instances" in body) == ("inputs" in body):
        raise BadRequest('The request needs exactly one of the keys "instances" and "inputs".')
    if "instances" in body:
        rows = [_named(instance, names) for instance in _listed(body["instances"])]
        return {name: [row[name] for row in rows] for name in names}
    columns = {name: _listed(values) for name, values in _named(body["inputs"], names).items()}
    if len(set(map(len, columns.values()))) > 1:
        raise BadRequest(f"The inputs {', '.join(names)} must have the same length.")
    return columns


def as_bytes(values: Sequence[Any]) -> list[bytes]:
    try:
        # Serving takes both base64 alphabets, with or without padding.
        return [base64.urlsafe_b64decode(value["b64"] + "==") for value in values]
    except (KeyError, TypeError, ValueError) as error:
        raise BadRequest('Each image must be given as {"b64": "<its bytes in base64>"}.') from error


def as_matrix(values: Sequence[Any], name: str, length: int) -> np.ndarray:
    refusal = BadRequest(f"Each value of {name} must be a list of {length} numbers.")
    if not all(isinstance(row, list) and len(row) == length for row in values):
        raise refusal
    try:
        return np.array(values, np.float32).reshape(len(values), length)
    except (OverflowError, TypeError, ValueError) as error:
        raise refusal from error


def response(rows: Sequence[Mapping[str, Any]], outputs: Sequence[str], columnar: bool) -> dict[str, Any]:
    """A single output goes without its name."""
    columns = {name: [row[name] for row in rows] for name in outputs}
    if len(outputs) == 1:
        return {"outputs" if columnar else "predictions": columns[outputs[0]]}
    return {"outputs": columns} if columnar else {"predictions": rows}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _named(value: Any, names: Sequence[str]) -> dict[str, Any]:
    if isinstance(value, dict) and set(value) == set(names):
        return value
    if len(names) == 1 and not (isinstance(value, dict) and "b64" not in value):
        return {names[0]: value}
    raise BadRequest(f"This signature takes an object with the keys: {', '.join(names)}.")
