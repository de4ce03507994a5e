"""The keywords that a person has given the photos of a library. It reads no pixels."""

import collections
import dataclasses
from collections.abc import Sequence

from laso_tf import progress
from laso_tf.data import sources
from laso_tf.data.refs import ImageRef
from laso_tf.errors import UserError
from laso_tf.tagger.proper_names import Reason
from laso_tf.tagging.sidecars import edits, files, keywords, xmp
from laso_tf.tagging.sidecars.keywords import Key
from laso_tf.tagging.sidecars.library import Library
from laso_tf.tagging.sidecars.photo import Photo

# The fields in which managers keep what they also write as keywords. The first two are of face regions.
_NAME_FIELDS = {
    "{http://www.metadataworkinggroup.com/schemas/regions/}Name": Reason.PERSON,
    "{http://ns.microsoft.com/photo/1.2/t/Region#}PersonDisplayName": Reason.PERSON,
    "{http://iptc.org/std/Iptc4xmpExt/2008-02-29/}PersonInImage": Reason.PERSON,
    "photoshop:City": Reason.PLACE,
    "photoshop:State": Reason.PLACE,
    "photoshop:Country": Reason.PLACE,
}
_NAMED_SHARE = 0.25  # Of a keyword's photos. A few faces called Rose leave `rose` a flower.


@dataclasses.dataclass
class Usage:
    """How one keyword is used.

    Attributes:
        rows: the photos that have it, by their place in the library.
        in_fields: on how many of those it is the name of a face or of the place.
        in_hierarchy: whether some photo has it in a hierarchical list.
        flat_levels: those of its levels that some photo's `dc:subject` has beside its leaf, which is among them.
    """

    rows: list[int] = dataclasses.field(default_factory=list)
    spellings: collections.Counter[str] = dataclasses.field(default_factory=collections.Counter)
    in_fields: collections.Counter[Reason] = dataclasses.field(default_factory=collections.Counter)
    in_hierarchy: bool = False
    flat_levels: set[str] = dataclasses.field(default_factory=set)

    @property
    def name(self) -> str:
        return self.spellings.most_common(1)[0][0]

    @property
    def reason(self) -> Reason | None:
        """Why the photos' other fields show that it cannot be learned."""
        least = _NAMED_SHARE * len(self.rows)
        return next((reason for reason, count in self.in_fields.most_common(1) if count >= least), None)

    @property
    def unexported(self) -> tuple[str, ...]:
        """The parents that the library leaves out of its flat keywords."""
        parents = self.name.split("|")[:-1] if self.flat_levels else []
        return tuple(level for level in parents if level.casefold() not in self.flat_levels)


def take(images: Sequence[ImageRef]) -> dict[Key, Usage]:
    """Of sidecars and of the photos themselves, as managers show them, and without what any tagger wrote."""
    library = Library({})
    usages = collections.defaultdict[Key, Usage](Usage)
    for row, image in enumerate(progress.bar(images, "Reading keywords", unit="image")):
        try:
            with files.naming(image.path):
                if sources.may_be_photo(image):  # A clip's keyword may be true of few of its frames.
                    _add(usages, row, library.read(image))
        except UserError as error:
            progress.note(str(error))
    return dict(usages)


def _add(usages: dict[Key, Usage], row: int, photo: Photo) -> None:
    shown = {
        key: text for each in photo.sidecars for key, text in each.lists.paths(keywords.MAIN_LISTS).items()
    }
    if not shown:
        return
    in_hierarchy = set[Key]().union(*(sidecar.lists.hierarchical_keys() for sidecar in photo.sidecars))
    flat = {text.casefold() for sidecar in photo.sidecars for text in sidecar.packet.get(xmp.SUBJECT)}
    named = {
        keywords.key(text): _NAME_FIELDS[field]
        for sidecar in photo.sidecars
        for field in _NAME_FIELDS
        for text in sidecar.packet.nested(field)
    }
    for key, text in shown.items():
        edit = edits.read(photo, "", text)
        if not (edit and edit.answer) or edit.doubt:
            continue
        usage, name = usages[key], keywords.spelling(text)
        usage.rows.append(row)
        usage.spellings[name] += 1
        usage.in_hierarchy |= key in in_hierarchy
        if reason := named.get(key[-1:]):
            usage.in_fields[reason] += 1
        levels = name.casefold().split("|")
        if levels[-1] in flat:
            usage.flat_levels.update(flat.intersection(levels))
