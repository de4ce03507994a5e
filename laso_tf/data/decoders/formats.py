"""Tells a file's format from its first bytes."""

import re

from laso_tf.data import containers
from laso_tf.data.decoders.picture import BadImage

HEAD_BYTES = 64


def _any_of(starts: tuple[bytes, ...]) -> bytes:
    return b"|".join(map(re.escape, starts))


def _compiled(patterns: dict[str, bytes]) -> dict[str, re.Pattern[bytes]]:
    return {name: re.compile(pattern, re.DOTALL) for name, pattern in patterns.items()}


_IMAGES = _compiled(
    {
        "JPEG": re.escape(containers.JPEG_START),
        "PNG": re.escape(containers.PNG_START),
        "WebP": rb"RIFF....WEBP",
        "GIF": rb"GIF8[79]a",
        "BMP": rb"BM",
        "PPM": rb"P[1-6f][\s#]",
        "TIFF": _any_of(containers.TIFF_STARTS),
        "JPEG 2000": _any_of(containers.JPEG_2000_STARTS),
        "JPEG XL": _any_of(containers.JPEG_XL_STARTS),
        "AVIF": rb"....ftyp(avi[fs]|m[is]f1(....)+avi[fs])",
        "HEIF": rb"....ftyp(hei[cxms]|hev[cxms]|m[is]f1)",
        # Olympus, Panasonic, Phase One and Canon's CRW, then Fujifilm, Minolta, Sigma and Canon's CR3.
        "RAW": rb"IIR[OS]|MMOR|IIU\0|IIII|MMMM|II....HEAPCCDR|FUJIFILM|\0MRM|FOVb|....ftypcrx ",
    }
)
# By the name of FFmpeg's demuxer.
_VIDEOS = _compiled(
    {
        "mov": rb"....(ftyp(?!M4[AB])|moov|mdat|wide|pnot)|\0...(free|skip)",  # MP4, QuickTime and 3GP.
        "avi": rb"RIFF....AVI ",
        "matroska": rb"\x1aE\xdf\xa3",  # WebM too.
        "mpeg": rb"\0\0\x01\xba",
        "mpegts": rb"(....)?G@[\0\x11]",  # A camcorder puts a time before each packet.
        "asf": rb"0&\xb2u",
        "flv": rb"FLV\x01",
        "mxf": rb"\x06\x0e\+4\x02\x05\x01\x01",
    }
)
_OTHERS = _compiled(
    {
        "a sound recording": rb"....ftypM4[AB]|RIFF....WAVE|ID3|fLaC",
        "a bare video stream": rb"\0\0\x01\xb3",
        "a Photoshop document": rb"8BPS",
        "a GIMP document": rb"gimp xcf",
        "an OpenEXR file": rb"v/1\x01",
        "a Radiance HDR file": rb"#\?(RADIANCE|RGBE)",
        "a FITS file": rb"SIMPLE  =",
        "a PDF document": rb"%PDF",
        "a PostScript document": rb"%!PS",
        "a web page, an SVG drawing or other markup": rb"\s*<[!?a-zA-Z]",
        "an archive": rb"PK\x03\x04|\x1f\x8b|7z\xbc\xaf|Rar!",
    }
)


class IsVideo(BadImage):
    """A video, where only an image will do."""


def identify(head: bytes) -> str | None:
    """The name of the image format that begins so, if it is one that is read."""
    return next((name for name, pattern in _IMAGES.items() if pattern.match(head, 0, HEAD_BYTES)), None)


def video_demuxer(head: bytes) -> str | None:
    """FFmpeg's name for the video format that begins so. Ask `identify` first, since HEIF begins as MP4 does."""
    return next((name for name, pattern in _VIDEOS.items() if pattern.match(head, 0, HEAD_BYTES)), None)


def refusal(head: bytes) -> BadImage:
    """For a file that no decoder reads. It says what the file is, where that is known."""
    if not head:
        return BadImage("the file is empty")
    if video_demuxer(head):
        return IsVideo("not a readable image: it is a video")
    for name, pattern in _OTHERS.items():
        if pattern.match(head, 0, HEAD_BYTES):
            return BadImage(f"not a readable image: it is {name}")
    *names, last = _IMAGES
    return BadImage(f"not a readable {', '.join(names)} or {last} image")
