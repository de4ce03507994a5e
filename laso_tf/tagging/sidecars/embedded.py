"""All that a photo says of itself, as one XMP packet. A new sidecar starts from it.

Managers let a sidecar replace what the photo holds, field by field or wholly, so whatever it lacked would be
hidden. Where the photo's XMP, IPTC and EXIF differ, the first of them counts, and keywords are joined.
"""

import dataclasses
import datetime
import io
import mmap
import re
import struct
from collections.abc import Iterator
from typing import IO, Literal

from PIL import ExifTags, Image

from laso_tf.data.containers import JPEG_XL_STARTS
from laso_tf.data.decoders.common import open_file
from laso_tf.data.decoders.formats import HEAD_BYTES
from laso_tf.tagging.sidecars import charsets, clips, keywords, xmp
from laso_tf.tagging.sidecars.xmp import Packet

# The datasets of IPTC's record 2, as the IPTC Photo Metadata Standard maps them to XMP.
_IPTC = {
    5: "dc:title",
    10: "photoshop:Urgency",
    15: "photoshop:Category",
    20: "photoshop:SupplementalCategories",
    25: xmp.SUBJECT,
    40: "photoshop:Instructions",
    80: "dc:creator",
    85: "photoshop:AuthorsPosition",
    90: "photoshop:City",
    92: "Iptc4xmpCore:Location",
    95: "photoshop:State",
    100: "Iptc4xmpCore:CountryCode",
    101: "photoshop:Country",
    103: "photoshop:TransmissionReference",
    105: "photoshop:Headline",
    110: "photoshop:Credit",
    115: "photoshop:Source",
    116: "dc:rights",
    120: "dc:description",
    122: "photoshop:CaptionWriter",
}
_IPTC_KEYWORD_BYTES = 64
_Tag = ExifTags.Base
_EXIF = {
    _Tag.XPTitle: "dc:title",
    _Tag.ImageDescription: "dc:description",
    _Tag.XPSubject: "dc:description",
    _Tag.Artist: "dc:creator",
    _Tag.XPAuthor: "dc:creator",
    _Tag.Copyright: "dc:rights",
    _Tag.XPKeywords: xmp.SUBJECT,
    _Tag.UserComment: "exif:UserComment",
    _Tag.XPComment: "exif:UserComment",
    _Tag.Rating: "xmp:Rating",
}
_PNG = {
    "Title": "dc:title",
    "Description": "dc:description",
    "Author": "dc:creator",
    "Copyright": "dc:rights",
}
_XMP_SEGMENT = b"http://ns.adobe.com/xap/1.0/\0"
_EXTENDED_SEGMENT = b"http://ns.adobe.com/xmp/extension/\0"
_PHOTOSHOP_SEGMENT = b"Photoshop 3.0\0"
_IPTC_RESOURCE = b"8BIM\x04\x04"
_RDF = re.compile(rb"<(\w+:x[am]pmeta|rdf:RDF)[\s>]")
_CONTROL = re.compile(rb"[\x01-\x08\x0b\x0c\x0e-\x1f]")
_JPEG_2000_EXIF = b"JpgTiffExif->JP2"
_PANASONIC_JPEG = 0x2E
_TIME = (_Tag.DateTimeOriginal, _Tag.SubsecTimeOriginal, _Tag.OffsetTimeOriginal)
_TIMES = (
    _TIME,
    (_Tag.DateTimeDigitized, _Tag.SubsecTimeDigitized, _Tag.OffsetTimeDigitized),
    (_Tag.DateTime, _Tag.SubsecTime, _Tag.OffsetTime),
)
_DATES = ("exif:DateTimeOriginal", "exif:DateTimeDigitized", "xmp:CreateDate", "photoshop:DateCreated")
_IPTC_DATE = 55
_IPTC_TIME = 60
_PLACE = {"GPSLatitude": (1, 2), "GPSLongitude": (3, 4)}  # The tags of the side and of the angle.
_BLOCKS = (ExifTags.IFD.Exif, ExifTags.IFD.GPSInfo, _Tag.XMLPacket, _Tag.IPTCNAA, _Tag.ImageResources)
_WANTED = {*_EXIF, *sum(_TIMES, ()), *_BLOCKS, *sum(_PLACE.values(), ()), _Tag.Orientation, _PANASONIC_JPEG}
_TYPE_BYTES = {3: 2, 4: 4, 5: 8, 8: 2, 9: 4, 10: 8, 11: 4, 12: 8, 13: 4, 16: 8, 17: 8, 18: 8}


