"""Requests and answers of TensorFlow Serving's Predict API (tensorflow.org/tfx/serving/api_rest), and uploads."""

import base64
import codecs
import contextlib
import gzip
import io
import json
import re
import threading
import zlib
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np
from werkzeug import Request, formparser
from werkzeug.exceptions import BadRequest, RequestEntityTooLarge, RequestTimeout, UnsupportedMediaType

from laso_tf.serving.limits import BodyMemory

USAGE = "POST images to /v1/models/NAME:predict or to /, as with: curl -F image=@a.jpg ADDRESS"
_BLOCK = 1 << 20
_SPARE_VALUES = 16  # Keys, brackets and fields that an instance, or a request, has besides its data.
_BASE64_ALPHABETS = str.maketrans("-_", "+/", " \t\r\n")
_WIDE_ESCAPE = re.compile(rb"\\u(?!00)")
_parsing = threading.Lock()  # Parsing may take several times a body's size, and gains nothing from threads.


@contextlib.contextmanager
def received(request: Request, limit: int, memory: BodyMemory) -> Iterator[bytes]:
    """The body, unzipped. It is read only as far as `memory` has room for it, and never kept past `limit` bytes."""
    encoding, length = (request.content_encoding or "identity").lower(), request.content_length
    refusal: Exception | None = None
    if encoding not in ("identity", "gzip"):
        refusal = UnsupportedMediaType("The only Content-Encoding that is read is gzip.")
    elif (length or 0) > limit:
        refusal = RequestEntityTooLarge()
    with memory.growing() as take:
        body = io.BytesIO()
        try:
            source = gzip.GzipFile(fileobj=request.stream) if encoding == "gzip" else request.stream
            while not refusal and (block := source.read(_BLOCK)):
                if body.tell() + len(block) > limit:
                    refusal = RequestEntityTooLarge()
                else:
                    if body.tell() + len(block) > _BLOCK:  # Small requests never wait for large ones.
                        take(len(block))
                    body.write(block)
            while request.stream.read(_BLOCK):  # A client that is still sending would not see the refusal.
                pass
        except TimeoutError as error:
            raise RequestTimeout("The body stopped arriving.") from error
        except (OSError, EOFError, ValueError, zlib.error) as error:
            raise BadRequest(f"The body could not be read ({error}).") from error
        if refusal:
            body.close()
            raise refusal
        yield body.getvalue()


def parse(
    request: Request, body: bytes, instances: int, numbers: int
) -> tuple[Mapping[str, Any], list[bytes] | None]:
    """The request's fields, and its files unless it is JSON. An instance may hold so many `numbers`."""
    is_json = re.match(rb"(\xef\xbb\xbf)?\s*\{", body[:1000])
    if request.mimetype.startswith("image/") or (
        request.mimetype == "application/octet-stream" and not is_json
    ):
        return request.args, [body]
    with _parsing:
        if request.mimetype == "multipart/form-data":
            return _form(body, request.mimetype_params, instances + _SPARE_VALUES)
        # Each value follows one of these marks, and costs Python up to 100 bytes. So they are counted first.
        if sum(map(body.count, b",[{")) > (instances + 1) * (numbers + _SPARE_VALUES):
            raise RequestEntityTooLarge()
        # No valid request has much text besides base64, and one wide character would make all of it take fourfold.
        if len(body) > _BLOCK and (
            not body.removeprefix(codecs.BOM_UTF8).isascii() or _WIDE_ESCAPE.search(body)
        ):
            raise BadRequest(f"The body is not valid JSON of numbers and base64. {USAGE}")
        try:  # Whatever the Content-Type says: Serving's own examples send JSON as a form.
            fields = json.loads(body)
        except (ValueError, RecursionError) as error:
            raise BadRequest(f"The body is not valid JSON ({error}). {USAGE}") from None
    if not isinstance(fields, dict):
        raise BadRequest("The body must be a JSON object.")
    return fields, None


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
    """Takes both base64 alphabets, with or without padding and line breaks, and no other character."""
    try:
        with _parsing:
            texts = (str.translate(value["b64"], _BASE64_ALPHABETS).rstrip("=") for value in values)
            return [base64.b64decode(text + "=" * (-len(text) % 4), validate=True) for text in texts]
    except (KeyError, TypeError, ValueError):
        raise BadRequest('Each image must be given as {"b64": "<its bytes in base64>"}.') from None


def as_matrix(values: Sequence[Any], name: str, length: int) -> np.ndarray:
    largest = float(np.finfo(np.float32).max)
    for row in values:
        is_row = isinstance(row, list) and len(row) == length
        if not (is_row and all(type(value) in (int, float) and abs(value) <= largest for value in row)):
            raise BadRequest(f"Each value of {name} must be a list of {length} numbers, all finite.")
    return np.array(values, np.float32).reshape(len(values), length)


def response(rows: Sequence[Mapping[str, Any]], outputs: Sequence[str], columnar: bool) -> str:
    """The answer as JSON. A single output goes without its name."""
    columns = {name: [row[name] for row in rows] for name in outputs}
    content = columns[outputs[0]] if len(outputs) == 1 else columns if columnar else rows
    try:
        return json.dumps({"outputs" if columnar else "predictions": content}, allow_nan=False)
    except ValueError as error:
        raise BadRequest("The inputs are so large that the result is not finite.") from error


def _form(body: bytes, options: Mapping[str, str], parts: int) -> tuple[Mapping[str, Any], list[bytes]]:
    # Werkzeug refuses a file name that is not UTF-8. Names are not used, so whatever is not ASCII in one goes.
    boundary = re.escape(options.get("boundary", "").encode())
    headers = re.compile(rb"--" + boundary + rb"\r?\n(?:[^\r\n]{1,4000}\r?\n){1,8}")
    body = headers.sub(lambda found: found[0].decode("ascii", "ignore").encode(), body, parts)
    parser = formparser.FormDataParser(lambda **_: io.BytesIO(), _BLOCK, silent=False, max_form_parts=parts)  # type: ignore[arg-type]
    try:
        _, fields, files = parser.parse(io.BytesIO(body), "multipart/form-data", len(body), dict(options))
    except ValueError as error:
        raise BadRequest(f"The form could not be read ({error}). {USAGE}") from None
    return fields, [file.stream.getvalue() for _, file in files.items(multi=True)]  # type: ignore[attr-defined]


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _named(value: Any, names: Sequence[str]) -> dict[str, Any]:
    if isinstance(value, dict) and set(value) == set(names):
        return value
    if len(names) == 1 and not (isinstance(value, dict) and "b64" not in value):
        return {names[0]: value}
    raise BadRequest(f"This signature takes an object with the keys: {', '.join(names)}.")
