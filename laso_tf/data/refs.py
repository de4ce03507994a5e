"""Where one image's bytes are: a file of its own, or a byte range of a dataset's shard."""

import dataclasses
import hashlib

from laso_tf import storage


def digest_of(content: bytes) -> str:
    """The identity of an image's content."""
    return hashlib.sha256(content).hexdigest()[:32]


@dataclasses.dataclass(frozen=True, slots=True)
class ImageRef:
    """An encoded image that can be read on demand.

    Attributes:
        name: what users know it as: its path, or its file name in a dataset.
        path: the file that holds its bytes.
        offset, length: its place in that file; with no length it is the whole file.
        digest: `digest_of` its bytes, where that is known without reading them.
    """

    name: str
    path: str
    offset: int = 0
    length: int | None = None
    digest: str | None = None

    def read(self) -> bytes:
        with storage.open_file(self.path) as file:
            file.seek(self.offset)
            return file.read(-1 if self.length is None else self.length)
