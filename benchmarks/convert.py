"""Measures `laso convert` on generated photographs.

    python benchmarks/convert.py speed      against a plain loop of Pillow decode and TFRecordWriter
    python benchmarks/convert.py scaling    time and memory for ten times the images
    python benchmarks/convert.py memory     annotations the size of COCO 2017

Each measurement runs in a process of its own, and the fastest of `--repeats` counts. Imports are left out
of the times, which spares the plain loop the seconds that TensorFlow takes to load.
"""

import argparse
import concurrent.futures
import io
import json
import multiprocessing
import os
import pathlib
import shutil
import tempfile
import time
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from PIL import Image

import processes
from laso_tf import progress

_LABELS = 80
_DISTINCT_IMAGES = 250
_COCO_2017 = {"train2017": (118_287, 860_001), "val2017": (5_000, 36_781)}  # Images and annotations.

Job = Callable[[pathlib.Path, pathlib.Path], Callable[[], Any]]


class Cost(NamedTuple):
    seconds: float
    cpu_seconds: float
    peak_mb: float

    def __str__(self) -> str:
        return f"{self.seconds:.2f} s, {self.cpu_seconds:.2f} s of CPU, {self.peak_mb:,.0f} MB at peak"


def photograph(rng: np.random.Generator, size: tuple[int, int]) -> bytes:
    """Smooth colours under grain: about 150 kB at 640 × 480, as COCO's photographs are."""
    colours = Image.fromarray(rng.integers(0, 256, (12, 16, 3), np.uint8)).resize(
        size, Image.Resampling.BICUBIC
    )
    pixels = np.asarray(colours) + rng.normal(0, 9, (size[1], size[0], 1))
    buffer = io.BytesIO()
    Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(buffer, "JPEG", quality=93)
    return buffer.getvalue()


def make_source(root: pathlib.Path, splits: dict[str, tuple[int, int]], size: tuple[int, int]) -> None:
    """COCO's layout, with a polygon on each annotation. Images repeat, as hard links, to spare the disk."""
    rng = np.random.default_rng(0)
    (root / "annotations").mkdir(parents=True)
    categories = [{"id": id_, "name": f"label {id_}"} for id_ in range(_LABELS)]
    for split, (count, marks) in splits.items():
        (root / split).mkdir()
        paths = [root / split / f"{id_:012d}.jpg" for id_ in range(count)]
        for id_, path in enumerate(progress.bar(paths, "Making images")):
            if id_ < _DISTINCT_IMAGES:
                path.write_bytes(photograph(rng, size))
            else:
                os.link(paths[id_ % _DISTINCT_IMAGES], path)
        images = [
            {"id": id_, "file_name": path.name, "coco_url": f"http://example.com/{split}/{path.name}"}
            for id_, path in enumerate(paths)
        ]
        with open(root / "annotations" / f"instances_{split}.json", "w") as file:
            file.write(json.dumps({"images": images, "categories": categories})[:-1] + ', "annotations": [')
            for id_ in progress.bar(range(marks), "Making annotations"):
                file.write(("," if id_ else "") + json.dumps(_annotation(rng, id_, count)))
            file.write("]}")


def _annotation(rng: np.random.Generator, id_: int, images: int) -> dict[str, Any]:
    polygon = (640 * rng.random(2 * rng.integers(5, 45))).round(2).tolist()
    return {
        "segmentation": [polygon],
        "area": 1e4 * rng.random(),
        "iscrowd": 0,
        "image_id": int(rng.integers(images)),
        "bbox": polygon[:4],
        "category_id": int(rng.integers(_LABELS)),
        "id": id_,
    }


def laso(source: pathlib.Path, output: pathlib.Path) -> Callable[[], Any]:
    from laso_tf.data.conversion import convert
    from laso_tf.data.options import ReadOptions

    return lambda: convert(str(source), str(output), ReadOptions(), say=lambda _: None)


def plain_loop(source: pathlib.Path, output: pathlib.Path) -> Callable[[], Any]:
    import tensorflow as tf

    def run() -> None:
        output.mkdir()
        for path in source.glob("annotations/instances_*.json"):
            split = path.stem.removeprefix("instances_")
            content = json.loads(path.read_bytes())
            labels: dict[int, set[int]] = {image["id"]: set() for image in content["images"]}
            for mark in content["annotations"]:
                labels[mark["image_id"]].add(mark["category_id"])
            with tf.io.TFRecordWriter(str(output / f"{split}.tfrecord")) as writer:
                for image in content["images"]:
                    encoded = (source / split / image["file_name"]).read_bytes()
                    Image.open(io.BytesIO(encoded)).load()
                    example = tf.train.Example()
                    example.features.feature["image/encoded"].bytes_list.value.append(encoded)
                    example.features.feature["image/class/label"].int64_list.value.extend(labels[image["id"]])
                    writer.write(example.SerializeToString())

    return run


def _measure_here(job: Job, source: pathlib.Path, output: pathlib.Path) -> Cost:
    run = job(source, output)
    start, cpu_start = time.perf_counter(), time.process_time()
    run()
    seconds, cpu_seconds = time.perf_counter() - start, time.process_time() - cpu_start
    return Cost(
        seconds, cpu_seconds, processes.megabytes(pathlib.Path("/proc/self/status").read_text(), "VmHWM")
    )


def measure(job: Job, source: pathlib.Path, work: pathlib.Path, repeats: int) -> Cost:
    costs = []
    for _ in range(repeats):
        with concurrent.futures.ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            costs.append(pool.submit(_measure_here, job, source, work / "output").result())
        shutil.rmtree(work / "output")
    return min(costs)


def speed(work: pathlib.Path, arguments: argparse.Namespace) -> None:
    source = arguments.coco or work / "source"
    if not arguments.coco:
        make_source(source, {"train2017": (arguments.images, 3 * arguments.images)}, (640, 480))
    plain, ours = (measure(job, source, work, arguments.repeats) for job in (plain_loop, laso))
    print(f"plain loop:   {plain}\nlaso convert: {ours}")
    print(f"{plain.seconds / ours.seconds:.2f} times as fast")


def scaling(work: pathlib.Path, arguments: argparse.Namespace) -> None:
    costs = []
    for count in (arguments.images, 10 * arguments.images):
        make_source(work / str(count), {"train2017": (count, 3 * count)}, (640, 480))
        costs.append(measure(laso, work / str(count), work, arguments.repeats))
        print(f"{count:,} images: {costs[-1]}")
    few, many = costs
    print(f"{many.seconds / few.seconds:.2f} times as long")
    print(
        f"{1000 * (many.peak_mb - few.peak_mb) / (9 * arguments.images):.1f} kB more for each further image"
    )


def memory(work: pathlib.Path, arguments: argparse.Namespace) -> None:
    make_source(work / "source", _COCO_2017, (64, 48))
    size = sum(path.stat().st_size for path in work.glob("source/annotations/*"))
    print(f"123,287 images, {size / 1e6:.0f} MB of annotations: {measure(laso, work / 'source', work, 1)}")


def main() -> None:
    benchmarks = {"speed": speed, "scaling": scaling, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("benchmark", choices=benchmarks)
    parser.add_argument("--images", type=int, default=2000, help="how many images to generate")
    parser.add_argument(
        "--coco", type=pathlib.Path, help="for speed: a folder in COCO's layout to use instead"
    )
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--work", help="where temporary files go; scaling needs 3 GB")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory(dir=arguments.work) as work:
        benchmarks[arguments.benchmark](pathlib.Path(work), arguments)


if __name__ == "__main__":
    main()
