"""The keyword lists of an XMP packet, read and written as photo managers do.

A keyword is a path, such as `Animals|Cat`. The hierarchical lists hold whole paths, and `dc:subject` holds their
parts. A manager reads the first list that it finds, and rewrites only those that it knows.
"""

import functools
import re
import unicodedata
from collections.abc import Collection, Iterable

from lxml import etree

from laso_tf.tagging.sidecars import xmp
from laso_tf.tagging.sidecars.xmp import DIGIKAM, HIERARCHY, SUBJECT, Packet

Key = tuple[str, ...]

MAIN_LISTS = (SUBJECT, HIERARCHY, DIGIKAM)
"""Those in which managers record a person's edits. The others are copies, which may be out of date."""

_SEPARATORS = {
    HIERARCHY: "|",
    DIGIKAM: "/",
    "MicrosoftPhoto:LastKeywordXMP": "/",
    "microsoft:LastKeywordXMP": "/",
    "mediapro:CatalogSets": "|",
}
_MAX_DEPTH = 30  # Of the parts of a path that are looked for on their own.
_FLAT_COPY = "lr:weightedFlatSubject"
_ACDSEE = "acdsee:categories"
PROPERTIES = frozenset([SUBJECT, *_SEPARATORS, _FLAT_COPY, _ACDSEE])


def spelling(label: str) -> str:
    """The keyword of a label."""
    return "|".join(_parts(xmp.clean(label)))


@functools.lru_cache(maxsize=10_000)
def key(keyword: str) -> Key:
    """What two spellings of one path share. Managers ignore case, and swap `|`, `/` and `\\` for each other."""
    folded = unicodedata.normalize("NFC", keyword).casefold()
    return tuple(filter(None, map(str.strip, re.split(r"[|/\\]", folded)))) or (folded,)


def pieces(keyword: str) -> list[str]:
    """What is left of a keyword once a manager has cut it at its commas, as darktable does."""
    return [piece.strip() for piece in keyword.split(",") if piece.strip()] if "," in keyword else []


@functools.lru_cache(maxsize=10_000)
def traces(keyword: str) -> frozenset[Key]:
    """All that managers may make of a keyword: its parents and its parts, whole or cut at commas."""
    return frozenset(run for form in (keyword, *pieces(keyword)) for run in _runs(key(form)))


