"""Images and labelled examples for commands that read them where they lie, with no conversion."""

import codecs
import dataclasses
import io
import os
import re
import sys
from collections.abc import Iterable, Iterator
from typing import IO

import numpy as np
from PIL import Image

from laso_tf import paths, progress, storage
from laso_tf.data import checking, images, listing
from laso_tf.data.catalogue import read_catalogue
from laso_tf.data.dataset import Dataset, is_dataset
from laso_tf.data.identity import picture_digest
from laso_tf.data.labels import ABSENT, PRESENT, UNKNOWN
from laso_tf.data.options import ReadOptions
from laso_tf.data.refs import ImageRef
from laso_tf.data.split import Split
from laso_tf.errors import UserError

Path = str | os.PathLike[str]
OneOrMore = Path | bytes | IO[bytes] | Image.Image | np.ndarray | ImageRef
Images = OneOrMore | Iterable[OneOrMore]
"""A folder, a dataset, an image file, a file's bytes, a PIL image, an array of pixels, or several of them."""


def list_images(given: Images) -> list[ImageRef]:
    """The images given, in order: of a dataset, a folder at any depth, a file, a list of files, or in memory.

    An array is one image, (height, width) or (height, width, channels), or a batch of them with four axes.
    Images in memory are named by their place in the result: `<image 0>`. A folder's videos and other files are
    listed too, and so is a missing image among several. What cannot be used is reported where it is read.
    """
    found: list[ImageRef] = []
    for one in _each(given):
        if isinstance(one, str | os.PathLike):
            path = paths.expanded(one)
            if path.startswith(("http://", "https://")):
                raise UserError(f"{path} is a web address. Download it, and give the file or its bytes.")
            is_missing = one is not given and listing.has_image_suffix(path) and not os.path.exists(path)
            found += [_file(path)] if is_missing else _list_path(path)
        elif isinstance(one, ImageRef):
            found.append(one)
        else:
            content = images.from_memory(one)
            found.append(
                ImageRef(f"<image {len(found)}>", "", digest=picture_digest(content), content=content)
            )
    return found


def list_photos(given: Images) -> list[ImageRef]:
    """As `convert` does, it passes over the videos and the like in a folder."""
    listed = list_images(given)
    photos = list(filter(may_be_photo, listed))
    return photos or listed


def may_be_photo(image: ImageRef) -> bool:
    """Judged by its name or its digest. A clip's frame is a photo, and a whole clip is not."""
    if image.is_clip:
        return image.milliseconds is not None
    return bool(image.digest) or listing.has_image_suffix(image.name) or not listing.suffix(image.name)


def is_only_images(path: str) -> bool:
    """Whether it is an image, or a flat folder of them with nothing that could give them labels."""
    files = listing.list_files(path) if os.path.isdir(path) else [os.path.basename(path)]
    others = [file for file in files if "/" in file or (listing.is_text(file) and not file.endswith(".xmp"))]
    return not others and any(map(listing.has_image_suffix, files))


def _each(given: object) -> Iterator[object]:
    if hasattr(given, "__array__"):  # Also tensors, and a table's column of paths.
        array = np.asarray(given)
        if array.ndim == 4 or array.dtype.kind in "OU":
            yield from (
                one for item in (array if array.ndim == 4 else array.ravel().tolist()) for one in _each(item)
            )
        else:
            yield array
    elif isinstance(given, Iterable) and not isinstance(
        given, str | bytes | bytearray | memoryview | io.IOBase
    ):
        yield from (one for item in given for one in _each(item))
    else:
        yield given


def is_file_list(path: str) -> bool:
    """Whether it is a text file of paths, or `-` for standard input."""
    return path == "-" or (listing.suffix(path) in (".txt", ".lst") and os.path.isfile(path))


def _file(path: str) -> ImageRef:
    return ImageRef(path, os.path.abspath(path))


def _read_file_list(path: str) -> list[ImageRef]:
    """A path to a line, from the current folder, as `find` writes them. Its folders and text files are passed over."""
    content = sys.stdin.buffer.read() if path == "-" else storage.read_bytes(path)
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise UserError(f"{path} is in UTF-16. Save it as UTF-8.")
    lines = re.split(r"\0|\r\n?|\n", content.decode("utf-8-sig", errors="surrogateescape"))
    # Editors leave spaces around a line, and Windows' "Copy as path" puts it in quotes.
    names = [line if os.path.lexists(line) else line.strip().strip('"') for line in lines]
    files = [_file(file) for file in names if file and not (listing.is_text(file) or os.path.isdir(file))]
    if not any(os.path.exists(image.path) for image in files):
        raise UserError(f"{path} names no file that exists. Give a path to a line, from the current folder.")
    return files


