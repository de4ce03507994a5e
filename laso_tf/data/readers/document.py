"""An annotation file, parsed on demand and within stated limits."""

import contextlib
import functools
import io
import json
import os
import posixpath
from collections.abc import Iterator
from typing import Any
from xml.etree.ElementTree import Element

import yaml
from defusedxml import DefusedXmlException, ElementTree

from laso_tf.data import listing
from laso_tf.errors import UserError

MAX_JSON_BYTES = 1_500_000_000
MAX_TEXT_BYTES = 500_000_000
MAX_YAML_BYTES = 2_000_000
MAX_XML_DEPTH = 100

_HEAD_CHARACTERS = 256_000
# Shapes are most of a detection file and say nothing about labels: full COCO fits in memory without them.
_SHAPES = ("segmentation", "bbox", "keypoints", "area")


class Document:
    """A file. `name` is its path relative to the input's folder, with `/`."""

    def __init__(self, folder: str, name: str, encoding: str | None = None) -> None:
        self.name = name
        self.path = os.path.normpath(os.path.join(folder, name))
        self.folder, self.basename = posixpath.split(name)
        self.stem = posixpath.splitext(self.basename)[0]
        self.suffix = listing.suffix(name)
        self._encoding = encoding

    def error(self, cause_and_cure: str, line: int | None = None) -> UserError:
        return UserError(f"{self.path}{f', line {line}' if line else ''}: {cause_and_cure}")

    def head(self) -> str:
        """The first whole lines, to tell the format by. Reading the rest reports any wrong encoding."""
        with open(self.path, encoding=self._encoding or "utf-8", errors="replace") as file:
            try:
                text = file.read(_HEAD_CHARACTERS).lstrip("\ufeff")
            except UnicodeError as error:
                raise self._wrong_encoding() from error
        return text[: text.rfind("\n") + 1] or text if len(text) >= _HEAD_CHARACTERS - 1 else text

    def text(self, limit: int = MAX_TEXT_BYTES) -> str:
        with self._within(limit), open(self.path, encoding=self._encoding or "utf-8-sig") as file:
            text = file.read()
        if "\0" in text:
            raise self._wrong_encoding()
        return text.removeprefix("\ufeff")

    def filled_text(self, limit: int = MAX_TEXT_BYTES) -> str:
        if not (text := self.text(limit)) or text.isspace():
            raise self.error("the file is empty. Save or export it again.")
        return text

    @functools.cached_property
    def json(self) -> Any:
        return self.parse_json(self.filled_text(MAX_JSON_BYTES))

    def objects(self) -> Iterator[tuple[str, Any]]:
        """The items of a JSON list, or the lines of JSON Lines, each after its place."""
        if self.suffix == ".json" or self.head().lstrip().startswith("["):
            items = self.json if isinstance(self.json, list) else [self.json]
            yield from ((f"item {number}", item) for number, item in enumerate(items, 1))
            return
        for number, line in enumerate(self.filled_text().split("\n"), 1):
            if line.strip():
                yield f"line {number}", self.parse_json(line, number)

    def parse_json(self, text: str, line: int | None = None) -> Any:
        try:
            with self._within(MAX_JSON_BYTES):
                return json.loads(text, object_hook=_without_shapes)
        except ValueError as error:
            raise self.error(f"not valid JSON ({error}). Mend it, or export it again.", line) from error

    @functools.cached_property
    def yaml(self) -> Any:
        """Every scalar stays text, so that labels such as `no` and `007` are unchanged."""
        try:
            with self._within(MAX_YAML_BYTES):
                return yaml.load(self.text(MAX_YAML_BYTES), yaml.BaseLoader)
        except yaml.YAMLError as error:
            raise self.error(f"not valid YAML ({' '.join(str(error).split())}). Mend it.") from error

    def xml(self) -> Element:
        """The root element, with namespaces dropped from the tags."""
        *_, root = self._xml_elements()
        return root

    @functools.cached_property
    def xml_root_tag(self) -> str:
        return next(self._xml_elements()).tag

    def _xml_elements(self) -> Iterator[Element]:
        """Yields the root when it opens, and again when the file has been read."""
        depth = 0
        try:
            with self._within(MAX_TEXT_BYTES), open(self.path, "rb") as file:
                content = io.StringIO(self.text()) if self._encoding else file
                for event, element in ElementTree.iterparse(content, ("start", "end")):
                    depth += 1 if event == "start" else -1
                    if depth > MAX_XML_DEPTH:
                        raise RecursionError
                    element.tag = element.tag.rpartition("}")[2]
                    if (event, depth) in (("start", 1), ("end", 0)):
                        yield element
        except DefusedXmlException as error:
            raise self.error("declares XML entities, which are not allowed. Write them out.") from error
        except (ElementTree.ParseError, ValueError, LookupError) as error:
            cure = "Mend it or, if it is not in the encoding that it declares, name that with --encoding."
            raise self.error(f"not valid XML ({error}). {cure}") from error

    @contextlib.contextmanager
    def _within(self, limit: int) -> Iterator[None]:
        if os.path.getsize(self.path) > limit:
            raise self.error(f"larger than the limit of {limit // 10**6:,} MB. Divide it into several files.")
        try:
            yield
        except UnicodeError as error:
            raise self._wrong_encoding() from error
        except RecursionError as error:
            raise self.error("nested too deeply to be annotations. Check the file.") from error
        except MemoryError as error:
            raise self.error("too large for the free memory. Divide it into several files.") from error

    def _wrong_encoding(self) -> UserError:
        return self.error(
            f"not {self._encoding or 'UTF-8'} text. Save it as UTF-8, or name its encoding, "
            "such as --encoding=cp1252 or --encoding=utf-16."
        )


def _without_shapes(content: dict[str, Any]) -> dict[str, Any]:
    content.pop("imageData", None)  # labelme's copy of the whole image.
    if "image_id" in content:
        return {key: value for key, value in content.items() if key not in _SHAPES}
    return content
