"""Keywords in XMP sidecars, for photo managers. They are only ever added, and a photo is never opened."""

import os
import shutil
from collections.abc import Sequence

from lxml import etree

from laso_tf import storage
from laso_tf.errors import UserError

_RDF = "http://www.w3.org/1999/02/22-rdf-syntax-ns#"
_SUBJECT = ("dc", "http://purl.org/dc/elements/1.1/", "subject")
# Managers that know these two read them in preference to dc:subject.
_HIERARCHY = ("lr", "http://ns.adobe.com/lightroom/1.0/", "hierarchicalSubject")
_DIGIKAM = ("digiKam", "http://www.digikam.org/ns/1.0/", "TagsList")
_EMPTY = f"""<x:xmpmeta xmlns:x="adobe:ns:meta/">
 <rdf:RDF xmlns:rdf="{_RDF}">
  <rdf:Description rdf:about="" xmlns:dc="{_SUBJECT[1]}" xmlns:lr="{_HIERARCHY[1]}"/>
 </rdf:RDF>
</x:xmpmeta>"""


def sidecars(photo: str) -> list[str]:
    """Those that exist, as `a.jpg.xmp` or as Adobe's `a.xmp`; or else the name for a new one."""
    found = {}
    for name in (
        base + suffix for base in (photo, os.path.splitext(photo)[0]) for suffix in (".XMP", ".xmp")
    ):
        if os.path.exists(name):
            found[os.path.realpath(name).lower()] = name
    return list(found.values()) or [photo + ".xmp"]


def add_keywords(path: str, keywords: Sequence[str]) -> bool:
    """Says whether the sidecar changed. One that cannot be understood is left alone, with an error."""
    path, existed = os.path.realpath(path), os.path.exists(path)
    content = (storage.read_bytes(path) if existed else b"") or _EMPTY.encode()
    try:
        tree = etree.fromstring(
            content, etree.XMLParser(resolve_entities=False, strip_cdata=False)
        ).getroottree()
        rdf = next(tree.iter(f"{{{_RDF}}}RDF"), None)
        if rdf is None:
            raise ValueError("it has no rdf:RDF")
        changed = _merge(rdf, keywords)
    except (etree.XMLSyntaxError, ValueError) as error:
        raise UserError(f"{path} was left as it is ({error}). Mend or remove it, and tag again.") from error
    if changed:
        if existed and not os.access(path, os.W_OK):
            raise UserError(f"{path} is read-only, and was left as it is. Allow writing, and tag again.")
        if content == _EMPTY.encode():
            etree.indent(tree, " ")
        with storage.replacing(path) as file:
            file.write(etree.tostring(tree, encoding="utf-8") + b"\n")
            if existed:
                shutil.copymode(path, file.name)
    return changed


def _merge(rdf: etree._Element, keywords: Sequence[str]) -> bool:
    subjects = _array(rdf, _SUBJECT)
    arrays = [subjects, _array(rdf, _HIERARCHY, start_with=_texts(subjects))]
    if rdf.find(f"*/{{{_DIGIKAM[1]}}}{_DIGIKAM[2]}") is not None:
        arrays.append(_array(rdf, _DIGIKAM))
    changed = False
    for array in arrays:
        # A keyword that the user has filed under another, as in `animals|cat`, is there already.
        held = {part for text in _texts(array) for part in (text, text.split("|")[-1], text.split("/")[-1])}
        for keyword in keywords:
            if keyword not in held:
                etree.SubElement(array, f"{{{_RDF}}}li").text = keyword
                changed = True
    return changed


def _array(rdf: etree._Element, name: tuple[str, str, str], start_with: Sequence[str] = ()) -> etree._Element:
    """A property's list, which is made if it is missing. A property that is one bare text becomes a list."""
    prefix, tag = name[0], f"{{{name[1]}}}{name[2]}"
    descriptions = rdf.findall(f"{{{_RDF}}}Description")
    if not descriptions:
        descriptions = [etree.SubElement(rdf, f"{{{_RDF}}}Description", {f"{{{_RDF}}}about": ""})]
    element = rdf.find(f"*/{tag}")
    if element is None:
        element = etree.SubElement(descriptions[0], tag, nsmap={prefix: name[1]})
        texts = [d.attrib.pop(tag) for d in descriptions if tag in d.attrib] or start_with
    else:
        if (array := next(element.iterchildren(f"{{{_RDF}}}Bag", f"{{{_RDF}}}Seq"), None)) is not None:
            return array
        if element.find("*") is not None:
            raise ValueError(f"its {prefix}:{name[2]} is not a list")
        texts, element.text = [(element.text or "").strip()], None
    array = etree.SubElement(element, f"{{{_RDF}}}Bag")
    for text in filter(None, texts):
        etree.SubElement(array, f"{{{_RDF}}}li").text = text
    return array


def _texts(array: etree._Element) -> list[str]:
    return [item.text or "" for item in array.iterchildren(f"{{{_RDF}}}li")]