class KeywordLists:
    """Changes go straight to the packet."""

    def __init__(self, packet: Packet) -> None:
        self._packet = packet
        self._read()

    def __contains__(self, name: str) -> bool:
        return name in self._items

    def keys(self) -> set[Key]:
        """Of every item of every list."""
        return set[Key]().union(*self._items.values())

    def parts(self) -> set[Key]:
        """Those, and every part and parent of one."""
        return {run for path in self.keys() for run in _runs(path)}

    def hierarchical_keys(self) -> set[Key]:
        return set[Key]().union(*(items for name, items in self._items.items() if name != SUBJECT))

    def paths(self, names: Collection[str] = PROPERTIES) -> dict[Key, str]:
        """The keywords in these lists. An item of `dc:subject` is one only if it is no part of another."""
        found: dict[Key, str] = {}
        for name, separator in _SEPARATORS.items():
            for item_key, item in self._items.get(name, {}).items() if name in names else ():
                found.setdefault(item_key, item.replace(separator, "|"))
        parts = {run for path in self.hierarchical_keys() if len(path) > 1 for run in _runs(path)}
        for item_key, item in self._items.get(SUBJECT, {}).items():
            if item_key not in parts:
                found.setdefault(item_key, item)
        return found

    def holds(self, name: str, keyword: str) -> bool:
        """Whether one list has what a manager that knows this keyword would put there."""
        return bool(self.matches(name, keyword))

    def matches(self, name: str, keyword: str) -> set[Key]:
        """The items of one list that stand for a keyword, whole or cut at commas."""
        return set[Key]().union(*(self._whole_matches(name, form) for form in (keyword, *pieces(keyword))))

    def in_use(self, keyword: str) -> frozenset[Key]:
        """Those of a keyword's traces that the lists may hold because of it, as they are now."""
        return traces(keyword) if self._is_cut(keyword) else frozenset(_runs(key(keyword)))

    def loose_parts(self, keyword: str) -> set[Key]:
        """The parts of a path, if each is a keyword too. darktable makes them so when it imports Adobe's sidecar."""
        for form in (keyword, *pieces(keyword)):
            parts = set(map(key, _parts(form)))
            if len(parts) > 1 and parts <= self.hierarchical_keys():
                return parts
        return set()

    def lacking(self, keyword: str) -> list[str]:
        """The lists that exist and do not hold it."""
        return [name for name in self._items if not self.holds(name, keyword)]

    def add(self, keyword: str, names: Iterable[str] | None = None, unexported: Collection[str] = ()) -> None:
        """To these lists, or to all that exist. The `unexported` parents stay out of `dc:subject`."""
        for name in self._items if names is None else names:
            if name == SUBJECT:
                self.add_parts(keyword, unexported)
            elif not self._whole_matches(name, keyword):
                self._append(name, [keyword.replace("|", _SEPARATORS[name])])

    def add_parts(self, keyword: str, unexported: Collection[str] = ()) -> None:
        *parents, leaf = _parts(keyword)
        hidden = set(map(key, unexported))
        parts = {key(part): part for part in parents if key(part) not in hidden} | {key(leaf): leaf}
        self._append(SUBJECT, [part for each, part in parts.items() if each not in self._items[SUBJECT]])

    def make_main_lists(self, keywords: Collection[str]) -> None:
        """Before a keyword is added: a list that held it alone would hide the others from some manager."""
        for name in dict.fromkeys([SUBJECT, HIERARCHY, *self._items]):
            if not self._items.get(name):
                self.complete(name, keywords)

    def complete(self, name: str, keywords: Iterable[str]) -> None:
        """Makes a list if need be, and gives it those of the keywords that it lacks."""
        lacking = [keyword for keyword in keywords if not self._whole_matches(name, keyword)]
        if name == SUBJECT:
            texts = [_parts(keyword)[-1] for keyword in lacking]
        else:
            texts = [keyword.replace("|", _SEPARATORS[name]) for keyword in lacking]
        self._packet.add(name, dict.fromkeys(texts))
        self._read()

    def remove(self, keyword: str, spared: Collection[Key] = ()) -> bool:
        """Takes a keyword from every list, with the parts that no other needs. Gives whether any was there.

        `spared` are pieces and parts that stay all the same.
        """
        before = self._items
        forms = {key(keyword), *self.loose_parts(keyword).difference(spared)}
        if self._is_cut(keyword):
            forms.update(key(piece) for piece in pieces(keyword) if key(piece) not in spared)
        for name in _SEPARATORS:
            self._discard(name, forms)
        self._remove_categories(forms)
        self._read()
        needed = {run for path in self.hierarchical_keys() for run in _runs(path)}
        parts = {run for form in forms for run in _runs(form)}
        for name in (SUBJECT, _FLAT_COPY):
            self._discard(name, parts.difference(needed, spared))
        self._read()
        return self._items != before

    def _read(self) -> None:
        names = self._packet.names()
        self._items = {
            name: {key(item): item for item in self._packet.get(name)}
            for name in (SUBJECT, *_SEPARATORS)
            if name in names
        }

    def _whole_matches(self, name: str, keyword: str) -> set[Key]:
        path = key(keyword)
        # Some managers write only the last part into the subjects.
        forms = {path[start:] for start in range(len(path))} if name == SUBJECT else {path}
        return self._items.get(name, {}).keys() & forms

    def _is_cut(self, keyword: str) -> bool:
        names = [name for name in self._items if name in MAIN_LISTS]
        return "," in keyword and not all(self._whole_matches(name, keyword) for name in names)

    def _append(self, name: str, texts: list[str]) -> None:
        if texts:
            self._packet.add(name, texts)
            self._items[name].update((key(text), text) for text in texts)

    def _discard(self, name: str, keys: Collection[Key]) -> None:
        for item in self._packet.get(name):
            if key(item) in keys:
                self._packet.remove(name, item)

    def _remove_categories(self, keys: Collection[Key]) -> None:
        """digiKam writes ACDSee's tree too, as XML in a text, and reads it back once the lists are empty."""
        try:
            tree = etree.fromstring(
                "".join(self._packet.get(_ACDSEE)), etree.XMLParser(resolve_entities=False)
            )
        except (etree.XMLSyntaxError, ValueError):
            return
        for category in list(tree.iter("Category")):
            lineage = [category, *category.iterancestors("Category")]
            if key("|".join(each.text or "" for each in reversed(lineage))) in keys:
                category.set("Assigned", "0")
                for each in lineage:
                    if not len(each) and each.get("Assigned") == "0":
                        each.getparent().remove(each)
                self._packet.set(_ACDSEE, [etree.tostring(tree, encoding="unicode")] if len(tree) else [])


def merge(packet: Packet, other: Packet) -> None:
    """Gives `packet` the properties that it lacks, and the keywords of both in each of its lists."""
    incoming = KeywordLists(other).paths()
    packet.fill(other)
    lists = KeywordLists(packet)
    keywords = list((incoming | lists.paths()).values())
    for name in (SUBJECT, *_SEPARATORS):
        if name in lists:
            lists.complete(name, keywords)


def _parts(keyword: str) -> list[str]:
    return [part.strip() for part in keyword.split("|") if part.strip()] or [keyword]


def _runs(path: Key) -> list[Key]:
    """Every unbroken stretch of a path, itself included."""
    path = path[-_MAX_DEPTH:]
    return [path[start:end] for start in range(len(path)) for end in range(start + 1, len(path) + 1)]
