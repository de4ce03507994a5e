"""A dataset: TFRecord shards, and a `dataset.json` that names the labels and counts the records."""

import dataclasses
import os
from collections.abc import Iterator, Mapping

import numpy as np

from laso_tf import progress, storage
from laso_tf.data import record, tfrecord
from laso_tf.data.labels import ABSENT, PRESENT, UNKNOWN
from laso_tf.data.refs import ImageRef
from laso_tf.data.split import Split
from laso_tf.errors import UserError

MANIFEST = "dataset.json"
PAGE = "describe.html"  # Where `laso describe` writes by default.
FORMAT_VERSION = 1
SPLITS = ("train", "validation", "test")

_CURE = "Restore it from a copy, or run `laso convert` again."


def shard_name(split: str, index: int, total: int) -> str:
    return f"{split}-{index:05d}-of-{total:05d}.tfrecord"


def is_dataset(path: str) -> bool:
    """Whether `path` is a dataset. Other tools write a `dataset.json` too, so ours says what it is."""
    manifest = os.path.join(path, MANIFEST)
    if not storage.exists(manifest):
        return False
    with storage.open_file(manifest) as file:
        return b'"laso dataset"' in file.read(1024)


@dataclasses.dataclass(frozen=True)
class Dataset:
    """An opened dataset.

    Attributes:
        path: its folder.
        labels: the label names, in index order.
        counts: the number of images in each split.
        fingerprint: a hash of the labels and of every record's id, image and labels.
        shards: for each split, the number of records in each shard.
    """

    path: str
    labels: tuple[str, ...]
    counts: dict[str, int]
    fingerprint: str
    shards: Mapping[str, list[int]]

    @classmethod
    def open(cls, path: str) -> "Dataset":
        if not is_dataset(path):
            cause = f"it has no {MANIFEST} written by laso" if storage.exists(path) else "it does not exist"
            raise UserError(f"{path} is not a dataset: {cause}. Make one with `laso convert`.")
        manifest = os.path.join(path, MANIFEST)
        content = storage.read_versioned(manifest, FORMAT_VERSION)
        try:
            shards = {split: [int(count) for count in counts] for split, counts in content["shards"].items()}
            counts = {split: sum(counts) for split, counts in shards.items()}
            return cls(
                storage.absolute(path), tuple(content["labels"]), counts, content["fingerprint"], shards
            )
        except (KeyError, TypeError, ValueError, AttributeError) as error:
            raise UserError(f"{manifest} is damaged ({error!r}). {_CURE}") from error

    def shard_paths(self, split: str) -> list[str]:
        if split not in self.shards:
            raise UserError(f"{self.path} has no {split} split. It has: {', '.join(self.shards)}.")
        total = len(self.shards[split])
        return [os.path.join(self.path, shard_name(split, index, total)) for index in range(total)]

    def split(self, name: str) -> Split:
        """Reads a split's shards through, checking every checksum and count."""
        paths = self.shard_paths(name)
        records = (
            found
            for path, count in zip(paths, self.shards[name], strict=True)
            for found in self._scan(path, count)
        )
        ids, images, labels = [], [], []
        for source_id, image, row in progress.bar(
            records, f"Reading {name}", self.counts[name], unit="image"
        ):
            ids.append(source_id)
            images.append(image)
            labels.append(row)
        return Split(ids, images, np.array(labels, np.int8).reshape(len(ids), len(self.labels)))

    def _scan(self, path: str, expected: int) -> Iterator[tuple[str, ImageRef, np.ndarray]]:
        if not storage.exists(path):
            raise UserError(f"The shard {path} is missing. {_CURE}")
        count = 0
        try:
            with storage.open_file(path) as file:
                for offset, payload in tfrecord.read(file):
                    stored, digest = record.parse(payload)
                    row = np.full(len(self.labels), ABSENT, np.int8)
                    row[stored.unknown] = UNKNOWN
                    row[stored.present] = PRESENT
                    start = offset + payload.index(stored.encoded)
                    image = ImageRef(stored.filename, path, start, len(stored.encoded), digest)
                    yield stored.source_id, image, row
                    count += 1
        except (tfrecord.DamagedRecord, ValueError) as error:
            raise UserError(f"The shard {path} is damaged: {error}. {_CURE}") from error
        except IndexError as error:
            raise UserError(f"The shard {path} has labels that {MANIFEST} lacks. {_CURE}") from error
        if count != expected:
            raise UserError(f"The shard {path} is damaged: it holds {count} records of {expected}. {_CURE}")
