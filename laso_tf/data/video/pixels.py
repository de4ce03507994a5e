"""A decoded frame as a player shows it: upright, in its true shape, and in 8-bit RGB of standard range."""

import functools
import io

import av
import numpy as np
from av.video.reformatter import ColorTrc, VideoReformatter
from PIL import Image

_WHITE_NITS = 203  # ITU-R BT.2408's reference white.
_HLG_PEAK_NITS, _HLG_GAMMA = 1000, 1.2
_KNEE = 0.5  # Of reference white. Brighter light is compressed, so that highlights keep some detail.
_LEVELS = 4096
_LUMINANCE = np.array([0.2627, 0.678, 0.0593], np.float32)
_BT2020_TO_BT709 = np.array(
    [[1.6605, -0.5876, -0.0728], [-0.1246, 1.1329, -0.0083], [-0.0182, -0.1006, 1.1187]], np.float32
)


def turns(frame: av.VideoFrame) -> list[Image.Transpose]:
    """What makes it upright. The display matrix takes (x, y) to (ax + cy, bx + dy), and may mirror too."""
    if (matrix := frame.side_data.get("DISPLAYMATRIX")) is None:
        return []
    a, b, _, c, d = np.frombuffer(bytes(matrix), np.int32)[:5].tolist()
    is_sideways = abs(b) > abs(a)
    steps = {
        Image.Transpose.TRANSPOSE: is_sideways,
        Image.Transpose.FLIP_LEFT_RIGHT: (c if is_sideways else a) < 0,
        Image.Transpose.FLIP_TOP_BOTTOM: (b if is_sideways else d) < 0,
    }
    return [step for step, is_needed in steps.items() if is_needed]


class Renderer:
    """For the frames of one clip, in one thread."""

    def __init__(self) -> None:
        self._reformatter = VideoReformatter()
        self._turns: list[Image.Transpose] | None = None

    def image(self, frame: av.VideoFrame, width: int, height: int) -> Image.Image:
        """The size is that before any turn."""
        is_hdr = frame.color_trc in (ColorTrc.ARIB_STD_B67, ColorTrc.SMPTE2084)
        form = "rgb48le" if is_hdr else "rgb24"
        scaled = self._reformatter.reformat(frame, width, height, form, interpolation="BICUBIC", threads=1)
        pixels = scaled.to_ndarray()
        image = Image.fromarray(_tone_mapped(pixels, frame.color_trc) if is_hdr else pixels)
        if self._turns is None:
            self._turns = turns(frame)
        for turn in self._turns:
            image = image.transpose(turn)
        return image


def as_file(image: Image.Image) -> bytes:
    """A PPM, which costs only a copy to write and to read."""
    buffer = io.BytesIO()
    image.save(buffer, "PPM")
    return buffer.getvalue()


def _tone_mapped(pixels: np.ndarray, transfer: int) -> np.ndarray:
    """16-bit HLG or PQ in BT.2020, as 8-bit SDR. FFmpeg's own takes two seconds to start, and clips at white."""
    light = _linear_light(transfer)[pixels // (65536 // _LEVELS)]
    if transfer == ColorTrc.ARIB_STD_B67:
        light *= _HLG_PEAK_NITS * (light @ _LUMINANCE)[..., None] ** (_HLG_GAMMA - 1)
    light = np.maximum(light @ (_BT2020_TO_BT709.T / _WHITE_NITS), 1e-9)
    peak = functools.reduce(np.maximum, np.moveaxis(light, -1, 0))[..., None]
    excess = np.maximum(peak - _KNEE, 0)
    light *= (peak - excess + excess / (1 + excess / (1 - _KNEE))) / peak
    return np.asarray(255 * light ** (1 / 2.4) + 0.5, np.uint8)


@functools.cache
def _linear_light(transfer: int) -> np.ndarray:
    """For each level of the signal, by ITU-R BT.2100: PQ's light in nits, or HLG's scene light from 0 to 1."""
    signal = np.linspace(0, 1, _LEVELS, dtype=np.float32)
    if transfer == ColorTrc.ARIB_STD_B67:
        bright = (np.exp((signal - 0.55991073) / 0.17883277) + 0.28466892) / 12
        return np.where(signal <= 0.5, signal**2 / 3, bright)
    root = signal ** (1 / 78.84375)
    return np.asarray(
        10_000 * (np.maximum(root - 0.8359375, 0) / (18.8515625 - 18.6875 * root)) ** (16384 / 2610)
    )