def _list_path(path: str) -> list[ImageRef]:
    if is_file_list(path):
        return _read_file_list(path)
    if is_dataset(path):
        dataset = Dataset.open(path)
        return [image for split in dataset.counts for image in dataset.split(split).images]
    if os.path.isfile(path) and not listing.is_text(path):
        return [_file(path)]
    if not (found := list_folder(path)):
        raise UserError(f"{path} holds no images. Give a folder of images, or a dataset.")
    return found


def list_folder(path: str) -> list[ImageRef]:
    """Every file at any depth that may be an image or a video. There may be none."""
    files = [file.replace("/", os.sep) for file in listing.list_files(path) if not listing.is_text(file)]
    shown, whole = (os.path.join(form(path), "") for form in (os.path.normpath, os.path.abspath))
    shown = "" if shown == os.curdir + os.sep else shown
    return [ImageRef(shown + file, whole + file) for file in files]


@dataclasses.dataclass(frozen=True)
class Statements:
    """What a source says of each of its images.

    Attributes:
        images: with their digests. One that the source puts in two splits comes twice.
        ids, splits: each image's id within its split, and that split.
        values: (images, labels) int8, in the values of `laso_tf.data.labels`.
        outright: (images, labels) bool: the source gave this very cell as yes, no or `?`. Any other no is only
            implied, by a list, a folder or an empty cell. A dataset does not record which, so its noes are too.
        listed: (images,) bool: the source lists this image's labels, so one that it never mentions is implied
            absent. That is not so for a skipped task, or an image outside the label folders.
    """

    labels: list[str]
    images: list[ImageRef]
    ids: list[str]
    splits: list[str]
    values: np.ndarray
    outright: np.ndarray
    listed: np.ndarray


def read_statements(path: str, options: ReadOptions) -> Statements:
    """Reads all splits of a dataset, or of anything that `convert` reads.

    Every image is checked as `convert` checks it, and what was understood is said on standard error.
    """
    return _read_dataset(path, options) if is_dataset(path) else _read_source(path, options)


def read_examples(path: str, options: ReadOptions) -> tuple[tuple[str, ...], Split]:
    """`read_statements` as label names and one split. If there were several, each id begins with its own."""
    read = read_statements(path, options)
    ids = read.ids
    if len(set(read.splits)) > 1:
        ids = [f"{split}/{id_}" for split, id_ in zip(read.splits, ids, strict=True)]
    return tuple(read.labels), Split(ids, read.images, read.values)


def _read_dataset(path: str, options: ReadOptions) -> Statements:
    dataset = Dataset.open(path)
    splits = {name: dataset.split(name) for name in dataset.counts}
    values = np.concatenate([split.labels for split in splits.values()])
    if options.absent == "unknown":
        values[values == ABSENT] = UNKNOWN
    return Statements(
        list(dataset.labels),
        [image for split in splits.values() for image in split.images],
        [id_ for split in splits.values() for id_ in split.ids],
        [name for name, split in splits.items() for _ in split.ids],
        values,
        outright=values == PRESENT,
        listed=np.zeros(len(values), bool),
    )


def _read_source(path: str, options: ReadOptions) -> Statements:
    catalogue = read_catalogue(path, options, may_list_none=True)
    progress.note("\n  ".join(catalogue.summary))
    faults = list(catalogue.missing)
    good = [
        (name, item, digest)
        for name, items in catalogue.splits.items()
        for item, digest in checking.check_images(items, _checked_digest, faults, f"Checking {name}")
    ]
    if faults and not (options.skip_bad_images and good):
        raise checking.refusal(faults)
    if faults:
        progress.note(f"Skipped {len(faults):,} image(s):{checking.listed(faults)}")
    return Statements(
        list(catalogue.labels),
        [dataclasses.replace(item.image, digest=digest) for _, item, digest in good],
        [item.id for _, item, _ in good],
        [name for name, _, _ in good],
        np.stack([item.labels for _, item, _ in good]),
        np.stack([item.outright for _, item, _ in good]),
        np.array([item.is_listed for _, item, _ in good]),
    )


def _checked_digest(content: bytes) -> str:
    images.decode(content, at_least=1)
    return picture_digest(content)