@dataclasses.dataclass
class _Blocks:
    """A photo's metadata as it is stored. `exif` holds the tags of the main and of the Exif directory."""

    xmp: list[bytes] = dataclasses.field(default_factory=list)
    iptc: bytes = b""
    exif: dict[int, bytes] = dataclasses.field(default_factory=dict)
    gps: dict[int, bytes] = dataclasses.field(default_factory=dict)
    order: Literal["little", "big"] = "little"
    texts: dict[str, str] = dataclasses.field(default_factory=dict)
    is_video: bool = False


def read(path: str) -> Packet:
    """Raises `ValueError` if the photo holds metadata that cannot be read, and so cannot be carried over."""
    blocks = _read_blocks(path)
    packet = Packet()
    for block in blocks.xmp:
        if block.strip(b"\0 \r\n"):
            packet.fill(Packet(_find_packet(block) or block))
    datasets = _iptc_datasets(blocks.iptc)
    for name, texts in (*_iptc_fields(datasets, packet), *_exif_fields(blocks)):
        texts = list(filter(None, map(xmp.clean, texts)))
        if name == xmp.SUBJECT:
            _join_keywords(packet, texts)
        elif texts and not packet.get(name):
            packet.set(name, texts)
    # Once a sidecar has any date, Immich takes the time and its zone from the sidecar alone.
    if blocks.is_video:  # So a video's sidecar gets none, and its own header keeps giving both.
        _join_keywords(packet, list(filter(None, map(xmp.clean, clips.embedded_keywords(path)))))
        for name in _DATES:
            packet.drop(name)
    if any(name in packet for name in _DATES):
        for name, text in _time_and_place(blocks):
            if name not in packet:
                packet.set(name, [text])
        _add_zones(packet, _zoned_times(blocks, datasets))
    for name in packet.names():
        # darktable would apply an exported photo's edits again, and a stale orientation would turn the photo.
        is_edit = name.startswith("darktable:") and name != "darktable:colorlabels"
        is_turn = name == "tiff:Orientation" and _Tag.Orientation in blocks.exif
        if is_edit or is_turn or name == "xmpNote:HasExtendedXMP":
            packet.drop(name)
    return packet


def time_taken(path: str) -> float | None:
    """In seconds since 1970 by the camera's clock, if its EXIF says."""
    try:
        clock, _, _ = _exif_time(_read_blocks(path), _TIME)
        return datetime.datetime.fromisoformat(clock).replace(tzinfo=datetime.UTC).timestamp()
    except (OSError, ValueError):
        return None


def _read_blocks(path: str) -> _Blocks:
    blocks = _Blocks()
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as content:
        blocks.is_video = clips.is_video(content[:HEAD_BYTES])
        try:
            if blocks.is_video:
                blocks.xmp = clips.embedded_xmp(file)
            else:
                _read_container(file, content, blocks)
        except Image.UnidentifiedImageError as error:
            raise ValueError("laso does not know where this format keeps it") from error
        except (SyntaxError, struct.error, Image.DecompressionBombError) as error:
            raise ValueError(str(error)) from error
    return blocks


