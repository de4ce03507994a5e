"""JPEG files to tags, against PyTorch and the bare model; `serve` against `tag`; a second `tag` against the first."""

import itertools
import pathlib
import shutil
import tempfile
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

import numpy as np
from PIL import Image

import laso_tf
import processes
from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.presets import DEFAULT, DETAILED, FAST
from laso_tf.data import sources
from laso_tf.embeddings import store
from laso_tf.engines import converter
from rounds import Round, Setting, compare, seconds, torch_peer

LABELS, CLIENTS, TAGGED_TWICE = 16, 8, 10_000


def default(setting: Setting) -> Iterator[str]:
    folder = _folder(setting, setting.count)
    yield from _against_torch(setting, "JPEG files", DEFAULT, folder, DEFAULT, folder, bare=True)


def fast(setting: Setting) -> Iterator[str]:
    ours = _folder(setting, 3 * setting.count)
    theirs = _folder(setting, setting.count)
    yield from _against_torch(setting, "JPEG files", FAST, ours, DEFAULT, theirs)


def detailed(setting: Setting) -> Iterator[str]:
    folder = _folder(setting, setting.count // 4)
    yield from _against_torch(setting, "JPEG files", DETAILED, folder, DETAILED, folder)


def resnet(setting: Setting) -> Iterator[str]:
    folder = _folder(setting, 3 * setting.count)
    yield from _against_torch(setting, "JPEG files", "resnet50", folder, "resnet50", folder, bare=True)


def large(setting: Setting) -> Iterator[str]:
    """Enlarged photos with grain, which makes the files as large, and as slow to decode, as a camera's."""
    folder = _folder(setting, setting.count)
    grain = np.random.default_rng(0).normal(0, 4, (3000, 4000, 1)).astype(np.int16)
    for path in list(folder.iterdir()):
        pixels = np.asarray(Image.open(path).convert("RGB").resize((4000, 3000))) + grain
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=92)
    yield from _against_torch(setting, "12-megapixel JPEG files", DEFAULT, folder, DEFAULT, folder)


