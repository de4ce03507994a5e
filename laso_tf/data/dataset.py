"""A dataset: TFRecord shards, and a `dataset.json` that names the labels and counts the records."""

import contextlib
import dataclasses
import hashlib
import itertools
import json
import os
import re
import shutil
import uuid
from collections.abc import Iterable, Iterator, Mapping, Sequence

import numpy as np

from laso_tf import progress, storage
from laso_tf.data import records
from laso_tf.data.labels import ABSENT, PRESENT, UNKNOWN
from laso_tf.data.records import Record
from laso_tf.data.refs import ImageRef, digest_of
from laso_tf.data.split import SPLITS, Split
from laso_tf.errors import UserError

MANIFEST = "dataset.json"
PAGE = "describe.html"  # Where `laso describe` writes by default.
FORMAT_VERSION = 1

_CURE = "Restore it from a copy, or run `laso convert` again."


SHARD_RECORDS = 1000
SHARD_BYTES = 128 << 20

_SHARD = re.compile(rf"({'|'.join(SPLITS)})-\d{{5}}-of-\d{{5}}\.tfrecord")
_STAGING = re.compile(r"\.converting-[0-9a-f]{8}")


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
        found_records = (
            found
            for path, count in zip(paths, self.shards[name], strict=True)
            for found in self._scan(path, count)
        )
        ids, images, labels = [], [], []
        for source_id, image, row in progress.bar(
            found_records, f"Reading {name}", self.counts[name], unit="image"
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
                for offset, payload in records.read(file):
                    stored, digest = records.parse(payload)
                    row = np.full(len(self.labels), ABSENT, np.int8)
                    row[stored.unknown] = UNKNOWN
                    row[stored.present] = PRESENT
                    start = offset + payload.index(stored.encoded)
                    image = ImageRef(stored.filename, path, start, len(stored.encoded), digest)
                    yield stored.source_id, image, row
                    count += 1
        except (records.DamagedRecord, ValueError) as error:
            raise UserError(f"The shard {path} is damaged: {error}. {_CURE}") from error
        except IndexError as error:
            raise UserError(f"The shard {path} has labels that {MANIFEST} lacks. {_CURE}") from error
        if count != expected:
            raise UserError(f"The shard {path} is damaged: it holds {count} records of {expected}. {_CURE}")


def write_dataset(
    path: str, labels: Sequence[str], splits: Mapping[str, Iterable[Record]], overwrite: bool = False
) -> Dataset:
    """Writes the records to a new or empty folder. A split with no records is left out.

    With `overwrite`, a dataset already there is replaced once the new one is whole.
    """
    if not set(splits) <= set(SPLITS):
        raise ValueError(f"Splits must be among {SPLITS}, not {list(splits)}.")
    check_output(path, overwrite)
    with _staging(path) as staging:
        fingerprint = hashlib.sha256(json.dumps(list(labels)).encode())
        shards = {}
        for split in filter(splits.__contains__, SPLITS):
            if counts := _write_shards(staging, split, _payloads(split, splits[split], labels, fingerprint)):
                shards[split] = counts
        if not shards:
            raise UserError(f"There are no images to write to {path}. Check the input.")
        manifest = {
            "format": "laso dataset",
            "format_version": FORMAT_VERSION,
            "fingerprint": fingerprint.hexdigest()[:32],
            "counts": {split: sum(counts) for split, counts in shards.items()},
            "labels": list(labels),
            "shards": shards,
        }
        storage.write_json(os.path.join(staging, MANIFEST), manifest)
        check_output(path, overwrite)
        _publish(staging, path)
    return Dataset.open(path)


def check_output(path: str, overwrite: bool = False) -> None:
    """Refuses an output that holds anything which writing would harm."""
    if not storage.exists(path):
        return
    if is_dataset(path):
        if not overwrite:
            raise UserError(f"{path} already holds a dataset. Choose another --output, or add --overwrite.")
        return
    if not storage.is_remote(path) and not os.path.isdir(path):
        raise UserError(f"{path} is a file. Choose a new or empty folder as --output.")
    names = storage.list_folder(path)
    was_killed = any(map(_STAGING.fullmatch, names))
    for name in names:
        if not name.startswith(".") and not (was_killed and _SHARD.fullmatch(name)):
            raise UserError(f"{path} holds other files ({name}). Choose a new or empty folder as --output.")


def _payloads(
    split: str, given: Iterable[Record], labels: Sequence[str], fingerprint: "hashlib._Hash"
) -> Iterator[bytes]:
    ids = set()
    for record in given:
        if record.source_id in ids:
            raise ValueError(f"The id {record.source_id!r} is used twice in {split}.")
        ids.add(record.source_id)
        digest = digest_of(record.encoded)
        present, unknown = sorted(map(int, record.present)), sorted(map(int, record.unknown))
        fingerprint.update(json.dumps([split, record.source_id, digest, present, unknown]).encode())
        yield records.serialize(record, digest, labels)


def _write_shards(folder: str, split: str, payloads: Iterator[bytes]) -> list[int]:
    """Returns the number of records in each shard."""
    counts: list[int] = []
    for first in payloads:
        count = size = 0
        with _new_file(os.path.join(folder, f"{split}.{len(counts)}")) as file:
            for payload in itertools.chain([first], payloads):
                records.write(file, payload)
                count, size = count + 1, size + len(payload)
                if count >= SHARD_RECORDS or size >= SHARD_BYTES:
                    break
        counts.append(count)
    for index in range(len(counts)):
        final = shard_name(split, index, len(counts))
        _move(os.path.join(folder, f"{split}.{index}"), os.path.join(folder, final))
    return counts


@contextlib.contextmanager
def _staging(path: str) -> Iterator[str]:
    """A folder in `path` that is gone afterwards, as is `path` if it was made only for a failed attempt."""
    is_new = not storage.exists(path)
    staging = os.path.join(path, f".converting-{uuid.uuid4().hex[:8]}")
    (storage.gfile().makedirs if storage.is_remote(path) else os.makedirs)(staging)
    try:
        yield staging
    finally:
        _remove_folder(staging)
        if is_new and storage.exists(path) and not storage.list_folder(path):
            _remove_folder(path)
    for name in filter(
        _STAGING.fullmatch, storage.list_folder(path)
    ):  # Left by conversions that were killed.
        _remove_folder(os.path.join(path, name))


def _publish(staging: str, path: str) -> None:
    """Moves any old dataset out and the new one in; an error or an interruption moves everything back."""
    old = [name for name in storage.list_folder(path) if name in (MANIFEST, PAGE) or _SHARD.fullmatch(name)]
    # The manifest is the first to leave and the last to arrive, so no mixture ever looks whole.
    old.sort(key=lambda name: name != MANIFEST)
    new = sorted(storage.list_folder(staging), key=lambda name: name == MANIFEST)
    moves = [(os.path.join(path, name), os.path.join(staging, f"old.{name}")) for name in old]
    moves += [(os.path.join(staging, name), os.path.join(path, name)) for name in new]
    try:
        for source, target in moves:
            _move(source, target)
    except BaseException:
        for source, target in reversed(moves):
            if storage.exists(target) and not storage.exists(source):
                _move(target, source)
        raise


def _new_file(path: str) -> contextlib.AbstractContextManager:
    return storage.open_file(path, "wb") if storage.is_remote(path) else storage.replacing(path)


def _move(source: str, target: str) -> None:
    (storage.gfile().rename if storage.is_remote(source) else os.rename)(source, target)


def _remove_folder(path: str) -> None:
    if storage.exists(path):
        (storage.gfile().rmtree if storage.is_remote(path) else shutil.rmtree)(path)
