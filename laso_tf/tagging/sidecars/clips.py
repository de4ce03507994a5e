"""What is particular to a video's sidecar: the metadata in the video, and the times of its keywords."""

import contextlib
import re
from typing import IO

from laso_tf.clips import times as clip_times
from laso_tf.clips.pooling import Times
from laso_tf.data import containers
from laso_tf.data.decoders import formats
from laso_tf.tagging.sidecars import keywords, xmp
from laso_tf.tagging.sidecars.keywords import KeywordLists
from laso_tf.tagging.sidecars.xmp import Packet

_XMP_UUID = bytes.fromhex("be7acfcb97a942e89c71999491e3afac")
_MOST_HEADER_BYTES = 1 << 28
_KEYWORD_TAGS = ("com.apple.quicktime.keywords", "keywords")
_SPANS = re.compile(r"( [\d:.]+-[\d:.]+,?)+$")


def is_video(head: bytes) -> bool:
    return not formats.identify(head) and bool(formats.video_demuxer(head))


def embedded_xmp(file: IO[bytes]) -> list[bytes]:
    """MP4 keeps its packet in a box of its own, and QuickTime in its header. No other format's is read."""
    file.seek(0)
    if formats.video_demuxer(file.read(formats.HEAD_BYTES)) != "mov":
        return []
    packets = []
    at = file.seek(0)
    while len(head := file.read(32)) >= 8:
        size, header = int.from_bytes(head[:4]), 8
        if size == 1:
            size, header = int.from_bytes(head[8:16]), 16
        if size < header:  # The last box may run to the end of the file.
            break
        is_xmp = head[4:8] == b"uuid" and head[header:].startswith(_XMP_UUID)
        if is_xmp or head[4:8] == b"moov":
            file.seek(at + header)
            content = file.read(min(size - header, _MOST_HEADER_BYTES))
            packets += [content[len(_XMP_UUID) :]] if is_xmp else _in_header(memoryview(content))
        at = file.seek(at + size)
    return packets


def _in_header(header: memoryview) -> list[bytes]:
    user_data = [data for kind, data in containers.boxes(header) if kind == b"udta"]
    return [bytes(data) for each in user_data for kind, data in containers.boxes(each) if kind == b"XMP_"]


def embedded_keywords(path: str) -> list[str]:
    """QuickTime's own, which a sidecar's would hide. A video that cannot be opened has none."""
    from laso_tf.data.video import clip

    with contextlib.suppress(formats.BadImage), clip.opened(path) as opened:
        return [word for tag in _KEYWORD_TAGS for word in opened.container.metadata.get(tag, "").split(",")]
    return []


def write_times(packet: Packet, lists: KeywordLists, times: Times) -> bool:
    """Gives whether that changed anything. `times` has each keyword of one tagger; another's keep their times."""
    before = packet.get(xmp.TIMES)
    lines = {_SPANS.sub("", line): line for line in before}
    for keyword, line in zip(times, clip_times.in_words(times), strict=True):
        if times[keyword]:
            lines[keyword] = line
        else:
            lines.pop(keyword, None)
    shown = lists.keys()
    after = [line for keyword, line in lines.items() if keywords.key(keyword) in shown]
    if after != before:
        packet.set(xmp.TIMES, after)
    return after != before