def _read_container(file: IO[bytes], content: mmap.mmap, blocks: _Blocks) -> None:
    if content[:2] in (b"II", b"MM") and content[6:14] != b"HEAPCCDR":  # TIFF, and most RAW formats.
        _read_tiff(content, blocks)
        if (preview := blocks.exif.get(_PANASONIC_JPEG, b"")).startswith(b"\xff\xd8"):
            _read_picture(io.BytesIO(preview), blocks)
    elif content[:15] == b"FUJIFILMCCD-RAW":
        start, length = struct.unpack(">II", content[84:92])
        _read_picture(io.BytesIO(content[start : start + length]), blocks)
    elif content[4:12] == b"ftypcrx ":  # Canon's CR3 has a TIFF file in a box for each directory.
        for name in (b"CMT1", b"CMT2"):
            _read_tiff(_box(content, name), blocks)
        blocks.xmp.append(_find_packet(content))
    elif content[:12].startswith(JPEG_XL_STARTS):
        from laso_tf.data.decoders import jpeg_xl

        exif, packet = jpeg_xl.metadata(content[:])
        _read_tiff(exif, blocks)
        blocks.xmp.append(packet)
    elif _read_picture(file, blocks) in ("GIF", "JPEG2000"):  # Pillow passes over their metadata.
        _read_tiff(_box(content, b"uuid" + _JPEG_2000_EXIF), blocks)
        blocks.xmp.append(_find_packet(content))


def _box(content: mmap.mmap, name: bytes) -> bytes:
    """The content of the first box of this name. Its length stands before the name."""
    if (start := content.find(name)) < 4:
        return b""
    return content[start + len(name) : start - 4 + int.from_bytes(content[start - 4 : start])]


def _read_picture(file: IO[bytes], blocks: _Blocks) -> str | None:
    """Gives Pillow's name for the format."""
    with open_file(file) as image:
        if image.format == "PNG":
            image.load()  # Text may follow the pixels.
        kind, info, segments = image.format, image.info, [s for _, s in getattr(image, "applist", [])]
    # ImageMagick stores blocks in a PNG as three lines of heading and then hexadecimal digits.
    profiles = {
        str(name).removeprefix("Raw profile type ").lower(): bytes.fromhex("".join(text.split("\n")[3:]))
        for name, text in info.items()
        if str(name).startswith("Raw profile type ") and isinstance(text, str)
    }
    packets = [s.removeprefix(_XMP_SEGMENT) for s in segments if s.startswith(_XMP_SEGMENT)]
    # A JPEG's further XMP comes in parts, each after a digest (32 bytes), the whole length and its offset.
    parts = sorted(s.removeprefix(_EXTENDED_SEGMENT) for s in segments if s.startswith(_EXTENDED_SEGMENT))
    blocks.xmp += packets or [info.get("xmp") or profiles.get("xmp", b"")]
    blocks.xmp.append(b"".join(part[40:] for part in parts if any(part[:32] in each for each in packets)))
    photoshop = [s.removeprefix(_PHOTOSHOP_SEGMENT) for s in segments if s.startswith(_PHOTOSHOP_SEGMENT)]
    blocks.texts = {name: info[name] for name in _PNG if isinstance(info.get(name), str)}
    if exif := info.get("exif") or profiles.get("exif") or profiles.get("app1"):
        _read_tiff(exif.removeprefix(b"Exif\0\0"), blocks)
    # The standard place counts. A block inside EXIF is a leftover from a TIFF file, which editors do not update.
    standard = b"".join(photoshop) or profiles.get("iptc") or profiles.get("8bim") or b""
    if _iptc_datasets(standard):
        blocks.iptc = standard
    return kind


