"""All that `laso teach --sidecars` learns: the edits of the tagger's labels, and examples for its new ones."""

import dataclasses
from collections.abc import Collection
from typing import TYPE_CHECKING

from laso_tf.backbones import word_lists
from laso_tf.backbones.backbone import Backbone
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.text import ENGLISH
from laso_tf.data import sources
from laso_tf.data.sources import Images
from laso_tf.tagger import labels
from laso_tf.tagging.sidecars import learning, own_keywords

if TYPE_CHECKING:
    from laso_tf.tagger.tagger import Tagger


@dataclasses.dataclass(frozen=True)
class Lessons:
    edits: learning.Lesson | None
    new_labels: own_keywords.Lesson | None

    def remember(self, tagger: "Tagger") -> None:
        """Call it once they are taught."""
        for lesson in filter(None, [self.edits, self.new_labels]):
            lesson.remember(tagger)

    def report(self, dry_run: bool = False) -> list[str]:
        lessons = filter(None, [self.new_labels, self.edits])
        return [line for lesson in lessons for line in lesson.report(dry_run)]


def read(
    tagger: "Tagger",
    photos: Images,
    backbone: Backbone,
    named: Collection[str] = (),
    *,
    trust: bool = False,
    uses_names: bool = True,
    language: str | None = None,
) -> Lessons:
    """It changes nothing. A new tagger gets the `named` labels or, with none, all that can be learned."""
    images = sources.list_images(photos)
    extractor = Extractor(backbone, tagger.store)
    if not (tagger.exists or named):
        language = word_lists.language_code(language) if language else ENGLISH
        return Lessons(None, own_keywords.read_all(images, extractor, uses_names, language))
    edits, room = None, labels.MAX_IMAGES
    if tagger.exists:
        edits = learning.read(tagger, images, trust)
        with tagger.reading() as record:
            room -= len(record.annotated()) + len(edits.learned)
    known = set(map(labels.folded, tagger.labels))
    new = [name for name in named if labels.folded(name) not in known]
    return Lessons(edits, own_keywords.read_named(images, extractor, new, room) if new else None)
