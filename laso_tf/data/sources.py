"""Images and labelled examples for commands that read them where they lie, with no conversion."""

import dataclasses
import os
from collections.abc import Iterable

import numpy as np
from PIL import Image

from laso_tf import progress
from laso_tf.data import checking, images, listing
from laso_tf.data.catalogue import read_catalogue
from laso_tf.data.dataset import Dataset, is_dataset
from laso_tf.data.labels import ABSENT, UNKNOWN
from laso_tf.data.options import ReadOptions
from laso_tf.data.refs import ImageRef, digest_of
from laso_tf.data.split import Split
from laso_tf.errors import UserError

Path = str | os.PathLike[str]
OneOrMore = Path | bytes | Image.Image | np.ndarray | ImageRef
Images = OneOrMore | Iterable[OneOrMore]
"""A folder, a dataset, an image file, a file's bytes, a PIL image, an array of pixels, or several of them."""


def list_images(given: Images) -> list[ImageRef]:
    """The images given, in order: those of a dataset, of a folder at any depth, of a file, or in memory.

    An array is one image, (height, width) or (height, width, channels), or a batch of them with four axes.
    Images in memory are named by their place in the result: `<image 0>`. Videos and the like in a folder are
    listed too, so that decoding fails on them and they get reported.
    """
    found: list[ImageRef] = []
    is_batch = isinstance(given, np.ndarray) and (given.ndim == 4 or given.dtype.kind in "OU")
    is_one = isinstance(given, str | bytes | np.ndarray) or not isinstance(given, Iterable)
    for one in [given] if is_one and not is_batch else given:  # type: ignore[union-attr]
        if isinstance(one, str | os.PathLike):
            found += _list_path(os.fspath(one))
        elif isinstance(one, ImageRef):
            found.append(one)
        else:
            for image in one if isinstance(one, np.ndarray) and one.ndim == 4 else [one]:
                content = images.from_memory(image)
                found.append(
                    ImageRef(f"<image {len(found)}>", "", digest=digest_of(content), content=content)
                )
    return found


def _list_path(path: str) -> list[ImageRef]:
    if is_dataset(path):
        dataset = Dataset.open(path)
        return [image for split in dataset.counts for image in dataset.split(split).images]
    if os.path.isfile(path) and not listing.is_text(path):
        return [ImageRef(path, os.path.abspath(path))]
    names = [os.path.join(path, file) for file in listing.list_files(path) if not listing.is_text(file)]
    if not names:
        raise UserError(f"{path} holds no images. Give a folder of images, or a dataset.")
    return [ImageRef(os.path.normpath(name), os.path.abspath(name)) for name in names]


def read_examples(path: str, options: ReadOptions) -> tuple[tuple[str, ...], Split]:
    """The label names and the images, of all splits, of a dataset or of anything that `convert` reads.

    Every image is checked as `convert` checks it, and what was understood is said on standard error. Where
    there are several splits, each id begins with its split.
    """
    labels, splits = _read_dataset(path, options) if is_dataset(path) else _read_source(path, options)
    ids = [f"{name}/{id_}" if len(splits) > 1 else id_ for name, split in splits.items() for id_ in split.ids]
    refs = [image for split in splits.values() for image in split.images]
    return labels, Split(ids, refs, np.concatenate([split.labels for split in splits.values()]))


def _read_dataset(path: str, options: ReadOptions) -> tuple[tuple[str, ...], dict[str, Split]]:
    dataset = Dataset.open(path)
    splits = {name: dataset.split(name) for name in dataset.counts}
    if options.absent == "unknown":
        for split in splits.values():
            split.labels[split.labels == ABSENT] = UNKNOWN
    return dataset.labels, splits


def _read_source(path: str, options: ReadOptions) -> tuple[tuple[str, ...], dict[str, Split]]:
    catalogue = read_catalogue(path, options)
    progress.note("\n  ".join(catalogue.summary))
    faults = list(catalogue.missing)
    splits = {}
    for name, items in catalogue.splits.items():
        if good := list(checking.check_images(items, _checked_digest, faults, f"Checking {name}")):
            refs = [dataclasses.replace(item.image, digest=digest) for item, digest in good]
            splits[name] = Split([item.id for item, _ in good], refs, np.stack([i.labels for i, _ in good]))
    if faults and not (options.skip_bad_images and splits):
        raise checking.refusal(faults)
    if faults:
        progress.note(f"Skipped {len(faults):,} image(s):{checking.listed(faults)}")
    return catalogue.labels, splits


def _checked_digest(content: bytes) -> str:
    images.decode(content, at_least=1)
    return digest_of(content)
