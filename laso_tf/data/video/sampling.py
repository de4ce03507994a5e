"""Which frames of a clip are looked at, and decoding no more than those need."""

import bisect
import collections
import dataclasses
import itertools
import math
from collections.abc import Iterable, Iterator

import av
import numpy as np
from PIL import Image

from laso_tf.data.decoders.picture import BadImage
from laso_tf.data.video.clip import Clip

SHORTEST_GAP_MS = 950
LONGEST_GAP_MS = 1250  # A keyframe costs least to decode, so one that comes by then is waited for.
LEAST_DECODED = 0.9  # The share of the samples without which a clip counts as damaged.
CHANGE = 10.0  # The mean difference, of 255, in one cell of the grid that makes a frame a new one.

_CELLS, _CELL_SIDE = 14, 4
_FIELD_MS = 25  # An interlaced frame has the time of its first field.
_LATE_MS = 500
_FILLED_GAP_MS = 700
_FEW_PACKETS = 4
_MOST_B_FRAMES = 16
_MOST_HELD = 10_000  # Packets. Only a clock that stands still gives so many in a second.
_PROGRESSIVE = (0, 1)  # FFmpeg's field orders "unknown" and "progressive".


@dataclasses.dataclass(frozen=True)
class _Run:
    """The packets to decode for one sample, which is the last of them. `restarts` if some before were left out."""

    packets: list[av.Packet]
    restarts: bool

    @property
    def ms(self) -> int:
        return self.packets[-1].pts or 0


def samples(clip: Clip) -> Iterator[tuple[int, av.VideoFrame]]:
    """About one frame a second, each with its time in milliseconds."""
    wanted = found = 0
    due = collections.deque[int]()

    def matched(frames: Iterable[av.VideoFrame]) -> Iterator[tuple[int, av.VideoFrame]]:
        nonlocal found
        for frame in frames:
            while due and (lateness := (frame.pts or 0) - due[0]) >= -_FIELD_MS:
                ms = due.popleft()
                if lateness <= _LATE_MS:
                    found += 1
                    yield ms, frame

    # A keyframe's packet may hold only its first field.
    for run in _runs(clip.packets(), may_skip=clip.decoder.field_order in _PROGRESSIVE):
        if run.restarts:
            yield from matched(clip.decode(None))
        wanted += 1
        bisect.insort(due, run.ms)
        for packet in run.packets:
            clip.decoder.skip_frame = "DEFAULT" if packet is run.packets[-1] else "NONREF"
            yield from matched(clip.decode(packet))
    yield from matched(clip.decode(None))
    if not found or found < LEAST_DECODED * wanted:
        raise BadImage(f"a damaged video (only {found:,} of {wanted:,} sampled frames can be decoded)")


def _runs(packets: Iterable[av.Packet], may_skip: bool) -> Iterator[_Run]:
    """Leaves out the packets between a sample and the next keyframe, which nothing later refers to.

    A sample is a frame that is shown after all that were decoded before it, so it needs no later packet. Where
    those lie far apart, as at few frames a second, the B-frames between them fill the gap.
    """
    held: list[av.Packet] = []
    chosen = 0  # How many of `held` lead to the next sample, once that is known.
    restarts = False
    recent = collections.deque([-math.inf], _MOST_B_FRAMES + 2)  # The times of the last samples.
    latest = keyframe_ms = -1

    def run() -> _Run:
        nonlocal held, chosen, restarts
        made = _Run(held[:chosen], restarts)
        held, chosen, restarts = held[chosen:], 0, False
        recent.append(made.ms)
        return made

    for packet in packets:
        ms = packet.pts or 0
        if chosen and ms > max(recent) + LONGEST_GAP_MS:
            yield run()
        sampled = max(recent)
        if packet.is_keyframe:
            keyframe_ms = ms
            if may_skip:
                held, chosen, restarts = [], 0, restarts or bool(held)
        held.append(packet)
        if len(held) > _MOST_HELD:
            raise BadImage("a damaged video (its frames have no proper times)")
        if packet.is_discard:  # An edit list discards the frames that were trimmed away.
            continue
        is_next = ms > latest and ms >= sampled + SHORTEST_GAP_MS
        fills_gap = keyframe_ms < ms < sampled and min(abs(ms - each) for each in recent) >= _FILLED_GAP_MS
        latest = max(latest, ms)
        if not chosen and (is_next or fills_gap):
            chosen = len(held)
            if packet.is_keyframe or fills_gap or ms > sampled + LONGEST_GAP_MS:
                yield run()
    if 0 < chosen <= _FEW_PACKETS:  # Otherwise the last sample is near enough to the end.
        yield run()


def frame_at(clip: Clip, ms: int, slack_ms: int = 0) -> av.VideoFrame | None:
    """The first frame from that time on, or else the last one. A keyframe up to `slack_ms` earlier will do."""
    packets = clip.packets_from(ms)
    if (first := next(packets, None)) is None:
        return None
    if not first.is_discard and max(ms - slack_ms, 0) <= (first.pts or 0):
        ms = min(ms, first.pts or 0)
    clip.decoder.thread_type = "SLICE"  # Threads for whole frames would decode past the one that is wanted.
    frame = None
    for packet in itertools.chain([first], packets, [None]):
        is_early = packet is not None and (packet.pts or 0) < ms - _LATE_MS
        clip.decoder.skip_frame = "NONREF" if is_early and packet is not first else "DEFAULT"
        for frame in clip.decode(packet):
            if (frame.pts or 0) >= ms - _FIELD_MS:
                return frame
    return frame


class ChangeDetector:
    """Compares each frame with the last one that had changed, so that a slow drift counts once it adds up."""

    def __init__(self) -> None:
        self._reference: np.ndarray | None = None

    def has_changed(self, image: Image.Image) -> bool:
        side = _CELLS * _CELL_SIDE
        small = np.asarray(image.resize((side, side), Image.Resampling.BOX), np.float32)
        if self._reference is not None:
            differences = np.abs(small - self._reference).reshape(_CELLS, _CELL_SIDE, _CELLS, _CELL_SIDE, -1)
            if differences.mean(axis=(1, 3, 4)).max() < CHANGE:
                return False
        self._reference = small
        return True
