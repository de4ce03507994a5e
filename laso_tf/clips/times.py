"""Times in a clip, as people read them."""

from laso_tf.clips.pooling import Times


def clock(seconds: float) -> str:
    """As a player shows it, to a tenth of a second: `0:05.8`, or `1:02:05.8`."""
    minutes, tenths = divmod(round(10 * seconds), 600)
    hours, minutes = divmod(minutes, 60)
    return f"{f'{hours}:{minutes:02}' if hours else minutes}:{tenths / 10:04.1f}"


def in_words(times: Times) -> list[str]:
    """For each label, such as `car 0:04.8-0:08.6, 0:15.4-0:19.2`."""
    return [
        f"{label} {', '.join(f'{clock(start)}-{clock(end)}' for start, end in spans)}"
        for label, spans in times.items()
    ]
