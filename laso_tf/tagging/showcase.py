"""Chooses, while images are tagged, the few that each label's gallery shows."""

import collections
import heapq
import itertools
import math

from laso_tf import progress
from laso_tf.backbones.extractor import Extractor
from laso_tf.data.refs import ImageRef
from laso_tf.learning.features import ImageFeatures
from laso_tf.tagging.gallery import Section, Tile
from laso_tf.tagging.stream import Tags
from laso_tf.tagging.tagger import Tagger

_BEST, _WEAKEST, _MISSED = "Best matches", "Just tagged", "Just not tagged"
_SIZES = {_BEST: 18, _WEAKEST: 6, _MISSED: 6}


class Showcase:
    """For each label: its best images, and those nearest to its threshold on either side."""

    def __init__(self, tagger: Tagger) -> None:
        self._tagger = tagger
        self._heaps: dict[tuple[str, str], list[tuple[float, int, ImageRef]]] = collections.defaultdict(list)
        self._arrivals = itertools.count(0, -1)

    def add(self, tags: Tags) -> None:
        arrival = next(self._arrivals)
        for label, score in tags.scores.items():
            for row in (_BEST, _WEAKEST) if label in tags.labels else (_MISSED,):
                heap = self._heaps[label, row]
                push = heapq.heappush if len(heap) < _SIZES[row] else heapq.heappushpop
                push(heap, (-score if row == _WEAKEST else score, arrival, tags.source))

    def sections(self, extractor: Extractor, counts: collections.Counter[str], total: int) -> list[Section]:
        sections = []
        for column, label in enumerate(progress.bar(self._tagger.labels, "Gallery")):
            scored = {row: {image: abs(key) for key, _, image in self._heaps[label, row]} for row in _SIZES}
            scored[_WEAKEST] = {i: score for i, score in scored[_WEAKEST].items() if i not in scored[_BEST]}
            rows = {row: self._tiles(scores, column, extractor) for row, scores in scored.items()}
            threshold = self._tagger.thresholds[column]
            note = f"On {counts[label]:,} of {total:,} images, with a threshold of {threshold:.2f}."
            sections.append(Section(label, note, rows))
        return sections

    def _tiles(self, scores: dict[ImageRef, float], column: int, extractor: Extractor) -> list[Tile]:
        images = sorted(scores, key=lambda image: (-scores[image], image.name))
        if not (images and len(self._tagger.space.patch.centre)):
            return [Tile(image, f"{scores[image]:.2f}") for image in images]
        heats = self._tagger.heat(ImageFeatures.extract(extractor, images))[:, :, column]
        side = math.isqrt(heats.shape[1])
        return [
            Tile(i, f"{scores[i]:.2f}", heat.reshape(side, side))
            for i, heat in zip(images, heats, strict=True)
        ]
