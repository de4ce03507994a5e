"""Small video files for tests."""

import av
import numpy as np

from tests.standin import COLOURS


def write(path, frames, rate=10, codec="libx264", prepare=None, container_options=None, **options):
    """`frames` are arrays of RGB, or PyAV's frames. `prepare` may change the stream before the first."""
    with av.open(str(path), "w", container_options=container_options) as container:
        stream = None
        for frame in frames:
            frame = av.VideoFrame.from_ndarray(frame) if isinstance(frame, np.ndarray) else frame
            if stream is None:
                stream = container.add_stream(codec, rate, options, width=frame.width, height=frame.height)
                if prepare:
                    prepare(stream)
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def scene(*colours, seed=0):
    """A grey frame with a square of each colour, as `standin.scenes` draws them, but larger."""
    pixels = np.random.default_rng(seed).normal(128, 25, (24, 24, 3))
    for place, colour in enumerate(colours):
        pixels[8:16, 8 * place : 8 * place + 8] += np.array(COLOURS[colour]) - 128
    return pixels.clip(0, 255).astype(np.uint8).repeat(4, 0).repeat(4, 1)


def shots(path, *parts, **options):
    """Each part is its seconds, and then the colours that it shows."""
    frames = [
        scene(*colours, seed=seed)
        for seed, (seconds, *colours) in enumerate(parts)
        for _ in range(round(10 * seconds))
    ]
    return write(path, frames, **options)