def _read_tiff(tiff: bytes | mmap.mmap, blocks: _Blocks) -> None:
    """EXIF is a TIFF file. Pillow's reader cuts IPTC to its first word, and refuses some RAW files' headers."""
    if tiff[:2] not in (b"II", b"MM") or len(tiff) < 16:  # No manager reads anything else either.
        return
    order = blocks.order = "big" if tiff[:2] == b"MM" else "little"
    word, counter = (8, 8) if 43 in tiff[2:4] else (4, 2)  # BigTIFF's are wider.

    def number(at: int, size: int) -> int:
        return int.from_bytes(tiff[at : at + size], order)

    def directory(pointer: bytes) -> dict[int, bytes]:
        start, step, tags = int.from_bytes(pointer, order), 4 + 2 * word, {}
        for entry in range(min(number(start, counter), 0xFFFF) if start else 0):
            at = start + counter + entry * step
            size = _TYPE_BYTES.get(number(at + 2, 2), 1) * number(at + 4, word)
            place = at + 4 + word if size <= word else number(at + 4 + word, word)
            if size and (tag := number(at, 2)) in _WANTED and tag not in tags:
                tags[tag] = tiff[place : place + size]
        return tags

    main = directory(tiff[word : 2 * word])
    blocks.exif.update({**directory(main.get(ExifTags.IFD.Exif, b"")), **main})
    blocks.gps.update(directory(main.get(ExifTags.IFD.GPSInfo, b"")))
    blocks.xmp.append(main.get(_Tag.XMLPacket, b""))
    blocks.iptc = main.get(_Tag.IPTCNAA) or main.get(_Tag.ImageResources) or blocks.iptc


def _find_packet(content: bytes | mmap.mmap) -> bytes:
    """XMP is made to be found by scanning. This also leaves out the padding and zeros around it."""
    if not (start := _RDF.search(content)):
        return b""
    closing = b"</%s>" % start[1]
    if (end := content.find(closing, start.start())) < 0:
        raise ValueError("its XMP is cut short")
    return content[start.start() : end + len(closing)]


def _iptc_datasets(block: bytes) -> dict[int, list[bytes]]:
    """Those of record 2, by number. A text ends at its first NUL."""
    if not block.startswith(b"\x1c") and (start := block.find(_IPTC_RESOURCE)) >= 0:
        name_bytes = (int.from_bytes(block[start + 6 : start + 7]) + 2) // 2 * 2
        block = block[start + 6 + name_bytes + 4 :]
    found: dict[int, list[bytes]] = {}
    at = 0
    while block[at : at + 1] == b"\x1c" and at + 5 <= len(block):
        record, dataset, length = struct.unpack_from(">xBBH", block, at)
        at += 5
        if length & 0x8000:  # The length of a longer length.
            size = length & 0x7FFF
            length = int.from_bytes(block[at : at + size])
            at += size
        if record == 2:
            found.setdefault(dataset, []).append(block[at : at + length].partition(b"\0")[0])
        at += length
    return found


def _iptc_fields(datasets: dict[int, list[bytes]], packet: Packet) -> Iterator[tuple[str, list[str]]]:
    """A field whose encoding cannot be told is a fault, unless the photo's XMP has that field too."""
    encoding = charsets.detect([text for number in _IPTC for text in datasets.get(number, ())])
    for number, values in datasets.items():
        if name := _IPTC.get(number):
            texts = [charsets.decode(value, encoding) for value in values]
            if None in texts and not packet.get(name):
                raise ValueError("its IPTC text is in an encoding that laso cannot tell")
            yield name, list(filter(None, texts))


def _exif_fields(blocks: _Blocks) -> Iterator[tuple[str, list[str]]]:
    """Cameras keep binary data in these fields, after a NUL or in place of text. That is left out."""
    values = {tag: blocks.exif[tag] for tag in _EXIF if tag in blocks.exif}
    texts: dict[int, str] = {}
    undecoded: dict[int, bytes] = {}
    for tag, value in values.items():
        if tag == _Tag.Rating:
            texts[tag] = str(int.from_bytes(value, blocks.order) or "")
        elif tag.name.startswith("XP"):
            texts[tag] = value.decode("utf-16-le", "replace")
        elif tag == _Tag.UserComment and value.startswith(b"UNICODE\0"):
            texts[tag] = charsets.decode_utf16(value[8:], blocks.order)
        elif tag == _Tag.Copyright:  # The photographer's and the editor's, with a NUL between them.
            undecoded[tag] = b" ".join(filter(None, value.split(b"\0")[:2]))
        else:
            undecoded[tag] = value[8 if tag == _Tag.UserComment else 0 :].partition(b"\0")[0]
    undecoded = {tag: value for tag, value in undecoded.items() if not _CONTROL.search(value)}
    encoding = charsets.detect(list(undecoded.values()))
    texts |= {tag: charsets.decode(value, encoding) or "" for tag, value in undecoded.items()}
    for tag, name in _EXIF.items():
        text = texts.get(tag, "").partition("\0")[0]
        yield name, text.split(";") if name in (xmp.SUBJECT, "dc:creator") else [text]
    yield from ((_PNG[name], [text]) for name, text in blocks.texts.items())


