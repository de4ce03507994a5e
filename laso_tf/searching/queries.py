"""`laso search`: from typed queries and a user's files to ranked images."""

import dataclasses
import os
from collections.abc import Sequence

import numpy as np

from laso_tf.backbones.backbone import Backbone, agreed
from laso_tf.backbones.extractor import Extractor
from laso_tf.backbones.store import FeatureStore
from laso_tf.data import listing, sources
from laso_tf.data.refs import ImageRef
from laso_tf.data.sources import Images, Path
from laso_tf.errors import UserError
from laso_tf.operators import expressions
from laso_tf.runs.run import Run
from laso_tf.searching.index import Index, Match
from laso_tf.tagging import gallery

MAX_SHOWN = 2000


@dataclasses.dataclass(frozen=True)
class Answer:
    """`named` are the query's own images, which are never among its matches."""

    query: str
    named: list[ImageRef]
    matches: list[Match]

    def section(self) -> gallery.Section:
        rows = {
            "The query's images": [gallery.Tile(image, "") for image in self.named],
            "Matches": [
                gallery.Tile(match.source, f"{match.score:.2f}") for match in self.matches[:MAX_SHOWN]
            ],
        }
        return gallery.Section(self.query, "", rows)


def search(
    query: str,
    images: Images,
    *,
    top: int = 10,
    run: Path | None = None,
    backbone: Backbone | None = None,
    store: FeatureStore | None = None,
) -> list[Match]:
    """The images that best match an expression such as `a.jpg - (b.jpg & c.jpg)`, the best first.

    A name is a path, or the end of the path of one of `images`. A run gives its backbone and its operators.
    """
    return answer([query], images, top, run, backbone, store)[0].matches


def answer(
    queries: Sequence[str],
    images: Images,
    top: int,
    run: Path | None,
    backbone: Backbone | None,
    store: FeatureStore | None,
) -> list[Answer]:
    """Several queries at the cost of reading the features once."""
    parsed = [expressions.parse(query) for query in queries]
    opened = None if run is None else Run.open(os.fspath(run))
    extractor = Extractor(
        agreed({"--run": opened.backbone if opened else None, "--backbone": backbone}), store
    )
    listed = sources.list_images(images)
    named = {name: _find(name, listed) for query in parsed for name in expressions.names(query)}
    vectors = dict(zip(named, extractor.vectors(list(named.values())), strict=True))
    digests = dict(zip(named, extractor.store.digests(list(named.values())), strict=True))
    found = extractor.features(listed)
    found.note_unreadable()
    if not found.images:
        raise UserError(
            f"No file of {images} could be read as an image. Give a folder of images, or a dataset."
        )
    index, answers = Index(found.images, found.features.vectors, opened), []
    for query, expression in zip(queries, parsed, strict=True):
        names, direction = expressions.names(expression), index.direction(expression, vectors)
        if np.linalg.norm(direction) < 0.5:
            raise UserError(f"Nothing is left of {query!r} to search for. Subtract a different image.")
        own = {digests[name] for name in names}
        without = [row for row, image in enumerate(found.images) if image.digest in own]
        answers.append(Answer(query, [named[name] for name in names], index.nearest(direction, top, without)))
    return answers


def _find(name: str, images: Sequence[ImageRef]) -> ImageRef:
    path = os.path.normpath(os.path.expanduser(name))
    if os.path.isfile(path):
        return ImageRef(path, os.path.abspath(path))
    ends = [image for image in images if (os.sep + image.name).endswith(os.sep + path)]
    if len(ends) == 1:
        return ends[0]
    if ends:
        raise UserError(
            f"{name} may be any of {listing.some([image.name for image in ends])}. Give more of its path."
        )
    hint = " To subtract, put spaces around the `-`." if "-" in name else ""
    raise UserError(f"The query names {name!r}, which is neither a file nor one of the images.{hint}")
