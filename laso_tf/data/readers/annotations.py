"""What every reader is given, and what it gives back."""

import dataclasses
import functools
from collections.abc import Sequence
from typing import Any, Protocol

from laso_tf.data import listing
from laso_tf.data.locator import ImageFolder
from laso_tf.data.options import ReadOptions
from laso_tf.data.readers.document import Document


@dataclasses.dataclass(slots=True)
class Entry:
    """What one place in a source says about one image. Several entries may speak of the same image.

    Attributes:
        names: the image as the source names it, then other names to try.
        origin: the file that says so; None if the name is itself a file of the image folder.
        present: the labels that apply.
        absent: the labels that are stated not to apply.
        withdrawn: the labels that are marked `?`.
        unknown: labels that the place leaves open, though it is a list.
        blank: labels whose cell is empty, where that means no.
        is_list: whether it lists the image's labels, so that `ReadOptions.absent` says what the others are.
            If not, they are unknown.
        id, split: the source's own, if it has them.
        folder: the name of the folder where the format keeps this image, to choose between namesakes.
    """

    names: Sequence[str]
    origin: Document | None
    present: Sequence[str] = ()
    absent: Sequence[str] = ()
    withdrawn: Sequence[str] = ()
    unknown: Sequence[str] = ()
    blank: Sequence[str] = ()
    is_list: bool = True
    id: str | None = None
    split: str | None = None
    folder: str | None = None


@dataclasses.dataclass
class Annotations:
    """A source as read.

    Attributes:
        title: the format, as users know it.
        declared: label names that the source lists, in its order. Others that entries use follow, sorted.
    """

    title: str
    declared: list[str] = dataclasses.field(default_factory=list)
    entries: list[Entry] = dataclasses.field(default_factory=list)


@dataclasses.dataclass
class Source:
    """The surroundings of the files being read.

    Attributes:
        folder: the input if it is a folder, else the folder that holds it.
        images: the folder in which images are looked for.
        notes: what was understood, assumed or left out, to be shown to the user.
    """

    folder: ImageFolder
    images: ImageFolder
    options: ReadOptions
    notes: list[str] = dataclasses.field(default_factory=list)

    @functools.cached_property
    def documents(self) -> list[Document]:
        """Every file under `folder` that may hold annotations."""
        names = filter(listing.is_text, self.folder.files)
        return [Document(self.folder.path, name, self.options.encoding) for name in names]

    def note(self, message: str) -> None:
        if message not in self.notes:
            self.notes.append(message)


class Reader(Protocol):
    """A module that reads one format."""

    SUFFIXES: tuple[str, ...]

    def recognises(self, file: Document, source: Source) -> bool:
        """Whether a file with one of the `SUFFIXES` is in this format."""

    def read(self, files: Sequence[Document], source: Source) -> Annotations:
        """Reads the files as one source, or raises `UserError`."""


def scalar(value: Any) -> str:
    """A JSON name or id as text, the same for `7`, `7.0` and `"7"`. Raises TypeError for anything else."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    if not isinstance(value, str | int | float):
        raise TypeError(f"{'null' if value is None else 'a list or object'} where a name or id belongs")
    return str(value).strip()