def _join_keywords(packet: Packet, texts: list[str]) -> None:
    """IPTC may hold only the start of a long keyword."""
    held = packet.get(xmp.SUBJECT)
    keys = {
        keywords.key(form)
        for k in held
        for form in (k, k.encode()[:_IPTC_KEYWORD_BYTES].decode(errors="ignore"))
    }
    if new := {keywords.key(text): text for text in texts if keywords.key(text) not in keys}:
        packet.add(xmp.SUBJECT, new.values())


def _exif_time(blocks: _Blocks, tags: tuple[int, int, int]) -> tuple[str, str, str]:
    """In ISO 8601: the clock time, its fraction of a second and its zone. Each may be empty."""
    time, fraction, zone = (xmp.clean(blocks.exif.get(tag, b"").decode("latin-1")) for tag in tags)
    if not re.fullmatch(r"[12]\d{3}:\d\d:\d\d \d\d:\d\d:\d\d", time):
        return "", "", ""
    return (
        time.replace(":", "-", 2).replace(" ", "T"),
        f".{fraction}" if fraction.isdigit() else "",
        zone if re.fullmatch(r"[+-]\d\d:\d\d", zone) else "",
    )


def _zoned_times(blocks: _Blocks, datasets: dict[int, list[bytes]]) -> dict[str, str]:
    """The zone of each clock time that EXIF or IPTC gives one for. The time taken comes first."""
    zones: dict[str, str] = {}
    times = [_exif_time(blocks, tags) for tags in _TIMES]
    iptc = b"".join(datasets.get(number, [b""])[0] for number in (_IPTC_DATE, _IPTC_TIME)).decode("latin-1")
    if match := re.fullmatch(r"(\d{4})(\d\d)(\d\d)(\d\d)(\d\d)(\d\d)([+-]\d\d)(\d\d)", iptc):
        times.append((match.expand(r"\1-\2-\3T\4:\5:\6"), "", match.expand(r"\7:\8")))
    for time, _, zone in times:
        if zone:
            zones.setdefault(time, zone)
    return zones


def _add_zones(packet: Packet, zones: dict[str, str]) -> None:
    for name in _DATES:
        text = "".join(packet.get(name))
        if (match := re.fullmatch(r"(.{19})(\.\d+)?", text)) and match[1] in zones:
            packet.set(name, [text + zones[match[1]]])


def _time_and_place(blocks: _Blocks) -> Iterator[tuple[str, str]]:
    if time := "".join(_exif_time(blocks, _TIME)):
        yield "exif:DateTimeOriginal", time
    for name, tags in _PLACE.items():
        side, angle = (blocks.gps.get(tag, b"") for tag in tags)
        parts = [int.from_bytes(angle[at : at + 4], blocks.order) for at in range(0, 24, 4)]
        if side[:1].isalpha() and all(parts[1::2]):  # The denominators are 0 where the camera had no fix.
            minutes = 60 * parts[0] / parts[1] + parts[2] / parts[3] + parts[4] / parts[5] / 60
            yield f"exif:{name}", f"{minutes // 60:.0f},{minutes % 60:.6f}{side[:1].decode()}"
