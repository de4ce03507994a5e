"""The words by which sources name their splits."""

import functools
import re

_WORDS = {
    **dict.fromkeys(["train", "training", "trainval"], "train"),
    **dict.fromkeys(["val", "valid", "validation", "validate", "minival", "dev", "eval"], "validation"),
    **dict.fromkeys(["test", "testing"], "test"),
}
# As CelebA numbers them.
PARTITIONS = {"0": "train", "1": "validation", "2": "test"}


@functools.lru_cache(maxsize=4096)
def split_named(name: str) -> str | None:
    """The split that the whole of a name stands for: `Valid`, `train2014`, `test_set`, `obj_train_data`."""
    match = re.fullmatch(r"(?:obj_)?([a-z]+?)[-_ ]?(?:\d*|set|data|images)", name.strip().lower())
    return _WORDS.get(match[1]) if match else None


def split_of_folders(path: str) -> str | None:
    """The split of the first folder in a file's relative path that is named after one."""
    return next(filter(None, map(split_named, path.split("/")[:-1])), None)


def split_mentioned(name: str) -> str | None:
    """The one split that a word of a file's name stands for: `instances_val2017.json`."""
    words = re.findall(r"[a-z]+", name.lower().replace("test-dev", "test"))
    splits = {_WORDS[word] for word in words if word in _WORDS}
    return splits.pop() if len(splits) == 1 else None
