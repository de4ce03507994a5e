"""What the rest of laso asks of a video file: its identity, one frame, or the frames that matter."""

import hashlib
import os
from collections.abc import Callable, Generator

import av

from laso_tf import progress
from laso_tf.data.decoders.picture import BadImage
from laso_tf.data.refs import CLIP, ImageRef
from laso_tf.data.video import clip as clips
from laso_tf.data.video import pixels, sampling

_SHORTFALL, _SHORTFALL_MS = 0.05, 1000  # By more than both together, a clip is shorter than its header says.
_MIDDLE_SLACK_MS = 1000
_MOST_STRETCH = 4  # Of a pixel's width against its height.


def digest(path: str) -> str:
    """Of the coded pictures, their length and their turn, so that a clip stays the same when its metadata is edited.

    It reads the file through and decodes one frame, and so finds most damage.
    """
    hashed = hashlib.sha256()
    size = os.path.getsize(path)
    with (
        clips.opened(path) as clip,
        progress.bar(None, os.path.basename(path), size, unit="B", unit_scale=True, leave=False) as bar,
    ):
        frames, last_ms = list[av.VideoFrame](), 0
        clip.decoder.thread_type = "SLICE"
        for packet in clip.packets():
            hashed.update(packet)
            last_ms = max(last_ms, packet.pts or 0)
            bar.update(packet.size)
            frames = frames or clip.decode(packet)
        end_ms = max(clip.end_ms + clip.start_ms, clip.sound_end_ms)
        if clip.has_index and end_ms < (1 - _SHORTFALL) * clip.stated_ms - _SHORTFALL_MS:
            raise BadImage(
                f"a truncated video (it ends after {end_ms / 1000:,.0f} of {clip.stated_ms / 1000:,.0f} seconds)"
            )
        if not (frames := frames or clip.decode(None)):
            raise BadImage("a damaged or truncated video (no frame can be decoded)")
        hashed.update(repr((last_ms, [turn.value for turn in pixels.turns(frames[0])])).encode())
    return hashed.hexdigest()[:32] + CLIP


def still(image: ImageRef, side: int | None = None) -> bytes:
    """An image file of a frame, or of a clip's middle, in its true shape or squeezed to a square of that side."""
    ms = image.milliseconds
    with clips.opened(image.path) as clip:
        if ms is None:
            frame = sampling.frame_at(clip, clip.stated_ms // 2, _MIDDLE_SLACK_MS)
        else:
            frame = sampling.frame_at(clip, ms)
        stretch = float(clip.stream.sample_aspect_ratio or 1)
    if frame is None:
        if ms is None:
            return still(image.frame_at(0), side)
        raise BadImage(f"a damaged video (nothing can be decoded at {ms / 1000:,.1f} seconds)")
    width = max(round(frame.width * min(stretch, _MOST_STRETCH)), 1)
    return pixels.as_file(pixels.Renderer().image(frame, side or width, side or frame.height))


def changed_frames(
    path: str, side: int, on_progress: Callable[[int, int], None]
) -> Generator[tuple[int, bytes], None, None]:
    """The time in milliseconds of each sampled frame that has changed, and an image file of it, squeezed to a square.

    `on_progress` gets the milliseconds that have been read, and the stated length. It is called last at the clip's end.
    """
    renderer, detector = pixels.Renderer(), sampling.ChangeDetector()
    with clips.opened(path) as clip:
        for ms, frame in sampling.samples(clip):
            image = renderer.image(frame, side, side)
            on_progress(ms, clip.stated_ms)
            if detector.has_changed(image):
                yield ms, pixels.as_file(image)
        on_progress(clip.end_ms, clip.stated_ms)
