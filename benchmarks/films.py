"""Videos made from photos, with a camera that moves."""

import av
import numpy as np
from PIL import Image


def wander(photo, count, size, rng, speed=0.1):
    """`count` views of a photo, each of 85% of its sides, from a camera that drifts by `speed` radians a frame."""
    image = Image.open(photo).convert("RGB")
    phases, rates = rng.uniform(0, 2 * np.pi, 2), speed * rng.uniform(0.6, 1.4, 2)
    for number in range(count):
        corner = 0.075 * (1 + np.sin(phases + rates * number)) * image.size
        yield image.resize(
            size, Image.Resampling.BILINEAR, (*corner, *(corner + 0.8499 * np.array(image.size)))
        )


def write(path, images, rate, size, codec="libx264", **options):
    with av.open(str(path), "w") as container:
        stream = container.add_stream(codec, rate, options)
        stream.width, stream.height = size
        stream.pix_fmt = "yuv420p"
        for image in images:
            container.mux(stream.encode(av.VideoFrame.from_image(image)))
        container.mux(stream.encode())


def repeat(source, path, times, turns=0):
    """Without encoding it again. Each number of quarter `turns` gives another clip."""
    with av.open(str(path), "w") as output:
        stream = None
        for number in range(times):
            with av.open(str(source)) as container:
                (video,) = container.streams.video
                if stream is None:
                    stream = output.add_stream_from_template(video)
                    stream.set_display_rotation(90 * turns)
                for packet in container.demux(video):
                    if packet.size:
                        packet.pts += number * video.duration
                        packet.dts += number * video.duration
                        packet.stream = stream
                        output.mux(packet)
