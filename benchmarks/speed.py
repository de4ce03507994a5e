"""Measures each kind of work beside its peer, in one run on the same cores. Start-up is left out of both.

    python benchmarks/speed.py --images=photos --run=run --tagger=tagger --peer_python=peers/bin/python

--run is one on a frozen backbone, with unseen labels and a finished `laso fewshot`.
"""

import dataclasses
import http.client
import itertools
import pathlib
import subprocess
import sys
import tempfile
import time
import urllib.parse
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from absl import flags
from PIL import Image

from laso_tf import cli, quiet
from laso_tf.backbones import engines
from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.store import FeatureStore, default_folder
from laso_tf.data import sources
from laso_tf.runs.config import RunConfig
from laso_tf.runs.run import Run

_IMAGES = flags.DEFINE_string("images", None, "A folder of JPEG photos.", required=True)
_RUN = flags.DEFINE_string("run", None, "A run, for the training and few-shot rows.", required=True)
_TAGGER = flags.DEFINE_string("tagger", None, "A tagger, for the tagging and serving rows.", required=True)
_COUNT = flags.DEFINE_integer(
    "count", 400, "Photos in each measurement; a tenth as many at 12 megapixels.", 40
)
_PEER = flags.DEFINE_string("peer_python", sys.executable, "A Python with benchmarks/requirements.txt.")
_ONLY = flags.DEFINE_list("only", [], "The groups to run: extraction, step, pipeline, fewshot, tagging.")

Line = tuple[str, str, float, float]
"""The work, its peer, and how much of it each does in a second."""


