"""Opens a video file, and gives its packets on one clock, in milliseconds from the clip's start."""

import contextlib
import errno
import itertools
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING

import av

from laso_tf import cpus
from laso_tf.data.decoders import formats
from laso_tf.data.decoders.picture import BadImage

if TYPE_CHECKING:
    from av.container import InputContainer

MAX_HOURS = 24
MAX_PIXELS = 64_000_000

_BUFFER_BYTES = 1 << 18
_MOST_THREADS = 8  # Each holds a frame of its own.
_STREAMED = ("mpeg", "mpegts")  # These have no index, and their clocks may jump where recordings were joined.
_LONGEST_JUMP_MS = 10_000
_REORDERING_MS = 1000
_NOT_FILMED = av.stream.Disposition.attached_pic | av.stream.Disposition.timed_thumbnails


@contextlib.contextmanager
def opened(path: str) -> Iterator["Clip"]:
    """A fault of the content is a `BadImage`, and one that may pass is an `OSError`.

    FFmpeg gets the open file, one demuxer and no protocol, so it cannot follow a name or an address in the file.
    """
    with open(path, "rb") as file:
        head = file.read(formats.HEAD_BYTES)
        if not (demuxer := formats.video_demuxer(head)):
            raise BadImage("not a video of a format that is read")
        file.seek(0)
        try:
            with av.open(
                file,
                "r",
                demuxer,
                options={"max_pixels": str(MAX_PIXELS)},
                container_options={"protocol_whitelist": "none"},
                metadata_errors="replace",
                buffer_size=_BUFFER_BYTES,
            ) as container:
                yield Clip(container, demuxer)
        except MemoryError as error:
            raise OSError(errno.ENOMEM, os.strerror(errno.ENOMEM)) from error
        except av.FFmpegError as error:
            raise BadImage(f"a damaged or truncated video ({error.strerror})") from error


class Clip:
    """The largest video stream of an open file.

    Attributes:
        stated_ms: the length that the header gives, or 0.
        start_ms: when the picture starts, on the file's own clock.
        end_ms, sound_end_ms: how far the packets that have been read reach, of the picture and of all else.
    """

    def __init__(self, container: "InputContainer", demuxer: str) -> None:
        streams = [each for each in container.streams.video if not each.disposition & _NOT_FILMED]
        if not streams:
            raise BadImage("not a readable video: it has no picture")
        streams = [each for each in streams if each.codec_context]
        if not streams:
            raise BadImage("a video in a codec that FFmpeg does not decode; convert it to H.264")
        self.container = container
        self.stream = max(streams, key=lambda each: each.width * each.height)
        self.decoder = self.stream.codec_context
        self.decoder.thread_type = "AUTO"
        self.decoder.thread_count = min(cpus.count(), _MOST_THREADS)
        self.decoder.options = {"max_pixels": str(MAX_PIXELS)}
        self.has_index = demuxer not in _STREAMED
        self.stated_ms = 1000 * (container.duration or 0) // av.time_base
        self.end_ms = self.sound_end_ms = 0
        self._tick_ms = 1000 * float(self.stream.time_base or 0)
        self._start = self.stream.start_time or 0
        self.start_ms = round(self._start * self._tick_ms)
        if self.stream.width * self.stream.height > MAX_PIXELS:
            raise BadImage(f"a video of more than the limit of {MAX_PIXELS // 10**6} megapixels; shrink it")

    def packets_from(self, ms: int) -> Iterator[av.Packet]:
        """`packets`, from the last keyframe at or before that time."""
        if self.has_index and ms > 0:
            # An index may go by decoding times, and so give a keyframe that is shown too late.
            for margin in (0, _REORDERING_MS):
                ticks = self._start + int(max(ms - margin, 0) / self._tick_ms)
                self.container.seek(ticks, stream=self.stream)
                packets = self.packets()
                held = list(itertools.islice(packets, 1))
                if held and (held[0].pts or 0) <= ms:
                    break
        else:
            packets, held = self.packets(), []
            for packet in packets:
                is_past = (packet.pts or 0) > ms
                held = [] if packet.is_keyframe and not is_past else held
                held.append(packet)
                if is_past:
                    break
        return itertools.chain(held, packets)

    def packets(self) -> Iterator[av.Packet]:
        """In decoding order, from the first keyframe. Each one's `pts` is in milliseconds, and its frame's too."""
        has_keyframe, shift, ms = False, 0, 0
        for packet in self.container.demux():
            stamp = packet.dts if packet.pts is None else packet.pts
            if stamp is None and not packet.size:
                return  # PyAV's closing packets begin. It fails on those of a stream that appeared late.
            if packet.stream_index != self.stream.index:
                end = ((stamp or 0) + (packet.duration or 0)) * float(packet.time_base or 0)
                self.sound_end_ms = max(self.sound_end_ms, round(1000 * end))
                continue
            has_keyframe |= packet.is_keyframe
            if not (has_keyframe and packet.size):
                continue
            if stamp is not None:
                previous, ms = ms, round((stamp - self._start) * self._tick_ms) + shift
                if not self.has_index and not -1000 < ms - previous < _LONGEST_JUMP_MS:
                    shift, ms = shift + self.end_ms - ms, self.end_ms
            if ms > MAX_HOURS * 3_600_000:
                raise BadImage(f"a video longer than the limit of {MAX_HOURS} hours; cut it into parts")
            self.end_ms = max(self.end_ms, ms + round((packet.duration or 0) * self._tick_ms))
            packet.pts, packet.dts = ms, None
            yield packet

    def decode(self, packet: av.Packet | None) -> list[av.VideoFrame]:
        """The intact frames that come out for a packet. None gives the rest, and readies the decoder for a keyframe."""
        frames = []
        try:
            frames = [frame for frame in self.decoder.decode(packet) if not frame.is_corrupt]
        except MemoryError:
            raise
        except av.FFmpegError:
            pass  # Recordings often have a few bad packets. Callers notice if frames are missing.
        if packet is None:
            self.decoder.flush_buffers()
        return [frame for frame in frames if frame.pts is not None]
