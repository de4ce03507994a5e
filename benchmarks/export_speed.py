"""Photos a second from ONNX and LiteRT files, beside `laso tag`, from JPEG to tags, with the model loaded.

python benchmarks/export_speed.py TAGGER PHOTOS FILE... --count=40 [--litert_python=PYTHON]

The files are run by the code of docs/export.md, one photo after another, and `tag` both so and on all at once.
"""

import pathlib
import random
import time
from collections.abc import Callable

from absl import app
from export_match import as_documented, some_photos
from tabulate import tabulate

import laso_tf
from copies import distinct_jpeg


def main(arguments: list[str]) -> None:
    _, tagger_path, folder, *files = arguments
    tagger, photos = laso_tf.load(tagger_path), some_photos(folder)

    def timed(tag: Callable[[list[bytes]], object]) -> tuple[float, float]:
        """On copies whose features the store cannot have."""
        copies = [distinct_jpeg(photo.read_bytes(), random.getrandbits(30)) for photo in photos]
        start, cpu_start = time.perf_counter(), time.process_time()
        tag(copies)
        return time.perf_counter() - start, time.process_time() - cpu_start

    ways = {
        "tag, all at once": tagger.predict,
        "tag, one at a time": lambda copies: [tagger.predict([copy]) for copy in copies],
    }
    times = {}
    for name, tag in ways.items():
        timed(tag)  # The engine compiles the form that suits these calls.
        times[name] = timed(tag)
    for file in files:
        results, megabytes = as_documented(file, photos), pathlib.Path(file).stat().st_size / 1e6
        times[f"{file} ({megabytes:.0f} MB)"] = results["seconds"], results["cpu_seconds"]
    table = [
        [name, len(photos) / seconds, 1000 * cpu / len(photos)] for name, (seconds, cpu) in times.items()
    ]
    print(tabulate(table, ["", "photos a second", "ms of CPU a photo"], floatfmt=".1f"))


if __name__ == "__main__":
    app.run(main)
