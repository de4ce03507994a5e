"""The ways to name images in the Python API."""

import os
from collections.abc import Iterable

from laso_tf.data import sources
from laso_tf.data.refs import ImageRef

Path = str | os.PathLike[str]
Images = Path | Iterable[Path]
"""A folder, a dataset or an image file, or several of them."""


def list_images(images: Images) -> list[ImageRef]:
    paths = [images] if isinstance(images, str | os.PathLike) else images
    return [image for path in paths for image in sources.list_images(os.fspath(path))]
