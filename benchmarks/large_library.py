"""`teach --sidecars` and `tag --watch` on a large library, with the time of the backbone left out.

    python benchmarks/large_library.py [--photos 100000] [--keywords 3000]

The photos are tiny, and the backbone is the tests' stand-in. Each keyword is a colour and a made-up word, which is
on photos of that colour, so many can be learned. Their counts follow Zipf's law.
"""

import argparse
import os
import pathlib
import shutil
import sys
import tempfile
import time

import numpy as np
from PIL import Image

import laso_tf
from laso_tf.embeddings.store import FeatureStore
from laso_tf.tagging.sidecars import xmp

sys.path.insert(0, str(pathlib.Path(__file__).parents[1]))
from tests import standin


def build(folder, photos, keywords):
    rng = np.random.default_rng(0)
    colours = list(standin.COLOURS)
    shares = 1 / np.arange(1, keywords // len(colours) + 1)
    words = rng.choice(len(shares), (photos, 2), p=shares / shares.sum())
    for number in range(photos):
        path = folder / f"{number // 200:04d}" / f"{number:06d}.jpg"
        path.parent.mkdir(parents=True, exist_ok=True)
        colour, packet = colours[number % len(colours)], xmp.Packet()
        pixels = rng.integers(90, 170, (24, 24, 3), np.uint8)
        pixels[:8, :8] = standin.COLOURS[colour]
        packet.set(xmp.HIERARCHY, [f"{colour}|{colour} k{word}" for word in words[number]])
        Image.fromarray(pixels).save(path, xmp=bytes(packet) if number % 3 == 0 else b"")


def timed(title, work):
    start, processor = time.perf_counter(), time.process_time()
    result = work()
    print(
        f"{title}: {time.perf_counter() - start:.1f} s, {time.process_time() - processor:.1f} s of CPU",
        flush=True,
    )
    return result


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--photos", type=int, default=100_000)
    parser.add_argument("--keywords", type=int, default=3000)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        folder, store = pathlib.Path("photos"), FeatureStore("cache")
        build(folder, options.photos, options.keywords)
        lesson = {"sidecars": folder, "output": "tagger", "store": store}
        tagger = timed("The first lesson", lambda: laso_tf.teach(backbone=standin.NAME, **lesson))
        print(tagger.changes[0])
        print(timed("A second lesson", lambda: laso_tf.teach(**lesson)).changes[0])

        tagger = laso_tf.teach(name=list(standin.COLOURS), backbone=standin.NAME, store=store)
        rows = laso_tf.watch(tagger, folder, output="tags.csv")
        timed("Watching, the first pass", lambda: [next(rows).image for _ in range(options.photos)])
        shutil.copy(next(folder.glob("*/*")), folder / "new.jpg")
        timed("One arrival, until the table has it", lambda: next(rows))
        rows.close()


if __name__ == "__main__":
    main()
