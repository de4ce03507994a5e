"""Videos to tags, beside PyAV with transformers at one frame a second. Rates are seconds of video a second.

    python benchmarks/video_speed.py --videos=clips --images=photos --peer_python=peers/bin/python

The first row is of `--videos`. The others are made from the photos, with a camera that never rests, so that no
frame is skipped. Start-up is left out of both sides.
"""

import argparse
import functools
import pathlib
import sys
import tempfile

import av
import films
import numpy as np

import laso_tf
import rounds
from laso_tf.backbones.extractor import Extractor
from laso_tf.data import sources
from laso_tf.embeddings.store import FeatureStore

LABELS = 16
PHONE = {
    "x265-params": "log-level=none:keyint=30:min-keyint=30:scenecut=0:bitrate=8000",
    "preset": "ultrafast",
}
WEB = {"preset": "veryfast", "sc_threshold": "0"}
# name: size, codec, its options, seconds that are encoded, and how often those are repeated in each clip
MADE = {
    "a phone's 1080p HEVC, 12 s": ((1920, 1080), "libx265", PHONE, 3, [4]),
    "the same, as three clips of 3 s": ((1920, 1080), "libx265", PHONE, 3, [1, 1, 1]),
    "720p H.264 with a keyframe every 8 s, 24 s": ((1280, 720), "libx264", WEB, 8, [3]),
}


def length(folder):
    seconds = 0
    for path in folder.iterdir():
        with av.open(str(path)) as container:
            seconds += container.duration / av.time_base
    return seconds


def made(work, photos):
    """Each kind's folder."""
    for number, (name, (size, codec, options, seconds, repeats)) in enumerate(MADE.items()):
        source, rng = work / f"{codec}.mp4", np.random.default_rng(0)
        if not source.exists():
            views = (view for photo in photos[:seconds] for view in films.wander(photo, 30, size, rng, 0.03))
            films.write(source, views, 30, size, codec, **options)
        (folder := work / str(number)).mkdir(exist_ok=True)
        for copy, times in enumerate(repeats):
            films.repeat(source, folder / f"{copy}.mp4", times, turns=copy)
        yield name, folder


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--videos", type=pathlib.Path, required=True)
    parser.add_argument("--images", type=pathlib.Path, required=True, help="a folder of JPEG photos")
    parser.add_argument("--peer_python", default=sys.executable)
    parser.add_argument("--rounds", type=int, default=3)
    parser.add_argument("--work", type=pathlib.Path, help="keeps the videos that are made, for another run")
    arguments = parser.parse_args()

    photos = sorted(arguments.images.rglob("*.jpg"))[:LABELS]
    tagger = laso_tf.teach({f"label {n}": [photo] for n, photo in enumerate(photos)}, names="ignore")
    extractor = Extractor(tagger.backbone)

    def again(folder):
        clips, rows = sources.list_images(folder), []
        seconds = rounds.seconds(lambda: rows.extend(tagger.predictor.stream(clips, extractor)))
        assert all(tags.times is not None for tags in rows)
        return length(folder) / seconds

    def first(folder, temporary):
        extractor.store = FeatureStore(tempfile.mkdtemp(dir=temporary))
        extractor.store.get(extractor.key, [], ["vector"])  # Making its file is start-up.
        return again(folder)

    print("| clips | laso | against | its rate | ratio | laso, again |\n|---|---|---|---|---|---|")
    with tempfile.TemporaryDirectory() as temporary:
        (work := arguments.work or pathlib.Path(temporary)).mkdir(exist_ok=True)
        for name, folder in [(arguments.videos.name, arguments.videos), *made(work, photos)]:
            with rounds.torch_peer(arguments, "video", folder, LABELS) as torch:
                ours = functools.partial(first, folder, temporary)
                (line,) = rounds.compare(name, ours, {"PyAV and transformers": torch}, arguments.rounds)
            print(f"{line} {again(folder):,.0f} |", flush=True)


if __name__ == "__main__":
    main()
