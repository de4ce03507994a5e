"""What the self-contained web pages share: templates that escape their values, and embedded pictures."""

import base64
from collections.abc import Callable
from typing import Any

import jinja2

from laso_tf.data import images
from laso_tf.data.refs import ImageRef


def template(package: str, name: str, **filters: Callable[..., Any]) -> jinja2.Template:
    """A file in the `templates` folder of a package of laso_tf."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(f"laso_tf.{package}"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(filters)
    return environment.get_template(name)


def data_url(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def thumbnail_url(image: ImageRef, side: int) -> str:
    return data_url(images.thumbnail(images.read(image), side), "image/jpeg")
