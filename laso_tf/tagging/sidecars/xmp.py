"""An XMP packet that is edited in place, so that all that is not edited stays as its writer left it."""

import copy
import hashlib
import re
from collections.abc import Iterable, Iterator

from lxml import etree

NAMESPACES = {
    "rdf": "http://www.w3.org/1999/02/22-rdf-syntax-ns#",
    "dc": "http://purl.org/dc/elements/1.1/",
    "xmp": "http://ns.adobe.com/xap/1.0/",
    "lr": "http://ns.adobe.com/lightroom/1.0/",
    "photoshop": "http://ns.adobe.com/photoshop/1.0/",
    "exif": "http://ns.adobe.com/exif/1.0/",
    "tiff": "http://ns.adobe.com/tiff/1.0/",
    "crs": "http://ns.adobe.com/camera-raw-settings/1.0/",
    "xmpNote": "http://ns.adobe.com/xmp/note/",
    "Iptc4xmpCore": "http://iptc.org/std/Iptc4xmpCore/1.0/xmlns/",
    "digiKam": "http://www.digikam.org/ns/1.0/",
    "darktable": "http://darktable.sf.net/",
    "mediapro": "http://ns.iview-multimedia.com/mediapro/1.0/",
    "MicrosoftPhoto": "http://ns.microsoft.com/photo/1.0/",
    "microsoft": "http://ns.microsoft.com/photo/1.0",  # The same, as ExifTool and some of Windows write it.
    "acdsee": "http://ns.acdsee.com/iptc/1.0/",
    "xmpMM": "http://ns.adobe.com/xap/1.0/mm/",
    "laso": "urn:laso-tf:xmp:1/",
}
SUBJECT = "dc:subject"
HIERARCHY = "lr:hierarchicalSubject"
DIGIKAM = "digiKam:TagsList"
TIMES = "laso:Times"
TOOLKIT = "laso"

_LONGEST_TEXT = 65_535  # A longer property is a depth map or a second picture.
_SEQUENCES = ("dc:creator", DIGIKAM)
_TRANSLATED = ("dc:title", "dc:description", "dc:rights", "exif:UserComment")
_BAGS = (SUBJECT, HIERARCHY, "photoshop:SupplementalCategories", "laso:KeywordRecord", TIMES)
_LANGUAGE = "{http://www.w3.org/XML/1998/namespace}lang"
_NOT_IN_XML = re.compile("[\0-\x08\x0b\x0c\x0e-\x1f\ud800-\udfff\ufffe\uffff]")
_EMPTY = f"""<x:xmpmeta xmlns:x="adobe:ns:meta/" x:xmptk="{TOOLKIT}">
 <rdf:RDF xmlns:rdf="{NAMESPACES["rdf"]}">
  <rdf:Description rdf:about=""/>
 </rdf:RDF>
</x:xmpmeta>"""


def clean(text: str) -> str:
    """Text as a packet gives it back."""
    return _NOT_IN_XML.sub("", text).strip()


