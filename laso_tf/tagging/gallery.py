"""One self-contained web page of images in sections, for `tag` and `search`."""

import dataclasses
import io
from collections.abc import Sequence

import numpy as np
from PIL import Image

from laso_tf import pages
from laso_tf.data import images
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError
from laso_tf.tagging import outputs

_SIGNATURE = rb'(?s)<!doctype html>.{,80}<meta name="generator" content="laso gallery">'
_SIDE = 256
_SHADE = 160


@dataclasses.dataclass(frozen=True)
class Tile:
    """`heat` is a square grid from 0 to 1 over the whole image; its cold cells are shaded."""

    image: ImageRef
    caption: str
    heat: np.ndarray | None = None


@dataclasses.dataclass(frozen=True)
class Section:
    """`rows` are tiles under a heading each."""

    title: str
    note: str
    rows: dict[str, list[Tile]]


def check_output(path: str) -> None:
    if not path.lower().endswith((".html", ".htm")):
        raise UserError(f"{path} is not a name for a web page. Give --gallery a name that ends in .html.")
    outputs.check(path, [_SIGNATURE])


def write(path: str, title: str, sections: Sequence[Section], cache_folder: str) -> None:
    template = pages.template("tagging", "gallery.html", thumbnail=_thumbnail, shade=_shade)
    has_heat = any(tile.heat is not None for s in sections for row in s.rows.values() for tile in row)
    page = template.generate(title=title, sections=sections, has_heat=has_heat)
    with outputs.writing(path, cache_folder) as file:
        file.writelines(page)


def _thumbnail(image: ImageRef) -> str:
    try:
        return pages.thumbnail_url(image, _SIDE)
    except (images.BadImage, OSError):  # It went after it was scored; its name still shows.
        return "data:,"


def _shade(heat: np.ndarray) -> str:
    pixels = np.zeros((*heat.shape, 2), np.uint8)
    pixels[..., 1] = _SHADE * (1 - heat)
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return pages.data_url(buffer.getvalue(), "image/png")
