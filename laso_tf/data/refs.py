"""Where one image's bytes are: a file of its own, a byte range of a dataset's shard, or memory."""

import dataclasses
import hashlib

from laso_tf import storage

CLIP = "-clip"
"""Ends a video's digest. That of one of its frames goes on with `-` and the frame's time in milliseconds."""


def digest_of(content: bytes) -> str:
    """The digest of exactly these bytes. An image is known by `identity.picture_digest` instead."""
    return hashlib.sha256(content).hexdigest()[:32]


def file_key(digest: str) -> str:
    """For a frame's digest, its clip's. Any other stays as it is."""
    return "".join(digest.partition(CLIP)[:2])


@dataclasses.dataclass(frozen=True, slots=True)
class ImageRef:
    """An encoded image that can be read on demand. Its digest may show it to be a clip, or a frame of one.

    Attributes:
        name: what users know it as: its path, or its file name in a dataset.
        path: the file that holds its bytes.
        offset, length: its place in that file; with no length it is the whole file.
        digest: its `identity.picture_digest`, where that is known without reading it.
        content: the bytes themselves, for an image in memory. Its `path` is empty.
        file_digest: `digest_of` its bytes, for an image in a dataset.
    """

    name: str
    path: str
    offset: int = 0
    length: int | None = None
    digest: str | None = None
    content: bytes | None = dataclasses.field(default=None, repr=False)
    file_digest: str | None = None

    def known_as(self, digest: str) -> "ImageRef":
        """With that digest. `dataclasses.replace` would take thrice as long, for each image of a collection."""
        return ImageRef(
            self.name, self.path, self.offset, self.length, digest, self.content, self.file_digest
        )

    @property
    def is_clip(self) -> bool:
        """Whether it is a video, or a frame of one. Only a frame that was just decoded has `content`."""
        return CLIP in (self.digest or "")

    @property
    def milliseconds(self) -> int | None:
        """A frame's time in its clip."""
        time = (self.digest or "").partition(f"{CLIP}-")[2]
        return int(time) if time else None

    def frame_at(self, milliseconds: int) -> "ImageRef":
        return self.known_as(f"{file_key(str(self.digest))}-{milliseconds}")

    def read(self) -> bytes:
        """The stored bytes. For what may be a clip, use `images.read`."""
        if self.content is not None:
            return self.content
        with storage.open_file(self.path) as file:
            file.seek(self.offset)
            return file.read(-1 if self.length is None else self.length)