class Packet:
    """Properties are named `prefix:name`, and each is a list of texts. Faults are `ValueError`s."""

    def __init__(self, content: bytes = b"") -> None:
        parser = etree.XMLParser(resolve_entities=False, strip_cdata=False)
        try:
            self._tree = etree.fromstring(content or _EMPTY.encode(), parser).getroottree()
        except etree.XMLSyntaxError as error:
            raise ValueError(error.msg) from error
        rdf = next(self._tree.iter(_tag("rdf:RDF")), None)
        if rdf is None:
            raise ValueError("it has no rdf:RDF")
        self._rdf = rdf
        self._is_new = not content

    def __bytes__(self) -> bytes:
        if self._is_new:
            etree.indent(self._tree, " ")
        return etree.tostring(self._tree, encoding="utf-8") + b"\n"

    def __contains__(self, name: str) -> bool:
        return _tag(name) in self._tags()

    @property
    def toolkit(self) -> str:
        """The library that last wrote it, if that gave its name."""
        return next(iter(self._tree.getroot().attrib.values()), "")

    def names(self) -> set[str]:
        """Its properties. One in a namespace that is not known here is named `{namespace}name`."""
        prefixes = {namespace: prefix for prefix, namespace in NAMESPACES.items()}
        return {
            f"{prefixes[name.namespace]}:{name.localname}" if name.namespace in prefixes else name.text
            for name in map(etree.QName, self._tags())
        }

    def get(self, name: str) -> list[str]:
        tag = _tag(name)
        texts = [description.get(tag, "") for description in self._descriptions()]
        for element in self._rdf.iterfind(f"*/{tag}"):
            array = _array(element, name)
            texts += map(_text, [element] if array is None else array.iterfind(_tag("rdf:li")))
        return [text for text in map(str.strip, texts) if text]

    def nested(self, name: str) -> list[str]:
        """The texts of a property, or of a structure's field, at any depth."""
        tag = _tag(name)
        texts = [element.get(tag, "") for element in self._rdf.iter(etree.Element)]
        texts += [text for element in self._rdf.iter(tag) for text in element.itertext()]
        return [text for text in map(str.strip, texts) if text]

    def digest(self, name: str) -> str:
        """Of a property's texts at any depth. It is the same in each of the forms that RDF allows."""
        tag = _tag(name)
        texts = [description.get(tag, "") for description in self._descriptions()]
        for element in self._rdf.iterfind(f"*/{tag}"):
            for inner in element.iter(etree.Element):
                texts.append(inner.text or "")
                texts += [text for _, text in _attributes(inner)]
        content = "\0".join(sorted(filter(None, map(str.strip, texts))))
        return hashlib.sha256(content.encode()).hexdigest()[:12]

    def add(self, name: str, texts: Iterable[str]) -> None:
        """Appends to a list, which is made even for no texts."""
        array = self._list(name)
        for text in filter(None, map(clean, texts)):
            etree.SubElement(array, _tag("rdf:li"), {_LANGUAGE: "x-default"} if name in _TRANSLATED else {})
            array[-1].text = text
        etree.indent(array.getparent(), " ", level=3)

    def remove(self, name: str, text: str) -> None:
        if text in self.get(name):
            array = self._list(name)
            array[:] = [item for item in array if item.tag != _tag("rdf:li") or _text(item).strip() != text]
            if not len(array):
                array.text = None  # ExifTool would take the indentation for a keyword.
            etree.indent(array.getparent(), " ", level=3)

    def set(self, name: str, texts: list[str]) -> None:
        """Replaces a property, in the form that the standard gives it. With no texts, it is dropped."""
        self.drop(name)
        if texts and name in (*_BAGS, *_SEQUENCES, *_TRANSLATED):
            self.add(name, texts[:1] if name in _TRANSLATED else texts)
        elif texts:
            self._new(name).text = clean(texts[0])

    def drop(self, name: str) -> None:
        for description in self._descriptions():
            description.attrib.pop(_tag(name), None)
            for element in description.findall(_tag(name)):
                description.remove(element)

    def fill(self, other: "Packet", names: Iterable[str] | None = None) -> None:
        """Copies the properties that only `other` has, or those of them in `names`, except very long texts."""
        wanted = other._tags() if names is None else frozenset(map(_tag, names))
        wanted -= self._tags()
        for description in other._descriptions():
            prefixes = {namespace: prefix for prefix, namespace in description.nsmap.items()}
            for tag, text in _attributes(description):
                if tag in wanted and len(text) <= _LONGEST_TEXT:
                    namespace = etree.QName(tag).namespace
                    etree.SubElement(self._first(), tag, nsmap={prefixes[namespace]: namespace}).text = text
            for element in description.iterchildren(etree.Element):
                if element.tag in wanted and len(element.text or "") <= _LONGEST_TEXT:
                    self._first().append(copy.deepcopy(element))

    def _descriptions(self) -> list[etree._Element]:
        return list(self._rdf.iterchildren(etree.Element))

    def _first(self) -> etree._Element:
        if descriptions := self._descriptions():
            return descriptions[0]
        return etree.SubElement(self._rdf, _tag("rdf:Description"), {_tag("rdf:about"): ""})

    def _tags(self) -> frozenset[str]:
        elements = (element.tag for element in self._rdf.iterfind("*/*"))
        return frozenset([*elements, *(tag for each in self._descriptions() for tag, _ in _attributes(each))])

    def _new(self, name: str) -> etree._Element:
        prefix, description = name.partition(":")[0], self._first()
        element = etree.SubElement(description, _tag(name), nsmap={prefix: NAMESPACES[prefix]})
        element.tail = "\n  "
        if (previous := element.getprevious()) is None:
            description.text = "\n   "
        else:
            previous.tail = "\n   "
        return element

    def _list(self, name: str) -> etree._Element:
        """A property's one array. If it is missing, a bare text or given twice, it is made from what is there."""
        elements = self._rdf.findall(f"*/{_tag(name)}")
        is_attribute = any(_tag(name) in description.attrib for description in self._descriptions())
        if len(elements) == 1 and not is_attribute and (array := _array(elements[0], name)) is not None:
            return array
        texts = self.get(name)
        self.drop(name)
        kind = "rdf:Seq" if name in _SEQUENCES else "rdf:Alt" if name in _TRANSLATED else "rdf:Bag"
        array = etree.SubElement(self._new(name), _tag(kind))
        for text in texts:
            etree.SubElement(array, _tag("rdf:li")).text = text
        return array


def _tag(name: str) -> str:
    prefix, _, local = name.partition(":")
    return name if name.startswith("{") else f"{{{NAMESPACES[prefix]}}}{local}"


def _attributes(description: etree._Element) -> Iterator[tuple[str, str]]:
    """Simple properties may be written as attributes, beside RDF's and XML's own."""
    for tag, text in description.items():
        if etree.QName(tag).namespace not in (None, NAMESPACES["rdf"], etree.QName(_LANGUAGE).namespace):
            yield tag, text


def _array(element: etree._Element, name: str) -> etree._Element | None:
    array = next(element.iterchildren(_tag("rdf:Bag"), _tag("rdf:Seq"), _tag("rdf:Alt")), None)
    if array is None and element.find("*") is not None:
        raise ValueError(f"its {name} is not a list")
    return array


def _text(element: etree._Element) -> str:
    if not len(element):
        return element.text or ""
    value = element.find(f".//{_tag('rdf:value')}")
    return str((element if value is None else value).xpath("string()"))