def seconds(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def torch_rate(*arguments: object) -> float:
    command = [_PEER.value, pathlib.Path(__file__).with_name("torch_peers.py"), *map(str, arguments)]
    return float(subprocess.run(command, capture_output=True, text=True, check=True).stdout.split()[-1])


def cold_extractor(backbone: Backbone, folder: pathlib.Path) -> Extractor:
    """With its engine loaded and warm, and nothing in its store."""
    extractor = Extractor(backbone, FeatureStore(default_folder()))
    blank = np.zeros((backbone.image_size, backbone.image_size, 3), np.uint8)
    list(extractor.compute(range(8), lambda _: blank))
    extractor.store = FeatureStore(tempfile.mkdtemp(dir=folder))
    return extractor


def extraction(folder: pathlib.Path) -> Iterator[Line]:
    (folder / "large").mkdir()
    grain = np.random.default_rng(0).normal(0, 4, (3000, 4000, 1)).astype(np.int16)
    for path in sorted((folder / "photos").iterdir())[: _COUNT.value // 10]:
        pixels = np.asarray(Image.open(path).convert("RGB").resize((4000, 3000))) + grain
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(folder / "large" / path.name, quality=92)
    for name, kind in itertools.product(("resnet50", "dinov2_small"), ("photos", "large")):
        extractor, images = cold_extractor(Backbone(name), folder), sources.list_images(str(folder / kind))
        ours = len(images) / seconds(lambda: extractor.vectors(images))  # noqa: B023
        work = f"{'12-megapixel ' * (kind == 'large')}JPEG files to {name} features"
        yield work, "PyTorch", ours, torch_rate("extract", name, folder / kind)
        if kind == "photos":
            yield work, "bare OpenVINO", ours, bare_openvino_rate(extractor.backbone)


def bare_openvino_rate(backbone: Backbone) -> float:
    ov = engines.import_openvino()
    path = max(pathlib.Path(default_folder()).glob(f"{backbone.identity}-*.xml"))
    requests = ov.AsyncInferQueue(ov.Core().compile_model(path, "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"}))
    pixels = np.random.default_rng(0).integers(256, size=(1, 224, 224, 3), dtype=np.uint8)

    def run(count: int) -> None:
        for _ in range(count):
            requests.start_async(pixels)
        requests.wait_all()

    run(8)
    return _COUNT.value / 2 / seconds(lambda: run(_COUNT.value // 2))


def training_rate(config: RunConfig, constant_batch: bool = False, steps: int = 12) -> float:
    """Steps a second through the real loop, after the first two."""
    import keras

    from laso_tf.cluster import Cluster
    from laso_tf.training import assembly, batches, checkpoints, loop, schedule

    split, cluster, times = Run.open(_RUN.value).partition().seen_training, Cluster.of_cpus(1), []
    split = split.take(np.arange(min(len(split), 150)))
    split = dataclasses.replace(split, labels=np.eye(64, dtype=np.int8)[np.arange(len(split)) % 64])
    extractor = None if config.joint else Extractor(config.initial_backbone())
    source = batches.Batches(split, extractor.vectors(split.images) if extractor else None, config)
    if constant_batch:
        part = source.part(0, 0, 1)
        source.part = lambda *_: part
    clock = keras.callbacks.LambdaCallback(on_train_batch_begin=lambda *_: times.append(time.perf_counter()))
    model, _ = assembly.assemble(config, cluster, split, extractor)
    loop.run(model, cluster, source, schedule.Timetable(1000, 0, steps + 3), checkpoints.Position(), [clock])
    return steps / (times[-1] - times[2])


def step(folder: pathlib.Path) -> Iterator[Line]:
    config = RunConfig(
        "resnet50", operator="mlp", width=1024, collapse_weight=1, retrieval_weight=0, distillation=0
    )
    ours = max(training_rate(dataclasses.replace(config, precision=p)) for p in ("float32", "mixed_bfloat16"))
    yield "an operator training step", "eager PyTorch", ours, torch_rate("step")


def pipeline(folder: pathlib.Path) -> Iterator[Line]:
    config = RunConfig("resnet34", "scratch", 96, joint=True, operator="mlp", batch_size=16)
    yield (
        "a joint step with its input pipeline",
        "a constant batch",
        training_rate(config),
        training_rate(config, True),
    )


def fewshot(folder: pathlib.Path) -> Iterator[Line]:
    import keras

    from laso_tf.data import episodes
    from laso_tf.fewshot import sgd
    from laso_tf.fewshot.augmentations import AUGMENTATIONS, originals
    from laso_tf.fewshot.task import unseen_task

    run = Run.open(_RUN.value)
    parts = run.partition()
    drawn = episodes.draw_many(parts.training.labels[:, parts.unseen], [5], 1, seed=0)
    task, rows = unseen_task(run, parts, Extractor(run.backbone), drawn), drawn[5][0]
    test = run.heads.embed(task.test_vectors)

    def ours() -> None:
        for method in AUGMENTATIONS:
            list(sgd.scores(task, method, 5, [1.0]))

    def with_fit() -> None:
        for augment in AUGMENTATIONS.values():
            real, made = (
                originals(task, rows),
                augment(task, rows, sgd.EPOCHS * sgd.SYNTHESIZED, np.random.default_rng(0)),
            )
            x, y = (
                np.concatenate([np.tile(a, (sgd.EPOCHS, 1)), b])
                for a, b in zip(*map(dataclasses.astuple, (real, made)), strict=True)
            )
            model = keras.Sequential([keras.layers.Dense(y.shape[1])])
            model.compile("sgd", keras.losses.BinaryCrossentropy(from_logits=True))
            model.fit(x, np.nan_to_num(y), batch_size=sgd.BATCH, verbose=0)
            model(test)

    ours()
    yield "Table 5's methods on one episode", "one Keras fit each", 1 / seconds(ours), 1 / seconds(with_fit)


def tagging(folder: pathlib.Path) -> Iterator[Line]:
    from laso_tf.serving.export_tagger import export_tagger
    from laso_tf.tagging import folder as taggers
    from laso_tf.tagging import stream

    tagger, images = taggers.load(_TAGGER.value), sources.list_images(str(folder / "photos"))
    extractor = cold_extractor(tagger.backbone, folder)
    first, second = (
        len(images) / seconds(lambda: list(stream.stream(tagger, images, extractor, print))) for _ in range(2)
    )
    yield "a second `tag` of the same images", "the first", second, first
    command = [sys.executable, "-c", "from laso_tf import cli; cli.main()", "serve", "--port=0"]
    with subprocess.Popen(
        [*command, f"--model={export_tagger(tagger, str(folder / 'saved'))}"], stdout=subprocess.PIPE
    ) as server:
        try:
            url = urllib.parse.urlsplit(server.stdout.readline().split()[1].decode())

            def client(contents: list[bytes]) -> None:
                connection = http.client.HTTPConnection(url.netloc, timeout=60)
                for content in contents:
                    body = (
                        b'--part\r\nContent-Disposition: form-data; name="image"; filename="a"\r\n\r\n%b\r\n--part--'
                        % content
                    )
                    connection.request(
                        "POST", url.path, body, {"Content-Type": "multipart/form-data; boundary=part"}
                    )
                    assert b'"error":""' in connection.getresponse().read()

            contents = [image.read() for image in images]
            client(contents[:4])
            with ThreadPoolExecutor(8) as pool:
                served = len(images) / seconds(
                    lambda: list(pool.map(client, (contents[i::8] for i in range(8))))
                )
        finally:
            server.terminate()
    yield "`serve`, 8 clients", "`tag`", served, first


def main() -> None:
    quiet.load_tensorflow()
    with tempfile.TemporaryDirectory() as name:
        folder = pathlib.Path(name)
        (folder / "photos").mkdir()
        for number, image in enumerate(sources.list_images(_IMAGES.value)[: _COUNT.value]):
            (folder / "photos" / f"{number:06d}.jpg").write_bytes(image.read())
        for group in (extraction, step, pipeline, fewshot, tagging):
            for work, peer, ours, theirs in (
                group(folder) if group.__name__ in (_ONLY.value or [group.__name__]) else ()
            ):
                print(f"| {work} | {ours:.3g} | {peer} | {theirs:.3g} | {ours / theirs:.2f}× |", flush=True)


if __name__ == "__main__":
    cli.run(main)
