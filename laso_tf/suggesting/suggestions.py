"""`laso suggest`: from a folder, or from embeddings that are at hand, to a keyword list."""

import dataclasses
import itertools
from collections.abc import Iterator, Sequence

import numpy as np

from laso_tf import progress
from laso_tf.backbones.backbone import Backbone, pretrained
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.text import SIGLIP, vocabulary_embeddings
from laso_tf.data import sources
from laso_tf.data.refs import ImageRef
from laso_tf.data.sources import Images
from laso_tf.embeddings.store import FeatureStore
from laso_tf.errors import UserError
from laso_tf.features import Features
from laso_tf.learning.sample import MIN_SAMPLE, UnlabelledSample
from laso_tf.suggesting import selection, taxonomy
from laso_tf.tagger import teaching
from laso_tf.tagger.keyword_list import Keyword, KeywordList
from laso_tf.tagger.relations import SEPARATOR, path_of

_CONFIG = selection.SelectionConfig()
STRICTNESS = _CONFIG.strictness
"""The suggestions, and their counts, are for a tagger of this strictness."""


@dataclasses.dataclass(frozen=True)
class Suggestion(Keyword):
    """A keyword, such as `Animals|Dog`, and the `rows` of the sample's images that it would tag, the clearest first."""

    rows: tuple[int, ...] = dataclasses.field(default=(), repr=False)


@dataclasses.dataclass(frozen=True, kw_only=True)
class Suggestions(KeywordList):
    """`teach` takes it as `keywords`. As a string it is a keyword file.

    Attributes:
        sample, total: the images that were looked at, and the number of files that they were drawn from.
    """

    keywords: Sequence[Suggestion]
    sample: Sequence[ImageRef] = dataclasses.field(repr=False)
    total: int

    def __iter__(self) -> Iterator[Suggestion]:
        return iter(self.keywords)

    def __len__(self) -> int:
        return len(self.keywords)

    def without(self, *names: str) -> "Suggestions":
        """Less the keywords that have one of these names at any level, as in `without("Clothing", "Dog")`."""
        levels = [set(path_of(keyword.name)) for keyword in self]
        if unknown := [name for name in names if not any(set(path_of(name)) <= own for own in levels)]:
            raise UserError(f"{unknown[0]!r} is not among the suggestions.")
        kept = [
            keyword
            for keyword, own in zip(self, levels, strict=True)
            if not any(set(path_of(name)) <= own for name in names)
        ]
        return dataclasses.replace(self, keywords=kept)

    def images(self, keyword: Suggestion) -> list[ImageRef]:
        """Those of the sample that it would tag, the clearest first."""
        return [self.sample[row] for row in keyword.rows]

    def __str__(self) -> str:
        """A kind is written `Dog|Poodle`, not indented further, so that deleting `Dog` gives it no other parent."""
        drawn = f", drawn from {self.total:,} files" if self.total > len(self.sample) else ""
        lines = [
            f"# Each number is how many images would get the keyword, of {len(self.sample):,}{drawn}.",
            "# Delete or add lines, then give this file to `laso teach --keywords`. [Headings] are no tags.",
            f"# strictness: {self.strictness:g}  (0 gives more tags, and more wrong ones)",
        ]
        for heading, keywords in itertools.groupby(self, lambda keyword: keyword.name.split(SEPARATOR)[0]):
            counts = {each.name.removeprefix(heading + SEPARATOR): len(each.rows) for each in keywords}
            width = max(map(len, counts))
            lines += ["", f"[{heading}]"]
            lines += [f"\t{name:{width}}  # {count:,}" for name, count in counts.items()]
        return "\n".join(lines)


def suggest(
    images: Images, *, backbone: Backbone | str | None = None, store: FeatureStore | None = None
) -> Suggestions:
    """`laso suggest`: the keywords that these images show, and that a tagger can learn from their names alone.

    It looks at the sample that `teach(unlabelled=images)` takes, so that is embedded only once.
    """
    backbone = pretrained(backbone) if backbone else SIGLIP
    if not backbone.reads_text:
        raise UserError(f"{backbone.name} has no text tower. Use {SIGLIP.name}, the default.")
    listed = sources.list_images(images)
    extractor = Extractor(backbone, store)
    found = teaching.read_sample(listed, extractor, patches=True)
    if len(found.images) < MIN_SAMPLE:
        raise UserError(
            f"Suggestions need at least {MIN_SAMPLE} images, and only {len(found.images)} could be read. "
            "`laso search --explain --query=IMAGE` says what one image shows."
        )
    keywords = from_features(found.features, backbone, extractor.store)
    if not keywords:
        progress.note("No keyword fits these images well. Teach your own, with `laso teach --examples`.")
    return Suggestions(keywords=keywords, strictness=STRICTNESS, sample=found.images, total=len(listed))


def from_features(
    features: Features, backbone: Backbone, store: FeatureStore, candidates: Sequence[str] | None = None
) -> list[Suggestion]:
    """The suggestions for a sample with patches, which are normalised in place.

    Headings and siblings come in the order of their counts, and a keyword before its kinds. There are none for
    too few images, or if the backbone has no text tower.

    Args:
        candidates: paths that begin with a heading, in place of the taxonomy's.
    """
    if len(features) < MIN_SAMPLE or not backbone.reads_text:
        return []
    names = taxonomy.keywords() if candidates is None else candidates
    paths = [tuple(name.split(SEPARATOR)) for name in names]
    row_of, commonplace = {path: row for row, path in enumerate(paths)}, taxonomy.commonplace()
    described = selection.Candidates(
        taxonomy.embeddings(names, backbone, store),
        ancestors=[[row_of[level] for level in _levels(path)[:-1] if level in row_of] for path in paths],
        is_commonplace=np.array([name in commonplace for name in names]),
        is_activity=np.array([path[0] in taxonomy.ACTIVITIES for path in paths]),
    )
    sample = UnlabelledSample.normalising(features, backbone.preset.learner)
    tagged = selection.select(described, sample, vocabulary_embeddings(backbone), _CONFIG)
    under: dict[tuple[str, ...], set[int]] = {}
    for keyword, rows in tagged.items():
        for level in _levels(paths[keyword]):
            under.setdefault(level, set()).update(rows)
    ordered = sorted(tagged, key=lambda k: [(-len(under[level]), level) for level in _levels(paths[k])])
    return [Suggestion(names[k], unexported=paths[k][:1], rows=tuple(tagged[k])) for k in ordered]


def _levels(path: tuple[str, ...]) -> list[tuple[str, ...]]:
    """The paths of its parents, and then its own."""
    return [path[:depth] for depth in range(1, len(path) + 1)]