def alone(setting: Setting) -> Iterator[str]:
    """One photo at a time, each awaited: its bytes given to `laso_tf.tag`, and then to `serve`."""
    tagger = laso_tf.load(_tagger(setting, DEFAULT))
    folder = _folder(setting, setting.count // 2)
    photos = [each.read_bytes() for each in sorted(folder.iterdir())]
    with (
        torch_peer(setting, "tag", DEFAULT, folder, LABELS, "alone") as torch,
        processes.serving(tagger.path, setting.work) as server,
    ):

        def in_python() -> None:
            assert all(list(laso_tf.tag(tagger, photo)) for photo in photos)

        def by_http() -> None:
            assert not any(server.errors(photos))

        for name, work in {"in Python": in_python, "through `serve`": by_http}.items():
            ours = _rate(len(photos), work)
            peers = {f"`{DEFAULT}` in PyTorch": torch}
            yield from compare(f"one photo at a time, {name}", ours, peers, setting.rounds)


def arrays(setting: Setting) -> Iterator[str]:
    tagger = laso_tf.load(_tagger(setting, DEFAULT))
    folder = _folder(setting, setting.count)
    pixels = [np.asarray(Image.open(each)) for each in folder.iterdir()]
    ours = _rate(len(pixels), lambda: list(laso_tf.tag(tagger, pixels)))
    peers = {"`tag`": _tagging(tagger.path, folder)}
    yield from compare("arrays to tags, in Python", ours, peers, setting.rounds)


def serve(setting: Setting) -> Iterator[str]:
    """The clients share the server's cores."""
    tagger = _tagger(setting, DEFAULT)
    folder = _folder(setting, setting.count)
    photos = [path.read_bytes() for path in sorted(folder.iterdir())]
    shares = [photos[client::CLIENTS] for client in range(CLIENTS)]
    with processes.serving(tagger, setting.work) as server, ThreadPoolExecutor(CLIENTS) as clients:

        def upload() -> None:
            assert not any(itertools.chain(*clients.map(server.errors, shares)))

        work = f"images through `serve`, {CLIENTS} clients"
        peers = {"`tag`": _tagging(tagger, folder)}
        yield from compare(work, _rate(len(photos), upload), peers, setting.rounds)


def second_tag(setting: Setting) -> Iterator[str]:
    """Whole commands, once. What each takes for one image alone is its start-up."""
    photos = setting.photos[1 : TAGGED_TWICE + 1]
    work = setting.work
    tagger = _tagger(setting, FAST)
    flags = [f"--tagger={tagger}", f"--cache_dir={work / 'store'}", f"--output={work / 'tags.csv'}"]
    first_photo = setting.photos[0]
    folder = _copied(photos, work)
    _, start_up, first, second = (
        processes.laso("tag", *flags, f"--images={images}").seconds
        for images in (first_photo, first_photo, folder, folder)
    )
    first, second = (len(photos) / (each - start_up) for each in (first, second))
    title = f"images in a second `tag` of {len(photos):,}, `{FAST}`"
    yield f"| {title} | {second:.0f} | the first | {first:.3g} | {second / first:.0f} |"


def _against_torch(
    setting: Setting,
    files: str,
    backbone: str,
    folder: pathlib.Path,
    peer: str,
    peer_folder: pathlib.Path,
    bare: bool = False,
) -> Iterator[str]:
    ours = _tagging(_tagger(setting, backbone), folder, setting.engine)
    with torch_peer(setting, "tag", peer, peer_folder, LABELS) as torch:
        peers = {f"`{peer}` in PyTorch": torch}
        if bare:
            count = len(list(folder.iterdir()))
            peers["the bare model in OpenVINO"] = _bare_openvino(Backbone(backbone), count, 1, setting.work)
            peers["the same, in batches of 4"] = _bare_openvino(Backbone(backbone), count, 4, setting.work)
        yield from compare(f"{files} to tags, `{backbone}`", ours, peers, setting.rounds)


def _rate(count: int, work: Callable[[], object]) -> Round:
    return lambda: count / seconds(work)


def _tagger(setting: Setting, backbone: str) -> str:
    """The folder of one whose labels mean nothing: a label costs the same whatever it means."""
    photos = itertools.cycle(map(str, setting.photos[: min(setting.count, LABELS)]))
    examples = {f"label {number}": [next(photos)] for number in range(LABELS)}
    path = str(setting.work / "tagger")
    laso_tf.teach(examples, backbone=backbone, names="ignore", output=path)
    return path


def _tagging(tagger_folder: str, folder: pathlib.Path, engine: str = "auto") -> Round:
    """Each round reads, hashes, computes and stores every image. The engine stays loaded."""
    tagger = laso_tf.load(tagger_folder)
    images = sources.list_images(str(folder))
    extractor = Extractor(tagger.backbone, store.FeatureStore(engine=engine))

    def one_round() -> float:
        extractor.store = store.FeatureStore(tempfile.mkdtemp(dir=folder.parent))
        extractor.store.get(extractor.key, [], ["vector"])  # Making its file is start-up.
        return len(images) / seconds(lambda: list(tagger.predictor.stream(images, extractor)))

    return one_round


def _bare_openvino(backbone: Backbone, count: int, batch_size: int, work: pathlib.Path) -> Round:
    """With OpenVINO's own settings for throughput, on images that are decoded already."""
    ov = converter.import_openvino()
    folder, shape = tempfile.mkdtemp(dir=work), (batch_size, *backbone.blank.shape)
    converter.write_whole(backbone.build(), backbone.blank, folder, batch_size)
    model = pathlib.Path(folder, converter.WHOLE)
    requests = ov.AsyncInferQueue(
        converter.core().compile_model(model, "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"})
    )
    pixels = np.random.default_rng(0).integers(256, size=(count // batch_size, *shape), dtype=np.uint8)

    def run() -> None:
        for batch in pixels:
            requests.start_async(batch)
        requests.wait_all()

    return _rate(len(pixels) * batch_size, run)


def _folder(setting: Setting, count: int) -> pathlib.Path:
    return _copied(setting.photos[:count], setting.work)


def _copied(photos: Sequence[pathlib.Path], work: pathlib.Path) -> pathlib.Path:
    folder = pathlib.Path(tempfile.mkdtemp(dir=work))
    for number, photo in enumerate(photos):
        shutil.copyfile(photo, folder / f"{number:06d}.jpg")
    return folder
