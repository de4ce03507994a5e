"""JPEG files to features, against PyTorch and against the bare model in OpenVINO."""

import pathlib
import shutil
import tempfile
from collections.abc import Iterator, Sequence

import numpy as np
from PIL import Image

from laso_tf.backbones import engines
from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.store import FeatureStore
from laso_tf.data import sources
from rounds import Round, Setting, compare, seconds, torch_peer

PHOTOS, LARGE_PHOTOS = 128, 32


def lines(setting: Setting) -> Iterator[str]:
    small, large = folder_of(setting.photos[:PHOTOS], setting.work), _enlarged(setting)
    for name in ("resnet50", "dinov2_small"):
        extractor = Extractor(Backbone(name), FeatureStore(str(setting.work / name)))
        extractor.vectors(sources.list_images(str(setting.photos[0])))  # Converts the model.
        bare = _bare_openvino(*(setting.work / name).glob("*.xml"))
        for folder, size, peers in (small, "", {"bare OpenVINO": bare}), (large, "12-megapixel ", {}):
            with torch_peer(setting, "extract", name, folder) as torch:
                work, ours = f"{size}JPEG files to {name} features", _ours(extractor, folder)
                yield from compare(work, ours, {"PyTorch": torch, **peers}, setting.rounds)


def folder_of(photos: Sequence[pathlib.Path], work: pathlib.Path) -> pathlib.Path:
    folder = pathlib.Path(tempfile.mkdtemp(dir=work))
    for number, photo in enumerate(photos):
        shutil.copyfile(photo, folder / f"{number:06d}.jpg")
    return folder


def forget(extractor: Extractor, work: pathlib.Path) -> None:
    """Gives it an empty store. Its engine stays loaded."""
    extractor.store = FeatureStore(tempfile.mkdtemp(dir=work))


def _ours(extractor: Extractor, folder: pathlib.Path) -> Round:
    images = sources.list_images(str(folder))

    def one_round() -> float:
        forget(extractor, folder.parent)
        return len(images) / seconds(lambda: extractor.vectors(images))

    return one_round


def _enlarged(setting: Setting) -> pathlib.Path:
    """With grain, which makes the files as large, and as slow to decode, as a camera's."""
    folder = folder_of(setting.photos[:LARGE_PHOTOS], setting.work)
    grain = np.random.default_rng(0).normal(0, 4, (3000, 4000, 1)).astype(np.int16)
    for path in list(folder.iterdir()):
        pixels = np.asarray(Image.open(path).convert("RGB").resize((4000, 3000))) + grain
        Image.fromarray(pixels.clip(0, 255).astype(np.uint8)).save(path, quality=92)
    return folder


def _bare_openvino(model: pathlib.Path) -> Round:
    """With OpenVINO's own settings for throughput."""
    ov = engines.import_openvino()
    requests = ov.AsyncInferQueue(ov.Core().compile_model(model, "CPU", {"PERFORMANCE_HINT": "THROUGHPUT"}))
    pixels = np.random.default_rng(0).integers(256, size=(PHOTOS, 1, 224, 224, 3), dtype=np.uint8)

    def run() -> None:
        for batch in pixels:
            requests.start_async(batch)
        requests.wait_all()

    return lambda: PHOTOS / seconds(run)
