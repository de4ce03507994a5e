"""One self-contained web page of images in sections, for `tag` and `search`, and which images `tag` shows."""

import collections
import dataclasses
import heapq
import io
import itertools
import math
from collections.abc import Sequence

import numpy as np
from PIL import Image

from laso_tf import privacy, progress
from laso_tf.backbones.extractor import Extractor
from laso_tf.clips import times
from laso_tf.data import images, pages
from laso_tf.data.refs import ImageRef, file_key
from laso_tf.errors import UserError
from laso_tf.tagger.prediction import Predictor, Tags
from laso_tf.tagging import formats, outputs

_SIGNATURE = rb'(?s)<!doctype html>.{,80}<meta name="generator" content="laso gallery">'
_SIDE = 256
_SHADE = 160
_BEST, _WEAKEST, _MISSED = "Best matches", "Just tagged", "Just not tagged"
_SAID = {True: ", you said yes", False: ", you said no", None: ""}
_SIZES = {_BEST: 18, _WEAKEST: 6, _MISSED: 6}


@dataclasses.dataclass(frozen=True)
class Tile:
    """`heat` is a square grid from 0 to 1 over the whole image; its cold cells are shaded."""

    image: ImageRef
    caption: str
    heat: np.ndarray | None = None

    @property
    def time(self) -> str:
        """Of a clip's frame."""
        ms = self.image.milliseconds
        return "" if ms is None else times.clock(ms / 1000)


@dataclasses.dataclass(frozen=True)
class Section:
    """`rows` are tiles under a heading each."""

    title: str
    note: str
    rows: dict[str, list[Tile]]


class Showcase:
    """For each label: its best images, and those nearest to its threshold on either side."""

    def __init__(self, predictor: Predictor) -> None:
        self._predictor = predictor
        self._heaps: dict[tuple[str, str], list[tuple[float, int, ImageRef]]] = collections.defaultdict(list)
        self._arrivals = itertools.count(0, -1)

    def add(self, tags: Tags) -> None:
        arrival = next(self._arrivals)
        for label, score in tags.scores.items():
            for row in (_BEST, _WEAKEST) if label in tags.labels else (_MISSED,):
                heap = self._heaps[label, row]
                push = heapq.heappush if len(heap) < _SIZES[row] else heapq.heappushpop
                push(heap, (-score if row == _WEAKEST else score, arrival, tags.picture(label)))

    def sections(self, extractor: Extractor, counts: collections.Counter[str], total: int) -> list[Section]:
        sections = []
        for label in progress.bar(self._predictor.labels, "Gallery"):
            scored = {row: {image: abs(key) for key, _, image in self._heaps[label, row]} for row in _SIZES}
            scored[_WEAKEST] = {i: score for i, score in scored[_WEAKEST].items() if i not in scored[_BEST]}
            one = self._predictor.only([label])
            rows = {row: self._tiles(scores, one, extractor) for row, scores in scored.items()}
            threshold = one.thresholds[0]
            note = f"On {counts[label]:,} of {total:,} images, with a threshold of {threshold:.2f}."
            sections.append(Section(label, note, rows))
        return sections

    def _tiles(self, scores: dict[ImageRef, float], one: Predictor, extractor: Extractor) -> list[Tile]:
        """For a tagger of one label."""
        images = sorted(scores, key=lambda image: (-scores[image], image.name))
        classifier = one.fitted[0].fit.classifier
        # An image may have gone since it was scored.
        found = extractor.features(images, patches=classifier.uses_regions)
        heats = {}
        if found.images and classifier.uses_regions:
            for image, heat in zip(found.images, classifier.heat_maps(found.features), strict=True):
                heats[image] = heat.reshape(math.isqrt(len(heat)), -1)
        answers = one.overrides.recognising(found.images, found.features.vectors).answers[one.ids[0]]
        return [
            Tile(
                image,
                f"{scores[image]:.2f}{_SAID[answers.get(file_key(image.digest or ''))]}",
                heats.get(image),
            )
            for image in images
        ]


def check_output(path: str) -> None:
    if not path.lower().endswith((".html", ".htm")):
        raise UserError(f"{path} is not a name for a web page. Give --gallery a name that ends in .html.")
    outputs.check(path, formats.starts_with(_SIGNATURE))


def write(path: str, title: str, sections: Sequence[Section], cache_folder: str) -> None:
    template = pages.template("tagging", "gallery.html", thumbnail=_thumbnail, shade=_shade)
    tiles = [tile for section in sections for row in section.rows.values() for tile in row]
    has_heat = any(tile.heat is not None for tile in tiles)
    page = template.generate(title=title, sections=sections, has_heat=has_heat)
    with outputs.writing(path, cache_folder) as file:
        privacy.restrict(file.name, [tile.image for tile in tiles])
        file.writelines(page)


def _thumbnail(image: ImageRef) -> str:
    try:
        return pages.thumbnail_url(image, _SIDE)
    except (images.BadImage, OSError):  # It went after it was scored; its name still shows.
        return "data:,"


def _shade(heat: np.ndarray) -> str:
    pixels = np.zeros((*heat.shape, 2), np.uint8)
    pixels[..., 1] = _SHADE * (1 - heat)
    buffer = io.BytesIO()
    Image.fromarray(pixels).save(buffer, "PNG")
    return pages.data_url(buffer.getvalue(), "image/png")
